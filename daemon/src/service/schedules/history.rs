//! The stored record of what each schedule has done so far.

use std::path::{Path, PathBuf};

use binex_proto::Result;
use serde::{Deserialize, Serialize};

use crate::model::RunSource;
use crate::model::{RunId, Timestamp};
use crate::runtime::{LiveRun, RunReader};
use crate::store::ShelfChange;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct History {
    pub(super) last_tick: Option<Timestamp>,
    pub(super) last_run: Option<RunId>,
    /// The file of the last run, to which the schedule's path may no longer lead.
    #[serde(default)]
    pub(super) last_file: Option<PathBuf>,
    /// The number of ticks that were skipped because an earlier run had not ended.
    pub(super) skipped: u32,
    /// Why the latest start failed.
    pub(super) problem: Option<String>,
}

/// The scheduled run that has to end before the next one may start. `file` is where the schedule's path leads now.
pub(super) fn unended_run(reader: &RunReader, file: &Path, history: &History) -> Option<LiveRun> {
    let scheduled = reader.store().unfinished_runs(|series, _| series.source == Some(RunSource::Schedule));
    scheduled.filter_map(|run| reader.live_run(run.id)).find(|run| {
        let Some(run_file) = &run.info().workflow_path else { return false };
        run_file == file || Some(run_file) == history.last_file.as_ref()
    })
}

pub(super) fn history_of(reader: &RunReader, path: &Path) -> Result<History> {
    Ok(reader.store().lookup(&history_key(path))?.unwrap_or_default())
}

pub(super) async fn save_history(reader: &RunReader, path: &Path, history: &History) -> Result<()> {
    Ok(reader.store().write_shelves(vec![ShelfChange::named(&history_key(path), history)?]).await?)
}

fn history_key(path: &Path) -> String {
    format!("schedule\0{}", path.display())
}
