//! Joins two sets of changes to one tree, so that both land, or says where they cannot.
//!
//! This is a three-way merge: of each path, then of an entry's mode and content, then of a text's lines.
//!
//! It is stricter than git in one way: the same edit on both sides is a conflict. Two writers that each raise a counter
//! from 1 to 2 have made the same edit, and taking it once would lose one of them.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

use super::git::Git;
use super::tree::{Entry, Tree, folders_above};

/// After this long a diff settles for larger hunks, which can only add conflicts.
const DIFF_TIME: Duration = Duration::from_secs(5);

pub(super) enum Merged {
    Clean(Tree),
    Conflicts(Vec<PathBuf>),
}

/// What becomes of one path.
enum MergedPath {
    Present(Entry),
    Absent,
    Conflict,
}

/// A run of the base's lines, and the text that replaces it.
struct Edit {
    replaced: Range<usize>,
    replacement: Vec<u8>,
}

/// Merges the changes that lead from `base` to `ours` with those that lead from `base` to `theirs`.
pub(super) fn merge(git: &Git, base: &Tree, ours: &Tree, theirs: &Tree) -> io::Result<Merged> {
    let mut merged = Tree::new();
    let mut conflicts = BTreeSet::new();
    let paths: BTreeSet<_> = base.keys().chain(ours.keys()).chain(theirs.keys()).collect();
    for path in paths {
        match merge_path(git, base.get(path), ours.get(path), theirs.get(path))? {
            MergedPath::Present(entry) => {
                conflicts.extend(restore_folders_above(path, &mut merged, ours, theirs));
                merged.insert(path.clone(), entry);
            }
            MergedPath::Absent => {}
            MergedPath::Conflict => {
                conflicts.insert(path.clone());
            }
        }
    }
    if conflicts.is_empty() { Ok(Merged::Clean(merged)) } else { Ok(Merged::Conflicts(Vec::from_iter(conflicts))) }
}

/// One side may have removed a folder to which the other has added. This puts back the folders above a path that is
/// kept, and returns those that cannot be put back, which are conflicts.
fn restore_folders_above(path: &Path, merged: &mut Tree, ours: &Tree, theirs: &Tree) -> Vec<PathBuf> {
    let mut conflicts = Vec::new();
    for folder in folders_above(path) {
        match merged.get(folder) {
            Some(Entry::Folder { .. }) => break,
            Some(Entry::File { .. } | Entry::Link { .. }) => conflicts.push(folder.to_owned()),
            None => match folder_at(folder, ours).or(folder_at(folder, theirs)) {
                Some(kept) => {
                    merged.insert(folder.to_owned(), kept.clone());
                }
                None => conflicts.push(folder.to_owned()),
            },
        }
    }
    conflicts
}

fn folder_at<'a>(path: &Path, tree: &'a Tree) -> Option<&'a Entry> {
    tree.get(path).filter(|entry| entry.is_folder())
}

fn merge_path(git: &Git, base: Option<&Entry>, ours: Option<&Entry>, theirs: Option<&Entry>) -> io::Result<MergedPath> {
    if theirs == base {
        return Ok(MergedPath::taken_from(ours));
    }
    if ours == base {
        return Ok(MergedPath::taken_from(theirs));
    }
    match (ours, theirs) {
        (None, None) => Ok(MergedPath::Absent),
        (Some(_), None) | (None, Some(_)) => Ok(MergedPath::Conflict),
        (Some(ours), Some(theirs)) => match merge_entry(git, base, ours, theirs)? {
            Some(entry) => Ok(MergedPath::Present(entry)),
            None => Ok(MergedPath::Conflict),
        },
    }
}

impl MergedPath {
    fn taken_from(side: Option<&Entry>) -> Self {
        match side {
            Some(entry) => Self::Present(entry.clone()),
            None => Self::Absent,
        }
    }
}

/// Merges an entry that both sides have changed. `None` is a conflict.
fn merge_entry(git: &Git, base: Option<&Entry>, ours: &Entry, theirs: &Entry) -> io::Result<Option<Entry>> {
    let base_mode = base.and_then(Entry::mode);
    match (ours, theirs) {
        (Entry::Folder { mode: our_mode }, Entry::Folder { mode: their_mode }) => {
            Ok(merge_modes(base_mode, *our_mode, *their_mode).map(|mode| Entry::Folder { mode }))
        }
        (Entry::File { mode: our_mode, blob: our_blob }, Entry::File { mode: their_mode, blob: their_blob }) => {
            let base_blob = if let Some(Entry::File { blob, .. }) = base { Some(blob.as_str()) } else { None };
            let Some(blob) = merge_blobs(git, base_blob, our_blob, their_blob)? else { return Ok(None) };
            Ok(merge_modes(base_mode, *our_mode, *their_mode).map(|mode| Entry::File { mode, blob }))
        }
        (Entry::Link { .. }, Entry::Link { .. }) if ours == theirs => Ok(Some(ours.clone())),
        // Links to different targets, or entries of different kinds.
        (Entry::Folder { .. } | Entry::File { .. } | Entry::Link { .. }, _) => Ok(None),
    }
}

