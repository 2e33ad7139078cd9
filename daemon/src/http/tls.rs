//! Decides whether a server's certificate is trusted.
//!
//! A certificate is trusted if it leads to one of the system's roots or to an authority that the run names, or if the
//! run names that very certificate. Either way its dates, its purpose and its host name are checked, and the server must
//! prove in the handshake that it has the key.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::certificate::{can_issue, check_named_certificate, is_self_issued};
use super::refusal::Untrusted;
use super::trust::{OwnCertificates, TrustPaths, system_certificates};

/// When a client reads its certificates.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reading {
    /// As it is built. Files of another version get another client, so that no connection or session outlives its trust.
    Once { version: u64 },
    /// Reading takes time and memory, which a client for plain HTTP is spared until it is led to an `https` address,
    /// as by a proxy or an agent's card.
    AtEachHandshake,
}

pub(super) fn config(paths: &TrustPaths, reading: Reading) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let (trust, resumption) = match reading {
        Reading::Once { .. } => (Some(Arc::new(Trust::read(paths, &provider)?)), Resumption::default()),
        Reading::AtEachHandshake => (None, Resumption::disabled()),
    };
    let verifier = Arc::new(Verifier { paths: paths.clone(), trust, provider: provider.clone() });
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let mut config = builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    config.resumption = resumption;
    Ok(config)
}

#[derive(Debug)]
struct Trust {
    own: OwnCertificates,
    authorities: Authorities,
}

/// The system's roots together with the run's.
#[derive(Debug)]
enum Authorities {
    Files(RootCertStore),
    /// macOS checks a chain itself, and reads no variable for that.
    Keychain(rustls_platform_verifier::Verifier),
}

impl Trust {
    fn read(paths: &TrustPaths, provider: &Arc<CryptoProvider>) -> Result<Self, String> {
        let own = paths.read()?;
        // A root's own limits are never checked, so a server's certificate among the roots could vouch for any host.
        let mut roots = Vec::from_iter(own.certificates.iter().filter(|certificate| can_issue(certificate)).cloned());
        if cfg!(target_os = "macos") {
            let keychain = rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider.clone());
            return Ok(Self { own, authorities: Authorities::Keychain(keychain.map_err(|cause| cause.to_string())?) });
        }
        roots.extend(system_certificates());
        // A folder has each root several times: in its file, behind a hashed link, and in a bundle.
        roots.sort_by(|left, right| left.as_ref().cmp(right.as_ref()));
        roots.dedup();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        Ok(Self { own, authorities: Authorities::Files(store) })
    }
}

#[derive(Debug)]
struct Verifier {
    paths: TrustPaths,
    /// `None` if it is read at each handshake.
    trust: Option<Arc<Trust>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        host: &ServerName,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let trust = match &self.trust {
            Some(trust) => trust.clone(),
            None => Arc::new(Trust::read(&self.paths, &self.provider).map_err(Error::General)?),
        };
        if trust.own.certificates.contains(certificate) {
            check_named_certificate(certificate, host, now)?;
            return Ok(ServerCertVerified::assertion());
        }
        let checked = match &trust.authorities {
            Authorities::Keychain(keychain) => {
                keychain.verify_server_cert(certificate, intermediates, host, ocsp_response, now).map(drop)
            }
            Authorities::Files(roots) => {
                let parsed = ParsedCertificate::try_from(certificate)?;
                let algorithms = self.provider.signature_verification_algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, algorithms)
                    .and_then(|()| verify_server_name(&parsed, host))
            }
        };
        let Err(error) = checked else { return Ok(ServerCertVerified::assertion()) };
        let is_self_signed = is_self_issued(certificate);
        if is_self_signed || error == Error::InvalidCertificate(CertificateError::UnknownIssuer) {
            return Err(Untrusted { is_self_signed, problems: trust.own.problems.clone() }.into());
        }
        Err(error)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
