//! Finds secrets and private files. They must not come into a workspace, which is kept in the home and in its backups.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git::{Git, Object};
use crate::project::private_files::is_private_file;
use crate::secrets::Secrets;

const CHUNK_BYTES: usize = 4 << 20;
/// How much of a chunk is searched again with the next. It is longer than any secret, so one that spans two is found.
const OVERLAP_BYTES: usize = 64 << 10;

/// The name of a secret of the run that the content holds.
pub(super) fn secret_in(content: &mut dyn Read, secrets: &Secrets) -> io::Result<Option<String>> {
    find_in_chunks(content, |chunk| secrets.found_in(chunk))
}

/// The name of a secret in a file that is to be copied. Such a file may also be another workflow, with a key of its
/// own.
pub(super) fn secret_in_source(path: &Path, secrets: &Secrets) -> io::Result<Option<String>> {
    let mut file = File::open(path)?;
    let may_be_workflow = matches!(path.extension().and_then(OsStr::to_str), Some("yaml" | "yml" | "json"));
    if may_be_workflow { secret_or_api_key_in(&mut file, secrets) } else { secret_in(&mut file, secrets) }
}

/// Describes the first private file or secret in any version of any file of a repository.
pub(super) fn private_part_of_history(git: &Git, secrets: &Secrets) -> io::Result<Option<String>> {
    let mut found = None;
    git.read_all_objects(|object, content| {
        if found.is_none() {
            found = private_part_of_object(&object, content, secrets)?;
        }
        Ok(())
    })?;
    Ok(found)
}

fn private_part_of_object(object: &Object, content: &mut dyn Read, secrets: &Secrets) -> io::Result<Option<String>> {
    if object.kind != "tree" {
        return secret_or_api_key_in(content, secrets);
    }
    let mut tree = Vec::new();
    content.read_to_end(&mut tree)?;
    // The object's own id is in hex, with two characters for a byte.
    let id_bytes = object.id.len() / 2;
    match private_name_in(&tree, id_bytes) {
        Some(name) => Ok(Some(format!("`{}`", name.display()))),
        None => Ok(secrets.found_in(&tree)),
    }
}

/// The first private name in a tree object. Each of its entries is a mode, a space, a name, a zero byte and an id.
fn private_name_in(mut tree: &[u8], id_bytes: usize) -> Option<&OsStr> {
    loop {
        let start = tree.iter().position(|&byte| byte == b' ')? + 1;
        let end = start + tree[start..].iter().position(|&byte| byte == 0)?;
        let name = OsStr::from_bytes(&tree[start..end]);
        if is_private_file(name) {
            return Some(name);
        }
        tree = tree.get(end + 1 + id_bytes..)?;
    }
}

fn secret_or_api_key_in(content: &mut dyn Read, secrets: &Secrets) -> io::Result<Option<String>> {
    find_in_chunks(content, |chunk| match secrets.found_in(chunk) {
        Some(name) => Some(name),
        None if has_literal_api_key(chunk) => Some("an `api_key`".to_owned()),
        None => None,
    })
}

/// Whether the bytes are a workflow or a gateway file in which a key is written out.
fn has_literal_api_key(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let is_binex_file = ["nodes:", "nodes\"", "agents:", "agents\""].iter().any(|section| text.contains(section));
    is_binex_file && text.split("api_key").skip(1).filter_map(value_after_key).any(is_literal_key)
}

/// The first word of a value in YAML or JSON, given the text that follows the name of its key.
fn value_after_key(text: &str) -> Option<&str> {
    let is_padding = |character: char| " \t\"'".contains(character);
    let value = text.trim_start_matches(is_padding).strip_prefix(':')?.trim_start_matches(is_padding);
    value.split(|it: char| it.is_whitespace() || "\"',}".contains(it)).next()
}

/// Tells a real key from a reference such as `${KEY}`, and from a placeholder.
fn is_literal_key(word: &str) -> bool {
    word.len() >= 8 && word.contains(|it: char| it.is_ascii_digit()) && !word.contains(['$', '<'])
}

/// The first thing that `find` finds in the content, which is read a chunk at a time.
fn find_in_chunks(content: &mut dyn Read, find: impl Fn(&[u8]) -> Option<String>) -> io::Result<Option<String>> {
    let mut chunk = Vec::new();
    while content.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
        if let Some(found) = find(&chunk) {
            return Ok(Some(found));
        }
        chunk.drain(..chunk.len().saturating_sub(OVERLAP_BYTES));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_across_two_chunks() {
        let content = [vec![b' '; CHUNK_BYTES - 3], b"needle".to_vec()].concat();
        let find = |chunk: &[u8]| if chunk.ends_with(b"needle") { Some("found".to_owned()) } else { None };
        assert_eq!(find_in_chunks(&mut &content[..], find).unwrap().as_deref(), Some("found"));
    }
}
