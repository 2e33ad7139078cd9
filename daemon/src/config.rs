//! The home's `config.yaml`. An edit applies to the runs that start after it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{Diagnostic, Error, ErrorKind, Result, Severity};

use crate::document::{self, Fields, Findings, Format, Item, Read};
use crate::model::Provider;

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub(crate) limits: Limits,
    provider_caps: HashMap<String, usize>,
    requests_per_minute: HashMap<String, usize>,
    pub(crate) prices: HashMap<String, Price>,
    pub(crate) python_workers: usize,
    /// How long an unused Python worker stays warm.
    pub(crate) python_idle: Duration,
    /// How long calls in flight get to finish when the daemon stops.
    pub(crate) drain: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Limits {
    pub(crate) file_bytes: u64,
    pub(crate) nodes: usize,
    pub(crate) artifact_bytes: usize,
    /// How much of the text of an MCP tool's result a model gets, and how much of its files.
    pub(crate) tool_result_bytes: usize,
    pub(crate) tool_files_bytes: usize,
    /// The time limit of a remote call that has no deadline.
    pub(crate) call: Duration,
}

/// US dollars per million tokens.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Price {
    pub(crate) input: f64,
    pub(crate) output: f64,
    pub(crate) cached_input: f64,
    pub(crate) cache_write: f64,
}

impl Default for Config {
    fn default() -> Self {
        let limits = Limits {
            file_bytes: 16 << 20,
            nodes: 100_000,
            artifact_bytes: 100 << 20,
            tool_result_bytes: 100 << 10,
            tool_files_bytes: 5 << 20,
            call: Duration::from_secs(600),
        };
        Self {
            limits,
            provider_caps: HashMap::new(),
            requests_per_minute: HashMap::new(),
            prices: HashMap::new(),
            python_workers: 16,
            python_idle: Duration::from_secs(300),
            drain: Duration::from_secs(30),
        }
    }
}

/// The file on disk. It is read at each use, and parsed again only when its text has changed.
pub(crate) struct ConfigFile {
    path: PathBuf,
    last_good: Mutex<Parsed>,
}

/// A valid text of the file, and its settings.
#[derive(Default)]
struct Parsed {
    text: String,
    config: Arc<Config>,
}

impl ConfigFile {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let file = Self { path, last_good: Mutex::default() };
        file.current()?;
        Ok(file)
    }

    pub(crate) fn current(&self) -> Result<Arc<Config>> {
        let max_bytes = Config::default().limits.file_bytes;
        let text = match document::read_text(&self.path, max_bytes) {
            Ok(text) => text,
            Err(error) if error.kind() == ErrorKind::FileNotFound => String::new(),
            Err(error) => return Err(error),
        };
        let mut last_good = crate::lock(&self.last_good);
        if last_good.text != text {
            let config = Config::parse(&self.path, &text, max_bytes)?;
            *last_good = Parsed { text, config: Arc::new(config) };
        }
        Ok(last_good.config.clone())
    }

    /// The current settings, or the last valid ones while the file is broken. It is for work that must go on.
    pub(crate) fn last_good(&self) -> Arc<Config> {
        self.current().unwrap_or_else(|_| crate::lock(&self.last_good).config.clone())
    }
}

impl Config {
    /// The most calls in flight to a provider, across all runs.
    pub(crate) fn cap_of(&self, provider: &str) -> Option<usize> {
        if provider == "python" { Some(self.python_workers) } else { self.provider_caps.get(provider).copied() }
    }

    /// The most requests a minute to a provider, across all runs.
    pub(crate) fn rate_of(&self, provider: &str) -> Option<usize> {
        self.requests_per_minute.get(provider).copied()
    }

    /// Fails with the file's first error. If there is none, the file's warnings are logged.
    fn parse(path: &Path, text: &str, max_bytes: u64) -> Result<Self> {
        let mut findings = Findings::default();
        let mut config = Self::default();
        if let Some(root) = document::parse(text, Format::Yaml, max_bytes, &mut findings) {
            config.read(&root.or_empty_map(), &mut findings);
        }
        let file = path.to_string_lossy();
        let has_errors = findings.has_errors();
        let diagnostics = findings.diagnostics(&file, text, |text| text.into());
        if has_errors {
            return Err(first_error(&file, diagnostics));
        }
        for warning in diagnostics {
            tracing::warn!("{file}:{}: {}", warning.line, warning.message);
        }
        Ok(config)
    }

    fn read(&mut self, root: &Item, findings: &mut Findings) {
        let keys = ["limits", "provider_caps", "prices", "python", "drain_seconds"];
        let Some(fields) = findings.fields(root, &keys) else { return };
        if let Some(limits) = fields.get("limits") {
            self.limits.read(limits, findings);
        }
        if let Some(python) = fields.get("python") {
            self.read_python(python, findings);
        }
        if let Some(seconds) = whole_number(fields, "drain_seconds", 0, findings) {
            self.drain = Duration::from_secs(seconds);
        }
        if let Some(caps) = fields.get("provider_caps") {
            self.read_provider_caps(caps, findings);
        }
        if let Some(prices) = fields.get("prices") {
            self.read_prices(prices, findings);
        }
    }

