//! The flags for a sandbox's service.

use serde_json::Value;

use super::Draft;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Service")]
pub(super) struct ServiceFlags {
    /// Have this shell line running, as root, before the first call; it must stay in the foreground
    #[arg(long, value_name = "LINE")]
    start_command: Option<String>,
    /// The service is the image's own ENTRYPOINT and CMD
    #[arg(long)]
    start: bool,
    #[command(flatten)]
    ready: ReadyFlags,
    /// Boot the image's own init system, in place of a service [default image: glac/ubuntu]
    #[arg(long, value_parser = ["systemd"])]
    init: Option<String>,
}

#[derive(Debug, clap::Args)]
pub(super) struct ReadyFlags {
    /// It is ready once this port takes connections [default: a cube's port, else once it has run for a second]
    #[arg(long, value_name = "PORT")]
    ready_port: Option<u16>,
    /// It is ready once a GET of this path, on --ready-port, answers below 400
    #[arg(long, value_name = "PATH")]
    ready_path: Option<String>,
    /// It is ready once this line for the shell exits with 0
    #[arg(long, value_name = "LINE")]
    ready_command: Option<String>,
    /// How long --ready-port or --ready-command may take [default: 120000]
    #[arg(long, value_name = "MS")]
    ready_timeout_ms: Option<u64>,
}

impl ServiceFlags {
    pub(super) fn write(self, draft: &mut Draft) {
        draft.set("start_command", self.start_command);
        draft.set("start", self.start.then_some(true));
        self.ready.write(draft);
        draft.set("init", self.init);
    }
}

impl ReadyFlags {
    fn write(self, draft: &mut Draft) {
        draft.set("ready.port", self.ready_port);
        draft.set("ready.path", self.ready_path);
        draft.set("ready.command", self.ready_command);
        draft.set("ready.timeout_ms", self.ready_timeout_ms);
    }

    /// One way to tell takes the place of the other.
    pub(super) fn replace(self, draft: &mut Draft) {
        if self.ready_command.is_some() {
            draft.set("ready.port", Some(Value::Null));
            draft.set("ready.path", Some(Value::Null));
        } else if self.ready_port.is_some() || self.ready_path.is_some() {
            draft.set("ready.command", Some(Value::Null));
        }
        self.write(draft);
    }
}
