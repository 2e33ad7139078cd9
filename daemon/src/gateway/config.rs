//! `gateway.yaml`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use binex_proto::{Diagnostic, Result};
use reqwest::header::{HeaderName, HeaderValue};

use super::Address;
use crate::config::Limits;
use crate::document::{self, Fields, Findings, Format, Item, Read};
use crate::model::Protocol;
use crate::project::{Environment, Project};
use crate::secrets::{Secrets, has_secret_name};

const KEYS: &[&str] = &["host", "port", "auth", "agents", "fallback", "health", "workflows", "allow_unregistered"];
const AGENT_KEYS: &[&str] = &["name", "endpoint", "capabilities", "priority", "api_key", "headers", "protocol"];

pub(crate) struct GatewayConfig {
    pub(crate) path: PathBuf,
    /// Equal for configurations whose text and variables are.
    pub(super) identity: blake3::Hash,
    pub(crate) host: String,
    pub(crate) port: u16,
    /// The keys that callers may present, each with its owner's name.
    pub(crate) keys: Vec<(String, String)>,
    pub(super) agents: Vec<AgentEntry>,
    pub(super) retries: u32,
    pub(super) retry_delay: Duration,
    pub(super) exponential: bool,
    pub(super) failover: bool,
    pub(super) probe_interval: Duration,
    pub(super) probe_timeout: Duration,
    /// Whether the standalone server relays to addresses that are not in `agents`.
    pub(crate) allow_unregistered: bool,
    pub(crate) workflows: Vec<Published>,
}

pub(super) struct AgentEntry {
    pub(super) name: String,
    pub(super) address: Address,
    pub(super) capabilities: Vec<String>,
    /// Lower goes first.
    pub(super) priority: i32,
}

pub(crate) struct Published {
    pub(crate) name: String,
    pub(crate) path: PathBuf,
}

/// A configuration, and what a run must keep or hide of it.
pub(crate) struct GatewayFile {
    pub(crate) config: Arc<GatewayConfig>,
    pub(crate) text: String,
    pub(crate) variables: BTreeSet<String>,
    pub(crate) secrets: Vec<(String, String)>,
    pub(crate) warnings: Vec<Diagnostic>,
}

impl GatewayFile {
    pub(crate) fn locate(project: &Project) -> Option<PathBuf> {
        let candidates =
            project.folders().flat_map(|folder| [".binex/gateway.yaml", "gateway.yaml"].map(|name| folder.join(name)));
        candidates.into_iter().find(|path| path.is_file())
    }

    pub(crate) fn read(path: &Path, env: &Environment, limits: Limits) -> Result<Self> {
        Self::parse(path, document::read_text(path, limits.file_bytes)?, env, limits)
    }

    pub(crate) fn parse(path: &Path, text: String, env: &Environment, limits: Limits) -> Result<Self> {
        let (config, reader) = read_config(path, &text, env, limits);
        let Reader { findings, variables, secrets, .. } = reader;
        let hidden = Secrets::of(&env.0, |name| variables.contains(name));
        secrets.iter().for_each(|(name, value)| hidden.add(name, value));
        let (file, failed) = (path.to_string_lossy(), findings.has_errors());
        let mut diagnostics = findings.diagnostics(&file, &text, |text| String::from(hidden.hide(text)).into());
        let Some(mut config) = config.filter(|_| !failed) else {
            // Any line of a broken file may hold a key that was never reached.
            for found in &mut diagnostics {
                found.rendered = format!(
                    "{}: {}\n --> {file}:{}",
                    binex_proto::name_of(found.severity()),
                    found.message,
                    found.line
                );
                found.rendered.extend(found.hint.iter().map(|hint| format!("\n  = hint: {hint}")));
            }
            return Err(document::refusal(&file, diagnostics));
        };
        let values: Vec<_> = variables.iter().map(|name| env.0.get(name)).collect();
        config.identity = blake3::hash(format!("{text}{values:?}").as_bytes());
        Ok(Self { config: Arc::new(config), text, variables, secrets, warnings: diagnostics })
    }
}

/// The secrets that a file holds now, which recovery needs because a run's copy masks them.
pub(crate) fn literal_secrets(path: &Path, env: &Environment, limits: Limits) -> Vec<(String, String)> {
    let text = document::read_text(path, limits.file_bytes).unwrap_or_default();
    read_config(path, &text, env, limits).1.secrets
}

