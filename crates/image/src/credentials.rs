//! A registry login.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// A user name and password, parsed from `username:password`. Neither is ever printed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub(crate) username: String,
    pub(crate) password: String,
}

impl FromStr for Credentials {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // `echo` and editors end a secret with a newline.
        match text.trim_end_matches(['\r', '\n']).split_once(':') {
            Some((username, password)) if !username.is_empty() => {
                Ok(Self { username: username.into(), password: password.into() })
            }
            _ => Err(Error::invalid("registry credentials must have the form username:password")),
        }
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_all_after_the_first_colon() {
        let parsed: Credentials = "ann:a:b \r\n".parse().unwrap();
        assert_eq!((&*parsed.username, &*parsed.password), ("ann", "a:b "));
    }

    #[test]
    fn credentials_are_never_printed() {
        assert!(!format!("{:?}", "ann:hunter2".parse::<Credentials>()).contains("hunter2"));
        for bad in ["hunter2", ":hunter2"] {
            assert!(!format!("{:?}", bad.parse::<Credentials>().unwrap_err()).contains("hunter2"));
        }
    }
}
