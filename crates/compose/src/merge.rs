//! Merging one Compose file over another.
//!
//! Mappings are merged and lists are joined, but for commands, which are replaced. A key that has two
//! syntaxes is first brought to the longer.

use std::collections::HashMap;
use std::mem::take;

use serde_json::{Map, Value, json};

use crate::node::scalar;

pub(crate) fn merge(base: &mut Value, over: Value) {
    merge_at(&mut Vec::new(), base, over);
}

fn merge_at(path: &mut Vec<String>, base: &mut Value, mut over: Value) {
    if base.is_null() {
        *base = over;
        return;
    }
    let steps = Vec::from_iter(path.iter().map(String::as_str));
    let key = if let ["services", _, key @ ..] = &steps[..] { key } else { &[] };
    match key {
        ["command" | "entrypoint"]
        | ["healthcheck", "test"]
        | ["environment" | "ulimits", _]
        | ["x-glac", "command" | "args" | "ready"] => return *base = over,
        _ if over.is_null() => return,
        _ => [&mut *base, &mut over].into_iter().for_each(|value| lengthen(key, value)),
    }
    let identity = if key == ["volumes"] { target } else { Value::to_string };
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                path.push(key.clone());
                merge_at(path, base.entry(key).or_insert(Value::Null), value);
                path.pop();
            }
        }
        (Value::Array(base), Value::Array(over)) => {
            let places = HashMap::<String, usize>::from_iter(base.iter().map(identity).zip(0..));
            for item in over {
                match places.get(&identity(&item)) {
                    Some(place) => base[*place] = item,
                    None => base.push(item),
                }
            }
        }
        (base, over) => *base = over,
    }
}

fn lengthen(key: &[&str], value: &mut Value) {
    match (key, &*value) {
        (
            ["environment" | "sysctls" | "labels" | "depends_on" | "networks"] | ["build", "args"],
            Value::Array(items),
        ) => {
            let entry = |item: &Value| {
                let text = scalar(item)?;
                let pair = text.split_once('=').map(|(name, value)| (name.into(), value.into()));
                Some(pair.unwrap_or((text, Value::Null)))
            };
            if let Some(entries) = items.iter().map(entry).collect::<Option<Map<_, _>>>() {
                *value = entries.into();
            }
        }
        (["build"], Value::String(_)) => *value = json!({"context": take(value)}),
        (["env_file" | "tmpfs" | "dns"], Value::String(_)) => *value = json!([take(value)]),
        _ => {}
    }
}

/// Where a volume is mounted.
fn target(mount: &Value) -> String {
    let text = mount.as_str().or(mount["target"].as_str()).unwrap_or_default();
    text.split(':').nth(1).unwrap_or(text).trim_end_matches('/').into()
}