fn read_config<'a>(
    path: &Path,
    text: &str,
    env: &'a Environment,
    limits: Limits,
) -> (Option<GatewayConfig>, Reader<'a>) {
    let mut reader = Reader { env, findings: Findings::default(), variables: BTreeSet::new(), secrets: Vec::new() };
    let root = document::parse(text, Format::of(path).unwrap_or(Format::Yaml), limits.file_bytes, &mut reader.findings);
    (root.and_then(|root| reader.config(path, &root.or_empty_map())), reader)
}

struct Reader<'a> {
    env: &'a Environment,
    findings: Findings,
    variables: BTreeSet<String>,
    secrets: Vec<(String, String)>,
}

impl Read for Reader<'_> {
    fn findings(&mut self) -> &mut Findings {
        &mut self.findings
    }

    fn expand(&mut self, item: &Item, text: &str) -> Option<String> {
        let fill = |piece| match piece {
            document::Piece::Text(text) => Some(text),
            document::Piece::Placeholder(written) => {
                let name = written[2..written.len() - 1].trim().trim_start_matches("env.");
                self.variables.insert(name.to_owned());
                self.env.0.get(name).map(String::as_str).or_else(|| {
                    let finding = self.findings.error(&item.span, format!("`{written}` is not set"));
                    finding.hint(format!("export {name}, or add it to the project's .env"));
                    None
                })
            }
        };
        document::scan(text).into_iter().map(fill).collect()
    }
}

