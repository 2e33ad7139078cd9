//! The one expander, which turns a node with a `pattern` into the ordinary nodes that `patterns.yaml` describes.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

use super::format::keys_of;
use super::load::Loader;
use super::outline::{Part, Role};
use super::template::{Segment, Step as PathStep};
use super::{BackEdge, Condition, DependencyKind, InputValue, Node, OnLimit, Pattern, Reference, Template};
use crate::document::{Entry, Item, Map, Read, Span, Value};
use crate::model::{IndexRange, SpecIndex};

const MAX_COPIES: u32 = 1000;
const MAX_STATES: usize = 50;
/// These apply to the last step alone.
const OF_THE_RESULT: [&str; 5] = ["outputs", "output_schema", "repair", "assertions", "back_edge"];

/// One entry of `patterns.yaml`.
#[derive(Deserialize)]
struct Recipe {
    #[serde(default)]
    settings: IndexMap<String, serde_json::Value>,
    steps: Vec<Step>,
    repeat: Option<Repeat>,
}

#[derive(Deserialize)]
struct Step {
    name: String,
    prompt: String,
    copies: Option<String>,
    states: Option<String>,
    #[serde(default)]
    shares: bool,
}

#[derive(Deserialize)]
struct Repeat {
    to: String,
    passes: String,
    until: Option<String>,
}

static PATTERNS: LazyLock<IndexMap<String, Recipe>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("patterns.yaml")).expect("the tests load every pattern"));

/// Listed here too, so that a workflow without patterns does not wait for their file to be read.
pub(super) fn names() -> Vec<&'static str> {
    [
        "critic",
        "debate",
        "best_of_n",
        "reflexion",
        "scatter",
        "fsm",
        "constitutional",
        "chain_of_verification",
        "plan_execute",
    ]
    .into()
}

/// What a step has beyond the keys of an ordinary node.
#[derive(Default)]
pub(super) struct Wiring {
    pub(super) pattern: Pattern,
    /// The steps before it.
    earlier: Range<SpecIndex>,
    pub(super) prompt: Option<Item>,
    share: Option<Reference>,
    when: Option<Condition>,
    back_edges: Vec<BackEdge>,
    is_state: bool,
}

/// A step, or one of its copies.
struct Instance<'a> {
    step: &'a Step,
    name: String,
    number: usize,
    /// The positions in the pattern of the steps that run side by side with it, itself included.
    layer: Range<usize>,
}

