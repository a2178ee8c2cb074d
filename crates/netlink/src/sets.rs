//! Reading and replacing the elements of an nftables set.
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

const GET_SET: u16 = kind(libc::NFT_MSG_GETSET);
const GET_ELEMENT: u16 = kind(libc::NFT_MSG_GETSETELEM);
const ADD_ELEMENTS: u16 = kind(libc::NFT_MSG_NEWSETELEM);
const DELETE_ELEMENTS: u16 = kind(libc::NFT_MSG_DELSETELEM);
const FIXED: [u8; 4] = [libc::NFPROTO_INET as u8, 0, 0, 0];

const TABLE: u16 = 1;
const SET: u16 = 2;
const ELEMENTS: u16 = 3;
const ELEMENT: u16 = 1;
const KEY: u16 = 1;
const VALUE: u16 = 1;
const TIMEOUT: u16 = 4;
const EXPIRATION: u16 = 5;

/// Those of the `inet` tables of the network namespace that it was opened in.
#[derive(Debug)]
pub struct Sets(Socket);

impl Sets {
    pub fn open() -> io::Result<Self> {
        Socket::open(Some(NETFILTER)).map(Self)
    }

    pub fn exists(&mut self, table: &str, set: &str) -> io::Result<bool> {
        match self.0.request(about(Message::new(GET_SET, 0), table, set)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    /// In one step, leaves a set with just these elements, which last for `timeout`.
    pub fn replace(
        &mut self,
        table: &str,
        set: &str,
        keys: &[&[u8]],
        timeout: Duration,
    ) -> io::Result<()> {
        let timeout = u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX).to_be_bytes();
        let add = |key: &&[u8]| {
            let element = |it| keyed(it, key).attribute(TIMEOUT, &timeout);
            about(Message::quiet(ADD_ELEMENTS, libc::NLM_F_CREATE), table, set)
                .nested(ELEMENTS, |it| it.nested(ELEMENT, element))
        };
        let [begin, end] = [libc::NFNL_MSG_BATCH_BEGIN, libc::NFNL_MSG_BATCH_END].map(|kind| {
            Message::quiet(kind as u16, 0).bytes(&[0, 0, 0, libc::NFNL_SUBSYS_NFTABLES as u8])
        });
        let flush = about(Message::quiet(DELETE_ELEMENTS, 0), table, set);
        self.0.batch([begin, flush].into_iter().chain(keys.iter().map(add)).chain([end]))
    }

    /// How long an element has until its timeout. `None` if the set does not have it.
    pub fn time_left(
        &mut self,
        table: &str,
        set: &str,
        key: &[u8],
    ) -> io::Result<Option<Duration>> {
        let message = about(Message::new(GET_ELEMENT, 0), table, set)
            .nested(ELEMENTS, |it| it.nested(ELEMENT, |it| keyed(it, key)));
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

const fn kind(message: libc::c_int) -> u16 {
    (libc::NFNL_SUBSYS_NFTABLES << 8 | message) as u16
}

fn about(message: Message, table: &str, set: &str) -> Message {
    message
        .bytes(&FIXED)
        .attribute(TABLE, format!("{table}\0").as_bytes())
        .attribute(SET, format!("{set}\0").as_bytes())
}

fn keyed(element: Message, key: &[u8]) -> Message {
    element.nested(KEY, |it| it.attribute(VALUE, key))
}
