//! What the control plane holds of an instance and of the things in it, wherever that is.

mod command;
mod files;
mod instance;
mod login;
mod mirror;
mod ports;
mod running;

pub use self::command::Command;
pub use self::files::{Download, Files};
pub use self::instance::Instance;
pub use self::login::Login;
pub use self::mirror::Mirror;
pub use self::ports::{Ports, Tunnel};
pub use self::running::{Claim, Running};
