//! A table's rows, from CSV as spreadsheets save it, from JSON lines, or from a JSON list.
//!
//! A row of CSV is an object whose keys are the first line's. Its cells stay text, so `007` keeps its zeros.

use csv::{ReaderBuilder, StringRecord};
use indexmap::{IndexMap, IndexSet};

use crate::model::Json;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many lines decide the separator.
const LINES_TO_TELL: usize = 50;
/// Put after the text as a line of its own. It is not read as one if a quotation mark is left open.
const END: &str = "\0";

pub(super) fn rows_in(text: &str) -> Result<Json, String> {
    let text = text.trim_start_matches(['\u{feff}', '\r', '\n']);
    if text.contains('\0') {
        return Err("it is not UTF-8 text; save it as CSV in UTF-8".to_owned());
    }
    let start = text.trim_start();
    if start.starts_with('[')
        && let Ok(rows) = serde_json::from_str::<Vec<Json>>(text)
    {
        return Ok(Json::of(&rows).compact());
    }
    if start.starts_with('{') || start.trim_start_matches('[').trim_start().starts_with('{') {
        let rows: Result<Vec<Json>, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
        return rows.map(|rows| Json::of(&rows).compact()).map_err(|cause| format!("it is not JSON lines: {cause}"));
    }
    // Excel names the separator in a line of its own.
    match text.strip_prefix("sep=").and_then(|rest| rest.split_once('\n')) {
        Some((named, rest)) if !named.is_empty() => rows_of_csv(rest, named.as_bytes()[0]),
        Some(_) | None => rows_of_csv(text, separator_of(text)?),
    }
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes());
    reader.into_records().flatten().filter(|record| record.iter().any(|cell| !cell.trim().is_empty()))
}

/// Of those that split the first line, the one that gives the most lines as many cells, and then the most columns.
fn separator_of(text: &str) -> Result<u8, String> {
    let mut candidates = Vec::new();
    for separator in SEPARATORS {
        let widths = Vec::from_iter(records(text, separator).take(LINES_TO_TELL).map(|record| record.len()));
        if let Some(&columns) = widths.first().filter(|&&columns| columns > 1) {
            candidates.push(((widths.iter().filter(|&&width| width == columns).count(), columns), separator));
        }
    }
    candidates.sort_unstable();
    match candidates[..] {
        [] => Ok(b','),
        [.., (fit, one), (best_fit, other)] if fit == best_fit => Err(format!(
            "its cells may be separated by {:?} or by {:?}; say which in a first line such as `sep=;`",
            char::from(one),
            char::from(other)
        )),
        [.., (_, best)] => Ok(best),
    }
}

fn rows_of_csv(text: &str, separator: u8) -> Result<Json, String> {
    let text = format!("{text}\n{END}");
    let mut records = Vec::from_iter(records(&text, separator));
    let line_of = |record: &StringRecord| record.position().map_or(0, csv::Position::line);
    if let Some(last) = records.pop().filter(|last| last.as_slice() != END) {
        return Err(format!("a quotation mark in line {} is never closed", line_of(&last)));
    }
    let Some((header, records)) = records.split_first() else {
        return Err("it is empty; its first line must name the columns".to_owned());
    };
    let columns = columns_of(header, records)?;
    if columns.len() > 1 && header.iter().skip(1).all(|name| name.trim().is_empty()) {
        return Err("its first line looks like a title; remove the lines above the names of the columns".to_owned());
    }
    // Whoever has typed `a, b` in the first line means no space to be part of a cell.
    let is_padded = header.len() > 1 && header.iter().skip(1).all(|name| name.starts_with(' '));
    let mut rows = Vec::with_capacity(records.len());
    for record in records {
        if record.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            let (line, separator) = (line_of(record), char::from(separator));
            return Err(format!(
                "line {line} has more cells than the first; put a cell that holds {separator:?} in quotes"
            ));
        }
        let cells = columns.iter().map(|(position, name)| (name, record.get(*position).unwrap_or_default()));
        let cells = cells.map(|(name, cell)| (name, if is_padded { cell.trim_start_matches(' ') } else { cell }));
        rows.push(cells.collect::<IndexMap<_, _>>());
    }
    Ok(Json::of(&rows))
}

/// Each column's position and name. One without a name is left out if it is empty, and is otherwise named by its number.
fn columns_of(header: &StringRecord, records: &[StringRecord]) -> Result<Vec<(usize, String)>, String> {
    let mut columns = Vec::new();
    let mut names = IndexSet::new();
    for (position, name) in header.iter().map(str::trim).enumerate() {
        let has_cell = |record: &StringRecord| record.get(position).is_some_and(|cell| !cell.trim().is_empty());
        if name.is_empty() && !records.iter().any(has_cell) {
            continue;
        }
        let name = if name.is_empty() { format!("column{}", position + 1) } else { name.to_owned() };
        if !names.insert(name.clone()) {
            return Err(format!("two of its columns are named `{name}`; rename one"));
        }
        columns.push((position, name));
    }
    Ok(columns)
}
