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
const FOLDER: u32 = 0o040_000;
const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;
pub(super) const PERMISSIONS: u32 = 0o7777;
const USUAL_FOLDER: Entry = Entry::Folder { mode: 0o755 };

/// By relative path. A folder comes before what it holds.
pub(super) type Tree = BTreeMap<PathBuf, Entry>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Entry {
    Folder { mode: u32 },
    File { mode: u32, blob: String },
    Link { blob: String },
}

impl Entry {
    pub(super) fn blob(&self) -> Option<&str> {
        match self {
            Self::Folder { .. } => None,
            Self::File { blob, .. } | Self::Link { blob } => Some(blob),
        }
    }
}

pub(super) struct Commit {
    pub(super) id: String,
    /// The first, if it has several.
    pub(super) parent: Option<String>,
    pub(super) message: String,
    extras: Option<String>,
}

impl Commit {
    pub(super) fn read(git: &Git, id: &str) -> io::Result<Self> {
        let text = git.run(&["cat-file", "commit", id])?;
        let (headers, body) = text.split_once("\n\n").unwrap_or((&text, ""));
        let parent = headers.lines().find_map(|line| line.strip_prefix("parent "));
        let (message, extras) = split_extras(body);
        Ok(Self {
            id: id.to_owned(),
            parent: parent.map(String::from),
            message: message.to_owned(),
            extras: extras.map(String::from),
        })
    }

    pub(super) fn tree(&self, git: &Git) -> io::Result<Tree> {
        let mut tree = parse_listing(&git.bytes(&["ls-tree", "-r", "-t", "-z", &self.id])?)?;
        for entry in tree.values_mut().filter(|entry| entry.blob().is_none()) {
            *entry = USUAL_FOLDER;
        }
        if let Some(extras) = &self.extras {
            tree.extend(parse_listing(&git.bytes(&["cat-file", "blob", &format!("{extras}:manifest")])?)?);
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

/// A commit's own message, and the tree of its extras.
pub(super) fn split_extras(body: &str) -> (&str, Option<&str>) {
    match body.trim().rsplit_once(EXTRAS_TRAILER) {
        Some((message, extras)) => (message, Some(extras)),
        None => (body.trim(), None),
    }
}

/// Stores a tree whose blobs are stored already, and gives the commit.
pub(super) fn store_commit(git: &Git, tree: &Tree, parents: &[&str], message: &str) -> io::Result<String> {
    let ordinary = as_git_holds(tree);
    let files = ordinary.iter().filter(|(_, entry)| entry.blob().is_some());
    let tree_id = git.store_tree(&listing_of(files)?)?;

    let mut message = message.to_owned();
    let extras = Vec::from_iter(tree.iter().filter(|&(path, entry)| ordinary.get(path) != Some(entry)));
    if !extras.is_empty() {
        let mut listing = format!("100644 blob {}\tmanifest\n", git.store_bytes(&listing_of(extras.iter().copied())?)?);
        let lacking = extras.iter().filter(|(path, _)| !ordinary.contains_key(*path));
        for blob in BTreeSet::from_iter(lacking.filter_map(|(_, entry)| entry.blob())) {
            listing.push_str(&format!("100644 blob {blob}\t{blob}\n"));
        }
        let extras_id = git.feed(&["mktree"], listing.as_bytes())?;
        // Without a reference, a handler's `git gc` would delete them.
        git.run(&["update-ref", &format!("refs/binex/extras/{extras_id}"), &extras_id])?;
        message.extend([EXTRAS_TRAILER, &extras_id]);
    }
    let mut arguments = vec!["commit-tree", &tree_id];
    arguments.extend(parents.iter().flat_map(|parent| ["-p", parent]));
    git.feed(&arguments, (message + "\n").as_bytes())
}

/// What would come back from an ordinary git tree.
fn as_git_holds(tree: &Tree) -> Tree {
    let mut held = Tree::new();
    for (path, entry) in tree {
        let has_part = |name: &str| path.iter().any(|part| part.eq_ignore_ascii_case(name));
        let entry = match entry {
            _ if has_part(".git") => continue,
            Entry::Folder { .. } => continue,
            Entry::Link { .. } if has_part(".gitmodules") => continue,
            Entry::Link { .. } => entry.clone(),
            Entry::File { mode, blob } => {
                Entry::File { mode: if mode & 0o100 == 0 { 0o644 } else { 0o755 }, blob: blob.clone() }
            }
        };
        held.insert(path.clone(), entry);
        for folder in folders_above(path) {
            if held.insert(folder.to_owned(), USUAL_FOLDER).is_some() {
                break;
            }
        }
    }
    held
}

/// Nearest first.
pub(super) fn folders_above(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty())
}

/// In the form of `ls-tree -z`, which the manifest has too.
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
    let parse = |record: &[u8]| {
        let tab = record.iter().position(|&byte| byte == b'\t')?;
        let [mode, _, id] = Vec::from_iter(str::from_utf8(&record[..tab]).ok()?.split(' '))[..] else { return None };
        let mode = u32::from_str_radix(mode, 8).ok()?;
        let entry = match mode & !PERMISSIONS {
            FOLDER | SUBMODULE => Entry::Folder { mode: mode & PERMISSIONS },
            FILE => Entry::File { mode: mode & PERMISSIONS, blob: id.to_owned() },
            LINK => Entry::Link { blob: id.to_owned() },
            _ => return None,
        };
        Some((PathBuf::from(OsStr::from_bytes(&record[tab + 1..])), entry))
    };
    let records = listing.split(|&byte| byte == 0).filter(|record| !record.is_empty());
    records.map(|record| parse(record).ok_or_else(|| io::Error::other("a commit's list of files is damaged"))).collect()
}
