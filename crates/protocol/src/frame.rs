//! Frames, and finding them again in a stream that was cut.
//!
//! ```text
//! "GLAC" | epoch u64 | kind u8 | id u64 | floor u64 | seen u64 | header len u32 | data len u32
//! header | data | epoch u64                                                       (little-endian)
//! ```
//!
//! The host picks a random *epoch* for each connection. A serial port has no connection
//! boundaries, so after a cut the agent may be waiting for the rest of a frame, and take the next
//! connection's greeting for it. The host therefore follows an unanswered greeting with zeros and
//! another greeting. The zeros complete the torn frame, its closing epoch does not match, and it
//! is dropped whole: bytes that were a user's data are never searched for frames.
//!
//! In the other direction the host skips all that comes before the first frame of its epoch,
//! which nothing written earlier can contain.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use serde::{Deserialize, Serialize};

use crate::MAX_DATA;

const MAGIC: &[u8; 4] = b"GLAC";
const HEAD: usize = 4 + 8 + 1 + 8 + 8 + 8 + 4 + 4;
const TAIL: usize = 8;

/// The longest JSON header.
pub const MAX_HEADER: usize = 2 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// From the host; the header is a [`Greeting`].
    Hello = 1,
    /// The agent's answer to it, likewise.
    Welcome = 2,
    Request = 3,
    Reply = 4,
    Fault = 5,
}

impl Kind {
    fn from_byte(byte: u8) -> Option<Self> {
        [Self::Hello, Self::Welcome, Self::Request, Self::Reply, Self::Fault]
            .into_iter()
            .find(|kind| *kind as u8 == byte)
    }
}

/// The header of the two frames that open a connection. Its shape never changes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    /// Request ids and file handles belong to one session, which may span many connections.
    pub session: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    pub epoch: u64,
    pub kind: Kind,
    /// The request that this frame is, or answers.
    pub id: u64,
    /// In a request: no unrepeatable request with a lower id will be sent again.
    pub floor: u64,
    /// Nor will this one, so a request that hangs and holds the floor down keeps no later answers.
    pub seen: u64,
    pub header: Bytes,
    pub data: Bytes,
}

impl Frame {
    pub(crate) fn new(epoch: u64, kind: Kind, id: u64, header: Bytes, data: Bytes) -> Self {
        Self { epoch, kind, id, floor: 0, seen: 0, header, data }
    }

    pub(crate) fn greeting(epoch: u64, kind: Kind, greeting: Greeting) -> Self {
        Self::new(epoch, kind, 0, to_json(&greeting), Bytes::new())
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.reserve(HEAD + self.header.len() + self.data.len() + TAIL);
        out.put_slice(MAGIC);
        out.put_u64_le(self.epoch);
        out.put_u8(self.kind as u8);
        out.put_u64_le(self.id);
        out.put_u64_le(self.floor);
        out.put_u64_le(self.seen);
        out.put_u32_le(self.header.len() as u32);
        out.put_u32_le(self.data.len() as u32);
        out.put_slice(&self.header);
        out.put_slice(&self.data);
        out.put_u64_le(self.epoch);
    }
}

fn opening(epoch: u64) -> Vec<u8> {
    [MAGIC.as_slice(), &epoch.to_le_bytes()].concat()
}

pub(crate) fn to_json(message: &impl Serialize) -> Bytes {
    serde_json::to_vec(message).expect("messages have string keys and no floats").into()
}

/// Bytes that are not a frame were found, and have been dropped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Garbage;

/// Cuts frames out of a stream. It never holds more than one frame and one read.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: BytesMut,
}

impl Decoder {
    /// Where to append the stream's next bytes.
    pub fn buffer(&mut self) -> &mut BytesMut {
        self.buffer.reserve(4096);
        &mut self.buffer
    }

    /// Drops what precedes the first frame of `epoch`, and says whether one has begun.
    pub fn seek(&mut self, epoch: u64) -> bool {
        self.skip_to(&opening(epoch), 0)
    }

    /// Whether the bytes so far could begin a frame of `epoch`. The lengths in any other head
    /// would have real frames taken for its body.
    pub fn is_at(&self, epoch: u64) -> bool {
        self.buffer.iter().zip(opening(epoch)).all(|(byte, expected)| *byte == expected)
    }

