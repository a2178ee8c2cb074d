//! TLS, with a certificate that can be renewed under a running server.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::server::TlsStream;

#[derive(Debug)]
pub struct Tls {
    /// The certificate's and the key's.
    files: [PathBuf; 2],
    /// What the files held when they were last read, and the latest pair that was good.
    latest: Mutex<([Vec<u8>; 2], Arc<ServerConfig>)>,
}

impl Tls {
    pub fn load(certificate: PathBuf, key: PathBuf) -> anyhow::Result<Self> {
        let files = [certificate, key];
        let contents = read(&files)?;
        let config = configure(&files, &contents)?;
        Ok(Self { files, latest: Mutex::new((contents, config)) })
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.config()).accept(stream).await
    }

    /// Reading two small files costs little beside a handshake. A renewal replaces them one at a
    /// time, so a pair that does not fit leaves the old one in use.
    fn config(&self) -> Arc<ServerConfig> {
        let (seen, config) = &mut *self.latest.lock();
        if let Some(contents) = read(&self.files).ok().filter(|contents| contents != seen) {
            match configure(&self.files, &contents) {
                Ok(renewed) => *config = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
            *seen = contents;
        }
        config.clone()
    }
}

fn read([certificate, key]: &[PathBuf; 2]) -> io::Result<[Vec<u8>; 2]> {
    Ok([fs_err::read(certificate)?, fs_err::read(key)?])
}

fn configure(
    files: &[PathBuf; 2],
    [chain, key]: &[Vec<u8>; 2],
) -> anyhow::Result<Arc<ServerConfig>> {
    let [chain_file, key_file] = files.each_ref().map(|file| file.display());
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>();
    let chain = chain.with_context(|| format!("{chain_file} is not in PEM form"))?;
    ensure!(!chain.is_empty(), "{chain_file} holds no certificate in PEM form");
    let key = PrivateKeyDer::from_pem_slice(key)
        .with_context(|| format!("{key_file} holds no unencrypted private key in PEM form"))?;
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
    let config = builder.with_single_cert(chain, key);
    let mut config = config.with_context(|| format!("{key_file} does not go with {chain_file}"))?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config.into())
}
