//! Whom we trust, and who we say we are. It comes as close to Go's TLS as rustls can, and says where it cannot.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::http::NoReply;

/// The sizes of the public keys that Go verifies with and ring does not: RSA under 2048 bits, and P-521.
const UNSUPPORTED_KEY_BYTES: std::ops::Range<usize> = 130..280;

pub enum Trust {
    /// For a request without credentials, or a kubeconfig that asks for it.
    Anyone,
    /// In PEM.
    Authorities(Vec<u8>),
}

/// Both in PEM.
pub struct ClientCertificate {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but it is small and builds with cc alone"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn config(
    trust: Trust,
    client: Option<ClientCertificate>,
) -> Result<Arc<ClientConfig>, NoReply> {
    let provider = provider();
    let verifier: Arc<dyn ServerCertVerifier> = match trust {
        Trust::Anyone => Arc::new(AnyServer(provider.clone())),
        Trust::Authorities(pem) => Arc::new(Authorities::read(&pem, &provider)?),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(NoReply::cannot_ask)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let Some(client) = client else {
        return Ok(Arc::new(builder.with_no_client_auth()));
    };
    let key = PrivateKeyDer::from_pem_slice(&client.key).ok();
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key =
        key.ok_or_else(|| NoReply::cannot_ask("nodehooks cannot sign with this client key"))?;
    // Unlike rustls' usual way this does not parse the certificate, which would refuse one of X.509 version 1.
    let identity = CertifiedKey::new(certificates(&client.chain), key);
    let resolver = Arc::new(SingleCertAndKey::from(identity));
    Ok(Arc::new(builder.with_client_cert_resolver(resolver)))
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// A failed handshake counts against the server only where Go would fail in the same way.
pub fn why_no_reply(error: &Error) -> NoReply {
    use CertificateError::{
        BadSignature, Expired, ExpiredContext, NotValidForName, NotValidForNameContext,
        NotValidYet, NotValidYetContext, UnknownIssuer,
    };
    let untrusted = |why: &str| NoReply::Untrusted(format!("its certificate {why}"));
    match error {
        Error::InvalidCertificate(UnknownIssuer | BadSignature) => {
            untrusted("is signed by an unknown authority")
        }
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => untrusted("has expired"),
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            untrusted("is not valid yet")
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            untrusted("is not valid for the name that is dialled")
        }
        Error::InvalidMessage(_) => NoReply::Stranger,
        other => NoReply::cannot_ask(format!("nodehooks' TLS client cannot talk to it ({other})")),
    }
}

#[derive(Debug)]
struct Authorities {
    listed: Vec<CertificateDer<'static>>,
    verifier: Arc<WebPkiServerVerifier>,
    /// If not, an unknown signer may be one of those that we cannot use.
    are_all_usable: bool,
}

impl Authorities {
    fn read(pem: &[u8], provider: &Arc<CryptoProvider>) -> Result<Self, NoReply> {
        let listed = certificates(pem);
        let mut roots = RootCertStore::empty();
        let (_, unreadable) = roots.add_parsable_certificates(listed.clone());
        let mut key_sizes = roots
            .roots
            .iter()
            .map(|it| it.subject_public_key_info.len());
        let has_unsupported_key = key_sizes.any(|size| UNSUPPORTED_KEY_BYTES.contains(&size));
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|_| NoReply::cannot_ask("nodehooks can use none of its authorities"))?;
        Ok(Self {
            listed,
            verifier,
            are_all_usable: unreadable == 0 && !has_unsupported_key,
        })
    }
}

impl ServerCertVerifier for Authorities {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // Go takes a certificate that is itself among the authorities, as a kubelet's own is.
        if self.listed.contains(own) {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
            return Ok(ServerCertVerified::assertion());
        }
        let verdict = self
            .verifier
            .verify_server_cert(own, intermediates, name, ocsp, now);
        if verdict.is_err() && !self.are_all_usable {
            return Err(Error::General("an authority's key is not supported".into()));
        }
        verdict
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verdict = self.verifier.verify_tls12_signature(message, own, signed);
        verdict.map_err(unsupported_key)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let verdict = self.verifier.verify_tls13_signature(message, own, signed);
        verdict.map_err(unsupported_key)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}

/// A Go server does not start unless its key fits its certificate, so the key is one that ring refuses.
fn unsupported_key(_: Error) -> Error {
    Error::General("the server's key is not supported".into())
}

#[derive(Debug)]
struct AnyServer(Arc<CryptoProvider>);

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.signature_verification_algorithms.supported_schemes()
    }
}
