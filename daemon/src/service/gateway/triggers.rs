//! Starts a workflow for a delivery to one of the gateway's webhooks, once for each delivery's id.

use std::collections::BTreeMap;
use std::sync::Arc;

use binex_proto::{self as api, Error, ErrorKind, Result};
use hmac::{Hmac, KeyInit, Mac};
use subtle::ConstantTimeEq;

use crate::blocking::blocking;
use crate::gateway::IncomingWebhook;
use crate::model::{Json, RunId, hex};
use crate::project::Variables;
use crate::runtime::{Idempotency, Launcher, LoadFor, LoadRequest, Origin, RunSpec, Source, WorkflowLoader};

pub(crate) struct Triggers {
    loader: WorkflowLoader,
    launcher: Arc<Launcher>,
}

pub(crate) struct Delivery<'a> {
    pub(crate) body: &'a [u8],
    pub(crate) is_form: bool,
    /// `sha256=` and the body's HMAC, as GitHub sends it.
    pub(crate) signature: Option<&'a str>,
    pub(crate) bearer: Option<&'a str>,
    pub(crate) id: Option<&'a str>,
    /// What the sender says has happened.
    pub(crate) event: Option<&'a str>,
}

impl Triggers {
    pub(in crate::service) fn new(loader: WorkflowLoader, launcher: Arc<Launcher>) -> Self {
        Self { loader, launcher }
    }

    /// `None` for GitHub's test of a new webhook, which starts nothing.
    pub(crate) async fn deliver(&self, webhook: &IncomingWebhook, delivery: Delivery<'_>) -> Result<Option<RunId>> {
        require_secret(&delivery, &webhook.secret)?;
        if delivery.event == Some("ping") {
            return Ok(None);
        }
        let path = webhook.workflow.path.to_string_lossy().into_owned();
        let key = delivery.id.map(|id| format!("webhook\0{path}\0{}\0{id}", webhook.workflow.name));
        let mut spec = RunSpec::new(Source::File(path.clone()), Origin::Webhook);
        spec.settings.idempotency = key.map(|key| Idempotency { key, request: String::new() });
        spec.inputs.vars = self.vars_for(path, &delivery).await?;
        Ok(Some(self.launcher.launch(spec).await?.id))
    }

    /// `body` and `event` are what they say. Any other variable of the workflow is the body's field of its name.
    async fn vars_for(&self, path: String, delivery: &Delivery<'_>) -> Result<Variables> {
        let body = text_of(delivery)?;
        let loader = self.loader.clone();
        let load =
            move || loader.load(LoadRequest::of_path(&path, LoadFor::Form, &api::Caller::default(), &Variables::new()));
        let wanted = blocking(load).await?.loaded.user_vars;

        let fields: BTreeMap<String, Json> = serde_json::from_str(&body).unwrap_or_default();
        let given = fields.into_iter().filter(|(_, value)| !value.is_null());
        let mut vars: Variables = given.map(|(name, value)| (name, value.text().into_owned())).collect();
        vars.insert("body".to_owned(), body);
        vars.extend(delivery.event.map(|event| ("event".to_owned(), event.to_owned())));
        vars.retain(|name, _| wanted.contains(name));
        Ok(vars)
    }
}

fn require_secret(delivery: &Delivery, secret: &str) -> Result<()> {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes a key of any length");
    let signature = format!("sha256={}", hex(&mac.chain_update(delivery.body).finalize().into_bytes()));
    let is =
        |offered: Option<&str>, right: &str| offered.is_some_and(|it| it.as_bytes().ct_eq(right.as_bytes()).into());
    if is(delivery.signature, &signature) || is(delivery.bearer, secret) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Unauthorized, "the X-Hub-Signature-256 header or bearer token is missing or wrong"))
}

/// A form becomes JSON. GitHub's has that in its field `payload`, and curl calls any body a form.
fn text_of(delivery: &Delivery) -> Result<String> {
    let text = str::from_utf8(delivery.body).map_err(|_| Error::invalid("the body is not UTF-8 text"))?;
    let text = text.trim_start_matches('\u{feff}');
    if !delivery.is_form || !text.contains('=') || text.contains(['{', '[', ' ', '\n']) {
        return Ok(text.to_owned());
    }
    let mut fields: BTreeMap<_, _> = form_urlencoded::parse(text.as_bytes()).into_owned().collect();
    Ok(fields.remove("payload").unwrap_or_else(|| Json::of(&fields).raw().to_owned()))
}