/// `None` is a conflict.
fn merge_modes(base: Option<u32>, ours: u32, theirs: u32) -> Option<u32> {
    if ours == theirs || base == Some(theirs) {
        Some(ours)
    } else if base == Some(ours) {
        Some(theirs)
    } else {
        None
    }
}

/// Takes and returns the ids of blobs. `None` is a conflict.
fn merge_blobs(git: &Git, base: Option<&str>, ours: &str, theirs: &str) -> io::Result<Option<String>> {
    if base == Some(ours) {
        return Ok(Some(theirs.to_owned()));
    }
    if base == Some(theirs) {
        return Ok(Some(ours.to_owned()));
    }
    let base_text = match base {
        Some(blob) => git.read_blob(blob)?,
        None => Vec::new(),
    };
    match merge_text(&base_text, &git.read_blob(ours)?, &git.read_blob(theirs)?) {
        Some(text) => Ok(Some(git.store_bytes(&text)?)),
        None => Ok(None),
    }
}

/// Returns `None` if the content is not text, or if an edit of one side overlaps or touches an edit of the other.
fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    let is_binary = [base, ours, theirs].iter().any(|content| content.contains(&0));
    if is_binary {
        return None;
    }
    let base_lines = lines_of(base);
    let mut edits = edits_between(&base_lines, &lines_of(ours));
    edits.extend(edits_between(&base_lines, &lines_of(theirs)));
    edits.sort_by_key(|edit| edit.replaced.start);
    let do_edits_touch = edits.windows(2).any(|pair| pair[1].replaced.start <= pair[0].replaced.end);
    if do_edits_touch {
        return None;
    }
    let mut text = Vec::new();
    let mut next_line = 0;
    for Edit { replaced, replacement } in edits {
        text.extend(base_lines[next_line..replaced.start].concat());
        text.extend(replacement);
        next_line = replaced.end;
    }
    text.extend(base_lines[next_line..].concat());
    Some(text)
}

/// Each line keeps its line break.
fn lines_of(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// The edits that turn one list of lines into another, in order. No two of them touch.
fn edits_between(base: &[&[u8]], changed: &[&[u8]]) -> Vec<Edit> {
    let deadline = Instant::now() + DIFF_TIME;
    let mut edits = Vec::<Edit>::new();
    let mut next_line = 0;
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, base, changed, Some(deadline)) {
        let replaced = next_line..next_line + step.old_range().len();
        next_line = replaced.end;
        if step.tag() == DiffTag::Equal {
            continue;
        }
        let replacement = changed[step.new_range()].concat();
        if let Some(last) = edits.last_mut()
            && last.replaced.end == replaced.start
        {
            last.replaced.end = replaced.end;
            last.replacement.extend(replacement);
        } else {
            edits.push(Edit { replaced, replacement });
        }
    }
    edits
}

/// The first few of some paths, for a message.
pub(super) fn list_paths(paths: &[PathBuf]) -> String {
    const MAX_NAMED: usize = 10;
    let names: Vec<_> = paths.iter().take(MAX_NAMED).map(|path| format!("`{}`", path.display())).collect();
    let list = names.join(", ");
    if paths.len() > MAX_NAMED { format!("{list} and {} more", paths.len() - MAX_NAMED) } else { list }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        merge_text(base.as_bytes(), ours.as_bytes(), theirs.as_bytes()).map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn edits_land_together_only_if_they_are_apart() {
        assert_eq!(merged("a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC\r\nd").as_deref(), Some("A\r\nb\r\nC\r\nd"));
        assert_eq!(merged("", "", "").as_deref(), Some(""));
        assert_eq!(merged("a\n", "a\nours\n", "a\ntheirs\n"), None);
        assert_eq!(merged("1\n", "2\n", "2\n"), None);
        assert_eq!(merged("a\n\0\nc\n", "A\n\0\nc\n", "a\n\0\nC\n"), None);
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn one_sides_edits_come_through_whole(base in "([abc]\n){0,12}a?", changed in "([abc]\n){0,12}a?") {
            prop_assert_eq!(merged(&base, &base, &changed), Some(changed));
        }
    }
}
