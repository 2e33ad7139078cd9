//! Reads the text of a `gateway.yaml` into its settings.
//!
//! A value that is wrong is reported and read as `None`, and reading goes on, so that one pass finds every problem. The
//! reader also collects the variables that the text refers to, and the secrets that it holds.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use reqwest::header::{HeaderName, HeaderValue};

use super::address::Address;
use super::config::{AgentEntry, Backoff, GatewayConfig, IncomingWebhook, Published};
use crate::config::Limits;
use crate::document::{self, Fields, Findings, Format, Item, Piece, Read};
use crate::model::Protocol;
use crate::project::Environment;
use crate::secrets::has_secret_name;

const KEYS: &[&str] =
    &["host", "port", "auth", "agents", "fallback", "health", "workflows", "allow_unregistered", "url", "webhooks"];
const AGENT_KEYS: &[&str] = &["name", "endpoint", "capabilities", "priority", "api_key", "headers", "protocol"];
const FALLBACK_KEYS: &[&str] = &["retry_count", "retry_backoff", "retry_base_delay_ms", "failover"];
const HEALTH_KEYS: &[&str] = &["interval_s", "timeout_ms"];
const BACKOFFS: &[(&str, Backoff)] = &[("exponential", Backoff::Exponential), ("fixed", Backoff::Fixed)];

pub(super) struct ConfigReader<'a> {
    env: &'a Environment,
    pub(super) findings: Findings,
    pub(super) variables: BTreeSet<String>,
    /// The name and the value of each key and credential.
    pub(super) secrets: Vec<(String, String)>,
}

/// A mapping that the file may leave out.
#[derive(Clone, Copy)]
struct Section<'a>(Option<Fields<'a>>);

impl<'a> Section<'a> {
    fn get(self, key: &str) -> Option<&'a Item> {
        self.0?.get(key)
    }
}

impl<'a> ConfigReader<'a> {
    pub(super) fn new(env: &'a Environment) -> Self {
        Self { env, findings: Findings::default(), variables: BTreeSet::new(), secrets: Vec::new() }
    }

    /// The configuration is valid only if `findings` has no error. Its `identity` is left for the caller to set.
    pub(super) fn read(&mut self, path: &Path, text: &str, limits: Limits) -> Option<GatewayConfig> {
        let format = Format::of(path).unwrap_or(Format::Yaml);
        let root = document::parse(text, format, limits.file_bytes, &mut self.findings)?;
        self.config(path, &root.or_empty_map())
    }

    fn config(&mut self, path: &Path, root: &Item) -> Option<GatewayConfig> {
        let fields = self.fields(root, KEYS)?;
        let fallback = self.section(fields, "fallback", FALLBACK_KEYS);
        let health = self.section(fields, "health", HEALTH_KEYS);

        let retry_delay = fallback.get("retry_base_delay_ms").and_then(|item| self.milliseconds(item));
        let probe_timeout = health.get("timeout_ms").and_then(|item| self.milliseconds(item));
        let probe_interval = health.get("interval_s").and_then(|item| self.probe_interval(item));
        let agents = self.agents(fields.get("agents"));
        let host = fields.get("host").and_then(|item| self.text(item));
        let port = fields.get("port").and_then(|item| self.scalar(item, "a port", |text| text.parse().ok()));
        let keys = fields.get("auth").and_then(|item| self.callers_keys(item));
        let retries = fallback.get("retry_count").and_then(|item| self.whole_number(item, 0));
        let backoff = fallback.get("retry_backoff").and_then(|item| self.choice(item, BACKOFFS));
        let failover = fallback.get("failover").and_then(|item| self.flag(item));
        let allow_unregistered = fields.get("allow_unregistered").and_then(|item| self.flag(item));
        let workflows = self.published_workflows(fields.get("workflows"), path);
        let webhooks = self.webhooks(fields.get("webhooks"), path);
        let url = fields.get("url").and_then(|item| self.exact_url(item));

        Some(GatewayConfig {
            url: url.map(|url| url.trim_end_matches('/').to_owned()),
            webhooks,
            path: path.to_owned(),
            identity: blake3::hash(&[]),
            host: host.unwrap_or("127.0.0.1".into()),
            port: port.unwrap_or(8420),
            keys: keys.unwrap_or_default(),
            agents,
            retries: retries.unwrap_or(2),
            retry_delay: retry_delay.unwrap_or(Duration::from_millis(500)),
            backoff: backoff.unwrap_or(Backoff::Exponential),
            failover: failover.unwrap_or(true),
            probe_interval: probe_interval.unwrap_or(Duration::from_secs(30)),
            probe_timeout: probe_timeout.unwrap_or(Duration::from_secs(5)),
            allow_unregistered: allow_unregistered.unwrap_or(false),
            workflows,
        })
    }

