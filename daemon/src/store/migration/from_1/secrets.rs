//! The data in format 1 records: its secrets, and its large content, which was in blobs.
//!
//! Format 1 put the marker `<redacted NAME>` in place of each secret, in data too. Here each such marker in data
//! becomes a span that is known by name alone. The span is shown as the same marker, and a node that receives it gets
//! the variable's value or fails. Format 1 did not know secrets by their shape, so those are sealed or hidden here.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::Deserialize;

use super::record::{Object, parse, read};
use crate::json::Replacement;
use crate::model::{ContentId, Json, Payload, Provider};
use crate::secrets::{SealKey, Sealed, Secrets, SpanKind, has_secret_name, marker, markers_in, span_for_marker};
use crate::store::blobs::{Blobs, HASH_CHARS};
use crate::store::content::Lease;
use crate::store::error::Result;

/// The text that comes just before a blob's name in a record.
const BEFORE_BLOB_NAME: &str = r#"{"blob":{"sha256":""#;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldPayload {
    Inline(Json),
    Blob { sha256: String, size: u64 },
}

/// Who wrote a text, which says what its markers may stand for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    /// The run's own files and variables, or a tool's result, whose secrets are hidden again from the model.
    Trusted,
    Output,
    /// A model that was shown a marker may have repeated it, and must not get the secret for it.
    TurnAfterMarker,
}

impl Source {
    /// The kind of span that a marker becomes, or `None` if it stays plain text.
    fn span_for(self, label: &str) -> Option<SpanKind> {
        match self {
            Self::TurnAfterMarker if has_secret_name(label) => None,
            Self::Trusted | Self::TurnAfterMarker => span_for_marker(label, |_| false),
            Self::Output => span_for_marker(label, Provider::is_variable),
        }
    }
}

pub(super) struct Converter<'a> {
    blobs: &'a Blobs,
    lease: Lease,
    seal_key: &'a SealKey,
    /// A set of secrets with no values in it, which therefore finds secrets by their shape alone.
    shapes: Secrets,
    /// What each blob has become, so that one which many runs share is read once.
    converted_blobs: HashMap<(String, Source), Payload>,
    moved_blobs: HashSet<String>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(blobs: &'a Blobs, lease: Lease, seal_key: &'a SealKey) -> Self {
        Self {
            blobs,
            lease,
            seal_key,
            shapes: Secrets::default(),
            converted_blobs: HashMap::new(),
            moved_blobs: HashSet::new(),
        }
    }

    pub(super) fn into_moved_blobs(self) -> HashSet<String> {
        self.moved_blobs
    }

    /// The JSON in a blob, which the records are about to hold. `None` if the blob is missing or damaged.
    pub(super) fn take_blob(&mut self, sha256: &str) -> Result<Option<Json>> {
        let bytes = match self.blobs.get(sha256) {
            Ok(bytes) => bytes,
            Err(error) if error.is_damage() => return Ok(None),
            Err(error) => return Err(error),
        };
        self.moved_blobs.insert(sha256.to_owned());
        Ok(read(&bytes))
    }

    /// The entry with its list of outputs in place. One that held a secret is dropped: running its node again gives the real
    /// output.
    pub(super) fn converted_cache_entry(&mut self, entry: &Json) -> Result<Option<Object>> {
        let Some(mut fields) = parse::<Object>(entry) else { return Ok(None) };
        let outputs = match fields.get("outputs").and_then(parse) {
            Some(OldPayload::Inline(outputs)) => Some(outputs),
            Some(OldPayload::Blob { sha256, .. }) => self.take_blob(&sha256)?,
            None => None,
        };
        let Some(outputs) = outputs else { return Ok(None) };
        if self.has_secrets(entry.raw().as_bytes()) {
            return Ok(None);
        }
        fields.insert("outputs".into(), LogConverter::new(self).convert(&outputs)?);
        Ok(Some(fields))
    }

    /// Seals the secrets in a setup, and adds the names of the variables that the markers in `unfinished_log` need.
    pub(super) fn convert_setup(&mut self, setup: &mut Object, unfinished_log: &[u8]) -> Result<()> {
        for (key, value) in &mut *setup {
            match key.as_str() {
                "snapshot" => *value = self.converted_payload(value, Source::Trusted)?,
                "vars" | "webhook" => *value = Json::of(&self.sealed(value, Source::Trusted)),
                "options" => {
                    *value = self.with_field_sealed(value, "answers");
                    *value = self.with_field_sealed(value, "gateway");
                }
                _ => {}
            }
        }
        let mut variables = self.labels_in(unfinished_log);
        variables.retain(|label| names_a_variable(label));
        setup.insert("known_by_name".into(), Json::of(&variables));
        Ok(())
    }

    pub(super) fn with_field_sealed(&self, object: &Json, key: &str) -> Json {
        let Some(mut fields) = parse::<Object>(object) else { return object.clone() };
        if let Some(value) = fields.get_mut(key) {
            *value = Json::of(&self.sealed(value, Source::Trusted));
        }
        Json::of(&fields)
    }

    /// Whether a record, or any blob that it leads to, holds a marker or something with the shape of a secret.
    fn has_secrets(&self, record: &[u8]) -> bool {
        !self.labels_in(record).is_empty()
    }

    /// The labels of the markers and of the secrets' shapes in a record, and in any blob that it leads to.
    fn labels_in(&self, record: &[u8]) -> BTreeSet<String> {
        let text = self.shapes.hide(&String::from_utf8_lossy(record));
        let mut labels: BTreeSet<_> = markers_in(&text).into_iter().map(|(_, label)| label.to_owned()).collect();
        let blob_names: BTreeSet<_> =
            text.split(BEFORE_BLOB_NAME).skip(1).filter_map(|rest| rest.get(..HASH_CHARS)).collect();
        for sha256 in blob_names {
            if let Ok(blob) = self.blobs.get(sha256) {
                labels.extend(self.labels_in(&blob));
            }
        }
        labels
    }

    fn sealed(&self, json: &Json, source: Source) -> Sealed {
        self.shapes.seal(json, self.seal_key).with_markers_as_spans(|label| source.span_for(label))
    }

    /// Puts a marker in place of everything that has the shape of a secret.
    fn hidden(&self, json: &Json) -> Json {
        json.rewritten(|scalar| Replacement::if_changed(self.shapes.replace(scalar.text, |label, _| marker(label))))
    }

    /// JSON that is not a payload stays as it is.
    fn converted_payload(&mut self, json: &Json, source: Source) -> Result<Json> {
        let converted = match parse(json) {
            Some(OldPayload::Inline(content)) => Payload::Inline(self.sealed(&content, source)),
            Some(OldPayload::Blob { sha256, size }) => self.converted_blob(sha256, size, source)?,
            None => return Ok(json.clone()),
        };
        Ok(Json::of(&converted))
    }

    fn converted_blob(&mut self, sha256: String, size: u64, source: Source) -> Result<Payload> {
        let memo_key = (sha256.clone(), source);
        if let Some(converted) = self.converted_blobs.get(&memo_key) {
            return Ok(converted.clone());
        }
        let payload = match self.take_blob(&sha256)? {
            Some(content) => self.lease.keep(self.sealed(&content, source))?,
            // No content has this id, so reading it says that it is lost. Being its name, it also keeps a damaged blob.
            None => Payload::Stored { id: ContentId::from_hex(sha256.as_bytes()).unwrap_or(ContentId::of(b"")), size },
        };
        self.converted_blobs.insert(memo_key, payload.clone());
        Ok(payload)
    }
}

