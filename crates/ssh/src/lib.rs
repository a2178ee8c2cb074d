//! The SSH gateway. It ends SSH on the host, so a guest needs no sshd.
//!
//! The login name is `SANDBOX` or `USER+SANDBOX`. A key gets in if any project has it, and each
//! channel then finds the sandbox among those projects' own. So a wrong name gets an explanation,
//! and a deleted key opens nothing more.

mod connection;
mod forward;
mod session;

use std::sync::Arc;
use std::time::Duration;

use glac_control::{Control, Duplex};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::keys::{HashAlg, PrivateKey};
use russh::server::Config;
use russh::{MethodKind, MethodSet};
use tokio::sync::oneshot;

use crate::connection::Connection;

const PATIENCE_FOR_LOGIN: Duration = Duration::from_secs(120);

/// An agent offers every key that it has.
const MOST_KEYS_TRIED: usize = 32;

#[derive(Debug)]
pub struct Gateway {
    config: Arc<Config>,
    control: Arc<Control>,
}

impl Gateway {
    pub fn new(control: Arc<Control>, seed: &[u8; 32]) -> Self {
        let mut config = Config::default();
        config.keys = vec![PrivateKey::from(Ed25519Keypair::from_seed(seed))];
        config.methods = MethodSet::from(&[MethodKind::PublicKey][..]);
        config.max_auth_attempts = MOST_KEYS_TRIED;
        // Keys cannot be guessed, so a delay would only slow those who have several.
        config.auth_rejection_time = Duration::ZERO;
        // A quiet login stays open. TCP finds a client that has gone.
        config.inactivity_timeout = None;
        Self { config: config.into(), control }
    }

    /// Of its own key, as `ssh` shows it on first contact.
    pub fn fingerprint(&self) -> String {
        self.config.keys[0].fingerprint(HashAlg::Sha256).to_string()
    }

    pub fn welcome(&self, stream: impl Duplex) {
        let (config, (logged_in, has_logged_in)) = (self.config.clone(), oneshot::channel());
        let connection = Connection::new(self.control.clone(), logged_in);
        tokio::spawn(async move {
            let converse =
                async { russh::server::start_stream(config, stream, connection).await?.1.await };
            tokio::select! {
                ended = converse => drop(ended.inspect_err(|error| tracing::debug!("SSH: {error}"))),
                Err(_) = tokio::time::timeout(PATIENCE_FOR_LOGIN, has_logged_in) => {}
            }
        });
    }
}