impl Loader<'_> {
    /// `first` is the index that the first step will have.
    pub(super) fn expand_pattern(&mut self, id: &str, entry: &Entry, first: SpecIndex) -> Option<Vec<Part<'static>>> {
        let (node, span) = (&entry.item, &entry.key_span);
        let choices = Vec::from_iter(PATTERNS.iter().map(|(name, pattern)| (name.as_str(), pattern)));
        let pattern = self.choice(node.get("pattern")?, &choices)?;
        if let Some(item) = node.get("foreach") {
            self.findings
                .error(&item.span, "a pattern cannot have a `foreach`")
                .hint("put the pattern in a file of its own, and use `workflow://` here");
        }
        let mut config = node.get("config").and_then(|item| self.map(item)).cloned().unwrap_or_default();
        let changes = config.shift_remove("steps").map(|entry| entry.item).or(node.get("steps").cloned());
        let settings = self.pattern_settings(pattern, &mut config)?;
        let (instances, on_path) = self.instances(pattern, &settings, span)?;
        let changes = changes.as_ref().and_then(|item| self.map(item)).cloned().unwrap_or_default();
        for (name, change) in &changes {
            self.fields(&change.item, &keys_of("Step"));
            if !instances.iter().any(|it| it.name == *name || it.step.name == *name) {
                let names = Vec::from_iter(instances.iter().take(12).map(|it| it.name.as_str())).join(", ");
                self.findings
                    .error(&change.key_span, format!("this pattern has no step `{name}`"))
                    .hint(format!("its steps are: {names}"));
            }
        }
        let part = |(position, instance): (usize, &Instance)| {
            let change = |key| {
                [&instance.name, &instance.step.name].into_iter().find_map(|name| changes.get(name)?.item.get(key))
            };
            let mut keys = node.as_map().cloned().unwrap_or_default();
            keys.retain(|key, _| match key.as_str() {
                "id" | "pattern" | "model" | "steps" | "foreach" => false,
                key => position + 1 == instances.len() || !OF_THE_RESULT.contains(&key),
            });
            keys.insert("config".into(), entry_of(span, Value::Map(Box::new(config.clone()))));
            if let Some((model, name)) =
                change("model").or(node.get("model")).and_then(|item| Some((item, item.as_written()?)))
            {
                let uri = if name.contains("://") { name.to_owned() } else { format!("llm://{name}") };
                super::overrides::set_agent(&mut keys, &uri, &model.span);
            }
            if let Some(retries) = change("max_retries") {
                let policy = Map::from([("max_retries".to_owned(), entry_of(&retries.span, retries.value.clone()))]);
                keys.insert("retry_policy".into(), entry_of(span, Value::Map(Box::new(policy))));
            }
            let filled = settings.iter().map(|(key, values)| (key.as_str(), values.join("; ")));
            let own = [
                ("n", instance.number.to_string()),
                ("count", instance.layer.len().to_string()),
                ("state", instance.name.clone()),
            ];
            let usual = filled.chain(own).fold(instance.step.prompt.clone(), |text, (key, value)| {
                text.replace(&format!("{{{key}}}"), &value.replace("${", "$${"))
            });
            let prompt = change("prompt")
                .or(change("system_prompt"))
                .cloned()
                .unwrap_or(entry_of(span, Value::Text(usual)).item);
            let mut wiring = Wiring {
                pattern: Pattern { id: id.to_owned(), steps: first..node_at(first, instances.len()) },
                earlier: first..node_at(first, instance.layer.start),
                prompt: Some(prompt),
                ..Wiring::default()
            };
            wiring.connect(pattern, &settings, &instances, position, on_path);
            let entry = Cow::Owned(entry_of(span, Value::Map(Box::new(keys))));
            Part { id: format!("{id}.{}", instance.name), entry, role: Role::Step(Box::new(wiring)) }
        };
        Some(instances.iter().enumerate().map(part).collect())
    }

    /// Takes the pattern's own settings out of the node's `config`. A number is a list of one.
    fn pattern_settings(&mut self, pattern: &Recipe, config: &mut Map) -> Option<Settings> {
        let mut settings = Settings::new();
        for (key, default) in &pattern.settings {
            let is_count = pattern.steps.iter().any(|step| step.copies.as_ref() == Some(key));
            let alias = is_count.then(|| config.shift_remove("n")).flatten();
            let values = match (config.shift_remove(key).or(alias), default) {
                (Some(given), _) if default.is_number() => {
                    let fits = |text: &str| text.parse().ok().filter(|count| (1..=MAX_COPIES).contains(count));
                    vec![self.scalar(&given.item, &format!("a whole number from 1 to {MAX_COPIES}"), fits)?.to_string()]
                }
                (Some(given), _) => self.list(Some(&given.item)).iter().filter_map(|item| self.text(item)).collect(),
                (None, default) if default.is_number() => vec![default.to_string()],
                (None, default) => serde_json::from_value(default.clone()).unwrap_or_default(),
            };
            settings.insert(key.clone(), values);
        }
        Some(settings)
    }

    /// Also gives the end of the states that run unless one is named. The terminal state is put last.
    fn instances<'p>(
        &mut self,
        pattern: &'p Recipe,
        settings: &Settings,
        span: &Span,
    ) -> Option<(Vec<Instance<'p>>, usize)> {
        let (mut instances, mut on_path) = (Vec::new(), usize::MAX);
        for step in &pattern.steps {
            let start = instances.len();
            if let Some(key) = &step.states {
                let mut states = settings[key].clone();
                let terminal = settings["terminal"]
                    .first()
                    .or(states.last())
                    .and_then(|name| states.iter().position(|state| state == name));
                let Some(terminal) = terminal.filter(|_| states.len() <= MAX_STATES) else {
                    self.findings.error(
                        span,
                        format!("`states` must list 1 to {MAX_STATES} states, and `terminal` must be one of them"),
                    );
                    return None;
                };
                states[terminal..].rotate_left(1);
                on_path = start + terminal;
                instances.extend((start..).zip(states).map(|(index, name)| Instance {
                    step,
                    name,
                    number: 1,
                    layer: index..index + 1,
                }));
                continue;
            }
            let count = step.copies.as_ref().map_or(1, |key| count_of(settings, key) as usize);
            let name =
                |number| if step.copies.is_some() { format!("{}_{number}", step.name) } else { step.name.clone() };
            instances.extend((1..=count).map(|number| Instance {
                step,
                name: name(number),
                number,
                layer: start..start + count,
            }));
        }
        Some((instances, on_path))
    }
}

