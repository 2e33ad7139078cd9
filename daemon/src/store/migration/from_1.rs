//! From format 1 to format 2.
//!
//! Format 1 put `<redacted NAME>` in place of each secret, in data too. Here each such marker in data becomes a span
//! that is known by name alone. It is shown as before, and a node that receives it gets the variable's value or fails.
//!
//! It works on JSON, not on the model's types, since those go on changing and format 1 does not. A record that cannot
//! be read is copied as it is, so that its damage stays its own.

use std::collections::HashMap;

use indexmap::IndexMap;

use crate::model::{Json, Payload, RunId};
use crate::secrets::{Sealed, markers_in};
use crate::store::keys::{self, Part};
use crate::store::{Blobs, Generation, Result, Shelf, put_in_pieces};

pub(super) fn migrate(old: &Generation, new: &Generation, blobs: &Blobs) -> Result<()> {
    let mut converter = Converter { blobs, converted_blobs: HashMap::new() };
    let mut batch = Vec::new();
    for entry in old.db.iter() {
        let (key, value) = entry?;
        match keys::part_of(&key) {
            Some(Part::Log | Part::Setup) if keys::is_later_piece(&key) => {}
            Some(part @ (Part::Log | Part::Setup)) => {
                let run = keys::run_of_piece(&key);
                let (bytes, _) = old.pieces(run, part, 0, u32::MAX)?;
                let converted = if part == Part::Log { converter.log(&bytes)? } else { converter.setup(&bytes)? };
                put_in_pieces(&mut batch, run, part, 0, &converted.unwrap_or(bytes));
            }
            Some(Part::Info) if !keys::is_later_piece(&key) => {
                let run = keys::run_of_piece(&key);
                if let Some(earlier) = resumed_from(&old.pieces(run, Part::Info, 0, u32::MAX)?.0) {
                    batch.push((keys::successor(earlier), Some(serde_json::to_vec(&run)?)));
                }
                batch.push((key.to_vec(), Some(value.to_vec())));
            }
            // Running its node again gives the real output.
            None if key.starts_with(&keys::shelf(Shelf::Cache)) && converter.holds_marker(&value) => {}
            None if key.starts_with(&keys::shelf(Shelf::Outbox)) => {
                let converted = read::<Json>(&value).map(|call| with_spans_in(&call, "url"));
                batch.push((key.to_vec(), Some(converted.map_or(value.to_vec(), |call| call.raw().into()))));
            }
            Some(Part::Info | Part::Progress | Part::Environment) | None => {
                batch.push((key.to_vec(), Some(value.to_vec())))
            }
        }
        for (key, value) in batch.drain(..) {
            new.db.insert(key, value.unwrap_or_default())?;
        }
    }
    Ok(())
}

type Object = IndexMap<String, Json>;

/// The first value in the bytes. A record that was rewritten shorter is followed by pieces of the old one.
fn read<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    T::deserialize(&mut serde_json::Deserializer::from_slice(bytes)).ok()
}

fn parse<T: serde::de::DeserializeOwned>(json: &Json) -> Option<T> {
    read(json.raw().as_bytes())
}

fn resumed_from(info: &[u8]) -> Option<RunId> {
    parse(read::<Object>(info)?.get("resumed_from")?)
}

fn with_spans(json: &Json) -> Json {
    parse::<Sealed>(json).map_or_else(|| json.clone(), |sealed| Json::of(&sealed.with_markers_as_spans()))
}

fn with_spans_in(object: &Json, key: &str) -> Json {
    let Some(mut fields) = parse::<Object>(object) else { return object.clone() };
    if let Some(value) = fields.get_mut(key) {
        *value = with_spans(value);
    }
    Json::of(&fields)
}

struct Converter<'a> {
    blobs: &'a Blobs,
    /// What each blob has become, so that one which many runs share is read once.
    converted_blobs: HashMap<String, Payload>,
}

