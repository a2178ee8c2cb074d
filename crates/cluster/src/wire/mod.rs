//! The one connection between a host and the control plane.
//!
//! The host asks the API's listener for an HTTP upgrade ([`dial`]), so it passes any proxy that
//! WebSockets do. Inside that is TLS ([`secure`]), and inside that are frames ([`link`]), which
//! carry notices and [`channel`]s.

mod channel;
mod dial;
mod link;
mod secure;

pub use self::channel::{Channel, Duplex, Receiver, Sender, decode, encode, pipe};
pub use self::dial::{PATH, PROTOCOL, dial};
pub use self::link::{Incoming, Link, Side, broken};
pub use self::secure::JoinKey;
