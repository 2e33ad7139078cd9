//! Workflows as text that is not in a file yet: checking one, and saving it. This blocks.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use binex_proto::{self as api, Error, ErrorKind, Result};

use super::source::{show, version_of};
use crate::document::{self, Format};
use crate::project::Variables;
use crate::runtime::{LoadFor, LoadRequest, LoadedFile, WorkflowFile, WorkflowLoader};
use crate::secrets::markers_in;

/// Keeps two saves from both finding the file unchanged.
static SAVING: Mutex<()> = Mutex::new(());

pub(super) fn load_text(
    loader: &WorkflowLoader,
    (written, text): (&str, &str),
    caller: &api::Caller,
    vars: &Variables,
) -> Result<LoadedFile> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if text.len() as u64 > loader.config().current()?.limits.file_bytes {
        return Err(Error::invalid("the text is over the limit").with_hint("raise `limits.file_mb` in config.yaml"));
    }
    let mut request = LoadRequest::of_path(written, LoadFor::Validation, caller, vars);
    request.file = WorkflowFile::Unsaved { path: path_of(written, caller)?, text };
    loader.load(request)
}

pub(super) fn save(loader: &WorkflowLoader, request: api::SaveWorkflowRequest) -> Result<api::WorkflowFile> {
    let api::SaveWorkflowRequest { caller, path: written, text, version, dry_run } = request;
    let caller = caller.unwrap_or_default();
    if let Some((_, label)) = markers_in(&text).first() {
        return Err(Error::invalid(format!(
            "the text has the marker of the secret `{label}`, which would take its place"
        ))
        .with_hint("write `${env.NAME}` there, and have the secret put in the project's .env"));
    }
    let file = load_text(loader, (&written, &text), &caller, &Variables::new())?;
    if file.loaded.workflow.is_none() {
        return Err(document::refusal(&written, file.diagnostics()));
    }
    let path = path_of(&written, &caller)?;
    let _one_at_a_time = crate::lock(&SAVING);
    require_unchanged(&path, version.as_deref(), loader.config().current()?.limits.file_bytes)?;
    if !dry_run {
        write(&path, &text).map_err(|cause| Error::conflict(format!("cannot write {}: {cause}", path.display())))?;
    }
    Ok(show(file))
}

fn path_of(written: &str, caller: &api::Caller) -> Result<PathBuf> {
    let path = Path::new(&caller.cwd).join(written);
    if path.is_relative() || Format::of(&path).is_none() {
        return Err(
            Error::invalid(format!("'{written}' cannot be a workflow's file")).with_hint("end its name in .yaml")
        );
    }
    Ok(path.canonicalize().unwrap_or(path))
}

fn require_unchanged(path: &Path, version: Option<&str>, max_bytes: u64) -> Result<()> {
    let now = match document::read_text(path, max_bytes) {
        Ok(text) => Some(version_of(&text)),
        Err(error) if error.kind() == ErrorKind::FileNotFound => None,
        Err(error) => return Err(error),
    };
    let problem = match (now.as_deref(), version) {
        (now, read) if now == read => return Ok(()),
        (Some(_), None) => "exists already",
        (Some(_), Some(_)) => "has changed since it was read",
        (None, _) => "has been removed since it was read",
    };
    Err(Error::conflict(format!("{} {problem}", path.display()))
        .with_hint("read it, make the change in that text, and pass its `version`"))
}

/// Whole or not at all, and with the permissions that the file had.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
    draft.write_all(text.as_bytes())?;
    let usual = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    draft.as_file().set_permissions(path.metadata().map_or(usual, |file| file.permissions()))?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
