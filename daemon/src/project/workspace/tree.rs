//! All that a folder holds, and how that is stored as a commit.
//!
//! A git tree cannot hold an empty folder, a mode other than 644 and 755, or anything named `.git`. So a commit has an
//! ordinary tree, which git's own commands show as usual, and a last line that names a second tree of *extras*: a
//! manifest of every entry that the ordinary tree lacks or has wrong, and those entries' blobs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::Git;

const EXTRAS_TRAILER: &str = "\n\nBinex-Extras: ";
// The kinds of entry, as the high bits of a mode in git.
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;
/// The low bits of a mode.
pub(super) const PERMISSIONS: u32 = 0o7777;
/// Git keeps no mode for a folder, so a folder has this one unless the manifest gives another.
const USUAL_FOLDER: Entry = Entry::Folder { mode: 0o755 };

/// All that a folder holds, by relative path. A folder comes before what it holds.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

/// A `blob` is the id of a file's content, or of a link's target.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Entry {
    Folder { mode: u32 },
    File { mode: u32, blob: String },
    Link { blob: String },
}

impl Entry {
    pub(super) fn is_folder(&self) -> bool {
        matches!(self, Self::Folder { .. })
    }

    pub(super) fn mode(&self) -> Option<u32> {
        match self {
            Self::Folder { mode } | Self::File { mode, .. } => Some(*mode),
            Self::Link { .. } => None,
        }
    }

    pub(super) fn set_blob(&mut self, id: String) {
        match self {
            Self::Folder { .. } => {}
            Self::File { blob, .. } | Self::Link { blob } => *blob = id,
        }
    }

    pub(super) fn blob(&self) -> Option<&str> {
        match self {
            Self::Folder { .. } => None,
            Self::File { blob, .. } | Self::Link { blob } => Some(blob),
        }
    }
}

pub(super) struct Commit {
    pub(super) id: String,
    /// The first parent, if there are several.
    pub(super) parent: Option<String>,
    pub(super) message: String,
    /// The id of the tree of extras.
    extras: Option<String>,
}

impl Commit {
    pub(super) fn read(git: &Git, id: &str) -> io::Result<Self> {
        let text = git.run(&["cat-file", "commit", id])?;
        let (headers, body) = text.split_once("\n\n").unwrap_or((&text, ""));
        let parent = headers.lines().find_map(|line| line.strip_prefix("parent "));
        let CommitBody { message, extras } = CommitBody::parse(body);
        Ok(Self {
            id: id.to_owned(),
            parent: parent.map(String::from),
            message: message.to_owned(),
            extras: extras.map(String::from),
        })
    }

    /// All that the commit holds: its ordinary tree, corrected by its manifest.
    pub(super) fn tree(&self, git: &Git) -> io::Result<Tree> {
        let mut tree = parse_listing(&git.run_for_bytes(&["ls-tree", "-r", "-t", "-z", &self.id])?)?;
        for entry in tree.values_mut() {
            if entry.is_folder() {
                *entry = USUAL_FOLDER;
            }
        }
        if let Some(extras) = &self.extras {
            let manifest = git.read_blob(&format!("{extras}:manifest"))?;
            tree.extend(parse_listing(&manifest)?);
        }
        Ok(tree)
    }

    pub(super) fn parent_tree(&self, git: &Git) -> io::Result<Tree> {
        match &self.parent {
            Some(parent) => Self::read(git, parent)?.tree(git),
            None => Ok(Tree::new()),
        }
    }
}

/// The text of a commit after its headers.
pub(super) struct CommitBody<'a> {
    pub(super) message: &'a str,
    /// The id of the tree of extras.
    extras: Option<&'a str>,
}

impl<'a> CommitBody<'a> {
    pub(super) fn parse(body: &'a str) -> Self {
        let body = body.trim();
        match body.rsplit_once(EXTRAS_TRAILER) {
            Some((message, extras)) => Self { message, extras: Some(extras) },
            None => Self { message: body, extras: None },
        }
    }
}

/// Stores a tree whose blobs are stored already, and returns the commit's id.
pub(super) fn store_commit(git: &Git, tree: &Tree, parents: &[&str], message: &str) -> io::Result<String> {
    let ordinary = ordinary_tree_of(tree);
    let files = ordinary.iter().filter(|(_, entry)| !entry.is_folder());
    let tree_id = git.store_tree(&listing_of(files)?)?;
    let body = match store_extras(git, tree, &ordinary)? {
        Some(extras_id) => format!("{message}{EXTRAS_TRAILER}{extras_id}\n"),
        None => format!("{message}\n"),
    };
    let mut arguments = vec!["commit-tree", &tree_id];
    for parent in parents {
        arguments.extend(["-p", parent]);
    }
    git.run_with_input(&arguments, body.as_bytes())
}

