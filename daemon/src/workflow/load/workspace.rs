//! Reads the workflow's `workspace`, and a node's access to it.

use super::loader::Loader;
use crate::document::{Fields, Item, Read};
use crate::workflow::format::{self, keys_of};
use crate::workflow::{Access, WorkspaceSource};

const SOURCES: &[(&str, SourceKind)] =
    &[("empty", SourceKind::Empty), ("copy", SourceKind::Copy), ("git", SourceKind::Git)];
const ACCESSES: &[(&str, Access)] = &[("read", Access::Read), ("write", Access::Write)];

#[derive(Clone, Copy, PartialEq)]
enum SourceKind {
    Empty,
    Copy,
    Git,
}

impl Loader<'_> {
    /// A workspace is a mapping, or only the path of a folder to copy.
    pub(super) fn workspace(&mut self, item: &Item) -> Option<WorkspaceSource> {
        if item.as_map().is_none() {
            return self.text(item).map(WorkspaceSource::Copy);
        }
        let fields = self.fields(item, &keys_of::<format::Workspace>())?;
        let kind = match fields.get("source") {
            Some(item) => self.choice(item, SOURCES)?,
            None => SourceKind::Empty,
        };
        if kind == SourceKind::Empty {
            if let Some(span) = fields.key_span("path") {
                self.findings.warning(span, "`path` is ignored").hint("add `source: copy` or `source: git`");
            }
            return Some(WorkspaceSource::Empty);
        }
        let path = self.required(fields, "path").and_then(|item| self.text(item))?;
        let reference = fields.get("ref").and_then(|item| self.scalar(item, "a branch, a tag or a commit", parse_ref));
        if kind == SourceKind::Git {
            Some(WorkspaceSource::Git { path, reference })
        } else {
            Some(WorkspaceSource::Copy(path))
        }
    }

    pub(super) fn workspace_access(&mut self, node: Fields) -> Option<Access> {
        let access = self.choice(node.get("workspace")?, ACCESSES);
        if !self.has_workspace
            && let Some(span) = node.key_span("workspace")
        {
            self.findings
                .error(span, "the workflow has no workspace")
                .hint("add `workspace: {source: empty}` at the top level");
        }
        access
    }
}

/// git would take a name that starts with `-` for an option.
fn parse_ref(name: &str) -> Option<String> {
    if name.starts_with('-') { None } else { Some(name.to_owned()) }
}
