//! What the OpenAPI document says of every route alike.

use std::collections::BTreeMap;

use glac_types::{ErrorBody, TtyControl, TtyEvent};
use utoipa::openapi::schema::{AdditionalProperties, Object, Schema};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, RefOr, ResponseBuilder};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Glac",
        description = "Sandboxes: any OCI image in a microVM of its own.",
        license(name = "Apache-2.0", identifier = "Apache-2.0")
    ),
    components(schemas(ErrorBody, TtyControl, TtyEvent))
)]
struct Base;

/// Bytes, as they are.
#[derive(utoipa::ToSchema)]
#[schema(value_type = String, format = Binary)]
pub struct Binary(#[expect(dead_code, reason = "only its schema is used")] Vec<u8>);

/// Each comes after those that it includes, with whether it is an answer.
const WITH_APP_SETTINGS: [(&str, bool); 4] =
    [("App", true), ("AppVersion", true), ("CreateApp", false), ("DeploymentApp", false)];

/// Adds the title, the key and the error answer to the routes' own declarations.
pub fn complete(routes: OpenApi) -> OpenApi {
    let mut document = <Base as utoipa::OpenApi>::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);

    let schemas = &mut document.components.get_or_insert_default().schemas;
    ["AppSettings", "CreateVersion"]
        .iter()
        .for_each(|name| forget_defaults(schemas.get_mut(*name)));
    for (name, is_an_answer) in WITH_APP_SETTINGS {
        let merged = merged(schemas, name, is_an_answer);
        schemas.insert(name.into(), merged.into());
    }
    schemas.remove("AppSettings");

    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let failure =
        ResponseBuilder::new().description("A failure.").content("application/json", body);
    let failure = failure.build();
    for (_, item) in document.paths.paths.iter_mut().filter(|(path, _)| *path != "/healthz") {
        let methods =
            [&mut item.get, &mut item.put, &mut item.post, &mut item.patch, &mut item.delete];
        for operation in methods.into_iter().flatten() {
            operation.security = Some(vec![SecurityRequirement::new("key", [""; 0])]);
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    document
}

/// In a new version, a setting that is left out stays as it was.
fn forget_defaults(schema: Option<&mut RefOr<Schema>>) {
    match schema {
        Some(RefOr::T(Schema::Object(object))) => {
            object.default = None;
            object.properties.values_mut().for_each(|property| forget_defaults(Some(property)));
        }
        Some(RefOr::T(Schema::OneOf(choice))) => choice.default = None,
        Some(RefOr::T(Schema::Array(list))) => list.default = None,
        Some(RefOr::Ref(reference)) => reference.default = None,
        _ => {}
    }
}

/// One object in place of an `allOf`, whose parts would each forbid the other's properties.
fn merged(schemas: &BTreeMap<String, RefOr<Schema>>, name: &str, is_an_answer: bool) -> Object {
    let RefOr::T(Schema::AllOf(all)) = &schemas[name] else {
        unreachable!("{name} has flattened fields")
    };
    let mut whole = Object::builder().description(all.description.clone()).build();
    for part in &all.items {
        let part = match part {
            RefOr::Ref(it) => &schemas[it.ref_location.rsplit('/').next().unwrap_or_default()],
            inline => inline,
        };
        let RefOr::T(Schema::Object(part)) = part else {
            unreachable!("{name} is made of structs")
        };
        whole.properties.extend(part.properties.clone());
        whole.required.extend(part.required.clone());
    }
    if is_an_answer {
        whole.required = whole.properties.keys().cloned().collect();
    } else {
        whole.required.push("image".into());
        whole.required.dedup();
        whole.additional_properties = Some(AdditionalProperties::FreeForm(false).into());
    }
    whole
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    #[test]
    fn the_committed_document_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/openapi.json");
        if std::env::var_os("GLAC_UPDATE_DOCS").is_some() {
            std::fs::write(path, crate::openapi_json()).unwrap();
        }
        let is_current = std::fs::read_to_string(path).unwrap() == crate::openapi_json();
        assert!(is_current, "run `GLAC_UPDATE_DOCS=1 cargo test -p glac-api`");
    }

    #[test]
    fn every_reference_in_the_document_resolves() {
        let text = crate::openapi_json();
        let document: Value = serde_json::from_str(&text).unwrap();
        let references: Vec<_> = text.split("\"$ref\": \"#").skip(1).collect();
        assert!(!references.is_empty());
        for rest in references {
            let pointer = rest.split('"').next().unwrap();
            assert!(document.pointer(pointer).is_some(), "{pointer}");
        }
    }
}
