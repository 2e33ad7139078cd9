//! The history that Python Binex 0.8 keeps in a `.binex` folder. Nothing there is written to.

mod events;
mod snapshot;

use std::path::{Path, PathBuf};

use binex_proto::{Error, Result};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::Value;

pub(crate) use self::events::events_of;
pub(crate) use self::snapshot::Recovered;
use crate::model::Timestamp;

/// A row, by column name. Older files lack later columns, which then read as null.
pub(crate) struct Row(Value);

impl Row {
    pub(crate) fn text(&self, column: &str) -> Option<String> {
        self.0[column].as_str().map(String::from)
    }

    pub(crate) fn number(&self, column: &str) -> Option<f64> {
        self.0[column].as_f64()
    }

    pub(crate) fn time(&self, column: &str) -> Option<Timestamp> {
        Some(Timestamp(self.0[column].as_str()?.parse::<jiff::Timestamp>().ok()?.as_microsecond()))
    }

    fn list<T: serde::de::DeserializeOwned>(&self, column: &str) -> Vec<T> {
        self.text(column).and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }
}

pub(crate) struct History {
    folder: PathBuf,
    database: Connection,
    _copy: tempfile::TempDir,
}

impl History {
    /// SQLite writes beside a file even to read it, so it is given a copy.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let open = || -> Result<_, Box<dyn std::error::Error>> {
            let copy = tempfile::tempdir()?;
            for name in ["binex.db", "binex.db-wal"].into_iter().filter(|name| folder.join(name).exists()) {
                std::io::copy(
                    &mut std::fs::File::open(folder.join(name))?,
                    &mut std::fs::File::create(copy.path().join(name))?,
                )?;
            }
            let database = Connection::open(copy.path().join("binex.db"))?;
            database.execute_batch("CREATE INDEX own_records ON execution_records (run_id)")?;
            let _ = database.execute_batch("CREATE INDEX own_costs ON cost_records (run_id)");
            Ok(Self { folder: folder.to_owned(), database, _copy: copy })
        };
        open().map_err(|cause| {
            Error::invalid(format!("{} is not a history of Python Binex: {cause}", folder.join("binex.db").display()))
        })
    }

    /// The rows of a table in which a column has a value, or all. A table that is not there has none.
    pub(crate) fn rows(&self, table: &str, filter: Option<(&str, &str)>) -> Result<Vec<Row>> {
        let read = || {
            if !self.database.table_exists(None, table)? {
                return Ok(Vec::new());
            }
            let condition = filter.map_or(String::new(), |(column, _)| format!("WHERE {column} = ?"));
            let mut statement = self.database.prepare(&format!("SELECT * FROM {table} {condition} ORDER BY rowid"))?;
            let names: Vec<_> = statement.column_names().map(String::from).collect();
            let convert = |row: &rusqlite::Row| {
                let cell = |index| match row.get_ref_unwrap(index) {
                    ValueRef::Integer(number) => number.into(),
                    ValueRef::Real(number) => number.into(),
                    ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
                    _ => Value::Null,
                };
                Ok(Row(names.iter().zip((0..).map(cell)).collect()))
            };
            statement.query_map(rusqlite::params_from_iter(filter.map(|(_, value)| value)), convert)?.collect()
        };
        read().map_err(|cause: rusqlite::Error| Error::invalid(format!("the table `{table}` cannot be read: {cause}")))
    }

    /// A file under `artifacts`. The names come from the database, and must not lead elsewhere.
    fn read_file(&self, folder: &str, name: &str) -> Option<Vec<u8>> {
        let is_plain = |part: &str| !part.contains('/') && part != "..";
        std::fs::read(
            Some(self.folder.join("artifacts").join(folder).join(name))
                .filter(|_| is_plain(folder) && is_plain(name))?,
        )
        .ok()
    }

    /// An artifact's file: in its own run, in a run that this one came from, or in the run that the cache names.
    fn artifact(&self, run: &str, id: &str) -> Option<Vec<u8>> {
        let parent = |run: &String| {
            let row = self.rows("runs", Some(("run_id", run))).ok()?.pop()?;
            row.text("forked_from").or(row.text("resumed_from"))
        };
        let read = |run: String| self.read_file(&run, &format!("{id}.json"));
        let cached = || {
            let entries = self.rows("cache_entries", None).ok()?;
            entries
                .iter()
                .filter(|entry| entry.list::<String>("artifact_ids").iter().any(|it| it == id))
                .find_map(|entry| read(entry.text("run_id")?))
        };
        std::iter::successors(Some(run.to_owned()), parent).take(1000).find_map(read).or_else(cached)
    }
}
