//! Bedrock and Vertex AI, whose tokens are made from longer-lived credentials.
//!
//! Only credentials that the run names are used: nothing here asks a metadata service.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use base64::Engine;

use super::google_account::ServiceAccount;
use crate::http::Clients;
use crate::model::{Failure, FailureKind};
use crate::project::Environment;

const BEDROCK_TOKEN_LIFE: Duration = Duration::from_secs(3600);

pub(super) struct CloudAuth {
    http: Clients,
    /// Google's service accounts, by a hash of their credentials. Each keeps its token until that expires.
    accounts: Mutex<HashMap<blake3::Hash, Arc<ServiceAccount>>>,
}

/// Where a cloud's models are called, and the bearer token to call them with.
pub(super) struct CloudAccess {
    pub(super) base: String,
    pub(super) token: String,
}

impl CloudAccess {
    pub(super) fn into_parts(self) -> (String, String) {
        (self.base, self.token)
    }
}

/// `base` and `token` are what the user has set, if anything.
pub(super) fn bedrock(
    model: &str,
    base: Option<&str>,
    token: Option<&str>,
    env: &Environment,
) -> Result<CloudAccess, Failure> {
    let region = bedrock_region(model, env);
    let base = match base {
        Some(base) => base.to_owned(),
        None => format!("https://bedrock-runtime.{region}.amazonaws.com"),
    };
    let token = match token {
        Some(token) => token.to_owned(),
        None => short_term_bedrock_key(aws_credentials(env)?, region, SystemTime::now())
            .map_err(|cause| unauthorized(format!("the AWS credentials cannot be used: {cause}")))?,
    };
    Ok(CloudAccess { base, token })
}

/// A model that is named by its ARN is only in that ARN's region.
fn bedrock_region<'a>(model: &'a str, env: &'a Environment) -> &'a str {
    if model.starts_with("arn:")
        && let Some(region) = model.split(':').nth(3)
        && is_region(region)
    {
        return region;
    }
    env.first_of(&["AWS_REGION_NAME", "AWS_REGION", "AWS_DEFAULT_REGION"]).map_or("us-west-2", |(_, region)| region)
}

/// A region becomes part of a host's name, to which the key is sent.
fn is_region(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn aws_credentials(env: &Environment) -> Result<Credentials, Failure> {
    if let Some(id) = env.setting("AWS_ACCESS_KEY_ID")
        && let Some(secret) = env.setting("AWS_SECRET_ACCESS_KEY")
    {
        let session_token = env.setting("AWS_SESSION_TOKEN").map(String::from);
        return Ok(Credentials::new(id, secret, session_token, None, "binex"));
    }
    Err(unauthorized(
        "no credentials are set; set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
    ))
}

/// A short-term Bedrock API key is a presigned URL, in base64.
fn short_term_bedrock_key(credentials: Credentials, region: &str, now: SystemTime) -> Result<String, Box<dyn Error>> {
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(BEDROCK_TOKEN_LIFE);
    let identity = credentials.into();
    let params = aws_sigv4::sign::v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("bedrock")
        .time(now)
        .settings(settings)
        .build()?;

    let mut url = reqwest::Url::parse("https://bedrock.amazonaws.com/?Action=CallWithBearerToken")?;
    let request = SignableRequest::new("POST", url.to_string(), std::iter::empty(), SignableBody::Bytes(&[]))?;
    let signed = sign(request, &params.into())?;
    url.query_pairs_mut().extend_pairs(signed.output().params()).append_pair("Version", "1");
    let encoded = base64::engine::general_purpose::STANDARD.encode(url.as_str().trim_start_matches("https://"));
    Ok(format!("bedrock-api-key-{encoded}"))
}

impl CloudAuth {
    pub(super) fn new(http: Clients) -> Self {
        Self { http, accounts: Mutex::default() }
    }

    /// `host` and `token` are what the user has set, if anything.
    pub(super) async fn vertex(
        &self,
        host: Option<&str>,
        token: Option<&str>,
        env: &Environment,
    ) -> Result<CloudAccess, Failure> {
        if let Some(token) = token {
            return Ok(CloudAccess { base: vertex_base(host, None, env)?, token: token.to_owned() });
        }
        let account = self.service_account(env)?;
        let token = account.token(&self.http, env).await?;
        Ok(CloudAccess { base: vertex_base(host, account.project(), env)?, token })
    }

    fn service_account(&self, env: &Environment) -> Result<Arc<ServiceAccount>, Failure> {
        let Some((name, value)) = env.first_of(&["VERTEXAI_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS"]) else {
            let message = "VERTEXAI_CREDENTIALS is not set; for a Gemini API key, write the model as `gemini/MODEL`";
            return Err(unauthorized(message));
        };
        // The variable holds either the key itself or the path of its file.
        let json = if value.starts_with('{') {
            value.to_owned()
        } else {
            std::fs::read_to_string(value)
                .map_err(|cause| unauthorized(format!("cannot read the file that {name} names: {cause}")))?
        };
        let mut accounts = crate::lock(&self.accounts);
        let hash = blake3::hash(json.as_bytes());
        if let Some(account) = accounts.get(&hash) {
            return Ok(account.clone());
        }
        let account = ServiceAccount::from_json(&json)
            .map_err(|cause| unauthorized(format!("{name} is not a service account's key: {cause}")))?;
        Ok(accounts.entry(hash).or_insert(Arc::new(account)).clone())
    }
}

/// `VERTEXAI_PROJECT` comes before the service account's own project.
fn vertex_base(host: Option<&str>, account_project: Option<&str>, env: &Environment) -> Result<String, Failure> {
    let Some(project) = env.setting("VERTEXAI_PROJECT").or(account_project) else {
        return Err(Failure::new(FailureKind::Config, "VERTEXAI_PROJECT is not set"));
    };
    let location = env.setting("VERTEXAI_LOCATION").unwrap_or("us-central1");
    let host = match host {
        Some(host) => host.to_owned(),
        None if location == "global" => "https://aiplatform.googleapis.com".to_owned(),
        // A group of regions, such as `eu`.
        None if !location.contains('-') => format!("https://aiplatform.{location}.rep.googleapis.com"),
        None => format!("https://{location}-aiplatform.googleapis.com"),
    };
    Ok(format!("{host}/v1/projects/{project}/locations/{location}"))
}

fn unauthorized(message: impl Into<String>) -> Failure {
    Failure::new(FailureKind::Auth, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signature is what AWS's own aws-bedrock-token-generator gives for these values.
    #[test]
    fn a_bedrock_key_is_signed_as_aws_signs_it() {
        let credentials = Credentials::new("AKIDEXAMPLE", "secret", Some("session/+=".into()), None, "test");
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let key = short_term_bedrock_key(credentials, "eu-west-1", now).unwrap();
        let url = base64::engine::general_purpose::STANDARD.decode(key.strip_prefix("bedrock-api-key-").unwrap());
        let url = String::from_utf8(url.unwrap()).unwrap();
        assert!(url.starts_with("bedrock.amazonaws.com/?Action=CallWithBearerToken&") && url.ends_with("&Version=1"));
        assert!(
            url.contains("X-Amz-Signature=5e72287d5ead7d3993bc1383931fb4f536bb6bcff25048d298578f0f6b61d63d"),
            "{url}"
        );
    }
}