type Settings = IndexMap<String, Vec<String>>;

/// The node of the step at this position, in a pattern that starts at `first`.
fn node_at(first: SpecIndex, position: usize) -> SpecIndex {
    SpecIndex::from(usize::from(first) + position)
}

fn count_of(settings: &Settings, key: &str) -> u32 {
    settings[key][0].parse().unwrap_or(1)
}

fn entry_of(span: &Span, value: Value) -> Entry {
    Entry { key_span: span.clone(), item: Item { span: span.clone(), value } }
}

impl Wiring {
    pub(super) fn is_first(&self) -> bool {
        self.earlier.is_empty()
    }

    fn connect(
        &mut self,
        pattern: &Recipe,
        settings: &Settings,
        instances: &[Instance],
        position: usize,
        on_path: usize,
    ) {
        let first = self.pattern.steps.start;
        let output_of = |step| Reference::to(node_at(first, step));
        let instance = &instances[position];
        if instance.step.shares {
            let path = vec![PathStep::Share { worker: instance.number - 1, workers: instance.layer.len() }];
            self.share = Some(Reference { path, ..output_of(instance.layer.start - 1) });
            self.when = self.share.clone().map(Condition::Exists);
        }
        let Some(repeat) = &pattern.repeat else { return };
        let max_repeats = count_of(settings, &repeat.passes) - 1;
        let edge = |targets, when| BackEdge { targets, when, max_repeats, on_limit: OnLimit::Finish, body: Vec::new() };
        let names = |steps: Range<usize>| instances[steps].iter().map(|step| step.name.clone()).collect();
        let is_last = position + 1 == instances.len();
        if instance.step.states.is_some() {
            let any_earlier_names = |steps: Range<_>| {
                Condition::Any(
                    self.earlier
                        .indexes()
                        .map(|state| Condition::Says(Reference::to(state), names(steps.clone())))
                        .collect(),
                )
            };
            self.is_state = true;
            self.when = match position {
                _ if is_last || position == 0 => None,
                _ if position < on_path => {
                    Some(Condition::Not(Box::new(any_earlier_names(position + 1..instances.len()))))
                }
                _ => Some(any_earlier_names(position..position + 1)),
            };
            let back_to = |state| {
                edge(vec![node_at(first, state)], Condition::Says(output_of(position), names(state..state + 1)))
            };
            self.back_edges = (0..instance.layer.start).filter(|_| !is_last && max_repeats > 0).map(back_to).collect();
        } else if is_last && max_repeats > 0 {
            let targets = (0..instances.len()).filter(|&step| instances[step].step.name == repeat.to);
            let targets = targets.map(|step| node_at(first, step)).collect();
            let is_done = repeat.until.as_ref().map(|word| Condition::Says(output_of(position), vec![word.clone()]));
            self.back_edges =
                vec![edge(targets, is_done.map_or(Condition::Always(true), |done| Condition::Not(Box::new(done))))];
        }
    }

    /// A first step has the node's own dependencies and `when`. A later one still receives their output.
    pub(super) fn apply(&self, node: &mut Node) {
        if !self.is_first() {
            node.also_reads = node.after().collect();
            node.dependencies.clear();
            node.add_dependencies(DependencyKind::Declared, self.earlier.indexes());
            node.when = self.when.clone();
        }
        let share = self.share.clone().map(|share| InputValue::Text(Template(vec![Segment::Reference(share)])));
        node.inputs.extend(share.map(|share| ("share".to_owned(), share)));
        node.back_edges.splice(..0, self.back_edges.clone());
        node.pattern = Some(self.pattern.clone());
        node.runs_when_called = self.is_state;
    }
}

#[test]
fn the_schema_names_every_pattern() {
    assert!(PATTERNS.keys().eq(names()));
}
