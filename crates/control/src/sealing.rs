//! Encrypting what goes into the database.
//!
//! A sealed value is `1:` and then, in hexadecimal, a random nonce and the AES-256-GCM ciphertext.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};

use crate::key_files::Key;

const FORMAT: &str = "1:";

#[derive(Debug)]
pub struct Sealer(RandomizedNonceKey);

impl Sealer {
    pub fn new(key: &Key) -> Self {
        Self(RandomizedNonceKey::new(&AES_256_GCM, key).expect("it is as long as AES-256 needs"))
    }

    /// `context` is authenticated with it, and is not stored.
    pub fn seal(&self, context: &str, mut bytes: Vec<u8>) -> anyhow::Result<String> {
        let nonce = self.0.seal_in_place_append_tag(Aad::from(context), &mut bytes)?;
        Ok(format!("{FORMAT}{}{}", hex::encode(nonce.as_ref()), hex::encode(bytes)))
    }

    /// `None` if it is damaged, or is of another key or context.
    pub fn unseal(&self, context: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = hex::decode(sealed.strip_prefix(FORMAT)?).ok()?;
        let (nonce, bytes) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        Some(self.0.open_in_place(Nonce::from(&*nonce), Aad::from(context), bytes).ok()?.to_vec())
    }
}
