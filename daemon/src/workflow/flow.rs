//! `back_edge` and `foreach`.

use std::collections::BTreeSet;

use super::format::keys_of;
use super::load::Loader;
use super::outline::Role;
use super::template::Step;
use super::{Condition, DependencyKind, Node, Reference};
use crate::document::{Fields, Item, Read};
use crate::model::{BySpec, SpecIndex};

#[derive(Debug, Clone)]
pub(crate) struct BackEdge {
    pub(crate) targets: Vec<SpecIndex>,
    pub(crate) when: Condition,
    /// Passes after the first.
    pub(crate) max_repeats: u32,
    pub(crate) on_limit: OnLimit,
    /// Every node on a path from a target to the edge's own node.
    pub(crate) body: Vec<SpecIndex>,
}

/// What becomes of a loop whose condition still holds after its last pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnLimit {
    /// Its node fails, unless a person who attends the run accepts the result.
    Fail,
    /// The last result stands, with a warning.
    Continue,
    /// That is its usual end, as in a pattern.
    Finish,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnItemFailure {
    /// The other items are tried, and then the node fails.
    Fail,
    /// The node goes on without the item, unless none succeeds.
    Continue,
    /// The other workers are cancelled.
    FailFast,
}

pub(crate) struct FanOut {
    /// The node that joins the workers' results.
    pub(crate) gatherer: SpecIndex,
    /// The node whose first artifact is the list.
    pub(crate) source: SpecIndex,
    /// Whether the prompt or the inputs refer to that node.
    pub(crate) is_source_read: bool,
    pub(crate) max_items: usize,
    pub(crate) max_parallel: Option<usize>,
    /// Its path leads into an item.
    pub(crate) item_key: Option<Reference>,
    pub(crate) on_failure: OnItemFailure,
}

impl Loader<'_> {
    pub(super) fn back_edge(&mut self, item: &Item) -> Option<BackEdge> {
        let fields = self.fields(item, &keys_of("BackEdge"))?;
        let max_repeats = fields.get("max_iterations").and_then(|item| self.whole_number(item, 1)).unwrap_or(5);
        let choices = [("fail", OnLimit::Fail), ("continue", OnLimit::Continue)];
        let on_limit = fields.get("on_limit").and_then(|item| self.choice(item, &choices)).unwrap_or(OnLimit::Fail);
        let targets = self.required(fields, "target").and_then(|item| self.entries_of(item));
        let when = self.required(fields, "when").and_then(|item| self.condition(item))?;
        Some(BackEdge { targets: targets?, when, max_repeats, on_limit, body: Vec::new() })
    }

    /// The settings of a `foreach` are checked on a node that has none too.
    pub(super) fn fan_out(&mut self, node: Fields, own: SpecIndex, role: &Role) -> Option<Box<FanOut>> {
        let mut number = |key| self.whole_number(node.get(key)?, 1).map(|number| number as usize);
        let (max_items, max_parallel) = (number("max_items").unwrap_or(100), number("max_parallel"));
        let choices = [
            ("fail", OnItemFailure::Fail),
            ("continue", OnItemFailure::Continue),
            ("fail_fast", OnItemFailure::FailFast),
        ];
        let on_failure = node.get("on_item_failure").and_then(|item| self.choice(item, &choices));
        let path = |text: &str| {
            Some(
                text.trim_start_matches('$')
                    .split('.')
                    .filter(|key| !key.is_empty())
                    .map(|key| Step::Field(key.into()))
                    .collect(),
            )
        };
        let item_key = node.get("item_key").and_then(|item| self.scalar(item, "a path, such as `$.id`", path));
        let Role::Split { gatherer } = *role else { return None };
        let item = node.get("foreach")?;
        let source = self.node_named(item)?;
        if source == gatherer {
            self.findings.error(&item.span, "a node cannot run for each item of its own output");
            return None;
        }
        let item_key = item_key.map(|path| Reference { path, ..Reference::to(own) });
        Some(Box::new(FanOut {
            gatherer,
            source,
            is_source_read: false,
            max_items,
            max_parallel,
            item_key,
            on_failure: on_failure.unwrap_or(OnItemFailure::Fail),
        }))
    }
}

/// Finds each loop's nodes, and has all that depends on one of them wait for the last pass. An error is a node whose
/// target is not before it.
pub(super) fn close_loops(nodes: &mut BySpec<Node>) -> Result<(), SpecIndex> {
    let closers: Vec<_> = nodes.keys().filter(|&node| !nodes[node].back_edges.is_empty()).collect();
    if closers.is_empty() {
        return Ok(());
    }
    let mut dependents = BySpec::from(vec![Vec::new(); nodes.len()]);
    for (index, node) in nodes.iter_enumerated() {
        node.sources().for_each(|source| dependents[source].push(index));
    }
    let mut waits = BTreeSet::new();
    for closer in closers {
        for edge in 0..nodes[closer].back_edges.len() {
            let BackEdge { targets, when, .. } = &nodes[closer].back_edges[edge];
            let body = between(targets, closer, nodes, &dependents);
            if !targets.iter().all(|target| body.contains(target)) {
                return Err(closer);
            }
            let outside = body.iter().flat_map(|&node| &dependents[node]).filter(|node| !body.contains(node));
            waits.extend(outside.map(|&node| (node, closer)));
            waits.extend(
                when.subjects().into_iter().filter(|it| !body.contains(&it.node)).map(|subject| (closer, subject.node)),
            );
            nodes[closer].back_edges[edge].body = body.into_iter().collect();
        }
    }
    for (node, awaited) in waits {
        if !nodes[node].after().any(|dependency| dependency == awaited) {
            nodes[node].add_dependencies(DependencyKind::LoopEnd, [awaited]);
        }
    }
    Ok(())
}

fn between(
    targets: &[SpecIndex],
    closer: SpecIndex,
    nodes: &BySpec<Node>,
    dependents: &BySpec<Vec<SpecIndex>>,
) -> BTreeSet<SpecIndex> {
    let reach = |from: &[SpecIndex], next: &dyn Fn(SpecIndex) -> Vec<SpecIndex>| {
        let (mut reached, mut to_visit) = (BTreeSet::new(), from.to_vec());
        while let Some(node) = to_visit.pop() {
            to_visit.extend(reached.insert(node).then(|| next(node)).into_iter().flatten());
        }
        reached
    };
    let later = reach(targets, &|node| if node == closer { Vec::new() } else { dependents[node].clone() });
    let mut body = reach(&[closer], &|node| nodes[node].sources().filter(|source| later.contains(source)).collect());
    body.retain(|node| later.contains(node));
    body
}
