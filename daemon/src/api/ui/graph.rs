//! A graph as SVG. Patterns, fan-outs and crowds of like nodes are folded, and of a large graph one part is drawn.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use binex_proto::{self as api, NodeStatus, name_of};
use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use rust_sugiyama::configure::{Config, RankingType};

use super::Visit;
use crate::model::excerpt;

const WIDTH: f64 = 148.0;
const HEIGHT: f64 = 46.0;
const GAP: f64 = 14.0;
/// Between columns, on top of the gap, for the edges.
const REACH: f64 = 26.0;
/// A wider graph scrolls, since it could not be read if shrunk.
const MAX_FITTED: f64 = 1000.0;
const MAX_BOXES: usize = 60;
/// More nodes than this with the same neighbours are folded.
const MAX_SIBLINGS: usize = 8;
/// The status that a folded box shows is the first of these that it holds.
const URGENCY: [NodeStatus; 7] = [
    NodeStatus::Waiting,
    NodeStatus::Running,
    NodeStatus::Failed,
    NodeStatus::TimedOut,
    NodeStatus::Interrupted,
    NodeStatus::Requested,
    NodeStatus::Completed,
];

type Edges = BTreeSet<(usize, usize)>;

/// The boxes to draw, each under its fold's name or its node's id.
struct Folded<'a> {
    boxes: IndexMap<(bool, &'a str), Vec<&'a api::GraphNode>>,
    edges: Edges,
}

/// `chosen` is `None` for a workflow that is not running, whose nodes have no status and no page.
pub(super) fn card(visit: &Visit, graph: &api::Graph, chosen: Option<&str>) -> Markup {
    let Folded { boxes, edges } = fold(graph, visit.get("open"));
    let focus = boxes.values().position(|members| members.iter().any(|node| Some(node.id.as_str()) == chosen));
    let shown = around(focus.unwrap_or(0), boxes.len(), &edges);
    let edges =
        without_shortcuts(&edges.into_iter().filter(|(from, to)| shown.contains(from) && shown.contains(to)).collect());
    let places = lay_out(&shown, &edges);
    let (width, height) = places.values().fold((0.0_f64, 0.0_f64), |(width, height), &(x, y)| {
        (width.max(x + WIDTH + GAP), height.max(y + HEIGHT + GAP))
    });
    html! {
        section #graph .card {
            header {
                h2 { "Graph" }
                @if shown.len() < boxes.len() { span.muted { "The " (shown.len()) " nearest of " (boxes.len()) } }
                @if visit.given("open").is_some() { a href=(visit.with(&[("open", "")])) { "Fold " (visit.get("open")) } }
            }
            div.canvas tabindex="-1" { svg.graph.fits[width < MAX_FITTED] width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } role="group" aria-label="Nodes and their dependencies" {
                @for (from, to) in &edges {
                    @let ((x1, y1), (x2, y2)) = ((places[from].0 + WIDTH, places[from].1 + HEIGHT / 2.0), (places[to].0, places[to].1 + HEIGHT / 2.0));
                    path.edge d=(format!("M{x1} {y1}H{}C{bend} {y1} {bend} {y2} {x2} {y2}m-5 -4l5 4l-5 4", x2 - REACH - GAP, bend = x2 - (REACH + GAP) / 2.0)) {}
                }
                @for (&index, &(x, y)) in &places {
                    @if let Some((&(is_fold, name), members)) = boxes.get_index(index) {
                        @let status = URGENCY.into_iter().find(|&status| members.iter().any(|node| node.status() == status)).unwrap_or(members[0].status());
                        @let address = if is_fold { Some(visit.with(&[("open", name), ("node", chosen.map_or("", |_| &members[0].id))])) } else { chosen.map(|_| visit.with(&[("node", name)])) };
                        @let detail = if is_fold { summary(members, chosen.is_some()) } else { members[0].agent.rsplit('/').next().unwrap_or_default().to_owned() };
                        a href=[address] data-status=[chosen.map(|_| name_of(status))] aria-current=[(focus == Some(index)).then_some("true")] {
                            title { (name) " · " (members[0].agent) @if chosen.is_some() { " · " (name_of(status)) } }
                            g transform={ "translate(" (x) " " (y) ")" } {
                                @if is_fold { rect.behind x="4" y="4" width=(WIDTH) height=(HEIGHT) rx="8" {} }
                                rect width=(WIDTH) height=(HEIGHT) rx="8" {}
                                text.mark x="15" y="20" { (chosen.map_or("•", |_| mark(status))) }
                                text x="27" y="20" { (excerpt(name.rsplit("::").next().unwrap_or(name), 15)) }
                                text.detail x="27" y="36" { (excerpt(&detail, 18)) }
                            }
                        }
                    }
                }
            } }
        }
    }
}

