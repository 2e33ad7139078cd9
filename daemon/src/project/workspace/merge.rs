//! Joins two sets of changes to one tree, so that both land, or says where they cannot.
//!
//! It is stricter than git in one way: the same edit on both sides is a conflict. Two writers that each raise a counter
//! from 1 to 2 have made the same edit, and taking it once would lose one of them.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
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

pub(super) fn merge(git: &Git, base: &Tree, ours: &Tree, theirs: &Tree) -> io::Result<Merged> {
    let (mut merged, mut conflicts) = (Tree::new(), BTreeSet::new());
    for path in BTreeSet::from_iter(base.keys().chain(ours.keys()).chain(theirs.keys())) {
        let entry = match (base.get(path), ours.get(path), theirs.get(path)) {
            (base, ours, theirs) if theirs == base => ours.cloned(),
            (base, ours, theirs) if ours == base => theirs.cloned(),
            (_, None, None) => None,
            (base, Some(ours), Some(theirs)) if let Some(entry) = merge_entry(git, base, ours, theirs)? => Some(entry),
            _ => {
                conflicts.insert(path.clone());
                continue;
            }
        };
        let Some(entry) = entry else { continue };
        // One side may have removed a folder to which the other has added.
        for folder in folders_above(path) {
            let is_folder = |entry: &&Entry| matches!(entry, Entry::Folder { .. });
            match (merged.get(folder), ours.get(folder).filter(is_folder).or(theirs.get(folder).filter(is_folder))) {
                (Some(Entry::Folder { .. }), _) => break,
                (None, Some(kept)) => _ = merged.insert(folder.to_owned(), kept.clone()),
                _ => _ = conflicts.insert(folder.to_owned()),
            }
        }
        merged.insert(path.clone(), entry);
    }
    Ok(if conflicts.is_empty() { Merged::Clean(merged) } else { Merged::Conflicts(Vec::from_iter(conflicts)) })
}

/// For an entry that both sides have changed. `None` is a conflict.
fn merge_entry(git: &Git, base: Option<&Entry>, ours: &Entry, theirs: &Entry) -> io::Result<Option<Entry>> {
    let (base_mode, base_blob) = match base {
        Some(Entry::Folder { mode }) => (Some(*mode), None),
        Some(Entry::File { mode, blob }) => (Some(*mode), Some(blob)),
        Some(Entry::Link { .. }) | None => (None, None),
    };
    let merge_modes = |ours: u32, theirs: u32| match base_mode {
        _ if ours == theirs => Some(ours),
        Some(base) if base == ours => Some(theirs),
        Some(base) if base == theirs => Some(ours),
        _ => None,
    };
    match (ours, theirs) {
        (Entry::Folder { mode: ours }, Entry::Folder { mode: theirs }) => {
            Ok(merge_modes(*ours, *theirs).map(|mode| Entry::Folder { mode }))
        }
        (Entry::File { mode: our_mode, blob: ours }, Entry::File { mode: their_mode, blob: theirs }) => {
            let blob = if base_blob == Some(ours) {
                Some(theirs.clone())
            } else if base_blob == Some(theirs) {
                Some(ours.clone())
            } else {
                let read = |blob: &String| git.bytes(&["cat-file", "blob", blob]);
                let base = base_blob.map(read).transpose()?.unwrap_or_default();
                merge_text(&base, &read(ours)?, &read(theirs)?).map(|text| git.store_bytes(&text)).transpose()?
            };
            Ok(merge_modes(*our_mode, *their_mode).zip(blob).map(|(mode, blob)| Entry::File { mode, blob }))
        }
        (Entry::Link { .. }, Entry::Link { .. }) if ours == theirs => Ok(Some(ours.clone())),
        _ => Ok(None),
    }
}

/// `None` if the content is not text, or if an edit of one side overlaps or touches an edit of the other.
fn merge_text(base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
    if [base, ours, theirs].iter().any(|content| content.contains(&0)) {
        return None;
    }
    let [base, ours, theirs] =
        [base, ours, theirs].map(|text| Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n')));
    let mut edits = [edits_of(&base, &ours), edits_of(&base, &theirs)].concat();
    edits.sort_by_key(|(replaced, _)| replaced.start);
    if edits.windows(2).any(|pair| pair[1].0.start <= pair[0].0.end) {
        return None;
    }
    let (mut text, mut next_line) = (Vec::new(), 0);
    for (replaced, replacement) in edits {
        text.extend(base[next_line..replaced.start].concat());
        text.extend(replacement);
        next_line = replaced.end;
    }
    text.extend(base[next_line..].concat());
    Some(text)
}

/// Each run of lines that was replaced, and its replacement. No two of them touch.
fn edits_of(base: &[&[u8]], changed: &[&[u8]]) -> Vec<(Range<usize>, Vec<u8>)> {
    let steps =
        similar::capture_diff_slices_deadline(Algorithm::Myers, base, changed, Some(Instant::now() + DIFF_TIME));
    let (mut edits, mut line) = (Vec::<(Range<usize>, Vec<u8>)>::new(), 0);
    for (tag, old, new) in steps.iter().map(|step| step.as_tag_tuple()) {
        let replaced = line..line + old.len();
        line = replaced.end;
        match edits.last_mut() {
            _ if tag == DiffTag::Equal => {}
            Some((last, text)) if last.end == replaced.start => {
                last.end = replaced.end;
                text.extend(changed[new].concat());
            }
            _ => edits.push((replaced, changed[new].concat())),
        }
    }
    edits
}

/// For a message.
pub(super) fn names_of(paths: &[PathBuf]) -> String {
    const MOST: usize = 10;
    let names = Vec::from_iter(paths.iter().take(MOST).map(|path| format!("`{}`", path.display()))).join(", ");
    if paths.len() > MOST { format!("{names} and {} more", paths.len() - MOST) } else { names }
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
