//! The errors that every kind of named thing has.

use glac_types::{Error, ErrorCode};

pub fn no_such(kind: &str, word: &str) -> Error {
    Error::not_found(format!("there is no {kind} {word:.80?}; see `glac {kind}s list`"))
}

pub fn no_such_sandbox(id: &str) -> Error {
    Error::not_found(format!("there is no sandbox {id:?}; see `glac sandboxes list`"))
}

pub fn name_taken(kind: &str, name: Option<&str>) -> Error {
    let name = name.unwrap_or_default();
    let message = format!("the {kind} {name:?} exists already; choose another name, or delete it");
    Error::new(ErrorCode::NameTaken, message).with_field("name")
}
