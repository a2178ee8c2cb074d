//! Reading an element of an nftables set.
//!
//! ```text
//! message   family:u8 version:u8 (2 bytes), table, set, elements { element { key { value } … } }
//! ```
//!
//! Unlike the rest of netlink, its numbers are big-endian.

use std::io;
use std::time::Duration;

use rustix::net::netlink::NETFILTER;

use crate::message::{Message, Socket, attribute};

const GET_ELEMENT: u16 = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETSETELEM) as u16;
const FIXED: [u8; 4] = [libc::NFPROTO_INET as u8, 0, 0, 0];

const TABLE: u16 = 1;
const SET: u16 = 2;
const ELEMENTS: u16 = 3;
const ELEMENT: u16 = 1;
const KEY: u16 = 1;
const VALUE: u16 = 1;
const EXPIRATION: u16 = 5;

/// Those of the `inet` tables of the network namespace that it was opened in.
#[derive(Debug)]
pub struct Sets(Socket);

impl Sets {
    pub fn open() -> io::Result<Self> {
        Socket::open(Some(NETFILTER)).map(Self)
    }

    /// How long an element has until its timeout. `None` if the set does not have it.
    pub fn time_left(
        &mut self,
        table: &str,
        set: &str,
        key: &[u8],
    ) -> io::Result<Option<Duration>> {
        let element = |it: Message| it.nested(KEY, |it| it.attribute(VALUE, key));
        let message = Message::new(GET_ELEMENT, 0)
            .bytes(&FIXED)
            .attribute(TABLE, format!("{table}\0").as_bytes())
            .attribute(SET, format!("{set}\0").as_bytes())
            .nested(ELEMENTS, |it| it.nested(ELEMENT, element));
        let answer = match self.0.ask(message) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            answer => answer?,
        };
        let mut path = [ELEMENTS, ELEMENT, EXPIRATION].into_iter();
        let left = answer.get(FIXED.len()..).and_then(|it| path.try_fold(it, attribute));
        Ok(left
            .and_then(<[u8]>::first_chunk)
            .map(|it| Duration::from_millis(u64::from_be_bytes(*it))))
    }
}