/// Stores what the ordinary tree lacks or has wrong. Returns the id of that tree of extras, unless there are none.
fn store_extras(git: &Git, tree: &Tree, ordinary: &Tree) -> io::Result<Option<String>> {
    let extras: Vec<_> = tree.iter().filter(|&(path, entry)| ordinary.get(path) != Some(entry)).collect();
    if extras.is_empty() {
        return Ok(None);
    }
    let manifest = git.store_bytes(&listing_of(extras.iter().copied())?)?;
    let lacking = extras.iter().filter(|(path, _)| !ordinary.contains_key(*path));
    let lacking_blobs: BTreeSet<_> = lacking.filter_map(|(_, entry)| entry.blob()).collect();
    let mut listing = format!("100644 blob {manifest}\tmanifest\n");
    for blob in lacking_blobs {
        listing.push_str(&format!("100644 blob {blob}\t{blob}\n"));
    }
    let id = git.run_with_input(&["mktree"], listing.as_bytes())?;
    // Without a reference, a handler's `git gc` would delete the extras.
    git.run(&["update-ref", &format!("refs/binex/extras/{id}"), &id])?;
    Ok(Some(id))
}

/// What would come back if a tree were stored as an ordinary git tree.
fn ordinary_tree_of(tree: &Tree) -> Tree {
    let mut ordinary = Tree::new();
    for (path, entry) in tree {
        let Some(entry) = ordinary_entry_of(path, entry) else { continue };
        ordinary.insert(path.clone(), entry);
        for folder in folders_above(path) {
            if ordinary.contains_key(folder) {
                break;
            }
            ordinary.insert(folder.to_owned(), USUAL_FOLDER);
        }
    }
    ordinary
}

/// A file or a link as git would keep it. Returns `None` for a name that git refuses, and for a folder, which git has
/// only for the sake of what is in it.
fn ordinary_entry_of(path: &Path, entry: &Entry) -> Option<Entry> {
    let has_part = |name: &str| path.iter().any(|part| part.eq_ignore_ascii_case(name));
    if has_part(".git") {
        return None;
    }
    match entry {
        Entry::Folder { .. } => None,
        Entry::Link { .. } if has_part(".gitmodules") => None,
        Entry::Link { .. } => Some(entry.clone()),
        Entry::File { mode, blob } => {
            let is_executable = mode & 0o100 != 0;
            Some(Entry::File { mode: if is_executable { 0o755 } else { 0o644 }, blob: blob.clone() })
        }
    }
}

/// The folders above a relative path, nearest first.
pub(super) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

/// Lists entries in the form of `ls-tree -z`, which the manifest has too.
fn listing_of<'a>(entries: impl Iterator<Item = (&'a PathBuf, &'a Entry)>) -> io::Result<Vec<u8>> {
    let mut listing = Vec::new();
    for (path, entry) in entries {
        match entry {
            Entry::Folder { mode } => write!(listing, "{:o} tree -\t", FOLDER | mode)?,
            Entry::File { mode, blob } => write!(listing, "{:o} blob {blob}\t", FILE | mode)?,
            Entry::Link { blob } => write!(listing, "{LINK:o} blob {blob}\t")?,
        }
        listing.extend(path.as_os_str().as_bytes());
        listing.push(0);
    }
    Ok(listing)
}

fn parse_listing(listing: &[u8]) -> io::Result<Tree> {
    let records = listing.split(|&byte| byte == 0).filter(|record| !record.is_empty());
    let tree: Option<Tree> = records.map(parse_record).collect();
    tree.ok_or_else(|| io::Error::other("a commit's list of files is damaged"))
}

/// A record is a mode, a kind and an id with spaces between them, and then a tab and a path.
fn parse_record(record: &[u8]) -> Option<(PathBuf, Entry)> {
    let tab = record.iter().position(|&byte| byte == b'\t')?;
    let fields: Vec<_> = str::from_utf8(&record[..tab]).ok()?.split(' ').collect();
    let [mode, _kind, id] = fields[..] else { return None };
    let mode = u32::from_str_radix(mode, 8).ok()?;
    let entry = match mode & !PERMISSIONS {
        FOLDER | SUBMODULE => Entry::Folder { mode: mode & PERMISSIONS },
        FILE => Entry::File { mode: mode & PERMISSIONS, blob: id.to_owned() },
        LINK => Entry::Link { blob: id.to_owned() },
        _ => return None,
    };
    let path = PathBuf::from(OsStr::from_bytes(&record[tab + 1..]));
    Some((path, entry))
}
