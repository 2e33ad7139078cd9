//! The secrets in format 1 records.
//!
//! Format 1 put `<redacted NAME>` in place of each secret, in data too. Here each such marker in data becomes a span
//! that is known by name alone. It is shown as before, and a node that receives it gets the variable's value or fails.
//! Format 1 did not know secrets by their shape, so those are sealed or hidden here.

use std::collections::{BTreeSet, HashMap};

use super::record::{Object, parse};
use crate::json::Replacement;
use crate::model::{Json, Payload, Provider};
use crate::secrets::{SealKey, Sealed, Secrets, SpanKind, has_secret_name, marker, markers_in, span_for_marker};
use crate::store::{Blobs, Result};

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
    fn span_for(self, label: &str) -> Option<SpanKind> {
        match self {
            Self::Trusted => span_for_marker(label, |_| false),
            Self::Output => span_for_marker(label, Provider::is_key),
            Self::TurnAfterMarker => span_for_marker(label, |_| false).filter(|_| !has_secret_name(label)),
        }
    }
}

pub(super) struct Converter<'a> {
    blobs: &'a Blobs,
    key: &'a SealKey,
    /// It knows no values, and so finds shapes alone.
    shapes: Secrets,
    /// What each blob has become, so that one which many runs share is read once.
    converted_blobs: HashMap<(String, Source), Payload>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(blobs: &'a Blobs, key: &'a SealKey) -> Self {
        Self { blobs, key, shapes: Secrets::default(), converted_blobs: HashMap::new() }
    }

    /// `log` is that of a run which has yet to end.
    pub(super) fn setup(&mut self, setup: &mut Object, log: &[u8]) -> Result<()> {
        for (key, value) in &mut *setup {
            match key.as_str() {
                "snapshot" => *value = self.payload(value, Source::Trusted)?,
                "vars" | "webhook" => *value = Json::of(&self.sealed(value, Source::Trusted)),
                "options" => *value = self.sealed_in(&self.sealed_in(value, "answers"), "gateway"),
                _ => {}
            }
        }
        let mut variables = self.labels_in(log);
        variables
            .retain(|label| Source::Output.span_for(label) == Some(SpanKind::ByName) && !label.contains(['.', ' ']));
        setup.insert("known_by_name".into(), Json::of(&variables));
        Ok(())
    }

    /// `None` for a line of the log that stays as it is.
    pub(super) fn event(&mut self, line: &str, model_saw_marker: &mut bool) -> Result<Option<Json>> {
        let may_change = line.contains(r#"{"blob":"#)
            || line.contains(r#"{"child":"#)
            || !markers_in(&self.shapes.hide(line)).is_empty();
        if may_change && let Ok(event) = Json::parse(line.to_owned()) {
            return self.convert(&event, model_saw_marker).map(Some);
        }
        Ok(None)
    }

    /// Goes down an event to the places that hold data. It never enters data, so a user's own keys are not mistaken.
    fn convert(&mut self, json: &Json, model_saw_marker: &mut bool) -> Result<Json> {
        if let Some(items) = parse::<Vec<Json>>(json) {
            let items = items.iter().map(|item| self.convert(item, model_saw_marker));
            return Ok(Json::of(&items.collect::<Result<Vec<_>>>()?));
        }
        let Some(mut fields) = parse::<Object>(json) else {
            return Ok(json.rewritten(|scalar| {
                Replacement::if_changed(self.shapes.replace(scalar.text, |label, _| marker(label)))
            }));
        };
        for (key, value) in &mut fields {
            match key.as_str() {
                "content" => *value = self.payload(value, Source::Output)?,
                "answer" | "metadata" | "remote_task" | "inline" | "trace" => {
                    *value = Json::of(&self.sealed(value, Source::Output));
                }
                "tool" => {
                    *model_saw_marker |= !self.labels_in(value.raw().as_bytes()).is_empty();
                    *value = self.payload(value, Source::Trusted)?;
                }
                "turn" if *model_saw_marker => *value = self.payload(value, Source::TurnAfterMarker)?,
                "turn" | "prompt" if value.raw().starts_with('{') => *value = self.payload(value, Source::Output)?,
                // It was the run, and a count of the costs that had been passed on from it.
                "child" => *value = parse::<(Json, Json)>(value).map_or(value.clone(), |(run, _)| run),
                _ => *value = self.convert(value, model_saw_marker)?,
            }
        }
        Ok(Json::of(&fields))
    }

    fn sealed(&self, json: &Json, source: Source) -> Sealed {
        self.shapes.seal(json, self.key).with_markers_as_spans(|label| source.span_for(label))
    }

    pub(super) fn sealed_in(&self, object: &Json, key: &str) -> Json {
        let Some(mut fields) = parse::<Object>(object) else { return object.clone() };
        if let Some(value) = fields.get_mut(key) {
            *value = Json::of(&self.sealed(value, Source::Trusted));
        }
        Json::of(&fields)
    }

    fn payload(&mut self, json: &Json, source: Source) -> Result<Json> {
        let converted = match parse(json) {
            Some(Payload::Inline(content)) => Payload::Inline(self.sealed(&content.shown(), source)),
            Some(Payload::Blob { sha256, size }) => match self.converted_blobs.get(&(sha256.clone(), source)) {
                Some(converted) => converted.clone(),
                None => {
                    let mut blob = Payload::Blob { sha256: sha256.clone(), size };
                    // A blob that is missing or damaged stays named, so that it can still be put back.
                    if let Ok(content) = self.blobs.shown(&blob)
                        && let sealed = self.sealed(&content, source)
                        && sealed.if_plain().is_none()
                    {
                        blob = self.blobs.keep(sealed)?;
                    }
                    self.converted_blobs.entry((sha256, source)).or_insert(blob).clone()
                }
            },
            None => return Ok(json.clone()),
        };
        Ok(Json::of(&converted))
    }

    /// Of the markers and the shapes in a record, and in any blob that it leads to.
    pub(super) fn labels_in(&self, bytes: &[u8]) -> BTreeSet<String> {
        const BLOB: &str = r#"{"blob":{"sha256":""#;
        let text = self.shapes.hide(&String::from_utf8_lossy(bytes));
        let mut labels: BTreeSet<_> = markers_in(&text).into_iter().map(|(_, label)| label.to_owned()).collect();
        let named: BTreeSet<_> = text.split(BLOB).skip(1).filter_map(|rest| rest.get(..64)).collect();
        for blob in named.into_iter().flat_map(|sha256| self.blobs.get(sha256)) {
            labels.extend(self.labels_in(&blob));
        }
        labels
    }
}
