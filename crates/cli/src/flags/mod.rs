//! Turning flags into requests.
//!
//! A request begins as the JSON of `--from`, flags are written over it, and it is then read as the
//! server reads it. So both ways of giving a field have the same rules and the same errors.

mod command;
mod cube;
mod network;
mod runtime;
mod sandbox;
mod service;
mod sleep;
mod storage;

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
pub(crate) use command::CommandFlags;
pub(crate) use cube::CubeFlags;
use glac_types::Request;
pub(crate) use sandbox::{CreateFlags, UpdateFlags};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{env_file, values};

/// The flags of every command that sends a request with variables in it.
#[derive(Debug, clap::Args)]
pub(crate) struct CommonFlags {
    /// Set a variable; NAME alone passes on its value from here
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = values::variable)]
    env: Vec<(String, String)>,
    /// Read variables from a .env file
    #[arg(long, value_name = "FILE")]
    env_file: Vec<PathBuf>,
    /// Read the API's fields from a JSON file, or from standard input for -; flags override them
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

/// A request under construction.
#[derive(Debug, Default)]
pub(crate) struct Draft(Map<String, Value>);

impl CommonFlags {
    pub(crate) fn draft(&self) -> Result<Draft> {
        let mut draft = self.file()?;
        draft.extend("env", self.variables()?);
        Ok(draft)
    }

    fn variables(&self) -> Result<Vec<(String, String)>> {
        let mut variables = Vec::new();
        for path in &self.env_file {
            variables.extend(env_file::read(path)?);
        }
        variables.extend_from_slice(&self.env);
        Ok(variables)
    }

    fn file(&self) -> Result<Draft> {
        let Some(path) = &self.from else { return Ok(Draft::default()) };
        let mut json = Vec::new();
        if path.as_os_str() == "-" {
            io::stdin().read_to_end(&mut json).context("cannot read standard input")?;
        } else {
            json = fs_err::read(path)?;
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&json);
        match serde_json::from_slice(json) {
            Ok(Value::Object(fields)) => Ok(Draft(fields)),
            Ok(_) => bail!("{} must hold one JSON object", path.display()),
            Err(error) => bail!("{} is not JSON in UTF-8: {error}", path.display()),
        }
    }
}

impl Draft {
    /// Sets the field at a dotted path, if there is a value for it.
    pub(crate) fn set(&mut self, path: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            *self.slot(path) = serde_json::to_value(value).expect("a flag's value is plain data");
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, field: &str) -> bool {
        self.0.contains_key(field)
    }

    pub(crate) fn finish<T: Request>(self) -> Result<T> {
        let request = T::from_fields(self.0)?;
        request.validate()?;
        Ok(request)
    }

    /// Adds entries to the map at a dotted path.
    fn extend(&mut self, path: &str, entries: impl IntoIterator<Item = (String, impl Serialize)>) {
        for (key, value) in entries {
            let value = serde_json::to_value(value).expect("a flag's value is plain data");
            object(self.slot(path)).insert(key, value);
        }
    }

    /// Adds what it lacks to the list at a dotted path.
    fn add(&mut self, path: &str, entries: &[impl Serialize]) {
        for entry in entries.iter().map(|entry| json!(entry)) {
            match self.slot(path) {
                Value::Array(list) => list.extend((!list.contains(&entry)).then_some(entry)),
                other => *other = json!([entry]),
            }
        }
    }

    fn remove(&mut self, path: &str, entries: &[impl Serialize]) {
        if let Value::Array(list) = self.slot(path) {
            list.retain(|kept| entries.iter().all(|entry| json!(entry) != *kept));
        }
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        match path.split_once('.') {
            Some((outer, inner)) => object(self.slot(outer)).entry(inner).or_insert(Value::Null),
            None => self.0.entry(path).or_insert(Value::Null),
        }
    }
}

/// The value as an object, replacing it with an empty one if it is something else.
fn object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = Map::new().into();
    }
    value.as_object_mut().expect("it has just been made an object")
}
