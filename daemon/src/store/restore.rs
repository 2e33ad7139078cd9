//! Puts a backup in place of a home's store.
//!
//! The backup is unpacked inside the home, and the old store is saved. Then the blobs and workspaces are moved in, and
//! the records become a new generation. That generation is migrated and has its unfinished runs interrupted before it
//! becomes the current one, which is the last step.

use std::path::{Path, PathBuf};

use super::backup::{self, CONFIG_FILE, HOME_FOLDERS, RECORDS_FOLDER};
use super::commit::Commit;
use super::error::Result;
use super::generation::{self, sync_tree};
use super::handle::{STORE_FOLDER, Store};
use super::log::LogPosition;
use super::migration;
use crate::files::{sync_folder, write_durably};
use crate::model::{Event, RunId, RunState};

/// What a restore has done.
pub(crate) struct Restored {
    /// Where the store that the backup replaced was saved.
    pub(crate) replaced: Option<PathBuf>,
    /// The runs that were unfinished in the backup.
    pub(crate) interrupted: Vec<RunId>,
}

/// Gives the events that interrupt a run, and the run after them.
type Interrupt<'a> = &'a dyn Fn(RunState) -> (Vec<Event>, RunState);

/// No daemon may have the home's store open.
pub(crate) fn restore(home: &Path, backup: &Path, interrupt: Interrupt) -> Result<Restored> {
    let unpacked = home.join("restoring");
    let _ = std::fs::remove_dir_all(&unpacked);
    let outcome = unpack_and_install(home, backup, &unpacked, interrupt);
    let _ = std::fs::remove_dir_all(&unpacked);
    outcome
}

fn unpack_and_install(home: &Path, backup: &Path, unpacked: &Path, interrupt: Interrupt) -> Result<Restored> {
    backup::unpack(backup, unpacked)?;
    let store = home.join(STORE_FOLDER);
    std::fs::create_dir_all(&store)?;
    // This refuses to replace a store from a newer Binex.
    migration::format_in(&store)?;
    let replaced = save_old_store(home)?;

    // If the old store was saved as a folder, the workspaces that the backup replaces join it there. Otherwise they are
    // in the saved file already, and are removed with the unpacked backup.
    let set_aside_in = match &replaced {
        Some(saved) if saved.is_dir() => saved,
        Some(_) | None => unpacked,
    };
    move_in_folders(unpacked, home, &set_aside_in.join("later-workspaces"))?;
    restore_config(unpacked, home)?;

    let folder = generation::new_folder(&store);
    std::fs::rename(unpacked.join(RECORDS_FOLDER), &folder)?;
    let mut interrupted = Vec::new();
    Store::open_generation(home, &folder, |restored| {
        interrupted = interrupt_unfinished(restored, interrupt)?;
        Ok(())
    })?;
    Ok(Restored { replaced, interrupted })
}

/// Saves the home's store as a backup, unless it is empty, and returns where. A store that cannot be opened, which is
/// the usual reason to restore, is moved aside as it is.
fn save_old_store(home: &Path) -> Result<Option<PathBuf>> {
    let folder = home.join(format!("replaced-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f")));
    let Ok(old) = Store::open(home) else {
        std::fs::rename(home.join(STORE_FOLDER), &folder)?;
        // If the restore is cut short, this empty store is the one in use.
        drop(Store::open(home)?);
        return Ok(Some(folder));
    };
    if old.is_empty()? {
        return Ok(None);
    }
    let file = folder.with_added_extension("tar");
    old.back_up(&file)?;
    Ok(Some(file))
}

/// Adds the backup's blobs and workspaces to the home. A workspace that the home has too may have changed since the
/// backup was made, so the home's is moved `aside`.
fn move_in_folders(unpacked: &Path, home: &Path, aside: &Path) -> Result<()> {
    for name in HOME_FOLDERS {
        let folder = home.join(name);
        std::fs::create_dir_all(&folder)?;
        if let Ok(entries) = std::fs::read_dir(unpacked.join(name)) {
            for entry in entries.flatten() {
                sync_tree(&entry.path())?;
                let destination = folder.join(entry.file_name());
                if destination.is_dir() {
                    std::fs::create_dir_all(aside)?;
                    std::fs::rename(&destination, aside.join(entry.file_name()))?;
                }
                std::fs::rename(entry.path(), destination)?;
            }
        }
        sync_folder(&folder)?;
    }
    Ok(())
}

/// A home that has a configuration keeps its own.
fn restore_config(unpacked: &Path, home: &Path) -> Result<()> {
    let destination = home.join(CONFIG_FILE);
    if let Ok(text) = std::fs::read(unpacked.join(CONFIG_FILE))
        && !destination.exists()
    {
        write_durably(&destination, &text)?;
    }
    Ok(())
}

/// A run may have gone on after the backup was made, and would repeat that work if it carried on by itself.
fn interrupt_unfinished(store: &Store, interrupt: Interrupt) -> Result<Vec<RunId>> {
    let mut interrupted = Vec::new();
    for run in Vec::from_iter(store.unfinished_runs(|_, _| true)) {
        // Recovery cannot read a damaged run either, and leaves it alone.
        let (Ok(info), Ok((state, _))) = (store.info(run.id), store.state(run.id, LogPosition::MAX)) else { continue };
        let (events, state) = interrupt(state);
        store.commit_blocking(Commit {
            info: &info,
            setup: None,
            events: &events,
            state: &state,
            shelf_change: None,
        })?;
        // A nested run is not reported, because it is resumed with its parent.
        if run.parent.is_none() {
            interrupted.push(run.id);
        }
    }
    Ok(interrupted)
}

impl Store {
    fn is_empty(&self) -> Result<bool> {
        Ok(self.runs(|_, _| true).next().is_none() && self.records.index.values_under(&[])?.is_empty())
    }
}