    /// The next frame, or `None` until more bytes have come. It can carry on after [`Garbage`].
    pub fn decode(&mut self) -> Result<Option<Frame>, Garbage> {
        let Some(mut head) = self.buffer.get(..HEAD) else { return Ok(None) };
        let magic = head.get_u32().to_be_bytes();
        let epoch = head.get_u64_le();
        let kind = Kind::from_byte(head.get_u8());
        let (id, floor, seen) = (head.get_u64_le(), head.get_u64_le(), head.get_u64_le());
        let (header_len, data_len) = (head.get_u32_le() as usize, head.get_u32_le() as usize);
        let plausible = magic == *MAGIC && header_len <= MAX_HEADER && data_len <= MAX_DATA;
        let Some(kind) = kind.filter(|_| plausible) else {
            self.skip_to(MAGIC, 1);
            return Err(Garbage);
        };

        let len = HEAD + header_len + data_len + TAIL;
        if self.buffer.len() < len {
            self.buffer.reserve(len - self.buffer.len());
            return Ok(None);
        }
        let mut rest = self.buffer.split_to(len).freeze().slice(HEAD..);
        let (header, data) = (rest.split_to(header_len), rest.split_to(data_len));
        if rest.get_u64_le() != epoch {
            return Err(Garbage);
        }
        Ok(Some(Frame { epoch, kind, id, floor, seen, header, data }))
    }

    /// Drops `from` bytes and then all before `pattern`, keeping an end that may be its beginning.
    fn skip_to(&mut self, pattern: &[u8], from: usize) -> bool {
        let rest = &self.buffer[from..];
        let found = rest.windows(pattern.len()).position(|at| at[0] == pattern[0] && at == pattern);
        let skipped = found.unwrap_or(rest.len().saturating_sub(pattern.len() - 1));
        self.buffer.advance(from + skipped);
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::frames::decode;
    use crate::tests::seeded;

    fn frame(epoch: u64, header: &[u8], data: &[u8]) -> Frame {
        let (header, data) = (header.to_vec().into(), data.to_vec().into());
        Frame { epoch, kind: Kind::Request, id: 7, floor: 3, seen: 5, header, data }
    }

    fn encoded(frame: &Frame) -> Vec<u8> {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        bytes
    }

    #[test]
    fn a_torn_frame_is_dropped_whole_even_if_its_data_looks_like_frames() {
        let forged = encoded(&frame(66, b"forged", b""));
        let torn = encoded(&frame(0x0101_0101_0101_0101, b"{}", &forged));
        let hello = frame(u64::MAX, b"hello", b"");
        for cut in 0..torn.len() {
            let retry = [&[0; 30_000][..], &encoded(&hello)].concat();
            let tries = [1, (MAX_HEADER + MAX_DATA) / 30_000 + 1].into_iter();
            let frames = tries
                .map(|n| [&torn[..cut], &encoded(&hello), &retry.repeat(n)].concat())
                .map(|stream| decode(&stream, 4096))
                .find(|frames| !frames.is_empty())
                .unwrap_or_else(|| panic!("no greeting after a cut at {cut}"));
            assert!(frames.iter().all(|frame| *frame == hello), "cut at {cut}");
        }
    }

    #[test]
    fn an_oversized_length_is_refused_before_its_bytes_arrive() {
        let mut bytes = encoded(&frame(1, b"", b""));
        bytes[HEAD - 4..HEAD].copy_from_slice(&u32::MAX.to_le_bytes());
        let mut decoder = Decoder::default();
        decoder.buffer().put_slice(&bytes);
        assert_eq!(decoder.decode(), Err(Garbage));
    }

    #[test]
    fn a_head_of_another_epoch_is_known_before_its_body_arrives() {
        let mut decoder = Decoder::default();
        assert!(decoder.is_at(2));
        decoder.buffer().put_slice(&encoded(&frame(1, b"{}", &[0; 1000]))[..HEAD]);
        assert!(decoder.is_at(1) && !decoder.is_at(2));
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn frames_survive_any_split_of_the_stream(
            parts in vec((any::<u64>(), vec(any::<u8>(), 0..80), vec(any::<u8>(), 0..300)), 0..8),
            step in 1..200usize,
        ) {
            let frames: Vec<_> = parts.iter().map(|(e, h, d)| frame(*e, h, d)).collect();
            let stream: Vec<u8> = frames.iter().flat_map(encoded).collect();
            prop_assert_eq!(decode(&stream, step), frames);
        }

        #[test]
        fn seeking_finds_the_new_epoch_behind_any_leftovers(
            junk in vec(any::<u8>(), 0..200),
            cut in 0..60usize,
            step in 1..50usize,
        ) {
            let welcome = frame(0xfeed_f00d, b"welcome", b"");
            let stale = encoded(&frame(5, &[0; 1000], b""));
            let stream = [&junk, &stale[..cut], &encoded(&welcome)].concat();
            let mut decoder = Decoder::default();
            for piece in stream.chunks(step) {
                decoder.buffer().put_slice(piece);
                decoder.seek(welcome.epoch);
            }
            prop_assert_eq!(decoder.decode(), Ok(Some(welcome)));
        }
    }
}
