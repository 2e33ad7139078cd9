//! A Google service account, which trades a signed claim for an access token.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustls::SignatureScheme;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::http::{Clients, read_body, transport_failure};
use crate::model::{Failure, FailureKind};
use crate::project::Environment;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
/// The longest that Google allows, for a claim and for a token.
const LIFE_SECONDS: u64 = 3600;
/// A token is renewed this long before it ends, so that it outlasts the call that it is used for.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;

pub(super) struct ServiceAccount {
    key: KeyFile,
    signer: Box<dyn Signer>,
    /// The lock is held while a token is fetched, so that concurrent calls share it.
    token: tokio::sync::Mutex<Option<Token>>,
}

#[derive(Deserialize)]
struct KeyFile {
    project_id: Option<String>,
    client_email: String,
    private_key: String,
    token_uri: String,
}

struct Token {
    value: String,
    renew_at: Instant,
}

impl ServiceAccount {
    pub(super) fn from_json(json: &str) -> Result<Self, String> {
        let key: KeyFile = serde_json::from_str(json).map_err(|cause| cause.to_string())?;
        let signer = rsa_signer(&key.private_key).ok_or("its `private_key` is no RSA key in PEM form")?;
        Ok(Self { key, signer, token: tokio::sync::Mutex::default() })
    }

    pub(super) fn project(&self) -> Option<&str> {
        self.key.project_id.as_deref()
    }

    /// Google is asked with the run's own proxy and certificates.
    pub(super) async fn token(&self, http: &Clients, env: &Environment) -> Result<String, Failure> {
        let mut known = self.token.lock().await;
        if let Some(token) = known.as_ref()
            && Instant::now() < token.renew_at
        {
            return Ok(token.value.clone());
        }
        let token = self.fetch_token(http, env).await;
        let token =
            token.map_err(|cause| Failure::new(cause.kind, format!("Google gave no token: {}", cause.message)))?;
        Ok(known.insert(token).value.clone())
    }

    async fn fetch_token(&self, http: &Clients, env: &Environment) -> Result<Token, Failure> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")
            .append_pair("assertion", &self.signed_claim()?)
            .finish();
        let request = http.for_url(&self.key.token_uri, env)?.post(&self.key.token_uri).timeout(TIMEOUT);
        let request = request.header("content-type", "application/x-www-form-urlencoded").body(form);
        let response = request.send().await.map_err(|error| transport_failure(&error))?;
        let status = response.status();
        let reply: Value = serde_json::from_slice(&read_body(response, MAX_REPLY_BYTES).await?).unwrap_or_default();
        let Some(value) = reply["access_token"].as_str() else {
            let kind = if status.is_server_error() { FailureKind::Server } else { FailureKind::Auth };
            let reason = reply["error_description"].as_str().unwrap_or("check the service account's key");
            return Err(Failure::new(kind, format!("HTTP {status}: {reason}")));
        };
        let life = Duration::from_secs(reply["expires_in"].as_u64().unwrap_or(0).min(LIFE_SECONDS));
        Ok(Token { value: value.to_owned(), renew_at: Instant::now() + life.saturating_sub(RENEWAL_MARGIN) })
    }

    /// A JSON Web Token.
    fn signed_claim(&self) -> Result<String, Failure> {
        let now = jiff::Timestamp::now().as_second();
        let header = json!({"alg": "RS256", "typ": "JWT"});
        let claim = json!({
            "iss": self.key.client_email,
            "aud": self.key.token_uri,
            "scope": SCOPE,
            "iat": now,
            "exp": now + LIFE_SECONDS as i64,
        });
        let signed = [header, claim].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.signer.sign(signed.as_bytes());
        let signature = signature.map_err(|cause| Failure::new(FailureKind::Auth, cause.to_string()))?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

fn rsa_signer(pem: &str) -> Option<Box<dyn Signer>> {
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
    any_supported_type(&key).ok()?.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])
}
