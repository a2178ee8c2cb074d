//! What decides when an instance sleeps, and for how long. The instance's owner does the rest.
//!
//! | Module | Knows |
//! |---|---|
//! | [`demand`] | Who is waiting on it, as the host sees for itself |
//! | [`idle`] | Whether it is idle, from that and from its agent's reports |
//! | [`timers`] | Which of its programs' timers it must be woken for |
//! | [`nap`] | What must be remembered while it sleeps |

mod demand;
mod idle;
mod nap;
mod reason;
mod timers;

pub use self::demand::{Claim, Demand, Tunnel};
pub use self::idle::{Idle, Usage, Verdict};
pub use self::nap::{Nap, instant_of};
pub use self::reason::Reason;
