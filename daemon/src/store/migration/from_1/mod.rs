//! From format 1 to format 2.
//!
//! `shapes.rs` gives a record its new fields, and `secrets.rs` converts the secrets in it.
//!
//! The migration works on JSON, not on the model's types, since those go on changing and format 1 does not. A record
//! that cannot be read is copied as it is, so that its damage affects no other.

mod record;
mod secrets;
mod shapes;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use serde_json::Value;

use self::record::{Object, parse, read};
use self::secrets::{Converter, LogConverter};
use crate::model::{Json, RunId};
use crate::secrets::SealKey;
use crate::store::batch::Batch;
use crate::store::blobs::Blobs;
use crate::store::error::Result;
use crate::store::generation::Generation;
use crate::store::keys::{self, Part, Shelf};

pub(super) fn migrate(old: &Generation, new: &Generation, blobs: &Blobs, seal_key: &SealKey) -> Result<()> {
    let mut migration = Migration { old, new, converter: Converter::new(blobs, seal_key) };
    for entry in old.db.iter() {
        let (key, value) = entry?;
        match keys::part_of(&key) {
            Some(part) => migration.move_piece(part, &key, &value)?,
            None => migration.move_small_value(&key, &value)?,
        }
    }
    Ok(())
}

struct Migration<'a> {
    old: &'a Generation,
    new: &'a Generation,
    converter: Converter<'a>,
}

impl Migration<'_> {
    fn move_piece(&mut self, part: Part, key: &[u8], value: &[u8]) -> Result<()> {
        let run = keys::run_of_piece(key);
        let is_first_piece = !keys::is_later_piece(key);
        match part {
            Part::Log if is_first_piece => self.move_log(run),
            Part::Setup if is_first_piece => self.move_setup(run),
            // The whole record was moved with its first piece.
            Part::Log | Part::Setup => Ok(()),
            Part::Info if is_first_piece => {
                self.index_as_successor(run)?;
                self.put(key, value)
            }
            Part::Info | Part::Progress | Part::Environment => self.put(key, value),
        }
    }

    fn move_log(&mut self, run: RunId) -> Result<()> {
        let log = self.old.bytes_of(run, Part::Log)?;
        let converted = convert_log(&mut self.converter, &log)?;
        self.put_record(run, Part::Log, &converted.unwrap_or(log))
    }

    fn move_setup(&mut self, run: RunId) -> Result<()> {
        let setup = self.old.bytes_of(run, Part::Setup)?;
        self.index_as_task(run, &setup)?;
        let is_unfinished = self.old.db.contains_key(keys::live(run))?;
        let unfinished_log = if is_unfinished { self.old.bytes_of(run, Part::Log)? } else { Vec::new() };
        let converted = convert_setup(&mut self.converter, &setup, &unfinished_log)?;
        self.put_record(run, Part::Setup, &converted.unwrap_or(setup))
    }

    /// Format 1 has no index that leads from a run to the one that resumed it.
    fn index_as_successor(&self, run: RunId) -> Result<()> {
        let info = self.old.bytes_of(run, Part::Info)?;
        if let Some(earlier) = resumed_from(&info) {
            self.put(&keys::successor(earlier), &serde_json::to_vec(&run)?)?;
        }
        Ok(())
    }

    /// Format 1 has no index of the runs that A2A callers have started.
    fn index_as_task(&self, run: RunId, setup: &[u8]) -> Result<()> {
        let Some((caller, context)) = a2a_caller_and_context(setup) else { return Ok(()) };
        let Some(workflow) = workflow_unless_nested(&self.old.bytes_of(run, Part::Info)?) else { return Ok(()) };
        let mut batch = Batch::default();
        batch.put_task(&workflow, &caller, run, context)?;
        self.new.write_unsynced(batch)
    }

    fn move_small_value(&self, key: &[u8], value: &[u8]) -> Result<()> {
        // A cached output that held a secret is dropped. Running its node again gives the real output.
        if keys::is_on_shelf(key, Shelf::Cache) && self.converter.has_secrets(value) {
            return Ok(());
        }
        if keys::is_on_shelf(key, Shelf::Outbox)
            && let Some(webhook_call) = read::<Json>(value)
        {
            let converted = self.converter.with_field_sealed(&webhook_call, "url");
            return self.put(key, converted.raw().as_bytes());
        }
        self.put(key, value)
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.new.db.insert(key, value)?;
        Ok(())
    }

    fn put_record(&self, run: RunId, part: Part, bytes: &[u8]) -> Result<()> {
        let mut batch = Batch::default();
        batch.put_pieces(run, part, 0, bytes);
        self.new.write_unsynced(batch)
    }
}

/// Returns `None` for a setup that cannot be read. `unfinished_log` is the run's log, or empty if the run has ended.
fn convert_setup(converter: &mut Converter, bytes: &[u8], unfinished_log: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some(mut setup) = read::<Object>(bytes) else { return Ok(None) };
    converter.convert_setup(&mut setup, unfinished_log)?;
    if let Some(options) = setup.get_mut("options")
        && let Some(reshaped) = shapes::reshaped_options(options)
    {
        *options = reshaped;
    }
    Ok(Some(serde_json::to_vec(&setup)?))
}

/// Returns `None` for a log that cannot be read.
fn convert_log(converter: &mut Converter, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let Ok(text) = str::from_utf8(bytes) else { return Ok(None) };
    let mut log_converter = LogConverter::new(converter);
    let mut converted = Vec::with_capacity(bytes.len());
    for line in text.lines() {
        let reshaped = shapes::reshaped_event(line);
        let line = reshaped.as_ref().map_or(line, Json::raw);
        let sealed = log_converter.convert_line(line)?;
        let line = sealed.as_ref().map_or(line, Json::raw);
        converted.extend_from_slice(line.as_bytes());
        converted.push(b'\n');
    }
    Ok(Some(converted))
}

fn resumed_from(info: &[u8]) -> Option<RunId> {
    parse(read::<Object>(info)?.get("resumed_from")?)
}

fn a2a_caller_and_context(setup: &[u8]) -> Option<(String, Option<String>)> {
    let options: Value = parse(read::<Object>(setup)?.get("options")?)?;
    if options["started_by"]["client"] != "a2a" {
        return None;
    }
    Some((options["started_by"]["user"].as_str()?.to_owned(), options["a2a_context"].as_str().map(String::from)))
}

fn workflow_unless_nested(info: &[u8]) -> Option<PathBuf> {
    let info: Value = read(info)?;
    if info["parent"].is_null() { info["workflow_path"].as_str().map(PathBuf::from) } else { None }
}