impl Reader<'_> {
    fn config(&mut self, path: &Path, root: &Item) -> Option<GatewayConfig> {
        let fields = self.fields(root, KEYS)?;
        let fallback_keys = ["retry_count", "retry_backoff", "retry_base_delay_ms", "failover"];
        let fallback = fields.get("fallback").and_then(|item| self.fields(item, &fallback_keys));
        let health = fields.get("health").and_then(|item| self.fields(item, &["interval_s", "timeout_ms"]));
        let (fallback, health) = (|key| fallback?.get(key), |key| health?.get(key));
        let mut milliseconds = |item: Option<&Item>, default: u32| {
            Duration::from_millis(item.and_then(|item| self.whole_number(item, 1)).unwrap_or(default).into())
        };
        let (retry_delay, probe_timeout) =
            (milliseconds(fallback("retry_base_delay_ms"), 500), milliseconds(health("timeout_ms"), 5000));
        let interval = health("interval_s").and_then(|item| self.positive_number(item)).unwrap_or(30.0);
        let backoffs = [("exponential", true), ("fixed", false)];
        let agents = self.named_entries(fields.get("agents"), Self::agent, |agent| &agent.name);
        Some(GatewayConfig {
            path: path.to_owned(),
            identity: blake3::hash(&[]),
            host: fields.get("host").and_then(|item| self.text(item)).unwrap_or("127.0.0.1".into()),
            port: fields
                .get("port")
                .and_then(|item| self.scalar(item, "a port", |text| text.parse().ok()))
                .unwrap_or(8420),
            keys: fields.get("auth").and_then(|item| self.keys(item)).unwrap_or_default(),
            agents,
            retries: fallback("retry_count").and_then(|item| self.whole_number(item, 0)).unwrap_or(2),
            retry_delay,
            exponential: fallback("retry_backoff").and_then(|item| self.choice(item, &backoffs)).unwrap_or(true),
            failover: fallback("failover").and_then(|item| self.flag(item)).unwrap_or(true),
            probe_interval: Duration::from_secs_f64(interval.clamp(0.01, 86_400.0)),
            probe_timeout,
            allow_unregistered: fields.get("allow_unregistered").and_then(|item| self.flag(item)).unwrap_or(false),
            workflows: self.named_entries(
                fields.get("workflows"),
                |reader, item| reader.published(item, path),
                |it| &it.name,
            ),
        })
    }

    fn named_entries<T>(
        &mut self,
        list: Option<&Item>,
        read: impl Fn(&mut Self, &Item) -> Option<T>,
        name_of: fn(&T) -> &String,
    ) -> Vec<T> {
        let (mut entries, mut names) = (Vec::new(), BTreeSet::new());
        for item in self.list(list) {
            let Some(entry) = read(self, item) else { continue };
            if !names.insert(name_of(&entry).clone()) {
                let span = &item.get("name").unwrap_or(item).span;
                self.findings.error(span, format!("the name `{}` is given twice", name_of(&entry)));
            }
            entries.push(entry);
        }
        entries
    }

    fn required_text(&mut self, fields: Fields, key: &str) -> Option<String> {
        let item = self.required(fields, key)?;
        self.scalar(item, "text that is not blank", |text| (!text.is_empty()).then(|| text.to_owned()))
    }

    fn keys(&mut self, item: &Item) -> Option<Vec<(String, String)>> {
        let fields = self.fields(item, &["type", "keys"])?;
        fields.get("type").and_then(|kind| self.choice(kind, &[("api_key", ())]));
        if self.list(fields.get("keys")).is_empty() {
            self.findings
                .error(&item.span, "`auth` has no keys")
                .hint("add `keys: [{name: …, key: …}]`, or remove `auth`");
        }
        let read_key = |reader: &mut Self, item: &Item| {
            let fields = reader.fields(item, &["name", "key"])?;
            let (name, key) = (reader.required_text(fields, "name"), reader.required_text(fields, "key")?);
            reader.secrets.push((format!("gateway.key.{}", reader.secrets.len()), key.clone()));
            Some((name?, key))
        };
        Some(self.list(fields.get("keys")).iter().filter_map(|item| read_key(self, item)).collect())
    }

    fn agent(&mut self, item: &Item) -> Option<AgentEntry> {
        let fields = self.fields(item, AGENT_KEYS)?;
        let name = self.required_text(fields, "name");
        let endpoint =
            self.required(fields, "endpoint").and_then(|item| self.text(item).and_then(|url| self.url(item, &url)));
        let own_headers = fields.get("headers").and_then(|item| self.map(item)).into_iter().flatten();
        let own_headers = own_headers.map(|(header, entry)| (header.as_str(), &entry.item));
        let mut headers = Vec::new();
        for (header, item) in fields.get("api_key").map(|item| ("X-API-Key", item)).into_iter().chain(own_headers) {
            let Some(value) = self.text(item).map(|value| value.trim().to_owned()) else { continue };
            if has_secret_name(header)
                || header.to_lowercase().contains("auth")
                || header.eq_ignore_ascii_case("cookie")
            {
                let owner = name.as_deref().unwrap_or("").replace(|c: char| !c.is_alphanumeric(), "_");
                let credential = value.rsplit(' ').next().unwrap_or(&value);
                self.secrets.push((format!("gateway.{owner}.{header}"), credential.to_owned()));
            }
            match HeaderName::try_from(header).ok().zip(HeaderValue::try_from(value).ok()) {
                Some(header) => headers.push(header),
                None => _ = self.findings.error(&item.span, format!("`{header}` cannot be sent as a header")),
            }
        }
        let protocol = fields.get("protocol").and_then(|item| self.choice(item, Protocol::NAMES)).flatten();
        let capabilities = self.list(fields.get("capabilities")).iter().filter_map(|item| self.text(item)).collect();
        let priority =
            fields.get("priority").and_then(|item| self.scalar(item, "a whole number", |text| text.parse().ok()));
        let mut endpoint = endpoint?;
        if let Some((bare, login)) = split_login(&endpoint) {
            headers.extend(
                HeaderValue::try_from(format!("Basic {login}")).map(|value| (reqwest::header::AUTHORIZATION, value)),
            );
            endpoint = bare;
        }
        let address = Address { endpoint, headers, protocol, is_pinned: true };
        Some(AgentEntry { name: name?, address, capabilities, priority: priority.unwrap_or(0) })
    }

    fn published(&mut self, item: &Item, own_path: &Path) -> Option<Published> {
        let fields = self.fields(item, &["path", "name"])?;
        let folder = own_path.ancestors().skip(1).find(|folder| !folder.ends_with(".binex"))?;
        let path = folder.join(self.required_text(fields, "path")?);
        let name = fields.get("name").and_then(|item| self.text(item));
        let name = name.or_else(|| Some(path.file_stem()?.to_string_lossy().into_owned()))?;
        if name.starts_with('.') || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            let finding = self
                .findings
                .error(&fields.get("name").or(fields.get("path"))?.span, format!("`{name}` cannot be part of a URL"));
            finding.hint("give a `name` of letters, digits, `-` and `_`");
        }
        Some(Published { name, path })
    }
}

/// An address without its `user:password@`, since addresses are shown to callers, and that login in Base64.
fn split_login(endpoint: &str) -> Option<(String, String)> {
    let mut url =
        reqwest::Url::parse(endpoint).ok().filter(|url| !url.username().is_empty() || url.password().is_some())?;
    let login = format!("{}:{}", url.username(), url.password().unwrap_or(""));
    let login = BASE64_STANDARD.encode(Vec::from_iter(percent_encoding::percent_decode_str(&login)));
    url.set_password(None).and(url.set_username("")).ok()?;
    Some((url.as_str().trim_end_matches('/').to_owned(), login))
}
