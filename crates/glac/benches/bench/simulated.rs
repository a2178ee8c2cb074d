//! Hosts that speak the real protocol, and run nothing. Each sandbox is asleep from its launch on.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use glac_cluster::talk::{Grant, Hello, Notice, Petition, Renewal, VERSION, Welcome, encode};
use glac_cluster::{Channel, Incoming, JoinKey, Link, Side, dial};
use glac_host::{Addresses, Arrival, Inventory, News, State, Status};
use glac_testkit::{Value, json};
use glac_types::{Cause, Error, Region, SandboxId, TemplateId};

use crate::bare;

pub struct Host {
    pub number: u32,
    pub control: String,
    pub key: JoinKey,
    /// How many sandboxes it and the others have been given.
    pub launched: Arc<AtomicUsize>,
}

impl Host {
    pub async fn run(self) {
        let inventory = inventory(self.number);
        loop {
            let _ = self.converse(&inventory).await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    async fn converse(&self, inventory: &Inventory) -> Result<(), Error> {
        let stream = dial(std::slice::from_ref(&self.control), &self.key).await?;
        let launched = self.launched.clone();
        let link = Link::start(stream, Side::Host, move |link, incoming| {
            if let Incoming::Channel(_, channel) = incoming {
                tokio::spawn(answer(link.clone(), channel, launched.clone()));
            }
        });
        let hello = Hello {
            name: format!("h{}", self.number),
            identity: self.number.to_string(),
            region: Region::Na,
            store: None,
            overlay: SocketAddr::from((Ipv4Addr::from_bits(0x7f00_0100 + self.number), 4790)),
            installation: None,
            was_alone: false,
        };
        let joining = link.open(&Petition::Join { version: VERSION });
        joining.sender.send(encode(&hello)).await?;
        let Welcome { lease, .. } = joining.answer().await?;
        let renewal = encode(&Renewal { is_ready: true, inventory: Some(inventory.clone()) });
        loop {
            let renewing = link.open(&Petition::Renew);
            renewing.sender.send(renewal.clone()).await?;
            renewing.answer::<Grant>().await?;
            let _ = tokio::time::timeout(lease.renew_every(), link.closed()).await;
        }
    }
}

/// It has 100 templates, and a load of its own.
fn inventory(number: u32) -> Inventory {
    let figures = glac_types::Host {
        cores: 64,
        memory_total_bytes: 512 << 30,
        memory_available_bytes: 400 << 30,
        memory_capacity_bytes: 1024 << 30,
        memory_reserved_bytes: u64::from(number % 50) << 30,
        ..Default::default()
    };
    Inventory {
        platform_images: Vec::from_iter(bare::cache().image("glac/base").unwrap()),
        stock: (0..100).map(|_| TemplateId::random().to_string()).collect(),
        figures,
        ..Default::default()
    }
}

async fn answer(link: Arc<Link>, mut channel: Channel, launched: Arc<AtomicUsize>) -> Option<()> {
    let call: Value = channel.receiver.read().await.ok()?;
    let (name, arguments) = call.as_object()?.iter().next()?;
    match name.as_str() {
        // These last for as long as the control plane likes.
        "book" | "overslept" => {
            if name == "book" {
                channel.sender.send(encode(&json!([0, null]))).await.ok()?;
            }
            return channel.sender.unless_reset(std::future::pending()).await;
        }
        "launch" => {
            let id: SandboxId = arguments["launch"]["spec"]["id"].as_str()?.parse().ok()?;
            let (state, took) = (State::Saved, Duration::ZERO);
            let arrival = Arrival { state, cause: Cause::Recovery, took, failure: None };
            let status =
                Status::remembered(state, Addresses { ipv4: Ipv4Addr::LOCALHOST, ipv6: None });
            link.notify(&Notice::News(id.clone(), News::Reached(arrival)));
            link.notify(&Notice::Seat(id.clone(), false));
            link.notify(&Notice::Status(id, status.into()));
            launched.fetch_add(1, Ordering::Relaxed);
        }
        _ => {}
    }
    channel.reply(Ok(())).await;
    Some(())
}
