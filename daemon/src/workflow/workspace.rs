//! The workflow's `workspace`.

use serde::{Deserialize, Serialize};

use super::format::keys_of;
use super::load::Loader;
use crate::document::{Item, Read};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Access {
    Read,
    Write,
}

#[derive(Serialize)]
pub(crate) enum WorkspaceSource {
    Empty,
    Copy(String),
    Git { path: String, reference: Option<String> },
}

impl Loader<'_> {
    pub(super) fn workspace(&mut self, item: &Item) -> Option<WorkspaceSource> {
        if item.as_map().is_none() {
            return self.text(item).map(WorkspaceSource::Copy);
        }
        let fields = self.fields(item, &keys_of("Workspace"))?;
        let source = fields
            .get("source")
            .map_or(Some("empty"), |item| self.choice(item, &["empty", "copy", "git"].map(|name| (name, name))))?;
        if source == "empty" {
            fields.key_span("path").map(|span| {
                self.findings.warning(span, "`path` is ignored").hint("add `source: copy` or `source: git`")
            });
            return Some(WorkspaceSource::Empty);
        }
        let path = self.required(fields, "path").and_then(|item| self.text(item))?;
        let is_name = |name: &str| (!name.starts_with('-')).then(|| name.to_owned());
        let reference = fields.get("ref").and_then(|item| self.scalar(item, "a branch, a tag or a commit", is_name));
        Some(if source == "git" { WorkspaceSource::Git { path, reference } } else { WorkspaceSource::Copy(path) })
    }
}
