//! Stopping code whose caller has given up.

use std::sync::Arc;

use glac_control::Command;
use glac_types::Signal;
use tokio::runtime::Handle;

/// Signals a command if it is dropped before it is disarmed.
pub struct KillOnDrop {
    command: Option<Arc<Command>>,
    signal: Signal,
}

impl KillOnDrop {
    pub fn new(command: Arc<Command>, signal: Signal) -> Self {
        Self { command: Some(command), signal }
    }

    pub fn disarm(&mut self) {
        self.command = None;
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some((command, runtime)) = self.command.take().zip(Handle::try_current().ok()) {
            let signal = self.signal;
            runtime.spawn(async move { command.kill(signal).await });
        }
    }
}
