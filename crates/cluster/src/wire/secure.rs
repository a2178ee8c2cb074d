//! TLS 1.3 with no certificates. The join token gives one Ed25519 key for control planes and one for
//! hosts, and each side takes only the other's (RFC 7250). The token itself is never sent.

use std::fmt;
use std::io;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::ensure;
use aws_lc_rs::pbkdf2;
use aws_lc_rs::signature::Ed25519KeyPair;
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::client::AlwaysResolvesClientRawPublicKeys;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::crypto::{
    CryptoProvider, aws_lc_rs::default_provider, verify_tls13_signature_with_raw_key,
};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::AlwaysResolvesServerRawPublicKeys;
use tokio_rustls::rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::version::TLS13;
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, DistinguishedName, Error, ServerConfig, SignatureScheme,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::channel::Duplex;
use super::link::Side;

const SHORTEST_TOKEN: usize = 16;

/// Anyone who connects is shown a public key, and can test guesses against that.
const ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).expect("it is not zero");

/// What a join token comes to.
#[derive(Clone, Serialize, Deserialize)]
pub struct JoinKey([u8; 32]);

/// Takes one key, and no other.
#[derive(Debug)]
struct Expected {
    key: CertificateDer<'static>,
    provider: Arc<CryptoProvider>,
}

impl fmt::Debug for JoinKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinKey").finish_non_exhaustive()
    }
}

impl JoinKey {
    pub fn of(token: &str) -> anyhow::Result<Self> {
        let token = token.trim();
        ensure!(
            token.len() >= SHORTEST_TOKEN,
            "it must have {SHORTEST_TOKEN} characters or more; make one with `openssl rand -hex 32`"
        );
        let mut key = [0; 32];
        pbkdf2::derive(
            pbkdf2::PBKDF2_HMAC_SHA256,
            ROUNDS,
            b"glac join token",
            token.as_bytes(),
            &mut key,
        );
        Ok(Self(key))
    }

    /// For sealing the keys that control planes share.
    pub fn wrapping_key(&self) -> [u8; 32] {
        blake3::derive_key("glac 1 keyring", &self.0)
    }

    /// The control plane's side of a handshake.
    pub async fn accept(&self, stream: impl Duplex) -> io::Result<impl Duplex> {
        let provider = Arc::new(default_provider());
        let builder = ServerConfig::builder_with_provider(provider.clone());
        let mut config = (builder.with_protocol_versions(&[&TLS13]).map_err(io::Error::other)?)
            .with_client_cert_verifier(self.expecting(Side::Host, &provider)?)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(
                self.key(Side::Control, &provider)?,
            )));
        config.send_tls13_tickets = 0;
        TlsAcceptor::from(Arc::new(config)).accept(stream).await
    }

    /// A host's.
    pub async fn connect<S: Duplex>(&self, stream: S) -> io::Result<impl Duplex + use<S>> {
        let provider = Arc::new(default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone());
        let config = (builder.with_protocol_versions(&[&TLS13]).map_err(io::Error::other)?)
            .dangerous()
            .with_custom_certificate_verifier(self.expecting(Side::Control, &provider)?)
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                self.key(Side::Host, &provider)?,
            )));
        let name = ServerName::try_from("glac").map_err(io::Error::other)?;
        TlsConnector::from(Arc::new(config)).connect(name, stream).await
    }

    fn key(&self, side: Side, provider: &CryptoProvider) -> io::Result<Arc<CertifiedKey>> {
        let purpose = match side {
            Side::Control => "glac 1 control plane",
            Side::Host => "glac 1 host",
        };
        let make = || {
            let pair =
                Ed25519KeyPair::from_seed_unchecked(&blake3::derive_key(purpose, &self.0)).ok()?;
            let private = PrivateKeyDer::Pkcs8(pair.to_pkcs8v1().ok()?.as_ref().to_vec().into());
            let key = provider.key_provider.load_private_key(private).ok()?;
            Some(CertifiedKey::new(vec![key.public_key()?.to_vec().into()], key))
        };
        make().map(Arc::new).ok_or_else(|| io::Error::other("no key can be made of the join token"))
    }

    fn expecting(&self, side: Side, provider: &Arc<CryptoProvider>) -> io::Result<Arc<Expected>> {
        let key = self.key(side, provider)?.cert[0].clone();
        Ok(Arc::new(Expected { key, provider: provider.clone() }))
    }
}

impl Expected {
    fn check(&self, shown: &CertificateDer) -> Result<(), Error> {
        (*shown == self.key).then_some(()).ok_or(Error::General("the join tokens differ".into()))
    }

    fn verify(
        &self,
        message: &[u8],
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &self.key[..].into(), signature, algorithms)
    }
}

/// What the two kinds of verifier have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(Error::General("TLS 1.2 is not offered".into()))
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            self.verify(message, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Expected {
    verify_signatures!();

    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(shown).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Expected {
    verify_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer,
        _: &[CertificateDer],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(shown).map(|()| ClientCertVerified::assertion())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_sides_with_the_same_token_agree() {
        let ours = JoinKey::of("a token that is long enough").unwrap();
        for (token, is_same) in
            [("a token that is long enough\n", true), ("another long token", false)]
        {
            let ((near, far), theirs) = (tokio::io::duplex(1 << 16), JoinKey::of(token).unwrap());
            let (accepted, connected) = tokio::join!(ours.accept(near), theirs.connect(far));
            assert_eq!((accepted.is_ok(), connected.is_ok()), (is_same, is_same));
        }
        assert!(JoinKey::of("short").unwrap_err().to_string().contains("16 characters"));
    }

    #[tokio::test]
    async fn a_host_that_believes_any_control_plane_is_still_refused_without_the_token() {
        let (ours, theirs) = (JoinKey([1; 32]), JoinKey([2; 32]));
        let provider = Arc::new(default_provider());
        let key =
            AlwaysResolvesClientRawPublicKeys::new(theirs.key(Side::Host, &provider).unwrap());
        let config = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])
            .unwrap()
            .dangerous()
            .with_custom_certificate_verifier(ours.expecting(Side::Control, &provider).unwrap())
            .with_client_cert_resolver(Arc::new(key));
        let (near, far) = tokio::io::duplex(1 << 16);
        let connect = TlsConnector::from(Arc::new(config)).connect("glac".try_into().unwrap(), far);
        let (accepted, _connected) = tokio::join!(ours.accept(near), connect);
        assert!(accepted.err().unwrap().to_string().contains("tokens differ"));
    }
}
