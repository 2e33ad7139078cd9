//! The rows and the artifact files in a `.binex` folder.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use binex_proto::{Error, Result};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tempfile::TempDir;

use crate::model::Timestamp;

const DATABASE_FILE: &str = "binex.db";
const WRITE_AHEAD_LOG_FILE: &str = "binex.db-wal";
/// How many runs are searched for an artifact, in case they name each other as origins in a circle.
const MAX_ORIGINS: usize = 1000;

pub(crate) struct History {
    folder: PathBuf,
    database: Connection,
    /// The runs that the cache names for each artifact id, oldest first. They are read when first needed.
    cached_runs: OnceCell<HashMap<String, Vec<String>>>,
    /// The folder with the copy that `database` has open.
    _copy: TempDir,
}

/// A row, by column name. Older files lack later columns, which then read as null.
pub(crate) struct Row(Value);

impl History {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Self::open_copy(folder).map_err(|cause| {
            let database = folder.join(DATABASE_FILE);
            Error::invalid(format!("{} is not a history of Python Binex: {cause}", database.display()))
        })
    }

    /// SQLite writes beside a file even to read it, so it is given a copy.
    fn open_copy(folder: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let copy = tempfile::tempdir()?;
        for name in [DATABASE_FILE, WRITE_AHEAD_LOG_FILE] {
            let original = folder.join(name);
            if original.exists() {
                std::io::copy(&mut File::open(original)?, &mut File::create(copy.path().join(name))?)?;
            }
        }
        let database = Connection::open(copy.path().join(DATABASE_FILE))?;
        database.execute_batch("CREATE INDEX own_records ON execution_records (run_id)")?;
        // A history need not have this table.
        let _ = database.execute_batch("CREATE INDEX own_costs ON cost_records (run_id)");
        Ok(Self { folder: folder.to_owned(), database, cached_runs: OnceCell::new(), _copy: copy })
    }

    /// The rows of a table, oldest first. A `filter` is a column and the value that it must have. A table that is not
    /// there has no rows.
    pub(crate) fn rows(&self, table: &str, filter: Option<(&str, &str)>) -> Result<Vec<Row>> {
        self.select(table, filter)
            .map_err(|cause| Error::invalid(format!("the table `{table}` cannot be read: {cause}")))
    }

    fn select(&self, table: &str, filter: Option<(&str, &str)>) -> rusqlite::Result<Vec<Row>> {
        if !self.database.table_exists(None, table)? {
            return Ok(Vec::new());
        }
        let condition = match filter {
            Some((column, _)) => format!("WHERE {column} = ?"),
            None => String::new(),
        };
        let parameters = params_from_iter(filter.map(|(_, value)| value));
        let mut statement = self.database.prepare(&format!("SELECT * FROM {table} {condition} ORDER BY rowid"))?;
        let columns: Vec<_> = statement.column_names().map(String::from).collect();
        statement.query_map(parameters, |row| Ok(Row::from_sqlite(row, &columns)))?.collect()
    }

    /// An artifact's file. It is in the run's own folder, in that of a run that this one came from, or in that of the
    /// run which the cache names.
    pub(super) fn artifact(&self, run: &str, id: &str) -> Option<Vec<u8>> {
        let mut holder = run.to_owned();
        for _ in 0..MAX_ORIGINS {
            if let Some(bytes) = self.artifact_in(&holder, id) {
                return Some(bytes);
            }
            let Some(origin) = self.origin_of(&holder) else { break };
            holder = origin;
        }
        self.cached_artifact(id)
    }

    /// The run that this one replayed or resumed.
    fn origin_of(&self, run: &str) -> Option<String> {
        let row = self.rows("runs", Some(("run_id", run))).ok()?.pop()?;
        row.text("forked_from").or(row.text("resumed_from"))
    }

    fn cached_artifact(&self, id: &str) -> Option<Vec<u8>> {
        let runs = self.cached_runs.get_or_init(|| self.read_cached_runs()).get(id)?;
        runs.iter().find_map(|run| self.artifact_in(run, id))
    }

    /// A cache that cannot be read names no runs.
    fn read_cached_runs(&self) -> HashMap<String, Vec<String>> {
        let mut runs_by_artifact: HashMap<String, Vec<String>> = HashMap::new();
        for entry in self.rows("cache_entries", None).unwrap_or_default() {
            let Some(run) = entry.text("run_id") else { continue };
            for id in entry.list("artifact_ids") {
                runs_by_artifact.entry(id).or_default().push(run.clone());
            }
        }
        runs_by_artifact
    }

    fn artifact_in(&self, run: &str, id: &str) -> Option<Vec<u8>> {
        self.read_file(run, &format!("{id}.json"))
    }

    /// The bytes of a binary artifact.
    pub(super) fn blob(&self, sha256: &str) -> Option<Vec<u8>> {
        self.read_file("blobs", sha256)
    }

    /// Reads a file under `artifacts`. The names come from the database, and must not lead elsewhere.
    fn read_file(&self, folder: &str, name: &str) -> Option<Vec<u8>> {
        let leads_elsewhere = |part: &str| part.contains('/') || part == "..";
        if leads_elsewhere(folder) || leads_elsewhere(name) {
            return None;
        }
        std::fs::read(self.folder.join("artifacts").join(folder).join(name)).ok()
    }
}

