//! What the OpenAPI document says of every route alike.

use glac_types::{ErrorBody, TtyControl, TtyEvent};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{ContentBuilder, OpenApi, Ref, ResponseBuilder};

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

/// Adds the title, the key and the error answer to the routes' own declarations.
pub fn complete(routes: OpenApi) -> OpenApi {
    let mut document = <Base as utoipa::OpenApi>::openapi().merge_from(routes);
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("key", bearer);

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
