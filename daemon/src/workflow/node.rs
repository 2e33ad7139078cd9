//! Reads one node.

use indexmap::IndexSet;

use super::load::{Loader, Origin};
use super::policy::Defaults;
use super::references::Place;
use super::{Agent, Condition, Node, Template};
use crate::document::{self, Entry, Fields, Item, Read, Span, Value};
use crate::model::NodeIndex;

const MAX_ID_CHARS: usize = 200;
const KEYS: &[&str] = &[
    "id",
    "agent",
    "description",
    "system_prompt",
    "inputs",
    "outputs",
    "depends_on",
    "config",
    "when",
    "retry_policy",
    "deadline_ms",
    "heartbeat_timeout_ms",
    "budget",
    "cost",
    "fallbacks",
    "routing",
    "on_interrupt",
    "type",
];
const LATER_KEYS: &[&str] = &[
    "output_schema",
    "repair",
    "assertions",
    "cache",
    "back_edge",
    "foreach",
    "max_items",
    "max_parallel",
    "item_key",
    "on_item_failure",
    "pattern",
    "workspace",
    "tools",
    "cao",
];

impl Loader<'_> {
    /// A node with problems still comes back, so that the graph around it can be checked.
    pub(super) fn node(&mut self, id: &str, entry: &Entry, defaults: Defaults) -> Node {
        let mut node = Node {
            id: id.to_owned(),
            uri: String::new(),
            agent: Agent::Echo,
            system_prompt: None,
            inputs: Vec::new(),
            after: Vec::new(),
            declared: 0,
            also_reads: Vec::new(),
            when: None,
            retry: defaults.retry,
            deadline: None,
            heartbeat: None,
            budget: None,
            hold_on_interrupt: false,
        };
        let Some(fields) = self.fields_built(&entry.item, KEYS, LATER_KEYS) else { return node };
        self.check_id(id, &entry.key_span, fields);
        if let Some(kind) = fields.get("type") {
            match kind.as_written() {
                Some("loop") => return self.no_loop_containers(&kind.span).unwrap_or(node),
                _ => _ = self.findings.warning(&kind.span, "`type` is ignored: `agent` decides what a node is"),
            }
        }
        if let Some(item) = self.required(fields, "agent")
            && let Some(uri) = self.text(item)
        {
            node.uri = uri.trim().to_owned();
            node.agent = self.agent(item, &node.uri, fields).unwrap_or(Agent::Echo);
        }

        self.reaches_a_model = node.agent.reaches_a_model();
        node.system_prompt = fields.get("system_prompt").and_then(|item| self.system_prompt(item));
        for (key, entry) in fields.get("inputs").and_then(|item| self.map(item)).into_iter().flatten() {
            node.inputs.push((key.clone(), self.input_value(&entry.item, Place::Input)));
        }
        self.reaches_a_model = false;

        let dependencies = self.list(fields.get("depends_on")).iter().filter_map(|item| self.node_named(item));
        node.after = dependencies.collect::<IndexSet<_>>().into_iter().collect();
        node.declared = node.after.len();
        node.when = fields.get("when").and_then(|item| self.condition(item, &node.after));
        self.read_policies(&mut node, fields, defaults);
        node
    }

    fn read_policies(&mut self, node: &mut Node, fields: Fields, defaults: Defaults) {
        node.retry = fields.get("retry_policy").and_then(|item| self.retry_policy(item)).unwrap_or(defaults.retry);
        let default_deadline = defaults.deadline.filter(|_| !node.agent.is_human());
        node.deadline = self.time_limit(fields.get("deadline_ms")).or(default_deadline);
        node.heartbeat = self.time_limit(fields.get("heartbeat_timeout_ms"));
        node.budget = fields.get("budget").and_then(|item| self.node_budget(item));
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

    fn node_named(&mut self, item: &Item) -> Option<NodeIndex> {
        let id = self.text(item)?;
        let found = self.outputs.get_index_of(id.as_str());
        if found.is_none() {
            let finding = self.findings.error(&item.span, format!("there is no node `{id}`"));
            if id.contains(',') {
                finding.hint(format!("write a list: [{id}]"));
            }
            finding.suggest(&id, self.outputs.keys().copied());
        }
        found
    }

    fn system_prompt(&mut self, item: &Item) -> Option<Template> {
        let Some(written) = item.as_written() else { return self.expected(item, "text") };
        // Decided before variables are filled in, or a `--var` could name any file.
        let Some(path) = written.strip_prefix("file://") else { return self.template(item, written, Place::Prompt) };
        let path = path.trim();
        let file = self.expand(item, path)?;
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

    fn condition(&mut self, item: &Item, dependencies: &[NodeIndex]) -> Option<Condition> {
        let Some(written) = item.as_written() else { return self.expected(item, "a condition") };
        let unset_before = self.unset_count;
        let template = self.template(item, written, Place::Condition)?;
        let Some(condition) = Condition::parse(&template) else {
            // Without its variables the condition cannot be judged, and that is reported already.
            if self.unset_count == unset_before || self.purpose == super::Purpose::Run {
                let finding = self.findings.error(&item.span, "this is not a condition");
                finding.hint("write `${node.output} == value`, `${node.output} != value`, `true` or `false`");
            }
            return None;
        };
        if let Some(subject) = condition.subject().filter(|subject| !dependencies.contains(&subject.node)) {
            let (id, _) = self.outputs.get_index(subject.node)?;
            let finding = self.findings.error(&item.span, format!("`when` reads `{id}`, which is not in `depends_on`"));
            finding.hint(format!("add `{id}` to `depends_on`"));
        }
        Some(condition)
    }

    /// Checks a mapping's keys, and refuses by name those that are part of the format but not built.
    pub(super) fn fields_built<'a>(&mut self, item: &'a Item, keys: &[&str], later: &[&str]) -> Option<Fields<'a>> {
        let fields = self.fields(item, &[keys, later].concat())?;
        for (key, entry) in item.as_map()?.iter().filter(|(key, _)| later.contains(&key.as_str())) {
            let asks_for_nothing = match &entry.item.value {
                Value::Null | Value::Bool(false) => true,
                Value::List(items) => items.is_empty(),
                Value::Map(map) => map.is_empty(),
                _ => false,
            };
            if !asks_for_nothing {
                self.not_built::<()>(&entry.key_span, &format!("`{key}`"));
            }
        }
        Some(fields)
    }

    pub(super) fn not_built<T>(&mut self, span: &Span, what: &str) -> Option<T> {
        let finding = self.findings.error(span, format!("{what} is not supported in this version of Binex"));
        finding.hint("remove it to run the rest of the workflow");
        None
    }

    pub(super) fn no_loop_containers<T>(&mut self, span: &Span) -> Option<T> {
        self.findings.error(span, "there are no loop containers").hint("a loop is written with `back_edge`");
        None
    }
}
