//! A folder on disk: reading it into a tree, and making it equal to one. Only the repository at its top is left out.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::git::Git;
use super::screen::secret_in;
use super::tree::{Entry, PERMISSIONS, Tree};
use super::{Problem, Result};
use crate::secrets::Secrets;

pub(super) struct Folder {
    pub(super) git: Git,
    /// The blob of each file that has been read, so that it is read again only once it has changed.
    blobs: HashMap<PathBuf, (Stamp, String)>,
    /// What it held at the last snapshot or check-out. All of these blobs are stored.
    last: Tree,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    changed: SystemTime,
}

#[derive(Default)]
struct Scan {
    tree: Tree,
    /// Sockets and pipes, which have no content to keep.
    specials: Vec<PathBuf>,
    /// What had to be opened up to its owner to be read, with the mode that it had.
    unlocked: Vec<(PathBuf, u32)>,
}

impl Folder {
    pub(super) fn new(git: Git) -> Self {
        Self { git, blobs: HashMap::new(), last: Tree::new() }
    }

    /// Stores what it holds now, unless that would store one of these secrets.
    pub(super) fn snapshot(&mut self, secrets: Option<&Secrets>) -> Result<Tree> {
        let Scan { mut tree, unlocked, .. } = self.scan()?;
        let stored = self.store_new_blobs(&mut tree, secrets);
        for (path, mode) in unlocked.iter().rev() {
            set_mode(&self.git.root.join(path), *mode)?;
        }
        stored?;
        self.last = tree.clone();
        Ok(tree)
    }

    fn store_new_blobs(&self, tree: &mut Tree, secrets: Option<&Secrets>) -> Result<()> {
        let (scratch, mut files, mut blobs) = (self.git.scratch_folder()?, Vec::new(), Vec::new());
        for (path, entry) in tree {
            if self.last.get(path).is_some_and(|last| last.blob() == entry.blob()) {
                continue;
            }
            let mut secret = secrets.and_then(|secrets| secrets.found_in(path.as_os_str().as_bytes()));
            if entry.blob().is_some() {
                let file = self.content_of(path, entry, scratch.path(), files.len())?;
                if let (None, Some(secrets)) = (&secret, secrets) {
                    secret = secret_in(&mut File::open(&file)?, secrets)?;
                }
                files.push(file);
                blobs.push(entry);
            }
            if let Some(name) = secret {
                return Err(Problem::Refused(format!(
                    "it wrote the secret {name} into `{}`, and a workspace is kept in the Binex home and its backups; \
                     write the variable's name instead, or delete the file before the node ends",
                    path.display()
                )));
            }
        }
        // A background process may have changed a file since the scan.
        for (entry, id) in blobs.into_iter().zip(self.git.store_files(&files)?) {
            set_blob(entry, id);
        }
        Ok(())
    }

    /// Changes only what differs. It never writes through a link, since whatever is in the way is removed first.
    pub(super) fn check_out(&mut self, wanted: &Tree) -> io::Result<()> {
        let Scan { tree: mut present, specials, unlocked } = self.scan()?;
        let root = &self.git.root;
        for (path, _) in unlocked {
            match present.get_mut(&path) {
                Some(Entry::Folder { mode }) => *mode |= 0o700,
                Some(Entry::File { mode, .. }) => *mode |= 0o400,
                Some(Entry::Link { .. }) | None => {}
            }
        }
        for path in specials {
            fs::remove_file(root.join(path))?;
        }
        for (path, entry) in present.iter().rev() {
            match (entry, wanted.get(path)) {
                (Entry::Folder { .. }, Some(Entry::Folder { .. })) => {}
                (Entry::Folder { .. }, _) => fs::remove_dir(root.join(path))?,
                (_, other) if other != Some(entry) => fs::remove_file(root.join(path))?,
                (Entry::File { .. } | Entry::Link { .. }, _) => {}
            }
        }

        let (folders, files): (Vec<_>, Vec<_>) = wanted
            .iter()
            .filter(|&(path, entry)| present.get(path) != Some(entry))
            .partition(|(_, entry)| entry.blob().is_none());
        for (path, _) in &folders {
            fs::create_dir_all(root.join(path))?;
        }
        let ids = Vec::from_iter(files.iter().filter_map(|(_, entry)| entry.blob()));
        let mut files = files.iter();
        self.git.read_blobs(&ids, |_, content| {
            let (path, entry) = files.next().ok_or(io::ErrorKind::InvalidData)?;
            if let Entry::File { mode, .. } = entry {
                let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(root.join(path))?;
                io::copy(content, &mut file)?;
                return file.set_permissions(Permissions::from_mode(*mode));
            }
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            std::os::unix::fs::symlink(OsString::from_vec(target), root.join(path))
        })?;
        // A folder's mode comes last, since it may forbid writing.
        for (path, entry) in folders.iter().rev() {
            if let Entry::Folder { mode } = entry {
                set_mode(&root.join(path), *mode)?;
            }
        }
        self.last = wanted.clone();
        Ok(())
    }

