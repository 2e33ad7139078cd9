//! From format 1 to format 2.
//!
//! `database.rs` reads the old records. `shapes.rs` gives a record its new fields, and `secrets.rs` converts the secrets in it
//! and moves its large content out of blobs. Each run's whole log becomes one commit.
//!
//! Records are converted as JSON, not as the model's types, since those go on changing and format 1 does not. A record
//! that cannot be read is copied as it is, so that its damage affects no other.

mod database;
mod record;
mod secrets;
mod shapes;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::Path;

pub(super) use self::database::is_in;
use self::database::{Database, Part};
use self::record::{Object, parse, read};
use self::secrets::{Converter, LogConverter};
use crate::model::{ByNode, Change, Event, Json, RunId, RunInfo, RunSetup, Timestamp};
use crate::secrets::SealKey;
use crate::store::blobs::Blobs;
use crate::store::error::Result;
use crate::store::keys::{self, Shelf};
use crate::store::links::links_to;
use crate::store::log::{
    Address, EventsHead, InfoHead, Kind, NewRecord, Spent, new_record, new_record_of_json, value_record,
};
use crate::store::records::Records;

/// The migration waits for the disk whenever this much is queued.
const WRITE_BYTES: usize = 2 << 20;

pub(super) fn migrate(old: &Path, new: &Path, blobs: &Blobs, seal_key: &SealKey) -> Result<HashSet<String>> {
    let old = Database::open(old)?;
    let new = Records::open(new)?;
    let mut converter = Converter::new(blobs, new.contents.lease(), seal_key);
    let write = |records| {
        new.writer.write_later(records);
        if new.writer.queued_bytes() > WRITE_BYTES { new.writer.flush() } else { Ok(()) }
    };
    for (listed_at, run) in old.runs()? {
        write(records_of_run(&old, &mut converter, listed_at, run)?)?;
    }
    for entry in old.values() {
        let (key, value) = entry?;
        write(Vec::from_iter(record_of_value(&mut converter, &key, &value)?))?;
    }
    new.save()?;
    Ok(converter.into_moved_blobs())
}

fn records_of_run(
    old: &Database,
    converter: &mut Converter,
    listed_at: Timestamp,
    run: RunId,
) -> Result<Vec<NewRecord>> {
    let info = without_old_pieces(old.record(run, Part::Info)?);
    let progress = without_old_pieces(old.record(run, Part::Progress)?);
    let setup = old.record(run, Part::Setup)?;
    let log = old.record(run, Part::Log)?;
    let unfinished_log = if old.is_unfinished(run)? { log.as_slice() } else { &[] };
    let setup = convert_setup(converter, &setup, unfinished_log)?.unwrap_or(setup);
    let log = convert_log(converter, &log)?.unwrap_or(log);

    let mut records = vec![
        record_of_run(Kind::Info, run, &InfoHead { listed_at }, &info)?,
        record_of_run(Kind::Setup, run, &(), &setup)?,
        record_of_run(Kind::Progress, run, &(), &progress)?,
        record_of_run(Kind::Events, run, &EventsHead { previous: Address::NONE, position: 1 }, &log)?,
    ];
    let Some(info) = read::<RunInfo>(&info) else { return Ok(records) };
    if let Some(setup) = read::<RunSetup>(&setup) {
        records.extend(links_to(&info, &setup.options.starter)?);
    }
    let spent = if info.parent.is_none() { spent_in(&log) } else { Vec::new() };
    if !spent.is_empty() {
        records.push(new_record_of_json(Kind::Spent, Some(run), &spent)?);
    }
    Ok(records)
}

fn record_of_run(kind: Kind, run: RunId, head: &impl serde::Serialize, json: &[u8]) -> Result<NewRecord> {
    new_record(kind, Some(run), head, |body| {
        body.extend_from_slice(json);
        Ok(())
    })
}

fn without_old_pieces(record: Vec<u8>) -> Vec<u8> {
    read::<Json>(&record).map_or(record, |json| json.raw().into())
}

fn spent_in(log: &[u8]) -> Vec<Spent> {
    let events: Vec<Event> = log.split(|&byte| byte == b'\n').filter_map(read).collect();
    let mut agents = ByNode::<&str>::new();
    for Event(_, change) in &events {
        if let Change::Planned(nodes) = change {
            agents.extend(nodes.iter().map(|node| &*node.agent));
        }
    }
    Spent::in_events(&events, |node| agents.get(node).copied().unwrap_or_default())
}

/// `None` for a value that is dropped.
fn record_of_value(converter: &mut Converter, key: &[u8], bytes: &[u8]) -> Result<Option<NewRecord>> {
    let Some(mut value) = read::<Json>(bytes) else { return Ok(None) };
    let mut owner = None;
    if key.starts_with(&keys::shelf_prefix(Shelf::Cache)) {
        let Some(entry) = converter.converted_cache_entry(&value)? else { return Ok(None) };
        owner = entry.get("run").and_then(parse);
        value = Json::of(&entry);
    } else if key.starts_with(&keys::shelf_prefix(Shelf::Outbox)) {
        value = converter.with_field_sealed(&value, "url");
    } else if key.starts_with(&keys::named("eval_"))
        && let Some(blob) = parse::<String>(&value)
    {
        // An evaluation's report was a blob, and is now the value itself.
        let Some(report) = converter.take_blob(&blob)? else { return Ok(None) };
        value = report;
    } else if key.starts_with(keys::NAMED) {
        owner = parse(&value);
    }
    value_record(key, owner, &value).map(Some)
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
