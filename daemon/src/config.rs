//! The home's `config.yaml`. An edit applies to the runs that start after it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use binex_proto::{ErrorKind, Result};

use crate::document::{self, Findings, Format, Item, Read};

#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub(crate) limits: Limits,
    provider_caps: HashMap<String, usize>,
    pub(crate) prices: HashMap<String, Price>,
    pub(crate) python_workers: usize,
    /// How long an unused Python worker stays warm.
    pub(crate) python_idle: Duration,
    /// How long calls in flight get to finish when the daemon stops.
    pub(crate) drain: Duration,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) file_bytes: u64,
    pub(crate) nodes: usize,
    pub(crate) artifact_bytes: usize,
    /// For a remote call that has no deadline.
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
        let limits =
            Limits { file_bytes: 16 << 20, nodes: 100_000, artifact_bytes: 100 << 20, call: Duration::from_secs(600) };
        Self {
            limits,
            provider_caps: HashMap::new(),
            prices: HashMap::new(),
            python_workers: 16,
            python_idle: Duration::from_secs(300),
            drain: Duration::from_secs(30),
        }
    }
}

pub(crate) struct ConfigFile {
    path: PathBuf,
    latest: Mutex<(String, Arc<Config>)>,
}

impl ConfigFile {
    pub(crate) fn open(path: PathBuf) -> Result<Self> {
        let file = Self { path, latest: Mutex::default() };
        file.current()?;
        Ok(file)
    }

    pub(crate) fn current(&self) -> Result<Arc<Config>> {
        let max_bytes = Config::default().limits.file_bytes;
        let text = match document::read_text(&self.path, max_bytes) {
            Err(error) if error.kind() == ErrorKind::FileNotFound => String::new(),
            other => other?,
        };
        let mut latest = crate::lock(&self.latest);
        if latest.0 != text {
            let mut findings = Findings::default();
            let mut config = Config::default();
            let root = document::parse(&text, Format::Yaml, max_bytes, &mut findings);
            if let Some(root) = root.map(Item::or_empty_map) {
                config.read(&root, &mut findings);
            }
            let (file, failed) = (self.path.to_string_lossy(), findings.has_errors());
            let diagnostics = findings.diagnostics(&file, &text, |text| text.into());
            if failed {
                let first = diagnostics.iter().find(|found| found.severity() == binex_proto::Severity::Error).cloned();
                let hint = first.as_ref().and_then(|first| first.hint.clone());
                return Err(binex_proto::Error { hint, ..document::refusal(&file, first.into_iter().collect()) });
            }
            diagnostics.iter().for_each(|found| tracing::warn!("{file}:{}: {}", found.line, found.message));
            *latest = (text, Arc::new(config));
        }
        Ok(latest.1.clone())
    }

    /// For work that must go on while the file is broken.
    pub(crate) fn last_good(&self) -> Arc<Config> {
        self.current().unwrap_or_else(|_| crate::lock(&self.latest).1.clone())
    }
}

impl Config {
    /// The most calls in flight to a provider, across all runs.
    pub(crate) fn cap_of(&self, provider: &str) -> Option<usize> {
        if provider == "python" { Some(self.python_workers) } else { self.provider_caps.get(provider).copied() }
    }

    fn read(&mut self, root: &Item, reader: &mut Findings) -> Option<()> {
        let fields = reader.fields(root, &["limits", "provider_caps", "prices", "python", "drain_seconds"])?;
        if let Some(limits) = fields.get("limits") {
            self.limits.read(limits, reader);
        }
        if let Some(python) = fields.get("python").and_then(|item| reader.fields(item, &["workers", "idle_seconds"])) {
            let mut number = |key, least| reader.whole_number(python.get(key)?, least);
            self.python_workers = number("workers", 1).map_or(self.python_workers, |count| count as usize);
            self.python_idle = number("idle_seconds", 0).map_or(self.python_idle, |s| Duration::from_secs(s.into()));
        }
        if let Some(seconds) = fields.get("drain_seconds").and_then(|item| reader.whole_number(item, 0)) {
            self.drain = Duration::from_secs(seconds.into());
        }
        for (provider, entry) in fields.get("provider_caps").and_then(|item| reader.map(item)).into_iter().flatten() {
            if !crate::model::Provider::names().chain(["a2a"]).any(|name| name == provider) {
                let finding = reader.error(&entry.key_span, format!("unknown provider `{provider}`"));
                finding.suggest(provider, crate::model::Provider::names());
            }
            self.provider_caps.extend(reader.whole_number(&entry.item, 1).map(|cap| (provider.clone(), cap as usize)));
        }
        for (model, entry) in fields.get("prices").and_then(|item| reader.map(item)).into_iter().flatten() {
            let model = model.trim_start_matches("llm://").to_owned();
            self.prices.extend(Price::read(&entry.item, reader).map(|price| (model, price)));
        }
        Some(())
    }
}

impl Limits {
    fn read(&mut self, item: &Item, reader: &mut Findings) -> Option<()> {
        let fields = reader.fields(item, &["file_mb", "nodes", "artifact_mb", "call_seconds"])?;
        let mut limit = |key| reader.whole_number(fields.get(key)?, 1).map(u64::from);
        self.file_bytes = limit("file_mb").map_or(self.file_bytes, |mb| mb << 20);
        self.nodes = limit("nodes").map_or(self.nodes, |nodes| nodes as usize);
        self.artifact_bytes = limit("artifact_mb").map_or(self.artifact_bytes, |mb| (mb << 20) as usize);
        self.call = limit("call_seconds").map_or(self.call, Duration::from_secs);
        Some(())
    }
}

impl Price {
    fn read(item: &Item, reader: &mut Findings) -> Option<Self> {
        let fields = reader.fields(item, &["input", "output", "cached_input", "cache_write"])?;
        let (input, output) = (reader.required(fields, "input"), reader.required(fields, "output"));
        let mut rate = |item: Option<&Item>| reader.non_negative_number(item?);
        let (input, output) = (rate(input)?, rate(output)?);
        let cached_input = rate(fields.get("cached_input")).unwrap_or(input);
        Some(Self { input, output, cached_input, cache_write: rate(fields.get("cache_write")).unwrap_or(input) })
    }
}
