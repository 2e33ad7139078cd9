//! Resolves a placeholder such as `${draft.text}` or `${item.name}` to the node and the output that it means.

use binex_proto::Severity;

use super::loader::Loader;
use super::placeholder::{Place, Placeholder};
use crate::document::nearest;
use crate::model::SpecIndex;
use crate::workflow::Reference;
use crate::workflow::reference::{FEEDBACK, Source, Step};

/// In a prompt, an unknown id that is shorter than this is never taken for a typo.
const MIN_TYPO_CHARS: usize = 4;
/// The characters with which a path into an output starts.
const PATH_STARTS: [char; 2] = ['.', '['];

/// What a placeholder that is no variable turns out to be.
pub(super) enum Resolution {
    Reference(Reference),
    /// The placeholder has the form of a reference, but no node has its id.
    UnknownNode,
    /// The placeholder does not have the form of a reference, or its place takes none.
    NoReference,
}

/// The text of a reference, split after the id of its node.
struct SplitReference<'a> {
    id: &'a str,
    node: SpecIndex,
    /// The name of the output, and the path into it.
    rest: &'a str,
}

impl Loader<'_> {
    pub(super) fn resolve_reference(&mut self, placeholder: Placeholder) -> Resolution {
        if !placeholder.place.takes_references() {
            return Resolution::NoReference;
        }
        if let Some(reference) = self.item_reference(placeholder) {
            return Resolution::Reference(reference);
        }
        if !placeholder.inside().contains('.') {
            self.check_bare_id(placeholder);
            return Resolution::NoReference;
        }
        let target = target_of(placeholder);
        // A reference may have `node.` before it.
        let split = self.split_at_node(target).or_else(|| self.split_at_node(target.strip_prefix("node.")?));
        let Some(split) = split else {
            if let Some(reference) = self.reference_in_namespace(placeholder) {
                return Resolution::Reference(reference);
            }
            self.report_unknown_node(placeholder);
            return Resolution::UnknownNode;
        };
        Resolution::Reference(self.output_reference(placeholder, &split))
    }

    /// This is tried last, so that a node which has the name of a namespace wins.
    fn reference_in_namespace(&mut self, placeholder: Placeholder) -> Option<Reference> {
        let (namespace, rest) = target_of(placeholder).split_once('.')?;
        let (source, node) = match namespace {
            "previous" => {
                let split = self.split_at_node(rest)?;
                let reference = Reference { source: Source::Previous, ..self.output_reference(placeholder, &split) };
                return if self.is_built_in(namespace) { Some(reference) } else { None };
            }
            "error" => (Source::Error, self.ids.result_of(rest)?),
            "callback" if placeholder.place.is_sent_to_agent() => (Source::Callback, self.ids.result_of(rest)?),
            "run" if rest == "id" && placeholder.place.is_sent_to_agent() => (Source::RunId, SpecIndex::from(0)),
            _ => return None,
        };
        let reference = Reference { source, ..reference_with_path(placeholder, node, "") };
        if self.is_built_in(namespace) { Some(reference) } else { None }
    }

    /// `${item}`, in the prompt, the inputs or the `when` of a `foreach` node. If a node is called `item`, that node is meant.
    fn item_reference(&self, placeholder: Placeholder) -> Option<Reference> {
        let splitter = self.current_node.splitter?;
        let path = target_of(placeholder).strip_prefix("item")?;
        let is_whole_word = path.is_empty() || path.starts_with(PATH_STARTS);
        if !is_whole_word || self.ids.has_node("item") {
            return None;
        }
        Some(reference_with_path(placeholder, splitter, path))
    }

    /// `${draft}` is most likely a mistake for `${draft.result}`.
    fn check_bare_id(&mut self, placeholder: Placeholder) {
        let id = placeholder.inside();
        if placeholder.place.is_sent_to_agent() && self.ids.result_of(id).is_some() {
            let message = format!("`{}` names no output", placeholder.written);
            self.findings
                .add(self.purpose.severity_of_new_rules(), &placeholder.span_in(self.source), message)
                .hint(format!("write `${{{id}.result}}`, or `$${{` for a literal `${{`"));
        }
    }

    /// An id may itself hold dots, so the longest id that the text starts with is meant.
    fn split_at_node<'t>(&self, text: &'t str) -> Option<SplitReference<'t>> {
        for (dot, _) in text.rmatch_indices('.') {
            let id = &text[..dot];
            if let Some(node) = self.ids.result_of(id) {
                return Some(SplitReference { id, node, rest: &text[dot + 1..] });
            }
        }
        None
    }

    fn output_reference(&mut self, placeholder: Placeholder, split: &SplitReference) -> Reference {
        let SplitReference { id, node, rest } = *split;
        let declared = self.ids.outputs_of(node);
        let output = output_name(rest, declared);
        let mut reference = reference_with_path(placeholder, node, &rest[output.len()..]);
        reference.output = output.to_owned();
        reference.position = declared.iter().position(|name| name == output);

        if reference.position.is_some() {
            reference.other_outputs = declared.iter().filter(|name| *name != output).cloned().collect();
        } else if !declared.is_empty() && output != FEEDBACK {
            let severity = if placeholder.place == Place::Input { Severity::Error } else { Severity::Warning };
            self.findings
                .add(severity, &placeholder.span_in(self.source), format!("`{id}` declares no output `{output}`"))
                .hint(format!("its outputs are: {}", declared.join(", ")))
                .suggest(output, declared.iter().map(String::as_str));
        }
        reference
    }

    /// In a prompt, `${order.id}` may be code for the model to read, so only a likely typo of an id is reported there.
    fn report_unknown_node(&mut self, placeholder: Placeholder) {
        let target = target_of(placeholder);
        let id = target.strip_prefix("node.").unwrap_or(target).split('.').next().unwrap_or_default();
        let id = if ["error", "previous", "callback"].contains(&id) && placeholder.place != Place::Prompt {
            target.split('.').nth(1).unwrap_or(id)
        } else {
            id
        };
        let known_names = || self.ids.all().chain(["user", "env"]);
        let mut severity = Severity::Error;
        if placeholder.place == Place::Prompt {
            let is_typo = id.chars().count() >= MIN_TYPO_CHARS && nearest(id, known_names()).is_some();
            if !is_typo {
                return;
            }
            severity = self.purpose.severity_of_new_rules();
        }
        self.findings
            .add(severity, &placeholder.span_in(self.source), format!("`${{{target}}}` names no node"))
            .hint("write `$${` for a literal `${`")
            .suggest(id, known_names());
    }
}

/// The text inside a placeholder, without the `?` that makes a reference optional.
fn target_of(placeholder: Placeholder<'_>) -> &str {
    let inside = placeholder.inside();
    inside.strip_suffix('?').unwrap_or(inside)
}

/// The name that `text` starts with. It ends where a path starts, unless the whole text is a declared name.
fn output_name<'t>(text: &'t str, declared: &[String]) -> &'t str {
    if declared.iter().any(|name| name == text) {
        return text;
    }
    text.split(PATH_STARTS).next().unwrap_or(text)
}

/// A reference into a node's default output. `path` has the form `.items[0].name`.
pub(super) fn reference_with_path(placeholder: Placeholder, node: SpecIndex, path: &str) -> Reference {
    let keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
    Reference {
        path: keys.map(|key| Step::Field(key.to_owned())).collect(),
        is_optional: placeholder.inside().ends_with('?'),
        typed: format!("${{{}}}", placeholder.inside()),
        ..Reference::to(node)
    }
}
