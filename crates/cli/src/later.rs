//! Commands and flags whose features do not exist yet, so that they are not taken for typing errors.

use clap::error::{ContextKind, ContextValue, ErrorKind};

const COMMANDS: &str = "e2b drain readmit";

/// What to say in place of clap's error, if that is about one of them.
pub(crate) fn refusal(error: &clap::Error) -> Option<String> {
    let word = |kind| match error.get(kind) {
        Some(ContextValue::String(word)) => Some(word.as_str()),
        _ => None,
    };
    match error.kind() {
        ErrorKind::InvalidSubcommand => {
            let command = word(ContextKind::InvalidSubcommand)?;
            let known = COMMANDS.split(' ').any(|later| later == command);
            known.then(|| format!("the command `{command}` is not supported yet"))
        }
        _ => None,
    }
}
