//! The body of `POST /v1/run`: a sandbox's fields and a command's in one flat object.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{Object, Schema};
use utoipa::{PartialSchema, ToSchema};

use crate::parse::Fields;
use crate::{CommandRequest, CreateSandbox, Error, Request};

/// `env` is missing here because it goes to the sandbox, from which the command inherits it.
const COMMAND_FIELDS: [&str; 8] =
    ["command", "cwd", "user", "stdin", "open_stdin", "timeout_ms", "encoding", "tty"];

/// A sandbox that lives for one command has no clients to stay awake for, and does not outlive its host.
const REFUSED_FIELDS: [&str; 3] = ["awake_ports", "connection_idle_seconds", "checkpoint"];

/// A command, and the sandbox that lives only to run it. When read, `env` is the sandbox's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RunOnce {
    pub sandbox: CreateSandbox,
    pub command: CommandRequest,
}

impl Request for RunOnce {
    fn from_fields(fields: Fields) -> Result<Self, Error> {
        if let Some(name) = REFUSED_FIELDS.into_iter().find(|name| fields.contains_key(*name)) {
            let remedy = "does not apply to a sandbox that lives for one command; create one";
            return Err(Error::invalid_field(name, remedy));
        }
        let (command, sandbox) =
            fields.into_iter().partition(|(name, _)| COMMAND_FIELDS.contains(&name.as_str()));
        let sandbox = CreateSandbox::from_fields(sandbox).map_err(|mut error| {
            // An unknown field is met by the sandbox's half, which lists only its own names.
            let unknown = error.message.contains("expected one of `image`");
            if unknown {
                error.message += &format!(", `{}`", COMMAND_FIELDS.join("`, `"));
            }
            error
        })?;
        Ok(Self { sandbox, command: CommandRequest::from_fields(command)? })
    }

    fn validate(&self) -> Result<(), Error> {
        self.sandbox.validate()?;
        self.command.validate()
    }
}

impl Serialize for RunOnce {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Flat {
            #[serde(flatten)]
            sandbox: CreateSandbox,
            #[serde(flatten)]
            command: CommandRequest,
        }

        let Self { mut sandbox, mut command } = self.clone();
        sandbox.env.append(&mut command.env);
        Flat { sandbox, command }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RunOnce {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_fields(Fields::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

/// One object with the properties of both halves. `allOf` would not do: each half forbids the
/// other's properties.
impl PartialSchema for RunOnce {
    fn schema() -> RefOr<Schema> {
        let mut both = object::<CommandRequest>();
        both.properties.extend(object::<CreateSandbox>().properties);
        both.properties.retain(|name, _| !REFUSED_FIELDS.contains(&name.as_str()));
        both.description = Some("A command, and the sandbox that lives only to run it.".into());
        both.into()
    }
}

impl ToSchema for RunOnce {
    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        CreateSandbox::schemas(schemas);
        CommandRequest::schemas(schemas);
    }
}

/// The schema of a struct.
pub(crate) fn object<T: PartialSchema>() -> Object {
    match T::schema() {
        RefOr::T(Schema::Object(object)) => object,
        _ => unreachable!("the schema of a struct is an object"),
    }
}
