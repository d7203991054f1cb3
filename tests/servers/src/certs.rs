//! Throwaway certificate authorities and the certificates they issue.

use std::io;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

/// A private certificate authority. Any two are unrelated.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Makes an authority with a fresh key.
    pub fn new(name: &str) -> io::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate().map_err(io::Error::other)?;
        CertifiedIssuer::self_signed(params, key).map(Self).map_err(io::Error::other)
    }

    /// The certificate to trust, as PEM.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// The certificate to trust, as DER.
    pub fn der(&self) -> CertificateDer<'static> {
        self.0.der().clone()
    }

    /// Issues a server certificate for these DNS names or IP addresses.
    pub fn server(&self, hosts: &[&str]) -> io::Result<Identity> {
        self.issue("test server", hosts, ExtendedKeyUsagePurpose::ServerAuth)
    }

    /// Issues a client certificate whose common name is `user`.
    pub fn client(&self, user: &str) -> io::Result<Identity> {
        self.issue(user, &[], ExtendedKeyUsagePurpose::ClientAuth)
    }

    fn issue(&self, name: &str, hosts: &[&str], usage: ExtendedKeyUsagePurpose) -> io::Result<Identity> {
        let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(hosts).map_err(io::Error::other)?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![usage];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let cert = params.signed_by(&key, &self.0).map_err(io::Error::other)?;
        Ok(Identity {
            cert_pem: cert.pem(),
            key_pem: key.serialize_pem(),
            cert_der: cert.der().clone(),
            key_der: key.serialize_der(),
        })
    }
}

/// A certificate with its private key.
#[derive(Clone)]
pub struct Identity {
    /// The certificate as PEM.
    pub cert_pem: String,
    /// The key as PKCS #8 PEM.
    pub key_pem: String,
    cert_der: CertificateDer<'static>,
    key_der: Vec<u8>,
}

impl Identity {
    /// The certificate as a chain of one.
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        vec![self.cert_der.clone()]
    }

    /// The key as DER.
    pub fn key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::Pkcs8(self.key_der.clone().into())
    }
}

/// How a test server does TLS.
#[derive(Clone)]
pub struct Tls {
    pub(crate) identity: Identity,
    pub(crate) ca_pem: String,
    ca_der: CertificateDer<'static>,
    pub(crate) require_client_cert: bool,
}

impl Tls {
    /// Serves a certificate from `ca` for `127.0.0.1` and `localhost`.
    pub fn new(ca: &Authority) -> io::Result<Self> {
        Self::for_hosts(ca, &["127.0.0.1", "localhost"])
    }

    /// Serves a certificate from `ca` for other names, to test that clients compare them.
    pub fn for_hosts(ca: &Authority, hosts: &[&str]) -> io::Result<Self> {
        Ok(Self {
            identity: ca.server(hosts)?,
            ca_pem: ca.pem(),
            ca_der: ca.der(),
            require_client_cert: false,
        })
    }

    /// Refuses clients that show no certificate from the same authority.
    #[must_use]
    pub fn require_client_cert(mut self) -> Self {
        self.require_client_cert = true;
        self
    }

    pub(crate) fn server_config(&self) -> io::Result<Arc<ServerConfig>> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(Arc::clone(&provider));
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        let builder = if self.require_client_cert {
            let mut roots = RootCertStore::empty();
            roots.add(self.ca_der.clone()).map_err(io::Error::other)?;
            let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider).build();
            builder.with_client_cert_verifier(verifier.map_err(io::Error::other)?)
        } else {
            builder.with_no_client_auth()
        };
        let config = builder.with_single_cert(self.identity.chain(), self.identity.key());
        config.map(Arc::new).map_err(io::Error::other)
    }
}