    fn read_python(&mut self, item: &Item, findings: &mut Findings) {
        let Some(fields) = findings.fields(item, &["workers", "idle_seconds"]) else { return };
        if let Some(workers) = whole_number(fields, "workers", 1, findings) {
            self.python_workers = workers as usize;
        }
        if let Some(seconds) = whole_number(fields, "idle_seconds", 0, findings) {
            self.python_idle = Duration::from_secs(seconds);
        }
    }

    fn read_provider_caps(&mut self, item: &Item, findings: &mut Findings) {
        let Some(caps) = findings.map(item) else { return };
        for (provider, entry) in caps {
            let is_known = provider == "a2a" || provider == "http" || Provider::names().any(|name| name == provider);
            if !is_known {
                let finding = findings.error(&entry.key_span, format!("unknown provider `{provider}`"));
                finding.suggest(provider, Provider::names());
            }
            let (mut cap, mut rate) = (Some(&entry.item), None);
            if entry.item.as_map().is_some()
                && let Some(fields) = findings.exact_fields(&entry.item, &["concurrency", "requests_per_minute"])
            {
                (cap, rate) = (fields.get("concurrency"), fields.get("requests_per_minute"));
            }
            let mut read = |item: Option<&Item>| Some((provider.clone(), findings.whole_number(item?, 1)? as usize));
            self.provider_caps.extend(read(cap));
            self.requests_per_minute.extend(read(rate));
        }
    }

    fn read_prices(&mut self, item: &Item, findings: &mut Findings) {
        let Some(prices) = findings.map(item) else { return };
        for (model, entry) in prices {
            if let Some(price) = Price::read(&entry.item, findings) {
                self.prices.insert(model.trim_start_matches("llm://").to_owned(), price);
            }
        }
    }
}

impl Limits {
    fn read(&mut self, item: &Item, findings: &mut Findings) {
        let Some(fields) = findings
            .fields(item, &["file_mb", "nodes", "artifact_mb", "tool_result_kb", "tool_files_mb", "call_seconds"])
        else {
            return;
        };
        if let Some(mebibytes) = whole_number(fields, "file_mb", 1, findings) {
            self.file_bytes = mebibytes << 20;
        }
        if let Some(nodes) = whole_number(fields, "nodes", 1, findings) {
            self.nodes = nodes as usize;
        }
        if let Some(mebibytes) = whole_number(fields, "artifact_mb", 1, findings) {
            self.artifact_bytes = (mebibytes << 20) as usize;
        }
        if let Some(kibibytes) = whole_number(fields, "tool_result_kb", 1, findings) {
            self.tool_result_bytes = (kibibytes << 10) as usize;
        }
        if let Some(mebibytes) = whole_number(fields, "tool_files_mb", 1, findings) {
            self.tool_files_bytes = (mebibytes << 20) as usize;
        }
        if let Some(seconds) = whole_number(fields, "call_seconds", 1, findings) {
            self.call = Duration::from_secs(seconds);
        }
    }
}

impl Price {
    fn read(item: &Item, findings: &mut Findings) -> Option<Self> {
        let fields = findings.fields(item, &["input", "output", "cached_input", "cache_write"])?;
        // Both are looked up before either is read, so that each one that is missing is reported.
        let input = findings.required(fields, "input");
        let output = findings.required(fields, "output");
        let input = findings.non_negative_number(input?)?;
        let output = findings.non_negative_number(output?)?;
        let cached_input = optional_rate(fields, "cached_input", findings).unwrap_or(input);
        let cache_write = optional_rate(fields, "cache_write", findings).unwrap_or(input);
        Some(Self { input, output, cached_input, cache_write })
    }
}

/// The number under a key. Returns `None` if the key is absent, or if its value is wrong and has been reported.
fn whole_number(fields: Fields, key: &str, least: u32, findings: &mut Findings) -> Option<u64> {
    findings.whole_number(fields.get(key)?, least).map(u64::from)
}

fn optional_rate(fields: Fields, key: &str, findings: &mut Findings) -> Option<f64> {
    findings.non_negative_number(fields.get(key)?)
}

/// The error for a broken file. It tells of the first problem alone, with that problem's hint.
fn first_error(file: &str, diagnostics: Vec<Diagnostic>) -> Error {
    let first = diagnostics.into_iter().find(|diagnostic| diagnostic.severity() == Severity::Error);
    let hint = first.as_ref().and_then(|first| first.hint.clone());
    Error { hint, ..document::refusal(file, Vec::from_iter(first)) }
}
