//! Wires the nodes that have `run: on_failure` or `run: always`, and checks the addresses that waits give out.

use super::graph;
use super::loader::Loader;
use super::options::Purpose;
use super::raw_node::RawNode;
use crate::model::{BySpec, RunRule, SpecIndex};
use crate::workflow::reference::Source;
use crate::workflow::{Agent, DependencyKind, Node, Wait};

/// A handler without `depends_on` is for the whole workflow, and so depends on the last nodes of all the work.
pub(super) fn attach_handlers(nodes: &mut BySpec<Node>) {
    let handlers = Vec::from_iter(nodes.keys().filter(|&node| nodes[node].run.is_handler()));
    if handlers.is_empty() {
        return;
    }
    for &handler in &handlers {
        let has_no_dependency = nodes[handler].declared().next().is_none();
        nodes[handler].is_for_whole_workflow = has_no_dependency;
    }
    let last_work = last_nodes_before(nodes, |node| node.is_for_whole_workflow || node.run == RunRule::OnFailure);
    for node in nodes.iter_mut().filter(|node| node.is_for_whole_workflow) {
        node.add_dependencies(DependencyKind::Declared, last_work.iter().copied());
    }
    // The last clean-up comes after the failure paths too.
    let is_last_cleanup = |node: &Node| node.is_for_whole_workflow && node.run == RunRule::Always;
    let mut last_of_all = last_nodes_before(nodes, is_last_cleanup);
    last_of_all.retain(|node| last_work.binary_search(node).is_err());
    for node in nodes.iter_mut().filter(|node| is_last_cleanup(node)) {
        node.add_dependencies(DependencyKind::Declared, last_of_all.iter().copied());
    }

    let dependents = graph::dependents(nodes, awaited_by);
    // What only follows a failure is on its path, and a gatherer is as its splitter is.
    let mut to_visit = Vec::from_iter(nodes.keys().filter(|&node| nodes[node].run.is_handler()));
    while let Some(before) = to_visit.pop() {
        for &node in &dependents[before] {
            let is_on_path = |gate: SpecIndex| matches!(nodes[gate].run, RunRule::OnFailure | RunRule::OnFailurePath);
            let gates =
                if nodes[node].declared().next().is_some() { nodes[node].declared().collect() } else { vec![before] };
            if nodes[node].splitter().is_some() && nodes[before].run == RunRule::Always {
                nodes[node].run = RunRule::Always;
            } else if !nodes[node].run.is_handler() && gates.into_iter().all(is_on_path) {
                nodes[node].run = RunRule::OnFailurePath;
                to_visit.push(node);
            }
        }
    }
}

/// The last nodes, in order, of those that neither are left out nor follow one that is.
fn last_nodes_before(nodes: &BySpec<Node>, is_left_out: impl Fn(&Node) -> bool) -> Vec<SpecIndex> {
    let dependents = graph::dependents(nodes, awaited_by);
    let mut is_kept = BySpec::from(vec![true; nodes.len()]);
    let mut to_visit = Vec::from_iter(nodes.keys().filter(|&node| is_left_out(&nodes[node])));
    while let Some(node) = to_visit.pop() {
        if std::mem::replace(&mut is_kept[node], false) {
            to_visit.extend(&dependents[node]);
        }
    }
    nodes.keys().filter(|&node| is_kept[node] && !dependents[node].iter().any(|&next| is_kept[next])).collect()
}

/// The nodes that one depends on or reads, before references have become dependencies.
fn awaited_by(node: &Node) -> impl Iterator<Item = SpecIndex> {
    let read = node.references().into_iter().filter(|reference| reference.awaits_its_node());
    let gatherer = node.fan_out().map(|fan_out| usize::from(fan_out.gatherer));
    // `${item}` refers to the node itself, which stands just before its gatherer.
    let others = read.map(|reference| reference.node).filter(move |&read| Some(usize::from(read) + 1) != gatherer);
    node.sources().chain(others)
}

impl Loader<'_> {
    pub(super) fn check_handlers_and_callbacks(&mut self, nodes: &BySpec<Node>, raw_nodes: &BySpec<RawNode>) {
        for (node, raw) in nodes.iter().zip(raw_nodes) {
            // Its loop's next pass would wipe out the failure, and leave what that had blocked undone.
            if node.is_in_loop && matches!(node.run, RunRule::OnFailure | RunRule::Always) {
                self.findings
                    .error(raw.id_span(), "a node with `run` cannot be part of a loop")
                    .hint("to loop until a command passes, give it `ok_codes`, and read its `code` in the `back_edge`");
            }
            if node.watches.is_empty() {
                continue;
            }
            for reference in node.references().into_iter().filter(|reference| reference.source == Source::Callback) {
                let typed = &reference.typed;
                if !matches!(nodes[reference.node].agent, Agent::Wait(Wait::Event)) {
                    self.findings
                        .error(raw.id_span(), format!("`{typed}` must name a `wait://event` node without `foreach`"))
                        .hint("to wait for each item, put the request and its wait in a `workflow://`");
                } else if !self.bindings.has_gateway && self.purpose != Purpose::Recovery {
                    self.findings
                        .error(
                            raw.id_span(),
                            format!("`{typed}` is an address of the gateway, and this project has none"),
                        )
                        .hint("write a gateway.yaml with its `port`, and run `binex gateway start`");
                }
            }
        }
    }
}
