//! The three things that a server can be: all of Glac, a cluster's control plane, or one of its hosts.

use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

use glac_cluster::talk::Door;
use glac_cluster::{Member, MemberSettings};
use glac_control::{BaseSize, ClusterSettings, Control, Hosting, Leadership};
use glac_gateway::Listener;
use tokio::runtime::Runtime;

use super::doors::Doors;
use super::machine::{BASE_SIZE, Machine};
use crate::data_dir::DataDir;
use crate::internal_command;
use crate::settings::{Joining, Leading, Role, Settings};

pub struct Server {
    pub settings: Settings,
    pub dir: DataDir,
    pub doors: Doors,
}

impl Server {
    /// A control plane has no machine.
    pub async fn run(self, machine: Option<Machine>) -> anyhow::Result<Infallible> {
        match (&self.settings.role, machine) {
            (Role::Host(joining), Some(machine)) => self.be_a_host(joining, machine).await,
            (_, Some(machine)) => self.be_all(machine).await,
            (_, None) => tokio::task::spawn_blocking(move || self.be_a_control_plane()).await?,
        }
    }

    async fn be_all(&self, machine: Machine) -> anyhow::Result<Infallible> {
        let (host, base_size) = machine.into_config(&self.settings, &self.dir, None)?;
        let hosting = Hosting::Here(self.settings.host_name.clone(), host.into());
        let control = Control::open(self.control_config(base_size)?, hosting).await?;
        let ssh = self.open_ssh(&control)?;
        self.doors.announce(&self.dir)?;
        Ok(glac_gateway::serve(&self.doors.http()?, control, |stream| ssh.welcome(stream)).await)
    }

    /// Each term has a runtime of its own. To all that it has in memory, the end of one is a crash.
    fn be_a_control_plane(&self) -> anyhow::Result<Infallible> {
        let Role::Control(leading) = &self.settings.role else {
            unreachable!("the others have machines")
        };
        self.doors.announce(&self.dir)?;
        loop {
            let runtime = Runtime::new()?;
            let ended =
                runtime.block_on(async { self.serve_a_term(leading, &self.doors.http()?).await });
            runtime.shutdown_background();
            ended?;
            tracing::warn!("it has lost its place in the database, and is standing by");
        }
    }

    async fn serve_a_term(&self, leading: &Leading, listener: &Listener) -> anyhow::Result<()> {
        let (Leading { database_url, key, lease }, active) = (leading, Arc::new(OnceLock::new()));
        let open = async {
            let turn =
                Leadership::await_turn(database_url, &self.dir.identity()?, lease.of_a_leader())
                    .await?;
            let leadership = Arc::new(turn);
            let settings =
                ClusterSettings { leadership: leadership.clone(), key: key.clone(), lease: *lease };
            match Control::open(self.control_config(BASE_SIZE)?, Hosting::Cluster(settings)).await {
                Err(_) if !leadership.is_held() => Ok(None),
                opened => anyhow::Ok(Some((opened?, leadership))),
            }
        };
        let opened = tokio::select! {
            opened = open => opened?,
            never = glac_gateway::stand_by(listener, active.clone()) => match never {},
        };
        let Some((control, leadership)) = opened else { return Ok(()) };
        active.get_or_init(|| control.clone());
        let ssh = self.open_ssh(&control)?;
        tracing::info!(term = leadership.term(), "it is the active control plane");
        tokio::select! {
            () = leadership.lost() => Ok(()),
            never = glac_gateway::serve(listener, control, |stream| ssh.welcome(stream)) => match never {},
        }
    }

    async fn be_a_host(&self, joining: &Joining, machine: Machine) -> anyhow::Result<Infallible> {
        let (settings, overlay) = (&self.settings, joining.overlay()?);
        let (host, _) = machine.into_config(settings, &self.dir, Some(overlay.port()))?;
        let member = MemberSettings {
            name: settings.host_name.clone(),
            region: settings.region,
            urls: joining.urls.clone(),
            key: joining.key.clone(),
            warden: internal_command("warden")?,
            overlay,
        };
        let member = Member::new(member, host)?;
        let passer = member.clone();
        let ssh = self.doors.take_ssh(move |stream, from| {
            tokio::spawn(passer.clone().pass_on(stream, from.ip(), Door::Ssh));
        })?;
        ssh.inspect(|address| tracing::info!("SSH is at {address}, with the control plane's key"));
        self.doors.announce(&self.dir)?;
        let listener = self.doors.http()?;
        tokio::select! {
            failed = tokio::spawn(member.clone().run()) => failed?,
            never = glac_gateway::serve_as_host(&listener, member, settings.region) => Ok(never),
        }
    }

    fn control_config(&self, base_size: BaseSize) -> anyhow::Result<glac_control::Config> {
        let Self { settings, dir, doors } = self;
        Ok(glac_control::Config {
            dir: dir.control(),
            operator_key_file: dir.admin_key(),
            base_size: settings.base_size.unwrap_or(base_size),
            site: settings.front.site(doors.port()?),
            region: settings.region,
            object_store: settings.object_store.as_ref().map(|store| store.url.clone()),
        })
    }

    fn open_ssh(&self, control: &Arc<Control>) -> anyhow::Result<Arc<glac_ssh::Gateway>> {
        let seed = glac_control::ssh_host_seed(&self.dir.control())?;
        let gateway = Arc::new(glac_ssh::Gateway::new(control.clone(), &seed));
        let welcomer = gateway.clone();
        if let Some(address) = self.doors.take_ssh(move |stream, _| welcomer.welcome(stream))? {
            tracing::info!("SSH is at {address}, with the key {}", gateway.fingerprint());
        }
        Ok(gateway)
    }
}
