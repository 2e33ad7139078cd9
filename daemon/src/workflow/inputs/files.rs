//! Reads the files that inputs name. This blocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use walkdir::WalkDir;

use crate::config::Limits;
use crate::document::read_text;
use crate::model::{Json, excerpt, sha256_hex};

const BINARY_TYPES: [(&str, &str); 6] = [
    ("pdf", "application/pdf"),
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
];
/// A text has no zero byte this near its start, unless it is UTF-16.
const BYTES_TO_TELL: usize = 8000;

/// Where a start may find the files of its inputs.
#[derive(Clone, Copy)]
pub(crate) struct InputFiles<'a> {
    /// The folder from which given paths start. `None` for a caller who may not name this machine's files.
    pub(crate) given_from: Option<&'a Path>,
    /// Where binary content will be stored.
    pub(crate) blobs: &'a Path,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct InputFile {
    name: String,
    /// Its text, or a binary artifact.
    content: Json,
}

pub(in crate::workflow) struct FileReader<'a> {
    folder: &'a Path,
    blobs: &'a Path,
    limits: Limits,
    /// The bytes of the binary files that have been read, which the start must store.
    pub(in crate::workflow) binaries: Vec<Arc<[u8]>>,
    pub(in crate::workflow) has_read: bool,
    text_bytes: u64,
    binary_bytes: u64,
}

impl InputFile {
    pub(super) fn of_content(name: &str, content: &str) -> Self {
        let binary =
            Json::parse(content.to_owned()).ok().filter(|json| crate::model::BinaryEnvelope::of(json).is_some());
        Self { name: name.to_owned(), content: binary.unwrap_or_else(|| Json::of(content)) }
    }
}

impl<'a> FileReader<'a> {
    pub(in crate::workflow) fn new(folder: &'a Path, blobs: &'a Path, limits: Limits) -> Self {
        Self { folder, blobs, limits, binaries: Vec::new(), has_read: false, text_bytes: 0, binary_bytes: 0 }
    }

    pub(super) fn text(&mut self, written: &str) -> Result<String, String> {
        let path = self.path_of(written)?;
        if path.extension().is_some_and(|it| ["xlsx", "xls", "ods", "numbers"].iter().any(|known| it == *known)) {
            return Err(format!("{written} is a spreadsheet's own file; save it as CSV in UTF-8"));
        }
        self.read_text(&path)
    }

    pub(super) fn file(&mut self, written: &str) -> Result<InputFile, String> {
        let path = self.path_of(written)?;
        self.read(&path, &path.file_name().unwrap_or_default().to_string_lossy())
    }

    /// One file, all that are under a folder, or those of a folder whose names fit a pattern with `*`. Hidden files are left out.
    pub(super) fn files(&mut self, written: &str) -> Result<Vec<InputFile>, String> {
        let path = self.path_of(written)?;
        if path.is_file() {
            return Ok(vec![self.file(written)?]);
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_pattern = !path.exists() && name.contains('*');
        let (folder, depth, pattern) =
            if is_pattern { (path.with_file_name(""), 1, &*name) } else { (path.clone(), usize::MAX, "*") };
        let pattern = format!("(?s)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
        let pattern = Regex::new(&pattern).map_err(|cause| cause.to_string())?;

        let walk = WalkDir::new(&folder).min_depth(1).max_depth(depth).sort_by_file_name();
        let mut files = Vec::new();
        for entry in walk.into_iter().filter_entry(|entry| !entry.file_name().to_string_lossy().starts_with('.')) {
            let entry = entry.map_err(|cause| format!("cannot read {written}: {cause}"))?;
            if entry.path().is_file() && pattern.is_match(&entry.file_name().to_string_lossy()) {
                let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
                files.push(self.read(entry.path(), &name.to_string_lossy())?);
            }
        }
        if files.is_empty() { Err(format!("there is no file in {written}")) } else { Ok(files) }
    }

    fn path_of(&mut self, written: &str) -> Result<PathBuf, String> {
        self.has_read = true;
        if written.contains('\n') {
            return Err(format!("`{}` is not a path; name a file, or pipe the text in", excerpt(written, 60)));
        }
        Ok(self.folder.join(written))
    }

    fn read(&mut self, path: &Path, name: &str) -> Result<InputFile, String> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let known_type = BINARY_TYPES.iter().find(|(known, _)| *known == extension).map(|(_, mime)| *mime);
        if known_type.is_none() && !starts_like_a_binary_file(path) {
            return Ok(InputFile { name: name.to_owned(), content: Json::of(&self.read_text(path)?) });
        }
        let unreadable = |cause| format!("cannot read {}: {cause}", path.display());
        self.binary_bytes += path.metadata().map_err(unreadable)?.len();
        if self.binary_bytes > self.limits.artifact_bytes as u64 {
            let limit = self.limits.artifact_bytes >> 20;
            return Err(format!(
                "its files are over the limit of {limit} MiB; raise `limits.artifact_mb` in config.yaml"
            ));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let (sha256, mime) = (sha256_hex(&bytes), known_type.unwrap_or("application/octet-stream"));
        let stored = self.blobs.join(&sha256).to_string_lossy().into_owned();
        let content = json!({"kind": "binary", "mime": mime, "size": bytes.len(), "sha256": sha256, "path": stored, "name": name});
        self.binaries.push(bytes.into());
        Ok(InputFile { name: name.to_owned(), content: Json::of(&content) })
    }

    fn read_text(&mut self, path: &Path) -> Result<String, String> {
        let text = read_text(path, self.limits.file_bytes).map_err(|error| match error.hint {
            Some(hint) => format!("{}; {hint}", error.message),
            None => error.message,
        })?;
        self.text_bytes += text.len() as u64;
        if self.text_bytes > self.limits.file_bytes {
            let limit = self.limits.file_bytes >> 20;
            return Err(format!("its text is over the limit of {limit} MB; raise `limits.file_mb` in config.yaml"));
        }
        Ok(text)
    }
}

fn starts_like_a_binary_file(path: &Path) -> bool {
    use std::io::Read;

    let mut start = Vec::new();
    // Opening a pipe could block for ever. Reading the file as text says what is wrong with it.
    if path.is_file()
        && let Ok(file) = std::fs::File::open(path)
    {
        let _ = file.take(BYTES_TO_TELL as u64).read_to_end(&mut start);
    }
    start.contains(&0) && encoding_rs::Encoding::for_bom(&start).is_none()
}
