//! A home as one tar file: its records, blobs, workspaces and `config.yaml`, but not `.env`, the token or the key
//! for sealed secrets.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::keys::Part;
use super::{
    Blobs, FORMAT, Generation, LogPosition, Result, Store, StoreError, lines_of, migration, put_in_pieces, sync_folder,
    write_durably,
};
use crate::model::{Event, Progress, RunId, RunInfo, RunState};

/// The last entry. It holds the format, and a hash of all before it.
const SEAL: &str = "binex-backup";
const FOLDERS: [&str; 2] = ["blobs", "workspaces"];
const CONFIG: &str = "config.yaml";

impl Store {
    /// Writes a file that must not exist yet, and returns its size. This blocks.
    pub(crate) fn back_up(&self, path: &Path) -> Result<u64> {
        let draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
        let records = self.writer.paused(|| self.generation().copy(|_, _| true))?;
        let mut archive = tar::Builder::new(BufWriter::new(draft.as_file()));
        archive.follow_symlinks(false);
        archive.append_dir_all("records", &records.folder)?;
        let others = FOLDERS.iter().flat_map(|folder| WalkDir::new(self.home.join(folder))).flatten();
        for entry in others {
            // Runs go on meanwhile, and their drafts come and go.
            match archive.append_path_with_name(entry.path(), entry.path().strip_prefix(&self.home)?) {
                Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => return Err(cause.into()),
                _ => {}
            }
        }
        if self.home.join(CONFIG).exists() {
            archive.append_file(CONFIG, &mut File::open(self.home.join(CONFIG))?)?;
        }
        archive.get_mut().flush()?;
        let (seal, mut header) = (format!("{FORMAT} {}\n", hash_of(draft.path(), u64::MAX)?), tar::Header::new_gnu());
        header.set_size(seal.len() as u64);
        header.set_mode(0o600);
        archive.append_data(&mut header, SEAL, seal.as_bytes())?;
        archive.into_inner()?.into_inner().map_err(|cause| cause.into_error())?.sync_all()?;
        let file = draft.persist_noclobber(path)?;
        sync_folder(&path.with_file_name(""))?;
        Ok(file.metadata()?.len())
    }
}

/// What a restore has done.
pub(crate) struct Restored {
    /// Where the store that it replaced was saved.
    pub(crate) replaced: Option<PathBuf>,
    /// The runs that were unfinished in the backup.
    pub(crate) interrupted: Vec<RunId>,
}

/// Gives the events that interrupt a run, and its progress after them.
type Interrupt<'a> = &'a dyn Fn(RunState) -> (Vec<Event>, Progress);

/// Puts a backup in place of the home's store, which no daemon may have open.
pub(crate) fn restore(home: &Path, backup: &Path, interrupt: Interrupt) -> Result<Restored> {
    let (unpacked, store) = (home.join("restoring"), home.join("store"));
    let _ = std::fs::remove_dir_all(&unpacked);
    let outcome = unpack(backup, &unpacked).and_then(|()| {
        std::fs::create_dir_all(&store)?;
        migration::declared_format(&store)?;
        let replaced = save_old_store(home)?;
        // What the backup's workspaces replace is in the saved file already, or else joins the saved folder.
        let aside =
            replaced.clone().filter(|saved| saved.is_dir()).unwrap_or(unpacked.clone()).join("later-workspaces");
        move_in(&unpacked, home, &aside)?;
        let folder = Generation::new_folder(&store);
        std::fs::rename(unpacked.join("records"), &folder)?;
        let records = Generation::open(folder)?;
        let (blobs, key) = (Blobs::open(home.join("blobs"))?, super::seal_key_of(home)?);
        let records = migration::migrated(&records, &blobs, &key)?.unwrap_or(records);
        let interrupted = interrupt_unfinished(&records, interrupt)?;
        migration::declare_format(&store)?;
        records.made_current()?;
        Ok(Restored { replaced, interrupted })
    });
    let _ = std::fs::remove_dir_all(&unpacked);
    outcome
}