impl Row {
    fn from_sqlite(row: &rusqlite::Row, columns: &[String]) -> Self {
        let mut cells = Map::new();
        for (index, column) in columns.iter().enumerate() {
            let cell = match row.get_ref_unwrap(index) {
                ValueRef::Integer(number) => number.into(),
                ValueRef::Real(number) => number.into(),
                ValueRef::Text(bytes) => String::from_utf8_lossy(bytes).into(),
                ValueRef::Null | ValueRef::Blob(_) => Value::Null,
            };
            cells.insert(column.clone(), cell);
        }
        Self(Value::Object(cells))
    }

    pub(crate) fn text(&self, column: &str) -> Option<String> {
        self.0[column].as_str().map(String::from)
    }

    pub(crate) fn number(&self, column: &str) -> Option<f64> {
        self.0[column].as_f64()
    }

    pub(crate) fn time(&self, column: &str) -> Option<Timestamp> {
        let time: jiff::Timestamp = self.0[column].as_str()?.parse().ok()?;
        Some(Timestamp(time.as_microsecond()))
    }

    /// The variant of an enum that a column names.
    pub(super) fn variant<T: DeserializeOwned>(&self, column: &str) -> Option<T> {
        serde_json::from_value(Value::String(self.text(column)?)).ok()
    }

    /// The items of a column that holds a JSON array. One that cannot be read has none.
    pub(super) fn list<T: DeserializeOwned>(&self, column: &str) -> Vec<T> {
        let Some(json) = self.text(column) else { return Vec::new() };
        serde_json::from_str(&json).unwrap_or_default()
    }

    /// The id of the node that an execution record or a cost record is about.
    pub(super) fn node_id(&self) -> String {
        self.text("task_id").unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_is_read_once_for_all_artifacts() {
        let folder = tempfile::tempdir().unwrap();
        let tables = r#"
            CREATE TABLE execution_records (run_id);
            CREATE TABLE cache_entries (run_id, artifact_ids);
            INSERT INTO cache_entries VALUES ('removed', '["a"]'), ('old', '["a", "b"]');"#;
        Connection::open(folder.path().join(DATABASE_FILE)).unwrap().execute_batch(tables).unwrap();
        let artifacts = folder.path().join("artifacts/old");
        std::fs::create_dir_all(&artifacts).unwrap();
        std::fs::write(artifacts.join("a.json"), "1").unwrap();
        std::fs::write(artifacts.join("b.json"), "2").unwrap();

        let history = History::open(folder.path()).unwrap();
        assert_eq!(history.artifact("new", "a").unwrap(), b"1");
        history.database.execute_batch("DROP TABLE cache_entries").unwrap();
        assert_eq!(history.artifact("new", "b").unwrap(), b"2");
    }
}
