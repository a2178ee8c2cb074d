//! What keeps an instance awake, and the words for it.

use std::fmt;
use std::net::SocketAddr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reason {
    Never,
    Call,
    Connections(usize),
    Held(u64),
    Outside(SocketAddr),
    Cpu {
        percent: u64,
    },
    Timer,
    /// A process has started or an owed timer has fired, and what comes of that is not yet known.
    Stirring,
    Notice,
    Mute,
    // These are over, but not for long enough.
    #[default]
    Woke,
    Used,
    Packets,
    Computed,
    Released,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counted =
            |count: u64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        match *self {
            Self::Never => write!(f, "it is set never to sleep"),
            Self::Call => write!(f, "a call or a request is waiting on it"),
            Self::Connections(count) => {
                write!(f, "its awake ports have {}", counted(count as u64, "connection"))
            }
            Self::Held(count) => write!(f, "its guest holds it awake ({})", counted(count, "hold")),
            Self::Outside(peer) => write!(f, "it has a TCP connection open to {peer}"),
            Self::Cpu { percent } => {
                write!(f, "its programs are using the CPU ({percent}% of a core)")
            }
            Self::Timer => write!(f, "a timer is about to fire"),
            Self::Stirring => write!(f, "a process has just started, or a timer has just fired"),
            Self::Notice => write!(f, "its programs have been given notice of its sleep"),
            Self::Mute => write!(f, "its agent does not answer"),
            Self::Woke => write!(f, "it has only just started or woken"),
            Self::Used => write!(f, "it was used a short time ago"),
            Self::Packets => write!(f, "packets crossed its link a short time ago"),
            Self::Computed => write!(f, "its programs used the CPU a short time ago"),
            Self::Released => write!(f, "its guest let go of its last hold a short time ago"),
        }
    }
}
