//! Turns the system's errors into the faults that the host is told of.

use std::fmt::Display;
use std::io;

use glac_protocol::message::{Fault, FaultKind};

/// Messages quote the caller's words, and must still fit in an answer.
const MAX_MESSAGE: usize = 8 << 10;

pub fn fault(kind: FaultKind, message: impl Display) -> Fault {
    let mut message = message.to_string();
    message.truncate(message.floor_char_boundary(MAX_MESSAGE));
    Fault::new(kind, message)
}

pub fn invalid(message: impl Display) -> Fault {
    fault(FaultKind::Invalid, message)
}

pub trait Context<T>: Sized {
    /// Says what was being done, and takes the fault's kind from the error's number.
    fn context(self, doing: impl Display) -> Result<T, Fault>;

    /// As [`Self::context`], where any failure means that the request asked for the impossible.
    fn or_invalid(self, doing: impl Display) -> Result<T, Fault> {
        self.context(doing).map_err(|fault| Fault { kind: FaultKind::Invalid, ..fault })
    }
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T, Fault> {
        self.map_err(|error| {
            let error = error.into();
            fault(kind_of(&error), format_args!("{doing}: {}", describe(&error)))
        })
    }
}

/// The error in words, without its number.
pub fn describe(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// The result of a C function that returns -1 and sets `errno`.
pub fn check<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn kind_of(error: &io::Error) -> FaultKind {
    use libc::*;
    match error.raw_os_error() {
        Some(ENOENT) => FaultKind::NotFound,
        Some(EACCES | EPERM | EROFS) => FaultKind::PermissionDenied,
        Some(ENOSPC | EDQUOT) => FaultKind::DiskFull,
        Some(ENOMEM | EMFILE | ENFILE | EAGAIN) => FaultKind::Exhausted,
        Some(
            EINVAL | EISDIR | ENOTDIR | ENOTEMPTY | EEXIST | ELOOP | ENAMETOOLONG | EBUSY | ETXTBSY
            | EFBIG | ESPIPE | ENXIO | EOPNOTSUPP | E2BIG | ERANGE,
        ) => FaultKind::Invalid,
        None if error.kind() == io::ErrorKind::InvalidInput => FaultKind::Invalid,
        _ => FaultKind::Other,
    }
}

/// An error for a request that cannot apply, where the system has no number that says why.
pub fn refusal(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, why.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_names_the_action_and_the_cause() {
        let fault = Err::<(), _>(rustix::io::Errno::NOSPC).context("cannot write /x").unwrap_err();
        assert_eq!(
            fault,
            Fault::new(FaultKind::DiskFull, "cannot write /x: No space left on device")
        );
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(invalid("語".repeat(MAX_MESSAGE)).message, "語".repeat(MAX_MESSAGE / 3));
    }
}
