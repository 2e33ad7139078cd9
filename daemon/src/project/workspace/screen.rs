//! Finds what must not come into a workspace, which is kept in the home and in its backups.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::git::Git;
use crate::project::is_private_file;
use crate::secrets::Secrets;

const CHUNK: usize = 4 << 20;
/// Longer than any secret, so that one which spans two chunks is found.
const OVERLAP: usize = 64 << 10;

/// The name of a secret of the run that the content holds.
pub(super) fn secret_in(content: &mut dyn Read, secrets: &Secrets) -> io::Result<Option<String>> {
    find_in(content, |chunk| secrets.found_in(chunk))
}

/// The same for a file of the source, which may also be another workflow with a key of its own.
pub(super) fn secret_in_source(file: &Path, secrets: &Secrets) -> io::Result<Option<String>> {
    let extension = file.extension().and_then(OsStr::to_str);
    if matches!(extension, Some("yaml" | "yml" | "json")) {
        find_in(&mut File::open(file)?, |chunk| secrets.found_in(chunk).or_else(|| literal_api_key_in(chunk)))
    } else {
        secret_in(&mut File::open(file)?, secrets)
    }
}

/// Describes the first private file or secret in any version of any file of a repository.
pub(super) fn private_part_of_history(git: &Git, secrets: &Secrets) -> io::Result<Option<String>> {
    let mut found = None;
    git.read_all_objects(|object, content| {
        if found.is_some() {
            return Ok(());
        }
        if object.kind == "tree" {
            let mut tree = Vec::new();
            content.read_to_end(&mut tree)?;
            let private = private_name_in(&tree, object.id.len() / 2);
            found = private.map(|name| format!("`{}`", name.display())).or_else(|| secrets.found_in(&tree));
        } else {
            found = find_in(content, |chunk| secrets.found_in(chunk).or_else(|| literal_api_key_in(chunk)))?;
        }
        Ok(())
    })?;
    Ok(found)
}

/// Each entry of a tree object is its mode, a space, its name, a zero byte and its id.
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

/// A key that is written out in a workflow or a gateway file, unlike a reference or a placeholder.
fn literal_api_key_in(bytes: &[u8]) -> Option<String> {
    const KEY: &str = "api_key";
    let text = String::from_utf8_lossy(bytes);
    if !["nodes:", "nodes\"", "agents:", "agents\""].iter().any(|section| text.contains(section)) {
        return None;
    }
    let is_padding = |character: char| " \t\"'".contains(character);
    for after_key in text.split(KEY).skip(1) {
        let Some(value) = after_key.trim_start_matches(is_padding).strip_prefix(':') else { continue };
        let mut words =
            value.trim_start_matches(is_padding).split(|it: char| it.is_whitespace() || "\"',}".contains(it));
        let word = words.next().unwrap_or_default();
        if word.len() >= 8 && word.contains(|it: char| it.is_ascii_digit()) && !word.contains(['$', '<']) {
            return Some(format!("an `{KEY}`"));
        }
    }
    None
}

fn find_in(content: &mut dyn Read, find: impl Fn(&[u8]) -> Option<String>) -> io::Result<Option<String>> {
    let mut chunk = Vec::new();
    while content.take(CHUNK as u64).read_to_end(&mut chunk)? > 0 {
        if let Some(found) = find(&chunk) {
            return Ok(Some(found));
        }
        chunk.drain(..chunk.len().saturating_sub(OVERLAP));
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_found_across_two_chunks() {
        let content = [vec![b' '; CHUNK - 3], b"needle".to_vec()].concat();
        let find = |chunk: &[u8]| chunk.ends_with(b"needle").then(|| "found".to_owned());
        assert_eq!(find_in(&mut &content[..], find).unwrap().as_deref(), Some("found"));
    }
}
