//! The way from the control plane to a host: a call in one process, or a hop across a network.
//!
//! ```text
//! control plane   Instance, Command, Files, Ports ── Node ─┬─────────────── Station ── Host
//!                                                          └─ Link ══ Link ─┘  │
//!                 petitions and notices ────────────────────────┘       └─── Member
//! ```
//!
//! [`calls`] lists all that can be asked of a host. A [`Node`] asks, and a [`Station`] answers. In a
//! cluster a [`Member`] keeps its host's [`Link`] and its [`lease`], and tells the control plane what
//! happens there, in the words of [`talk`].

mod calls;
mod handles;
pub mod lease;
mod member;
mod node;
mod site;
mod station;
pub mod talk;
mod wire;

pub use calls::{Body, Flow, Launch, LogEntry, Progressing, Taken, Ticket};
pub use handles::{
    Claim, Command, Download, Files, Instance, Login, Mirror, Ports, Running, Tunnel,
};
pub use member::{Farewell, Member, Membership, Settings as MemberSettings, moved};
pub use node::Node;
pub use site::{PortOf, Site};
pub use station::Station;
pub use wire::{Channel, Duplex, Incoming, JoinKey, Link, PATH, PROTOCOL, Side, dial};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
