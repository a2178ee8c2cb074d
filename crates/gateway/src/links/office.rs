//! Who answers for a link: the control plane, or for one of its own sandboxes, a host.

use std::sync::Arc;

use glac_cluster::{Member, moved};
use glac_control::{Control, PortOf, Ports, Site, note_wake};
use glac_types::{Error, SandboxId, Token};

#[derive(Debug, Clone)]
pub enum Office {
    Control(Arc<Control>),
    Host(Arc<Member>, Arc<Site>),
}

impl Office {
    pub fn site(&self) -> &Site {
        match self {
            Self::Control(control) => control.site(),
            Self::Host(_, site) => site,
        }
    }

    pub fn is_public(&self, link: &PortOf) -> Result<bool, Error> {
        match self {
            Self::Control(control) => control.is_public(link),
            Self::Host(member, _) => member.is_public(link).ok_or_else(|| moved(&link.sandbox)),
        }
    }

    pub async fn admit(&self, sandbox: &SandboxId, credential: &str) -> Result<Token, Error> {
        match self {
            Self::Control(control) => control.admit_to_links(sandbox, credential).await,
            Self::Host(member, _) => member.admit_to_links(sandbox, credential).await,
        }
    }

    /// With what keeps it awake.
    pub async fn ports(&self, id: &SandboxId) -> Result<(Ports, Box<dyn Send>), Error> {
        match self {
            Self::Control(control) => {
                control.ports(id).await.map(|(ports, claim)| (ports, Box::new(claim) as _))
            }
            Self::Host(member, _) => {
                let (ports, waking, held) = member.ports(id).await?;
                waking.into_iter().for_each(note_wake);
                Ok((ports, Box::new(held)))
            }
        }
    }
}
