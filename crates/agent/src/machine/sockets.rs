//! The guest's TCP sockets, from `/proc/net/tcp` and `tcp6`.
//!
//! ```text
//! NUMBER: ADDRESS:PORT ADDRESS:PORT STATE UNSENT:UNREAD TIMER RETRIES UID TIMEOUT INODE …
//! ```
//!
//! Up to the uid it is hexadecimal. An address is one or four words in the machine's byte order.

use std::net::{IpAddr, SocketAddr};

#[derive(Debug, PartialEq)]
pub struct Socket {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    pub state: State,
    pub has_unsent: bool,
}

#[derive(Debug, PartialEq)]
pub enum State {
    Listening,
    /// The peer may yet send data, and a program is there to read it.
    Open,
    Closing,
}

pub fn all() -> Vec<Socket> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(std::fs::read_to_string);
    tables.iter().flatten().flat_map(|table| table.lines()).filter_map(parse).collect()
}

fn parse(line: &str) -> Option<Socket> {
    let mut fields = line.split_ascii_whitespace().skip(1);
    let (local, peer) = (end(fields.next()?)?, end(fields.next()?)?);
    let (state, queues, inode) = (fields.next()?, fields.next()?, fields.nth(4)?);
    let state = match state {
        "0A" => State::Listening,
        // Established, or being made.
        "01" | "02" | "03" => State::Open,
        // Shut for writing. One that has no inode has been closed altogether.
        "04" | "05" if inode != "0" => State::Open,
        _ => State::Closing,
    };
    Some(Socket { local, peer, state, has_unsent: !queues.starts_with("00000000:") })
}

fn end(field: &str) -> Option<SocketAddr> {
    let (digits, port) = field.split_once(':')?;
    let word =
        |at: usize| Some(u32::from_str_radix(digits.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let address: IpAddr = match digits.len() {
        8 => word(0)?.into(),
        _ => <[u8; 16]>::try_from([word(0)?, word(8)?, word(16)?, word(24)?].concat()).ok()?.into(),
    };
    Some(SocketAddr::new(address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(ends: &str, state: &str, unsent: u32, inode: u32) -> Socket {
        parse(&format!(" 0: {ends} {state} {unsent:08X}:00000003 00:0 0 1000 0 {inode} 1")).unwrap()
    }

    #[test]
    fn addresses_are_read_in_both_families() {
        let ends = |ends| {
            let Socket { local, peer, .. } = read(ends, "01", 0, 7);
            format!("{local} {peer}")
        };
        assert_eq!(parse("  sl  local_address rem_address   st"), None);
        assert_eq!(ends("0200B80A:1F90 0100B80A:C350"), "10.184.0.2:8080 10.184.0.1:50000");
        assert_eq!(
            ends("0000000000000000FFFF00000200B80A:0016 B80D0120000000000000000001000000:0001"),
            "10.184.0.2:22 [2001:db8::1]:1"
        );
    }

    #[test]
    fn a_socket_is_open_for_as_long_as_a_program_could_be_sent_more() {
        let ends = "0200B80A:1F90 0100B80A:C350";
        let states = [("01", 7), ("05", 7), ("05", 0), ("08", 7), ("06", 0)];
        let is_open = states.map(|(state, inode)| read(ends, state, 0, inode).state == State::Open);
        assert_eq!(is_open, [true, true, false, false, false]);
        assert_eq!([0, 9].map(|unsent| read(ends, "01", unsent, 7).has_unsent), [false, true]);
    }
}
