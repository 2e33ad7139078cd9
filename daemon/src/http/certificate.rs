//! What one certificate says of itself, whoever signed it.

use rustls::client::verify_server_name;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, Error};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, SubjectAltName};
use x509_cert::{Certificate, TbsCertificate};

/// Checks a server's certificate that the user has named, and which so needs no issuer. It may call itself an authority,
/// as those of `openssl req -x509` do.
pub(super) fn check_named_certificate(der: &CertificateDer, host: &ServerName, now: UnixTime) -> Result<(), Error> {
    let parsed = ParsedCertificate::try_from(der)?;
    let fields = fields_of(der).ok_or(CertificateError::BadEncoding)?;

    let not_before = UnixTime::since_unix_epoch(fields.validity().not_before.to_unix_duration());
    let not_after = UnixTime::since_unix_epoch(fields.validity().not_after.to_unix_duration());
    if now < not_before {
        return Err(CertificateError::NotValidYetContext { time: now, not_before }.into());
    }
    if now > not_after {
        return Err(CertificateError::ExpiredContext { time: now, not_after }.into());
    }

    let purposes = fields.get_extension::<ExtendedKeyUsage>().map_err(|_| CertificateError::BadEncoding)?;
    if purposes.is_some_and(|(_is_critical, purposes)| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
        return Err(CertificateError::InvalidPurpose.into());
    }

    // As in curl and Python, the common name counts only where there is no list of names.
    let has_no_list = matches!(fields.get_extension::<SubjectAltName>(), Ok(None));
    if has_no_list && has_common_name(&fields, &host.to_str()) {
        return Ok(());
    }
    verify_server_name(&parsed, host)
}

/// Whether a certificate is an authority's. Old roots do not say, and some break rules of today's encoding.
pub(super) fn can_issue(der: &CertificateDer) -> bool {
    let Some(fields) = fields_of(der) else { return true };
    match fields.get_extension::<BasicConstraints>() {
        Ok(Some((_is_critical, constraints))) => constraints.ca,
        Ok(None) | Err(_) => fields.issuer() == fields.subject(),
    }
}

pub(super) fn is_self_issued(der: &CertificateDer) -> bool {
    fields_of(der).is_some_and(|fields| fields.issuer() == fields.subject())
}

fn fields_of(der: &CertificateDer) -> Option<TbsCertificate> {
    Some(Certificate::from_der(der).ok()?.tbs_certificate().clone())
}

fn has_common_name(fields: &TbsCertificate, name: &str) -> bool {
    matches!(fields.subject().common_name(), Ok(Some(own)) if own.value().eq_ignore_ascii_case(name))
}
