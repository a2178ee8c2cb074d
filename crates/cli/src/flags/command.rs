//! The flags for a command's fields.

use glac_types::{CommandLine, TtySize};

use super::Draft;
use crate::{terminal, values};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Command")]
pub(crate) struct CommandFlags {
    /// The working folder [default: the image's WORKDIR, else the user's home]
    #[arg(short = 'w', long, visible_alias = "workdir", value_name = "FOLDER")]
    cwd: Option<String>,
    /// NAME, UID, NAME:GROUP or UID:GID [default: root]
    #[arg(short, long)]
    user: Option<String>,
    /// Kill the command, and all that it started, after this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// Run it on a terminal, of this one's size unless another is given
    #[arg(short, long, value_name = "COLSxROWS", require_equals = true, num_args = 0..=1)]
    #[arg(value_parser = values::tty_size)]
    tty: Option<Option<TtySize>>,
    /// Give it this text in place of standard input; '' gives it none
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stdin: Option<String>,
    /// Keep its input open after --stdin, or with --detach
    #[arg(short = 'i', long, alias = "interactive")]
    open_stdin: bool,
    /// How --stdin, and the output in --json, are written
    #[arg(long, value_parser = ["utf-8", "base64"])]
    encoding: Option<String>,
    /// A line for the shell, or a program and its arguments
    #[arg(trailing_var_arg = true, help_heading = None)]
    command: Vec<String>,
}

impl CommandFlags {
    /// Whether the terminal is to keep a size of its own, not follow this one's.
    pub(crate) fn has_fixed_size(&self) -> bool {
        matches!(self.tty, Some(Some(_)))
    }

    pub(crate) fn write(self, draft: &mut Draft) {
        let command = match &self.command[..] {
            [] => None,
            [line] => Some(CommandLine::Line(line.clone())),
            _ => Some(CommandLine::Argv(self.command)),
        };
        draft.set("command", command);
        draft.set("cwd", self.cwd);
        draft.set("user", self.user);
        draft.set("timeout_ms", self.timeout_ms);
        draft.set("tty", self.tty.map(|size| size.unwrap_or_else(terminal::size)));
        draft.set("stdin", self.stdin);
        draft.set("open_stdin", self.open_stdin.then_some(true));
        draft.set("encoding", self.encoding);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fields(words: &[&str]) -> Value {
        let mut draft = Draft::default();
        crate::testing::parse::<CommandFlags>(words).write(&mut draft);
        draft.0.into()
    }

    #[test]
    fn one_argument_is_a_shell_line_and_several_are_a_program() {
        assert_eq!(fields(&["a | b"]), json!({"command": "a | b"}));
        assert_eq!(fields(&["--", "ls", "-la"]), json!({"command": ["ls", "-la"]}));
    }

    #[test]
    fn options_end_at_the_commands_first_word() {
        assert_eq!(
            fields(&["-u", "me", "--tty=9x8", "tar", "-u", "--help", "--", "-w"]),
            json!({
                "user": "me", "tty": {"cols": 9, "rows": 8},
                "command": ["tar", "-u", "--help", "--", "-w"],
            })
        );
        assert_eq!(fields(&["-it", "bash"])["command"], "bash");
    }
}
