//! Reading a request's body or query, with errors that name the field at fault.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use crate::check::{require, shorten};
use crate::{Error, ErrorCode};

/// The largest JSON body that the API takes.
pub const MAX_JSON_BYTES: usize = 4 << 20;

pub(crate) type Fields = Map<String, Value>;

/// The JSON body of a call.
pub trait Request: DeserializeOwned {
    /// Builds it from the body's fields, without validating it.
    fn from_fields(fields: Map<String, Value>) -> Result<Self, Error> {
        decode(fields)
    }

    /// Checks every rule that needs no knowledge of the server's state.
    fn validate(&self) -> Result<(), Error>;
}

/// The query string of a call.
pub trait Query: DeserializeOwned {
    /// Builds it from the decoded parameters, without validating it.
    fn from_pairs(pairs: Vec<(String, String)>) -> Result<Self, Error> {
        decode_pairs(&pairs)
    }

    /// Checks every rule that needs no knowledge of the server's state.
    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// Reads and validates a JSON body. An empty body counts as `{}`.
pub fn parse_request<T: Request>(body: &[u8]) -> Result<T, Error> {
    let request = T::from_fields(fields(body)?)?;
    request.validate()?;
    Ok(request)
}

/// Reads and validates a query string, given without its `?`.
pub fn parse_query<T: Query>(query: &str) -> Result<T, Error> {
    let query = T::from_pairs(pairs(query)?)?;
    query.validate()?;
    Ok(query)
}

pub(crate) fn fields(body: &[u8]) -> Result<Fields, Error> {
    if body.len() > MAX_JSON_BYTES {
        let message = "a JSON body is at most 4 MiB; send large data as a file or to /stdin";
        return Err(Error::new(ErrorCode::TooLarge, message));
    }
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    if body.trim_ascii().is_empty() {
        return Ok(Map::new());
    }
    let message = match serde_json::from_slice(body) {
        Ok(Value::Object(fields)) => return Ok(fields),
        Ok(_) => "the body must be a JSON object, such as {}".to_owned(),
        Err(error) => format!("the body is not valid JSON: {error}"),
    };
    Err(Error::new(ErrorCode::InvalidJson, message))
}

pub(crate) fn pairs(query: &str) -> Result<Vec<(String, String)>, Error> {
    let mut pairs = Vec::new();
    for raw in query.split('&') {
        let decoded: Vec<(String, String)> = serde_urlencoded::from_str(raw)
            .map_err(|error| Error::new(ErrorCode::InvalidField, error.to_string()))?;
        for (key, value) in decoded {
            // The decoder replaces bytes that are not UTF-8, which would name a different file.
            let replacements = value.matches('\u{fffd}').count();
            let meant = raw.to_ascii_uppercase().matches("%EF%BF%BD").count()
                + raw.matches('\u{fffd}').count();
            require(replacements <= meant, &key, || "is not UTF-8")?;
            pairs.push((key, value));
        }
    }
    Ok(pairs)
}

pub(crate) fn decode<T: DeserializeOwned>(fields: Fields) -> Result<T, Error> {
    serde_path_to_error::deserialize(Value::Object(fields)).map_err(blame)
}

pub(crate) fn decode_pairs<T: DeserializeOwned>(pairs: &[(String, String)]) -> Result<T, Error> {
    // serde_urlencoded knows how to read numbers and booleans from text, but only from a string.
    let query = serde_urlencoded::to_string(pairs).expect("pairs of strings can be encoded");
    let Tracked(result) = serde_urlencoded::from_str(&query).expect("`Tracked` never fails");
    result
}

/// Holds the outcome of reading a `T`, so that the path to a failure is not lost.
struct Tracked<T>(Result<T, Error>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Tracked<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(serde_path_to_error::deserialize(deserializer).map_err(blame)))
    }
}

fn blame<E: Display>(error: serde_path_to_error::Error<E>) -> Error {
    let message = error.inner().to_string();
    let path = shorten(&error.path().to_string(), 160);

    // serde reports these two against the enclosing object.
    for (prefix, remedy) in
        [("missing field `", "is required"), ("duplicate field `", "is given twice")]
    {
        if let Some(name) = message.strip_prefix(prefix).and_then(|rest| rest.strip_suffix('`')) {
            let field = if path == "." { name.to_owned() } else { format!("{path}.{name}") };
            return Error::invalid_field(field, remedy);
        }
    }
    Error::invalid_field(path, shorten(&message, 400))
}

/// Refuses a list in place of an object, which serde would match to the fields by position.
pub(crate) fn objects_only(fields: &Fields, names: &[&str]) -> Result<(), Error> {
    names.iter().try_for_each(|name| {
        let value = fields.get(*name).unwrap_or(&Value::Null);
        require(value.is_object() || value.is_null(), name, || "must be an object")
    })
}

/// The same for the items of lists.
pub(crate) fn lists_of_objects(fields: &Fields, names: &[&str]) -> Result<(), Error> {
    names.iter().try_for_each(|name| {
        let mut items = fields.get(*name).and_then(Value::as_array).into_iter().flatten();
        require(items.all(Value::is_object), name, || "must be a list of objects")
    })
}

/// Reads `null` as if the field were absent.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
