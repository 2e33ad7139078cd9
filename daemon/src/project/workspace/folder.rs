//! A folder on disk: reading it into a tree, and making it equal to one. Only the repository at its top is left out.
//!
//! Both begin with a *scan*, which lists all that the folder holds and has git work out the id of each file's content.
//! A file whose stamp is the same as at an earlier scan is not read again. A scan gives the owner access to any file or
//! folder whose mode denies it, and notes the mode that it had.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, DirEntry, File, Metadata, OpenOptions, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::git::Git;
use super::permissions::{OWNER_ALL, OWNER_READ, OWNER_READ_WRITE, set_mode};
use super::problem::{Problem, Result};
use super::screening::secret_in;
use super::tree::{Entry, PERMISSIONS, Tree};
use crate::secrets::Secrets;

pub(super) struct Folder {
    pub(super) git: Git,
    /// The blob of each file that has been read, so that it is read again only once it has changed.
    known_blobs: HashMap<PathBuf, (Stamp, String)>,
    /// What the folder held at the last snapshot or check-out. All of these blobs are stored.
    last_tree: Tree,
}

#[derive(Default)]
struct Scan {
    tree: Tree,
    /// Sockets and pipes, which have no content to keep.
    special_files: Vec<PathBuf>,
    /// What had to be opened up to its owner to be read, with the mode that it had.
    unlocked: Vec<(PathBuf, u32)>,
    /// The files and links in `tree` whose blobs are still to be worked out.
    unread: Vec<(PathBuf, Stamp)>,
}

/// What tells one version of a file from another without reading it.
#[derive(PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    /// The time of change, which no program can set back as it can the time of modification.
    changed: SystemTime,
}

impl Folder {
    pub(super) fn new(git: Git) -> Self {
        Self { git, known_blobs: HashMap::new(), last_tree: Tree::new() }
    }

    /// Stores what the folder holds, unless that would store one of these secrets.
    pub(super) fn snapshot(&mut self, secrets: Option<&Secrets>) -> Result<Tree> {
        let Scan { mut tree, unlocked, .. } = self.scan()?;
        let stored = self.store_new_blobs(&mut tree, secrets);
        // The modes are put back even if storing has failed.
        for (path, mode) in unlocked.iter().rev() {
            set_mode(&self.git.root.join(path), *mode)?;
        }
        stored?;
        self.last_tree = tree.clone();
        Ok(tree)
    }

    fn store_new_blobs(&self, tree: &mut Tree, secrets: Option<&Secrets>) -> Result<()> {
        let scratch = self.git.scratch_folder()?;
        let mut files = Vec::new();
        let mut entries = Vec::new();
        for (path, entry) in tree {
            let is_stored = self.last_tree.get(path).is_some_and(|last| last.blob() == entry.blob());
            if is_stored {
                continue;
            }
            if entry.is_folder() {
                refuse_secrets(path, None, secrets)?;
                continue;
            }
            let file = self.file_with_content(path, entry, scratch.path(), files.len())?;
            refuse_secrets(path, Some(&file), secrets)?;
            files.push(file);
            entries.push(entry);
        }
        // The ids are taken afresh, since a background process may have changed a file since the scan.
        for (entry, blob) in entries.into_iter().zip(self.git.store_files(&files)?) {
            entry.set_blob(blob);
        }
        Ok(())
    }

    /// Makes the folder hold a tree, changing only what differs. It never writes through a link, since whatever is in
    /// the way is removed first.
    pub(super) fn check_out(&mut self, wanted: &Tree) -> io::Result<()> {
        let Scan { tree: mut present, special_files, unlocked, .. } = self.scan()?;
        // What the scan has opened up is left so, and `present` must have the modes that are on disk.
        for (path, _) in unlocked {
            match present.get_mut(&path) {
                Some(Entry::Folder { mode }) => *mode |= OWNER_ALL,
                Some(Entry::File { mode, .. }) => *mode |= OWNER_READ,
                Some(Entry::Link { .. }) | None => {}
            }
        }
        for path in special_files {
            fs::remove_file(self.git.root.join(path))?;
        }
        self.remove_unwanted(&present, wanted)?;
        self.write_differences(&present, wanted)?;
        self.last_tree = wanted.clone();
        Ok(())
    }

    /// Removes each folder that is not wanted as a folder, and each file or link that is not wanted exactly as it is.
    fn remove_unwanted(&self, present: &Tree, wanted: &Tree) -> io::Result<()> {
        // In reverse, a folder is empty by the time that its turn comes.
        for (path, entry) in present.iter().rev() {
            let wanted_entry = wanted.get(path);
            if entry.is_folder() {
                if !wanted_entry.is_some_and(Entry::is_folder) {
                    fs::remove_dir(self.git.root.join(path))?;
                }
            } else if wanted_entry != Some(entry) {
                fs::remove_file(self.git.root.join(path))?;
            }
        }
        Ok(())
    }