impl Converter<'_> {
    fn setup(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let Some(mut setup) = read::<Object>(bytes) else { return Ok(None) };
        for (key, value) in &mut setup {
            match key.as_str() {
                "snapshot" => *value = self.payload(value)?,
                "vars" | "webhook" => *value = with_spans(value),
                "options" => *value = with_spans_in(value, "answers"),
                _ => {}
            }
        }
        Ok(Some(serde_json::to_vec(&setup)?))
    }

    fn log(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        let Ok(text) = str::from_utf8(bytes) else { return Ok(None) };
        let (mut converted, mut model_saw_marker) = (Vec::with_capacity(bytes.len()), false);
        for line in text.lines() {
            let may_change =
                !markers_in(line).is_empty() || line.contains(r#"{"blob":"#) || line.contains(r#"{"child":"#);
            match Json::parse(line.to_owned()) {
                Ok(event) if may_change => converted.extend(self.convert(&event, &mut model_saw_marker)?.raw().bytes()),
                _ => converted.extend(line.bytes()),
            }
            converted.push(b'\n');
        }
        Ok(Some(converted))
    }

    /// Goes down an event to the places that hold data. It never enters data, so a user's own keys are not mistaken.
    fn convert(&mut self, json: &Json, model_saw_marker: &mut bool) -> Result<Json> {
        if let Some(items) = parse::<Vec<Json>>(json) {
            let items = items.iter().map(|item| self.convert(item, model_saw_marker));
            return Ok(Json::of(&items.collect::<Result<Vec<_>>>()?));
        }
        let Some(mut fields) = parse::<Object>(json) else { return Ok(json.clone()) };
        for (key, value) in &mut fields {
            match key.as_str() {
                "content" => *value = self.payload(value)?,
                "answer" | "metadata" | "continuation" => *value = with_spans(value),
                // A model that was shown a marker in a tool's result may have repeated it, and must not get the secret.
                "tool" => *model_saw_marker |= self.holds_marker(value.raw().as_bytes()),
                "turn" if !*model_saw_marker => *value = self.payload(value)?,
                // It was the run, and a count of the costs that had been passed on from it.
                "child" => *value = parse::<(Json, Json)>(value).map_or(value.clone(), |(run, _)| run),
                "inline" | "trace" => {}
                _ => *value = self.convert(value, model_saw_marker)?,
            }
        }
        Ok(Json::of(&fields))
    }

    fn payload(&mut self, json: &Json) -> Result<Json> {
        let converted = match parse(json) {
            Some(Payload::Inline(content)) => Payload::Inline(content.with_markers_as_spans()),
            Some(Payload::Blob { sha256, .. }) if self.converted_blobs.contains_key(&sha256) => {
                self.converted_blobs[&sha256].clone()
            }
            Some(Payload::Blob { sha256, size }) => {
                let mut blob = Payload::Blob { sha256: sha256.clone(), size };
                // A blob that is missing or damaged stays named, so that it can still be put back.
                if let Ok(content) = self.blobs.fetch(&blob)
                    && !markers_in(content.raw()).is_empty()
                {
                    blob = self.blobs.keep(content.with_markers_as_spans())?;
                }
                self.converted_blobs.entry(sha256).or_insert(blob).clone()
            }
            None => return Ok(json.clone()),
        };
        Ok(Json::of(&converted))
    }

    /// Whether a record, or any blob that it leads to, has a marker.
    fn holds_marker(&self, bytes: &[u8]) -> bool {
        const BLOB: &str = r#"{"blob":{"sha256":""#;
        let text = String::from_utf8_lossy(bytes);
        let mut named = text.split(BLOB).skip(1).filter_map(|rest| rest.get(..64));
        !markers_in(&text).is_empty()
            || named.any(|sha256| self.blobs.get(sha256).is_ok_and(|blob| self.holds_marker(&blob)))
    }
}