/// Colour alone must not carry the status.
pub(super) fn mark(status: NodeStatus) -> &'static str {
    match status {
        NodeStatus::Completed => "✓",
        NodeStatus::Failed | NodeStatus::TimedOut => "✕",
        NodeStatus::Waiting | NodeStatus::Interrupted => "?",
        NodeStatus::Running => "●",
        NodeStatus::Requested => "○",
        _ => "–",
    }
}

fn summary(members: &[&api::GraphNode], has_run: bool) -> String {
    let done = members.iter().filter(|node| node.status() == NodeStatus::Completed).count();
    if has_run { format!("{done} of {} nodes", members.len()) } else { format!("{} nodes", members.len()) }
}

fn fold<'a>(graph: &'a api::Graph, open: &str) -> Folded<'a> {
    let index: HashMap<_, _> = graph.nodes.iter().map(|node| node.id.as_str()).zip(0..).collect();
    let edges: Vec<(usize, usize)> = graph.edges.iter().map(|edge| (index[&*edge.from], index[&*edge.to])).collect();
    let mut neighbours = vec![(Vec::new(), Vec::new()); graph.nodes.len()];
    for &(from, to) in &edges {
        neighbours[to].0.push(from);
        neighbours[from].1.push(to);
    }
    let mut siblings = HashMap::<_, (&str, usize)>::new();
    graph.nodes.iter().zip(&neighbours).for_each(|(node, its)| siblings.entry(its).or_insert((&node.id, 0)).1 += 1);
    let mut boxes = IndexMap::<_, Vec<_>>::new();
    let place = |(node, its): (&'a api::GraphNode, _)| {
        let crowd = Some(siblings[its]).filter(|&(_, count)| count > MAX_SIBLINGS).map(|(first, _)| first);
        let fold = node.group.as_deref().or(crowd).filter(|name| *name != open);
        let entry = boxes.entry((fold.is_some(), fold.unwrap_or(&node.id)));
        let index = entry.index();
        entry.or_default().push(node);
        index
    };
    let box_of: Vec<_> = graph.nodes.iter().zip(&neighbours).map(place).collect();
    Folded {
        edges: edges.iter().map(|&(from, to)| (box_of[from], box_of[to])).filter(|(from, to)| from != to).collect(),
        boxes,
    }
}

/// The boxes nearest to one, and then any others, up to the limit.
fn around(focus: usize, count: usize, edges: &Edges) -> BTreeSet<usize> {
    let (mut found, mut visited) = (IndexSet::<_>::from_iter((focus < count).then_some(focus)), 0);
    while let Some(&next) = found.get_index(visited).filter(|_| found.len() < MAX_BOXES) {
        found.extend(edges.iter().filter(|(from, to)| *from == next || *to == next).flat_map(|&(from, to)| [from, to]));
        visited += 1;
    }
    found.extend(0..count.min(MAX_BOXES));
    found.into_iter().take(MAX_BOXES).collect()
}

/// Drops each edge that a longer path implies.
fn without_shortcuts(edges: &Edges) -> Edges {
    let after = |node| edges.range((node, 0)..(node + 1, 0)).map(|&(_, to)| to);
    let is_implied = |&(from, to): &(usize, usize)| {
        let (mut reached, mut to_visit) =
            (BTreeSet::from([from]), Vec::from_iter(after(from).filter(|&next| next != to)));
        while let Some(node) = to_visit.pop() {
            to_visit.extend(reached.insert(node).then(|| after(node)).into_iter().flatten());
        }
        reached.contains(&to)
    };
    edges.iter().filter(|edge| !is_implied(edge)).copied().collect()
}

/// The top left corner of each box. The library ranks downwards, and names a vertex by its place in the list.
fn lay_out(boxes: &BTreeSet<usize>, edges: &Edges) -> BTreeMap<usize, (f64, f64)> {
    let vertices: Vec<_> = boxes.iter().map(|&index| (index as u32, (HEIGHT, WIDTH + REACH))).collect();
    let edges: Vec<_> = edges.iter().map(|&(from, to)| (from as u32, to as u32)).collect();
    let config = Config { vertex_spacing: GAP, ranking_type: RankingType::Up, ..Config::default() };
    let (mut places, mut top) = (BTreeMap::new(), GAP);
    for (component, ..) in rust_sugiyama::from_vertices_and_edges(&vertices, &edges, &config) {
        let (least, most) = component
            .iter()
            .fold((f64::MAX, f64::MIN), |(least, most), &(_, (across, _))| (least.min(across), most.max(across)));
        places.extend(
            component.iter().map(|&(index, (across, along))| {
                (vertices[index].0 as usize, (GAP + along.abs(), top + most - across))
            }),
        );
        top += most - least + HEIGHT + GAP;
    }
    places
}