    fn write_differences(&self, present: &Tree, wanted: &Tree) -> io::Result<()> {
        let root = &self.git.root;
        let mut folders = Vec::new();
        let mut files = Vec::new();
        for (path, entry) in wanted {
            if present.get(path) == Some(entry) {
                continue;
            }
            match entry {
                Entry::Folder { mode } => folders.push((path, *mode)),
                Entry::File { .. } | Entry::Link { .. } => files.push((path, entry)),
            }
        }
        for (path, _) in &folders {
            fs::create_dir_all(root.join(path))?;
        }
        let blobs: Vec<_> = files.iter().filter_map(|(_, entry)| entry.blob()).collect();
        let mut files = files.into_iter();
        self.git.read_blobs(&blobs, |_, content| {
            let (path, entry) = files.next().ok_or(io::ErrorKind::InvalidData)?;
            if let Entry::File { mode, .. } = entry {
                write_file(&root.join(path), *mode, content)
            } else {
                write_link(&root.join(path), content)
            }
        })?;
        // A folder's mode comes last, since it may forbid writing.
        for (path, mode) in folders.into_iter().rev() {
            set_mode(&root.join(path), mode)?;
        }
        Ok(())
    }

    fn scan(&mut self) -> io::Result<Scan> {
        let started = SystemTime::now();
        let mut scan = Scan::default();
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for found in fs::read_dir(self.git.root.join(&folder))? {
                let found = found?;
                let path = folder.join(found.file_name());
                let metadata = found.metadata()?;
                if path == Path::new(".git") {
                    continue;
                }
                if metadata.is_dir() {
                    folders.push(path.clone());
                }
                self.add_to_scan(&mut scan, path, &found, &metadata)?;
            }
        }
        self.identify_unread(&mut scan, started)?;
        Ok(scan)
    }

    fn add_to_scan(&self, scan: &mut Scan, path: PathBuf, found: &DirEntry, metadata: &Metadata) -> io::Result<()> {
        let mode = metadata.mode() & PERMISSIONS;
        let (mut entry, needed_mode) = if metadata.is_dir() {
            (Entry::Folder { mode }, OWNER_ALL)
        } else if metadata.is_file() {
            (Entry::File { mode, blob: String::new() }, OWNER_READ)
        } else if metadata.is_symlink() {
            (Entry::Link { blob: String::new() }, 0)
        } else {
            scan.special_files.push(path);
            return Ok(());
        };
        if mode & needed_mode != needed_mode {
            set_mode(&found.path(), mode | needed_mode)?;
            scan.unlocked.push((path.clone(), mode));
        }
        if !entry.is_folder() {
            let stamp = Stamp::of(metadata);
            match self.known_blobs.get(&path) {
                Some((known_stamp, blob)) if *known_stamp == stamp => entry.set_blob(blob.clone()),
                _ => scan.unread.push((path.clone(), stamp)),
            }
        }
        scan.tree.insert(path, entry);
        Ok(())
    }

    /// Has git work out the blobs that a scan still lacks, and remembers them for later scans.
    fn identify_unread(&mut self, scan: &mut Scan, scan_started: SystemTime) -> io::Result<()> {
        let unread = std::mem::take(&mut scan.unread);
        let scratch = self.git.scratch_folder()?;
        let mut files = Vec::new();
        for (path, _) in &unread {
            files.push(self.file_with_content(path, &scan.tree[path], scratch.path(), files.len())?);
        }
        for ((path, stamp), blob) in unread.into_iter().zip(self.git.identify_files(&files)?) {
            if let Some(entry) = scan.tree.get_mut(&path) {
                entry.set_blob(blob.clone());
            }
            if stamp.is_settled_at(scan_started) {
                self.known_blobs.insert(path, (stamp, blob));
            }
        }
        Ok(())
    }

    /// A file from which git can read an entry's content. The content of a link is its target, which is written to a
    /// file in `scratch` with `number` for its name.
    fn file_with_content(&self, path: &Path, entry: &Entry, scratch: &Path, number: usize) -> io::Result<PathBuf> {
        let path = self.git.root.join(path);
        let Entry::Link { .. } = entry else { return Ok(path) };
        let file = scratch.join(number.to_string());
        fs::write(&file, path.read_link()?.as_os_str().as_bytes())?;
        Ok(file)
    }
}

/// Fails if one of these secrets is in an entry's path, or in the file that has its content.
fn refuse_secrets(path: &Path, content: Option<&Path>, secrets: Option<&Secrets>) -> Result<()> {
    let Some(secrets) = secrets else { return Ok(()) };
    let mut found = secrets.found_in(path.as_os_str().as_bytes());
    if found.is_none()
        && let Some(file) = content
    {
        found = secret_in(&mut File::open(file)?, secrets)?;
    }
    let Some(name) = found else { return Ok(()) };
    Err(Problem::Refused(format!(
        "it wrote the secret {name} into `{}`, and a workspace is kept in the Binex home and its backups; \
         write the variable's name instead, or delete the file before the node ends",
        path.display()
    )))
}

fn write_file(path: &Path, mode: u32, content: &mut dyn Read) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(OWNER_READ_WRITE).open(path)?;
    io::copy(content, &mut file)?;
    file.set_permissions(Permissions::from_mode(mode))
}

fn write_link(path: &Path, content: &mut dyn Read) -> io::Result<()> {
    let mut target = Vec::new();
    content.read_to_end(&mut target)?;
    std::os::unix::fs::symlink(OsString::from_vec(target), path)
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        let since_epoch = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Self { inode: file.ino(), size: file.size(), changed: SystemTime::UNIX_EPOCH + since_epoch }
    }

    /// Whether a later change is sure to get another stamp. A file system's clock ticks, on some in whole seconds.
    fn is_settled_at(&self, now: SystemTime) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH);
        let has_whole_seconds = since_epoch.is_ok_and(|time| time.subsec_nanos() == 0);
        let tick = if has_whole_seconds { Duration::from_secs(2) } else { Duration::from_millis(20) };
        self.changed + tick < now
    }
}