/// Whether a marker in an output stands for the environment variable of that name.
fn names_a_variable(label: &str) -> bool {
    Source::Output.span_for(label) == Some(SpanKind::ByName) && !label.contains(['.', ' '])
}

/// Converts the lines of one run's log, in order.
pub(super) struct LogConverter<'log, 'a> {
    converter: &'log mut Converter<'a>,
    /// Whether a tool's result has shown a marker to a model so far.
    model_saw_marker: bool,
}

impl<'log, 'a> LogConverter<'log, 'a> {
    pub(super) fn new(converter: &'log mut Converter<'a>) -> Self {
        Self { converter, model_saw_marker: false }
    }

    /// Returns `None` for a line that stays as it is.
    pub(super) fn convert_line(&mut self, line: &str) -> Result<Option<Json>> {
        let may_change = line.contains(r#"{"blob":"#)
            || line.contains(r#"{"child":"#)
            || !markers_in(&self.converter.shapes.hide(line)).is_empty();
        if may_change && let Ok(event) = Json::parse(line.to_owned()) {
            return Ok(Some(self.convert(&event)?));
        }
        Ok(None)
    }

    /// Goes down an event to the fields that hold data. It never enters the data, where a user's own keys could be
    /// mistaken for an event's.
    fn convert(&mut self, json: &Json) -> Result<Json> {
        if let Some(mut items) = parse::<Vec<Json>>(json) {
            for item in &mut items {
                *item = self.convert(item)?;
            }
            return Ok(Json::of(&items));
        }
        if let Some(OldPayload::Blob { .. }) = parse(json) {
            return self.converter.converted_payload(json, Source::Output);
        }
        if let Some(mut fields) = parse::<Object>(json) {
            for (key, value) in &mut fields {
                *value = self.convert_field(key, value)?;
            }
            return Ok(Json::of(&fields));
        }
        Ok(self.converter.hidden(json))
    }

    fn convert_field(&mut self, key: &str, value: &Json) -> Result<Json> {
        match key {
            "content" => self.converter.converted_payload(value, Source::Output),
            "answer" | "metadata" | "remote_task" | "inline" | "trace" => {
                Ok(Json::of(&self.converter.sealed(value, Source::Output)))
            }
            "tool" => {
                if self.converter.has_secrets(value.raw().as_bytes()) {
                    self.model_saw_marker = true;
                }
                self.converter.converted_payload(value, Source::Trusted)
            }
            "turn" if self.model_saw_marker => self.converter.converted_payload(value, Source::TurnAfterMarker),
            "turn" | "prompt" if value.raw().starts_with('{') => {
                self.converter.converted_payload(value, Source::Output)
            }
            // Format 1 pairs a nested run with a count of the costs passed on from it, which format 2 drops.
            "child" => match parse::<(Json, Json)>(value) {
                Some((run, _cost_count)) => Ok(run),
                None => Ok(value.clone()),
            },
            _ => self.convert(value),
        }
    }
}