/// A run may have gone on after the backup was made, and would repeat that work if it carried on by itself.
fn interrupt_unfinished(records: &Generation, interrupt: Interrupt) -> Result<Vec<RunId>> {
    let (mut interrupted, mut batch) = (Vec::new(), Vec::new());
    for run in records.unfinished_runs()? {
        // Recovery cannot read it either, and leaves it alone.
        let Ok((state, end)) = records.state(run, LogPosition::MAX) else { continue };
        let (events, progress) = interrupt(state);
        put_in_pieces(&mut batch, run, Part::Log, end, &lines_of(&events)?);
        put_in_pieces(&mut batch, run, Part::Progress, 0, &serde_json::to_vec(&progress)?);
        // A nested run goes on with the run above it.
        if records.record::<RunInfo>(run, Part::Info).is_ok_and(|info| info.parent.is_none()) {
            interrupted.push(run);
        }
    }
    for (key, value) in batch {
        records.db.insert(key, value.unwrap_or_default())?;
    }
    Ok(interrupted)
}

fn unpack(backup: &Path, to: &Path) -> Result<()> {
    let unusable =
        |why: &dyn std::fmt::Display| StoreError(format!("{} is not a whole Binex backup: {why}", backup.display()));
    let find_seal = || {
        let mut archive = tar::Archive::new(File::open(backup)?);
        let last = archive.entries_with_seek()?.flatten().find(|entry| &*entry.path_bytes() == SEAL.as_bytes());
        let last = last.ok_or(std::io::Error::other("its last entry is missing"))?;
        std::io::Result::Ok((last.raw_header_position(), std::io::read_to_string(last.take(100))?))
    };
    let (length, seal) = find_seal().map_err(|cause| unusable(&cause))?;
    let (format, hash) = seal.trim().split_once(' ').unwrap_or((&seal, ""));
    migration::parse_format(format)?;
    if hash != hash_of(backup, length)? {
        return Err(unusable(&"it is damaged"));
    }
    Ok(tar::Archive::new(File::open(backup)?).unpack(to)?)
}

fn hash_of(path: &Path, length: u64) -> std::io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?.take(length))?.finalize().to_string())
}

/// A store that cannot be opened, the usual reason to restore, is moved aside as it is.
fn save_old_store(home: &Path) -> Result<Option<PathBuf>> {
    let name = home.join(format!("replaced-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S%.3f")));
    let Ok(old) = Store::open(home) else {
        std::fs::rename(home.join("store"), &name)?;
        std::fs::create_dir(home.join("store"))?;
        return Ok(Some(name));
    };
    let path = name.with_added_extension("tar");
    let is_empty = old.generation().db.iter().keys().all(|key| key.is_ok_and(|key| key == super::keys::FORMAT));
    if is_empty { Ok(None) } else { old.back_up(&path).map(|_| Some(path)) }
}

/// Adds to the home all but the records. A workspace may have changed since the backup, and is then moved `aside`.
fn move_in(unpacked: &Path, home: &Path, aside: &Path) -> Result<()> {
    for folder in FOLDERS {
        std::fs::create_dir_all(home.join(folder))?;
        for entry in std::fs::read_dir(unpacked.join(folder)).into_iter().flatten().flatten() {
            let place = home.join(folder).join(entry.file_name());
            for file in WalkDir::new(entry.path()).into_iter().flatten().filter(|file| !file.path_is_symlink()) {
                File::open(file.path())?.sync_all()?;
            }
            if place.is_dir() {
                std::fs::create_dir_all(aside)?;
                std::fs::rename(&place, aside.join(entry.file_name()))?;
            }
            std::fs::rename(entry.path(), place)?;
        }
        sync_folder(&home.join(folder))?;
    }
    match std::fs::read(unpacked.join(CONFIG)) {
        Ok(text) if !home.join(CONFIG).exists() => Ok(write_durably(&home.join(CONFIG), &text)?),
        _ => Ok(()),
    }
}
