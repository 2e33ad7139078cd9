//! Reads one node.

use std::sync::LazyLock;

use indexmap::IndexSet;

use super::format::keys_of;
use super::load::{Loader, Origin};
use super::outline::{Part, Role};
use super::policy::Defaults;
use super::references::Place;
use super::{Access, Agent, Condition, DependencyKind, Node, SpecRole, Template};
use crate::document::{self, Fields, Item, Read, Span};
use crate::model::SpecIndex;

const MAX_ID_CHARS: usize = 200;
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| keys_of("Node"));
/// The keys that are kept as written, for fingerprints.
const SETTINGS: [&str; 9] =
    ["config", "tools", "output_schema", "repair", "fallbacks", "routing", "assertions", "workspace", "item_key"];

impl Loader<'_> {
    /// A node with problems still comes back, so that the graph around it can be checked.
    pub(super) fn node(&mut self, index: SpecIndex, Part { id, entry, role }: &Part, defaults: Defaults) -> Node {
        let mut node = Node { id: id.clone(), retry: defaults.retry, ..Node::default() };
        let Some(fields) = self.fields(&entry.item, &KEYS) else { return node };
        // The `back_edge` of a `foreach` belongs to its gatherer.
        if !matches!(role, Role::Split { .. }) {
            node.back_edges.extend(fields.get("back_edge").and_then(|item| self.back_edge(item)));
        }
        if let Role::Gather { splitter } = *role {
            node.add_dependencies(DependencyKind::Declared, [splitter]);
            let uri = "internal://foreach-aggregator".into();
            return Node { uri, agent: Agent::Gather, role: SpecRole::Gatherer { splitter }, ..node };
        }
        self.check_id(id, &entry.key_span, fields);
        for (key, span) in ["model", "steps", "cao"].into_iter().filter_map(|key| Some((key, fields.key_span(key)?))) {
            self.findings.warning(span, format!("`{key}` is ignored here: `agent` decides what a node is"));
        }
        if let Some(kind) = fields.get("type") {
            match kind.as_written() {
                Some("loop") => return self.no_loop_containers(&kind.span).unwrap_or(node),
                _ => _ = self.findings.warning(&kind.span, "`type` is ignored: `agent` decides what a node is"),
            }
        }
        // A pattern that is still here could not be expanded, and that is reported.
        if fields.get("pattern").is_none()
            && let Some(item) = self.required(fields, "agent")
            && let Some(uri) = self.text(item)
        {
            node.uri = uri.trim().to_owned();
            node.agent = self.agent(item, &node.uri, fields).unwrap_or(Agent::Echo);
        }

        self.is_echo = matches!(node.agent, Agent::Echo);
        if let Some(fan_out) = self.fan_out(fields, index, role) {
            node.role = SpecRole::Splitter(fan_out);
            self.fanning_out = Some(index);
        }
        node.system_prompt = fields.get("system_prompt").and_then(|item| self.system_prompt(item));
        if let Role::Step(wiring) = role
            && let Some(own) = wiring.prompt.as_ref().and_then(|item| self.system_prompt(item))
        {
            node.system_prompt.iter_mut().for_each(|shared| shared.push_text("\n\n"));
            node.system_prompt.get_or_insert_default().0.extend(own.0);
        }
        for (key, entry) in fields.get("inputs").and_then(|item| self.map(item)).into_iter().flatten() {
            node.inputs.push((key.clone(), self.input_value(&entry.item, Place::Input)));
        }
        (self.is_echo, self.fanning_out) = (false, None);

        let dependencies = self.list(fields.get("depends_on")).iter().filter_map(|item| self.node_named(item));
        let list = node.fan_out().map(|fan_out| fan_out.source);
        let declared: IndexSet<_> = dependencies.chain(list).collect();
        node.add_dependencies(DependencyKind::Declared, declared.iter().copied());
        let is_read = list.is_some() && node.references().iter().any(|reference| Some(reference.node) == list);
        if let SpecRole::Splitter(fan_out) = &mut node.role {
            fan_out.is_source_read = is_read;
        }
        node.when = fields.get("when").and_then(|item| self.gate(item, &declared));
        self.read_policies(&mut node, fields, defaults);
        node.schema = self.output_schema(fields, matches!(node.agent, Agent::Llm(_)));
        node.assertions = self.list(fields.get("assertions")).iter().filter_map(|item| self.assertion(item)).collect();
        let written = SETTINGS.into_iter().filter_map(|key| Some((key, fields.get(key)?)));
        node.settings = self.quietly(|loader| written.map(|(key, item)| (key, loader.plain_json(item))).collect());
        node.settings.retain(|(_, value)| !matches!(value.raw(), "{}" | "[]"));
        if let Role::Step(wiring) = role {
            wiring.apply(&mut node);
        }
        node
    }

    fn read_policies(&mut self, node: &mut Node, fields: Fields, defaults: Defaults) {
        node.retry = fields.get("retry_policy").and_then(|item| self.retry_policy(item)).unwrap_or(defaults.retry);
        let default_deadline = defaults.deadline.filter(|_| !node.agent.is_human());
        node.deadline = self.time_limit(fields.get("deadline_ms")).or(default_deadline);
        node.heartbeat = self.time_limit(fields.get("heartbeat_timeout_ms"));
        node.budget = fields.get("budget").and_then(|item| self.node_budget(item));
        node.cache = fields.get("cache").and_then(|item| self.flag(item)).unwrap_or(false);
        node.workspace = fields
            .get("workspace")
            .and_then(|item| self.choice(item, &[("read", Access::Read), ("write", Access::Write)]));
        if let Some(span) = fields.key_span("workspace").filter(|_| !self.has_workspace) {
            self.findings
                .error(span, "the workflow has no workspace")
                .hint("add `workspace: {source: empty}` at the top level");
        }
        let on_interrupt = fields.get("on_interrupt");
        node.hold_on_interrupt =
            on_interrupt.and_then(|item| self.choice(item, &[("retry", false), ("hold", true)])).unwrap_or(false);
        if let Some(cost) = fields.get("cost").and_then(|item| self.fields(item, &["estimate"])) {
            cost.get("estimate").and_then(|item| self.non_negative_number(item));
        }
    }

    fn check_id(&mut self, id: &str, span: &Span, fields: Fields) {
        let is_unusable = |character: char| character.is_control() || matches!(character, '{' | '}');
        if id.trim().is_empty() || id.chars().count() > MAX_ID_CHARS || id.contains(is_unusable) {
            let finding = self.findings.error(span, "this cannot be a node id");
            finding.hint(format!("use 1 to {MAX_ID_CHARS} characters, without braces or line breaks"));
        }
        if let Some(item) = fields.get("id").filter(|item| item.as_written() != Some(id)) {
            self.findings.error(&item.span, format!("`id` differs from the node's key `{id}`")).hint("remove `id`");
        }
    }

    fn system_prompt(&mut self, item: &Item) -> Option<Template> {
        let Some(written) = item.as_written() else { return self.expected(item, "text") };
        // Decided before variables are filled in, or a `--var` could name any file.
        let Some(path) = written.strip_prefix("file://") else { return self.template(item, written, Place::Prompt) };
        let path = path.trim();
        let file = self.expand(item, path)?;
        if let Origin::File(workflow) | Origin::Stored(workflow) = self.origin {
            self.prompt_files.insert(workflow.with_file_name("").join(&file));
        }
        if !self.prompts.contains_key(path)
            && let Origin::File(workflow) = self.origin
        {
            match document::read_text(&workflow.with_file_name("").join(file), self.limits.file_bytes) {
                Ok(text) => _ = self.prompts.insert(path.to_owned(), text),
                Err(error) => {
                    let hint = error.hint.unwrap_or("a relative path starts at the workflow's folder".into());
                    self.findings.error(&item.span, error.message).hint(hint);
                }
            }
        }
        let text = self.prompts.get(path)?.clone();
        self.template(item, &text, Place::Prompt)
    }

    pub(super) fn condition(&mut self, item: &Item) -> Option<Condition> {
        let Some(written) = item.as_written() else { return self.expected(item, "a condition") };
        let unset_before = self.unset_count;
        let template = self.template(item, written, Place::Condition)?;
        let Some(condition) = Condition::parse(&template) else {
            // Without its variables the condition cannot be judged, and that is reported already.
            if self.unset_count == unset_before || !self.purpose.only_checks() {
                let finding = self.findings.error(&item.span, "this is not a condition");
                finding.hint("compare `${node.output}` by ==, !=, contains, or with a number by <, <=, >, >=; join by and, or, not");
            }
            return None;
        };
        Some(condition)
    }

    fn gate(&mut self, item: &Item, dependencies: &IndexSet<SpecIndex>) -> Option<Condition> {
        let condition = self.condition(item)?;
        for subject in condition.subjects().into_iter().filter(|subject| !dependencies.contains(&subject.node)) {
            let (id, _) = self.outputs.get_index(subject.node.into())?;
            let finding = self.findings.error(&item.span, format!("`when` reads `{id}`, which is not in `depends_on`"));
            finding.hint(format!("add `{id}` to `depends_on`"));
        }
        Some(condition)
    }

    pub(super) fn no_loop_containers<T>(&mut self, span: &Span) -> Option<T> {
        self.findings.error(span, "there are no loop containers").hint("a loop is written with `back_edge`");
        None
    }
}
