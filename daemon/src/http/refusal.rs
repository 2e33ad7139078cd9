//! Says why a server's certificate was refused, and what to do about it.

use std::error::Error;
use std::sync::Arc;
use std::{fmt, io};

use rustls::pki_types::UnixTime;
use rustls::{CertificateError, OtherError};

/// Nothing that the run trusts vouches for the certificate.
#[derive(Debug)]
pub(super) struct Untrusted {
    pub(super) is_self_signed: bool,
    /// What is wrong with the files and folders that the run names.
    pub(super) problems: Vec<String>,
}

impl fmt::Display for Untrusted {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.is_self_signed {
            write!(out, "is self-signed; to trust it, set SSL_CERT_FILE to a file that holds that very certificate")?;
        } else {
            write!(out, "is from an unknown authority; to trust it, set SSL_CERT_FILE or SSL_CERT_DIR to where ")?;
            write!(out, "the authority's certificate is, and have the server send its whole chain")?;
        }
        for problem in &self.problems {
            write!(out, "; {problem}")?;
        }
        Ok(())
    }
}

impl Error for Untrusted {}

impl From<Untrusted> for rustls::Error {
    fn from(untrusted: Untrusted) -> Self {
        CertificateError::Other(OtherError(Arc::new(untrusted))).into()
    }
}

/// `None` if the error is not about a certificate.
pub(super) fn certificate_problem(error: &(dyn Error + 'static)) -> Option<String> {
    if let Some(rustls::Error::InvalidCertificate(problem)) = error.downcast_ref() {
        return Some(format!("its certificate {}", explain(problem)));
    }
    // An I/O error gives as its source not the error that it wraps, but that one's source.
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => certificate_problem(wrapper.get_ref()?),
        None => certificate_problem(error.source()?),
    }
}

#[expect(clippy::wildcard_enum_match_arm, reason = "the other problems are rare, and share one remedy")]
fn explain(problem: &CertificateError) -> String {
    match problem {
        CertificateError::Other(OtherError(cause)) if cause.is::<Untrusted>() => cause.to_string(),
        CertificateError::ExpiredContext { not_after, .. } => {
            format!("expired at {}; renew it, or correct this machine's clock", date(*not_after))
        }
        CertificateError::NotValidYetContext { not_before, .. } => {
            format!("is not valid before {}; wait, or correct this machine's clock", date(*not_before))
        }
        CertificateError::NotValidForNameContext { expected, .. } => format!(
            "is not for {}; use a name that it is for, or make one with this name in its subjectAltName",
            expected.to_str()
        ),
        CertificateError::InvalidPurpose | CertificateError::InvalidPurposeContext { .. } => {
            "is not for servers; make one with serverAuth in its extendedKeyUsage".to_owned()
        }
        CertificateError::BadSignature => {
            "does not fit a signature; check that the server has its key, and that its authority is the one you trust"
                .to_owned()
        }
        other => format!("cannot be used ({other}); give the server a current X.509 v3 certificate for its name"),
    }
}

fn date(time: UnixTime) -> jiff::Timestamp {
    jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or(jiff::Timestamp::MAX)
}