    fn scan(&mut self) -> io::Result<Scan> {
        let (started, mut scan) = (SystemTime::now(), Scan::default());
        let (mut folders, mut unread) = (vec![PathBuf::new()], Vec::new());
        while let Some(folder) = folders.pop() {
            for found in fs::read_dir(self.git.root.join(&folder))? {
                let found = found?;
                let (path, metadata) = (folder.join(found.file_name()), found.metadata()?);
                let (mode, stamp) = (metadata.mode() & PERMISSIONS, Stamp::of(&metadata));
                let (mut entry, needed) = match metadata.file_type() {
                    _ if path == Path::new(".git") => continue,
                    kind if kind.is_dir() => (Entry::Folder { mode }, 0o700),
                    kind if kind.is_file() => (Entry::File { mode, blob: String::new() }, 0o400),
                    kind if kind.is_symlink() => (Entry::Link { blob: String::new() }, 0),
                    _ => {
                        scan.specials.push(path);
                        continue;
                    }
                };
                if mode & needed != needed {
                    set_mode(&found.path(), mode | needed)?;
                    scan.unlocked.push((path.clone(), mode));
                }
                match self.blobs.get(&path) {
                    _ if metadata.is_dir() => folders.push(path.clone()),
                    Some((known, blob)) if *known == stamp => set_blob(&mut entry, blob.clone()),
                    _ => unread.push((path.clone(), stamp)),
                }
                scan.tree.insert(path, entry);
            }
        }

        let (scratch, mut files) = (self.git.scratch_folder()?, Vec::new());
        for (path, _) in &unread {
            files.push(self.content_of(path, &scan.tree[path], scratch.path(), files.len())?);
        }
        for ((path, stamp), blob) in unread.into_iter().zip(self.git.identify_files(&files)?) {
            if let Some(entry) = scan.tree.get_mut(&path) {
                set_blob(entry, blob.clone());
            }
            if stamp.is_settled_at(started) {
                self.blobs.insert(path, (stamp, blob));
            }
        }
        Ok(scan)
    }

    /// A file with an entry's content. That of a link is its target, which is written out for git to read.
    fn content_of(&self, path: &Path, entry: &Entry, scratch: &Path, number: usize) -> io::Result<PathBuf> {
        let path = self.git.root.join(path);
        let Entry::Link { .. } = entry else { return Ok(path) };
        let file = scratch.join(number.to_string());
        fs::write(&file, path.read_link()?.as_os_str().as_bytes())?;
        Ok(file)
    }
}

impl Stamp {
    /// It has the time of change, which no program can set back as it can the time of modification.
    fn of(file: &Metadata) -> Self {
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { inode: file.ino(), size: file.size(), changed: SystemTime::UNIX_EPOCH + changed }
    }

    /// Whether a later change is sure to get another stamp. A file system's clock ticks, on some in whole seconds.
    fn is_settled_at(&self, now: SystemTime) -> bool {
        let is_coarse = self.changed.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|time| time.subsec_nanos() == 0);
        self.changed + Duration::from_millis(if is_coarse { 2000 } else { 20 }) < now
    }
}

fn set_blob(entry: &mut Entry, id: String) {
    if let Entry::File { blob, .. } | Entry::Link { blob } = entry {
        *blob = id;
    }
}

pub(super) fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Removes a folder, even if some of the folders in it forbid that.
pub(crate) fn remove_all(folder: &Path) {
    let mut folders = vec![folder.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = set_mode(&folder, 0o700);
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
    let _ = fs::remove_dir_all(folder);
}
