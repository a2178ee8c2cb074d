//! One client's connection. Its requests are answered here, and carried out by a task per channel.

use std::collections::HashMap;
use std::sync::Arc;

use glac_control::Control;
use russh::keys::PublicKey;
use russh::server::{
    Auth, ChannelOpenHandle, Handler, Msg, PublicKeyOffer, Session, VerifiedPublicKey,
};
use russh::{Channel, ChannelId, Error, Pty};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, JoinSet};

use crate::{forward, session};

/// One who has proved to hold a key.
#[derive(Debug)]
pub struct Client {
    pub control: Arc<Control>,
    pub key: PublicKey,
    pub sandbox: String,
    pub user: Option<String>,
}

/// Dropping it ends its channels' tasks.
pub struct Connection {
    control: Arc<Control>,
    logged_in: Option<oneshot::Sender<()>>,
    client: Option<Arc<Client>>,
    tasks: JoinSet<()>,
    /// One that waits for its command to take input would not see its channel close.
    sessions: HashMap<ChannelId, AbortHandle>,
}

impl Connection {
    pub fn new(control: Arc<Control>, logged_in: oneshot::Sender<()>) -> Self {
        let (tasks, sessions) = Default::default();
        Self { control, logged_in: Some(logged_in), client: None, tasks, sessions }
    }

    async fn judge(&self, key: &PublicKey) -> Auth {
        match self.control.knows_ssh_key(key).await {
            Ok(true) => Auth::Accept,
            Ok(false) | Err(_) => Auth::reject(),
        }
    }

    fn spawn<F>(&mut self, task: impl FnOnce(Arc<Client>) -> F) -> Result<AbortHandle, Error>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        while self.tasks.try_join_next().is_some() {}
        Ok(self.tasks.spawn(task(self.client.clone().ok_or(Error::NotAuthenticated)?)))
    }
}

impl Handler for Connection {
    type Error = Error;

    async fn auth_publickey_offered(
        &mut self,
        _: &str,
        offer: PublicKeyOffer<'_>,
    ) -> Result<Auth, Error> {
        Ok(self.judge(offer.public_key).await)
    }

    async fn auth_publickey(
        &mut self,
        name: &str,
        key: VerifiedPublicKey<'_>,
    ) -> Result<Auth, Error> {
        let verdict = self.judge(key.public_key).await;
        if verdict == Auth::Accept {
            let (user, sandbox) =
                name.rsplit_once('+').map_or((None, name), |(user, it)| (Some(user.into()), it));
            let (control, key) = (self.control.clone(), key.public_key.clone());
            self.client = Some(Arc::new(Client { control, key, sandbox: sandbox.into(), user }));
            let _ = self.logged_in.take().map(|logged_in| logged_in.send(()));
        }
        Ok(verdict)
    }

    async fn channel_open_session(
        &mut self,
        channel: Channel<Msg>,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        let id = channel.id();
        let task = self.spawn(|client| session::serve(client, channel))?;
        self.sessions.insert(id, task);
        reply.accept().await;
        Ok(())
    }

    async fn channel_open_direct_tcpip(
        &mut self,
        channel: Channel<Msg>,
        host: &str,
        port: u32,
        _: &str,
        _: u32,
        reply: ChannelOpenHandle,
        _: &mut Session,
    ) -> Result<(), Error> {
        self.spawn(|client| forward::serve(client, channel, reply, host.into(), port)).map(drop)
    }

    async fn channel_close(&mut self, id: ChannelId, _: &mut Session) -> Result<(), Error> {
        self.sessions.remove(&id).inspect(|task| task.abort());
        self.sessions.retain(|_, task| !task.is_finished());
        Ok(())
    }

    async fn pty_request(
        &mut self,
        id: ChannelId,
        _: &str,
        _: u32,
        _: u32,
        _: u32,
        _: u32,
        _: &[(Pty, u32)],
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_success(id)
    }

    async fn env_request(
        &mut self,
        id: ChannelId,
        _: &str,
        _: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_success(id)
    }

    async fn shell_request(&mut self, id: ChannelId, session: &mut Session) -> Result<(), Error> {
        session.channel_success(id)
    }

    async fn exec_request(
        &mut self,
        id: ChannelId,
        _: &[u8],
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_success(id)
    }

    async fn subsystem_request(
        &mut self,
        id: ChannelId,
        name: &str,
        session: &mut Session,
    ) -> Result<(), Error> {
        if name == session::SFTP {
            session.channel_success(id)
        } else {
            session.channel_failure(id)
        }
    }

    async fn x11_request(
        &mut self,
        id: ChannelId,
        _: bool,
        _: &str,
        _: &str,
        _: u32,
        session: &mut Session,
    ) -> Result<(), Error> {
        session.channel_failure(id)
    }
}