    fn section<'item>(&mut self, parent: Fields<'item>, key: &str, known_keys: &[&str]) -> Section<'item> {
        Section(parent.get(key).and_then(|item| self.fields(item, known_keys)))
    }

    fn milliseconds(&mut self, item: &Item) -> Option<Duration> {
        Some(Duration::from_millis(self.whole_number(item, 1)?.into()))
    }

    fn probe_interval(&mut self, item: &Item) -> Option<Duration> {
        let seconds = self.positive_number(item)?;
        Some(Duration::from_secs_f64(seconds.clamp(0.01, 86_400.0)))
    }

    fn required_text(&mut self, fields: Fields, key: &str) -> Option<String> {
        let item = self.required(fields, key)?;
        self.scalar(item, "text that is not blank", |text| if text.is_empty() { None } else { Some(text.to_owned()) })
    }

    /// Adds an entry's name to those that its list has given so far, and reports it if it is among them.
    fn require_new_name(&mut self, entry: &Item, name: &str, given: &mut BTreeSet<String>) {
        let is_new = given.insert(name.to_owned());
        if !is_new {
            let span = &entry.get("name").unwrap_or(entry).span;
            self.findings.error(span, format!("the name `{name}` is given twice"));
        }
    }

    /// Reads `auth`: the keys that callers may present, each after its owner's name.
    fn callers_keys(&mut self, auth: &Item) -> Option<Vec<(String, String)>> {
        let fields = self.fields(auth, &["type", "keys"])?;
        // There is only one type, so it is checked and not kept.
        if let Some(kind) = fields.get("type") {
            self.choice(kind, &[("api_key", ())]);
        }
        let items = self.list(fields.get("keys"));
        if items.is_empty() {
            let finding = self.findings.error(&auth.span, "`auth` has no keys");
            finding.hint("add `keys: [{name: …, key: …}]`, or remove `auth`");
        }
        let mut keys = Vec::new();
        for item in items {
            if let Some(key) = self.callers_key(item) {
                keys.push(key);
            }
        }
        Some(keys)
    }

    fn callers_key(&mut self, item: &Item) -> Option<(String, String)> {
        let fields = self.fields(item, &["name", "key"])?;
        let name = self.required_text(fields, "name");
        let key = self.required_text(fields, "key")?;
        // The key is a secret even if its name is missing.
        self.secrets.push((format!("gateway.key.{}", self.secrets.len()), key.clone()));
        Some((name?, key))
    }

    fn agents(&mut self, list: Option<&Item>) -> Vec<AgentEntry> {
        let mut agents = Vec::new();
        let mut names = BTreeSet::new();
        for item in self.list(list) {
            if let Some(agent) = self.agent(item) {
                self.require_new_name(item, &agent.name, &mut names);
                agents.push(agent);
            }
        }
        agents
    }

    fn agent(&mut self, item: &Item) -> Option<AgentEntry> {
        let fields = self.fields(item, AGENT_KEYS)?;
        let name = self.required_text(fields, "name");
        let endpoint = self.endpoint(fields);
        let key = fields.get("api_key").and_then(|item| self.api_key(item, name.as_deref().unwrap_or("")));
        let headers = self.headers(fields, name.as_deref().unwrap_or(""));
        let protocol = fields.get("protocol").and_then(|item| self.choice(item, Protocol::NAMES)).flatten();
        let capabilities = self.list(fields.get("capabilities")).iter().filter_map(|item| self.text(item)).collect();
        let priority =
            fields.get("priority").and_then(|item| self.scalar(item, "a whole number", |text| text.parse().ok()));

        let address = Address { endpoint: endpoint?, key, headers, protocol, is_pinned: true }.with_login_as_header();
        Some(AgentEntry { name: name?, address, capabilities, priority: priority.unwrap_or(0) })
    }

    fn endpoint(&mut self, agent: Fields) -> Option<String> {
        let item = self.required(agent, "endpoint")?;
        let url = self.text(item)?;
        self.url(item, &url)
    }

    /// A key must be fit for a header, which is where it usually goes.
    fn api_key(&mut self, item: &Item, agent_name: &str) -> Option<String> {
        let (_, value) = self.header("X-API-Key", item, agent_name)?;
        Some(String::from_utf8_lossy(value.as_bytes()).into_owned())
    }

    fn headers(&mut self, agent: Fields, agent_name: &str) -> Vec<(HeaderName, HeaderValue)> {
        let mut headers = Vec::new();
        let Some(written) = agent.get("headers").and_then(|item| self.map(item)) else { return headers };
        for (name, entry) in written {
            if let Some(header) = self.header(name, &entry.item, agent_name) {
                headers.push(header);
            }
        }
        headers
    }

    fn header(&mut self, name: &str, item: &Item, agent_name: &str) -> Option<(HeaderName, HeaderValue)> {
        let text = self.text(item)?;
        let value = text.trim();
        if is_secret_header(name) {
            let owner = agent_name.replace(|character: char| !character.is_alphanumeric(), "_");
            // A scheme before the credential, such as `Bearer`, is no part of the secret.
            let credential = value.rsplit(' ').next().unwrap_or(value);
            self.secrets.push((format!("gateway.{owner}.{name}"), credential.to_owned()));
        }
        if let Ok(name) = HeaderName::try_from(name)
            && let Ok(value) = HeaderValue::try_from(value)
        {
            return Some((name, value));
        }
        self.findings.error(&item.span, format!("`{name}` cannot be sent as a header"));
        None
    }

    fn published_workflows(&mut self, list: Option<&Item>, gateway_path: &Path) -> Vec<Published> {
        let mut workflows = Vec::new();
        let mut names = BTreeSet::new();
        for item in self.list(list) {
            if let Some(fields) = self.fields(item, &["path", "name"])
                && let Some(workflow) = self.published_workflow(fields, gateway_path)
            {
                self.require_new_name(item, &workflow.name, &mut names);
                workflows.push(workflow);
            }
        }
        workflows
    }

    fn webhooks(&mut self, list: Option<&Item>, gateway_path: &Path) -> Vec<IncomingWebhook> {
        let mut webhooks = Vec::new();
        let mut names = BTreeSet::new();
        for item in self.list(list) {
            let Some(fields) = self.exact_fields(item, &["path", "name", "secret"]) else { continue };
            let secret = self.required_text(fields, "secret");
            self.secrets.extend(secret.clone().map(|secret| (format!("gateway.webhook.{}", webhooks.len()), secret)));
            if let (Some(workflow), Some(secret)) = (self.published_workflow(fields, gateway_path), secret) {
                self.require_new_name(item, &workflow.name, &mut names);
                webhooks.push(IncomingWebhook { workflow, secret });
            }
        }
        webhooks
    }

    fn published_workflow(&mut self, fields: Fields, gateway_path: &Path) -> Option<Published> {
        // The paths in `.binex/gateway.yaml` start from the folder that holds `.binex`.
        let folder = gateway_path.ancestors().skip(1).find(|folder| !folder.ends_with(".binex"))?;
        let path = folder.join(self.required_text(fields, "path")?);
        let name = match fields.get("name").and_then(|item| self.text(item)) {
            Some(name) => name,
            None => path.file_stem()?.to_string_lossy().into_owned(),
        };
        if !can_be_in_url(&name) {
            let source_of_name = fields.get("name").or(fields.get("path"))?;
            let finding = self.findings.error(&source_of_name.span, format!("`{name}` cannot be part of a URL"));
            finding.hint("give a `name` of letters, digits, `-` and `_`");
        }
        Some(Published { name, path })
    }

    /// The value for a `${NAME}` or a `${env.NAME}`.
    fn variable(&mut self, item: &Item, placeholder: &str) -> Option<&'a str> {
        let inside = &placeholder["${".len()..placeholder.len() - "}".len()];
        let name = inside.trim().trim_start_matches("env.");
        self.variables.insert(name.to_owned());
        if let Some(value) = self.env.0.get(name) {
            return Some(value);
        }
        let finding = self.findings.error(&item.span, format!("`{placeholder}` is not set"));
        finding.hint(format!("export {name}, or add it to the project's .env"));
        None
    }
}

impl Read for ConfigReader<'_> {
    fn findings(&mut self) -> &mut Findings {
        &mut self.findings
    }

    fn expand(&mut self, item: &Item, text: &str) -> Option<String> {
        let mut expanded = String::new();
        for piece in document::scan(text) {
            match piece {
                Piece::Text(text) => expanded.push_str(text),
                Piece::Placeholder(placeholder) => expanded.push_str(self.variable(item, placeholder)?),
            }
        }
        Some(expanded)
    }
}

fn is_secret_header(name: &str) -> bool {
    has_secret_name(name) || name.to_lowercase().contains("auth") || name.eq_ignore_ascii_case("cookie")
}

fn can_be_in_url(name: &str) -> bool {
    !name.starts_with('.') && name.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}
