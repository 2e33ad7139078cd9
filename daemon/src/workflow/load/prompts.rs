//! Reads a node's `system_prompt`, which is a text or `file://` and a path.

use std::path::Path;

use super::loader::Loader;
use super::options::Origin;
use super::placeholder::Place;
use crate::document::{self, Item, Read};
use crate::workflow::Template;

impl Loader<'_> {
    /// The node's own prompt, followed by the one that a pattern gives to its step.
    pub(super) fn system_prompt(&mut self, of_node: Option<&Item>, of_step: Option<&Item>) -> Option<Template> {
        let of_node = of_node.and_then(|item| self.prompt(item));
        let of_step = of_step.and_then(|item| self.prompt(item));
        match (of_node, of_step) {
            (Some(mut joined), Some(of_step)) => {
                joined.push_text("\n\n");
                joined.segments.extend(of_step.segments);
                Some(joined)
            }
            (only, None) | (None, only) => only,
        }
    }

    fn prompt(&mut self, item: &Item) -> Option<Template> {
        let Some(written) = item.as_written() else { return self.expected(item, "text") };
        // `file://` is looked for before variables are filled in, or a `--var` could name any file.
        match written.strip_prefix("file://") {
            Some(path) => {
                let text = self.text_of_prompt_file(item, path.trim())?;
                self.template(item, &text, Place::Prompt)
            }
            None => self.template(item, written, Place::Prompt),
        }
    }

    /// The text comes from the snapshot if that has it. Only a workflow that is loaded from its file reads the disk.
    fn text_of_prompt_file(&mut self, item: &Item, written_path: &str) -> Option<String> {
        let relative_path = self.expand(item, written_path)?;
        if let Some(workflow) = self.origin.path() {
            let path = workflow.with_file_name("").join(relative_path);
            if matches!(self.origin, Origin::File(_))
                && !self.prompts.contains_key(written_path)
                && let Some(text) = self.read_prompt_file(item, &path)
            {
                self.prompts.insert(written_path.to_owned(), text);
            }
            self.prompt_files.insert(path);
        }
        self.prompts.get(written_path).cloned()
    }

    fn read_prompt_file(&mut self, item: &Item, path: &Path) -> Option<String> {
        match document::read_text(path, self.limits.file_bytes) {
            Ok(text) => Some(text),
            Err(error) => {
                let hint = error.hint.unwrap_or("a relative path starts at the workflow's folder".into());
                self.findings.error(&item.span, error.message).hint(hint);
                None
            }
        }
    }
}
