//! A private certificate authority for servers on loopback.

use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

/// A fresh authority and a server certificate that it signed, all in PEM.
pub struct Pki {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Pki {
    /// The certificate is for these host names and addresses.
    pub fn new(hosts: &[&str]) -> Self {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "Startline test CA");
        let authority = CertifiedIssuer::self_signed(authority, new_key()).expect("a CA");

        let key = new_key();
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let server = CertificateParams::new(hosts).expect("valid host names");
        let server = server.signed_by(&key, &authority).expect("a certificate");
        Self { ca: authority.pem(), certificate: server.pem(), key: key.serialize_pem() }
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes());
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![certificate.expect("PEM")], key.expect("PEM"));
        TlsAcceptor::from(Arc::new(config.expect("a matching key")))
    }

    /// An HTTP client that trusts this authority alone.
    pub fn client(&self) -> reqwest::Client {
        let ca = reqwest::Certificate::from_pem(self.ca.as_bytes()).expect("PEM");
        reqwest::Client::builder().tls_certs_only([ca]).no_proxy().build().expect("a client")
    }
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}
