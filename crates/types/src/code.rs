//! Running code in a Jupyter kernel.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::check;
use crate::parse::{is_default, or_default};
use crate::{Error, Query, Request, validate_name};

/// The context of a request that names none.
pub const DEFAULT_CONTEXT: &str = "default";

/// Python to run, as a notebook's cell.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CodeRequest {
    pub code: String,
    /// The name of the set of variables to run it in, which is made at first use. Default: `default`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Interrupt the code once it has run for this long. Default: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// The context's working folder, from this run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Variables on top of the image's and the sandbox's, for this run.
    #[serde(default, deserialize_with = "or_default", skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
}

impl Request for CodeRequest {
    fn validate(&self) -> Result<(), Error> {
        self.context.iter().try_for_each(|name| validate_name("context", name))?;
        self.cwd.iter().try_for_each(|cwd| check::path("cwd", cwd))?;
        check::environment(&self.env, &BTreeMap::new())?;
        check::timeout(self.timeout_ms)
    }
}

/// How to answer.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct CodeQuery {
    /// Send each piece of output as it comes, on a line of its own.
    pub stream: bool,
}

impl Query for CodeQuery {}

/// All that came of some code.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct CodeResult {
    pub stdout: String,
    pub stderr: String,
    pub results: Vec<RichResult>,
    #[serde(flatten)]
    #[schema(inline)]
    pub end: CodeEnd,
}

/// Something that code has shown, such as a plot or a table.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RichResult {
    /// Whether it is the value of the code's last expression.
    pub main: bool,
    /// Its forms, by media type, as in Jupyter. `image/png` and `image/jpeg` are in base64.
    #[serde(deserialize_with = "few_forms")]
    #[schema(value_type = BTreeMap<String, serde_json::Value>)]
    pub data: Forms,
}

/// They come from a guest, and JSON that has been parsed can take a hundred times its length.
type Forms = BTreeMap<String, Box<RawValue>>;

const MAX_FORMS: usize = 32;

fn few_forms<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Forms, D::Error> {
    struct Few;
    impl<'de> de::Visitor<'de> for Few {
        type Value = Forms;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "at most {MAX_FORMS} forms")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Forms, A::Error> {
            // The parser refuses a map that has not been read to its end.
            std::iter::from_fn(|| map.next_entry().transpose()).take(MAX_FORMS).collect()
        }
    }
    deserializer.deserialize_map(Few)
}

impl RichResult {
    /// Its form of that media type, if it has one and that is text.
    pub fn form(&self, media_type: &str) -> Option<String> {
        serde_json::from_str(self.data.get(media_type)?.get()).ok()
    }

    /// The media type and the base64 of its picture, if it has one.
    pub fn image(&self) -> Option<(&'static str, String)> {
        let mut kinds = ["image/png", "image/jpeg"].into_iter();
        kinds.find_map(|kind| Some((kind, self.form(kind)?.trim_end().into())))
    }
}

/// How some code ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeEnd {
    /// The exception that ended it.
    pub error: Option<CodeError>,
    /// Its number among its kernel's runs, from 1.
    pub execution_count: Option<u64>,
    /// Whether it was interrupted at `timeout_ms`.
    pub timed_out: bool,
    /// Whether the context's kernel has died, during this run or since the one before, and so its
    /// variables are gone.
    pub restarted: bool,
    /// Whether the end of the output is missing. The first 12 MiB or 10,000 results are kept.
    pub truncated: bool,
}

/// An exception.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeError {
    /// Its class, or `KernelDied`.
    pub name: String,
    pub value: String,
    pub traceback: String,
}

impl fmt::Display for CodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.traceback.as_str() {
            "" => write!(f, "{}: {}", self.name, self.value),
            traceback => f.write_str(traceback),
        }
    }
}

/// One line of a streamed answer.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum CodeLine {
    Stdout(String),
    Stderr(String),
    Result(RichResult),
    /// The last line, once the code has ended.
    End(CodeEnd),
    /// The last line, if the run was lost.
    Error(Error),
}

/// A set of variables, with a kernel of its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeContext {
    pub name: String,
    /// Whether code is running in it.
    pub busy: bool,
    /// How many runs its kernel has had.
    pub execution_count: u64,
    /// Its kernel's working folder, if it has a kernel.
    #[serde(default)]
    pub cwd: Option<String>,
}

/// One page of contexts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct CodeContextList {
    pub contexts: Vec<CodeContext>,
    /// The `cursor` of the next page, or null on the last.
    pub next_cursor: Option<String>,
}
