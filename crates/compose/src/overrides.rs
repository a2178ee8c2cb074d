//! `x-glac`: a cube's own settings, over those that the rest of its service comes to.

use glac_types::{AppSettings, Request};
use serde_json::{Map, Value, json};

use crate::node::Node;

pub(crate) fn apply(node: &Node, settings: &mut AppSettings) {
    let Value::Object(mut fields) = json!(settings) else { unreachable!("settings are a struct") };
    for (field, Node { value, .. }) in node.entries() {
        // The API's default would open a port that the file keeps private.
        if field == "public" && value.is_null() {
            continue;
        }
        let value = typed(field, value.clone());
        make_way(&mut fields, field, &value);
        match (fields.get_mut(field), value) {
            (Some(Value::Object(parts)), Value::Object(changed)) => parts.extend(changed),
            (_, value) => _ = fields.insert(field.into(), value),
        }
    }
    match AppSettings::from_fields(fields) {
        Ok(changed) => *settings = changed,
        Err(error) => node.refuse(error),
    }
    if node.value["scale"].get("max").is_none() {
        settings.scale.max = settings.scale.max.max(Some(settings.scale.min));
    }
}

/// Removes what cannot stand beside `value`.
fn make_way(fields: &mut Map<String, Value>, field: &str, value: &Value) {
    let mut remove = |field: &str, key: &str| fields.get_mut(field)?.as_object_mut()?.remove(key);
    for key in value.as_object().into_iter().flat_map(Map::keys) {
        match (field, key.as_str()) {
            ("ready", "port" | "path") => remove("ready", "command"),
            ("secret_env", name) => remove("env", name),
            _ => None,
        };
    }
}

/// A variable always gives a string, even where the API takes a number or a boolean.
fn typed(key: &str, value: Value) -> Value {
    const PLAIN: &str = "concurrency max min path_segment port public queue vcpus";
    let is_plain = PLAIN.split(' ').any(|it| it == key)
        || ["_ms", "_seconds", "_bytes"].iter().any(|unit| key.ends_with(unit));
    match value {
        Value::String(text) if is_plain => text.parse().unwrap_or(Value::String(text)),
        Value::Object(parts) if !key.ends_with("env") => {
            parts.into_iter().map(|(key, part)| (key.clone(), typed(&key, part))).collect()
        }
        value => value,
    }
}
