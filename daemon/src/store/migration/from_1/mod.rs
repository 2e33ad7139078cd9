//! From format 1 to format 2.
//!
//! `shapes.rs` gives a record its new fields, and `secrets.rs` converts the secrets in it.
//!
//! It works on JSON, not on the model's types, since those go on changing and format 1 does not. A record that cannot
//! be read is copied as it is, so that its damage stays its own.

mod record;
mod secrets;
mod shapes;
#[cfg(test)]
mod tests;

use self::record::{Object, parse, read};
use self::secrets::Converter;
use crate::model::{Json, RunId};
use crate::secrets::SealKey;
use crate::store::keys::{self, Part};
use crate::store::{Blobs, Generation, Result, Shelf, put_in_pieces};

pub(super) fn migrate(old: &Generation, new: &Generation, blobs: &Blobs, key: &SealKey) -> Result<()> {
    let mut converter = Converter::new(blobs, key);
    let mut batch = Vec::new();
    for entry in old.db.iter() {
        let (key, value) = entry?;
        match keys::part_of(&key) {
            Some(Part::Log | Part::Setup) if keys::is_later_piece(&key) => {}
            Some(part @ (Part::Log | Part::Setup)) => {
                let run = keys::run_of_piece(&key);
                let (bytes, _) = old.pieces(run, part, 0, u32::MAX)?;
                let converted = if part == Part::Log {
                    convert_log(&mut converter, &bytes)?
                } else if old.db.contains_key(keys::live(run))? {
                    convert_setup(&mut converter, &bytes, &old.pieces(run, Part::Log, 0, u32::MAX)?.0)?
                } else {
                    convert_setup(&mut converter, &bytes, &[])?
                };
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
            None if key.starts_with(&keys::shelf(Shelf::Cache)) && !converter.labels_in(&value).is_empty() => {}
            None if key.starts_with(&keys::shelf(Shelf::Outbox)) => {
                let converted = read::<Json>(&value).map(|call| converter.sealed_in(&call, "url"));
                batch.push((key.to_vec(), Some(converted.map_or(value.to_vec(), |call| call.raw().into()))));
            }
            Some(Part::Info | Part::Progress | Part::Environment) | None => {
                batch.push((key.to_vec(), Some(value.to_vec())));
            }
        }
        for (key, value) in batch.drain(..) {
            new.db.insert(key, value.unwrap_or_default())?;
        }
    }
    Ok(())
}

/// `log` is that of a run which has yet to end.
fn convert_setup(converter: &mut Converter, bytes: &[u8], log: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some(mut setup) = read::<Object>(bytes) else { return Ok(None) };
    converter.setup(&mut setup, log)?;
    if let Some(options) = setup.get_mut("options")
        && let Some(reshaped) = shapes::reshaped_options(options)
    {
        *options = reshaped;
    }
    Ok(Some(serde_json::to_vec(&setup)?))
}

fn convert_log(converter: &mut Converter, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
    let Ok(text) = str::from_utf8(bytes) else { return Ok(None) };
    let mut converted = Vec::with_capacity(bytes.len());
    let mut model_saw_marker = false;
    for line in text.lines() {
        let reshaped = shapes::reshaped_event(line);
        let line = reshaped.as_ref().map_or(line, Json::raw);
        let sealed = converter.event(line, &mut model_saw_marker)?;
        converted.extend(sealed.as_ref().map_or(line, Json::raw).bytes());
        converted.push(b'\n');
    }
    Ok(Some(converted))
}

fn resumed_from(info: &[u8]) -> Option<RunId> {
    parse(read::<Object>(info)?.get("resumed_from")?)
}
