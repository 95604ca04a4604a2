//! Loads the certificate and key that turn TLS on.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// Reads a PEM certificate chain and its PEM private key, which may be in the same file.
pub fn tls_acceptor(cert_path: &Path, key_path: &Path) -> anyhow::Result<TlsAcceptor> {
    let (cert_name, key_name) = (cert_path.display(), key_path.display());
    let chain = CertificateDer::pem_slice_iter(&read_pem(cert_path)?)
        .collect::<Result<Vec<_>, _>>()
        .with_context(|| format!("{cert_name} is not a PEM certificate"))?;
    ensure!(!chain.is_empty(), "{cert_name} holds no PEM certificate");
    let key = PrivateKeyDer::from_pem_slice(&read_pem(key_path)?)
        .with_context(|| format!("{key_name} holds no unencrypted PEM private key"))?;

    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds anywhere"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .with_context(|| format!("cannot use the key in {key_name} with {cert_name}"))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Windows editors add a byte order mark, which would hide the first `BEGIN` line.
fn read_pem(path: &Path) -> anyhow::Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (text, _, _) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned().into_bytes())
}
