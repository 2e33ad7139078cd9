//! A workflow's or a run's graph, as SVG.
//!
//! `fold.rs` puts the nodes in boxes, so that a pattern, a fan-out or many like nodes take only one. `layout.rs` picks
//! the boxes near the chosen node if there are too many, drops the edges that others imply, and places the boxes from
//! left to right. This file draws them.

mod fold;
mod layout;

use binex_proto::{self as api, NodeStatus, name_of};
use maud::{Markup, html};

use self::fold::{BoxKey, Folded};
use self::layout::{BOX_HEIGHT, BOX_WIDTH, EDGE_SPACE, GAP, Layout, Point};
use super::components::status_symbol;
use super::request::PageRequest;
use crate::model::excerpt;

/// A wider graph scrolls, since it could not be read if shrunk to fit.
const MAX_FITTED_WIDTH: f64 = 1000.0;
/// A box shows the first of these statuses that one of its nodes has.
const STATUSES_BY_URGENCY: [NodeStatus; 7] = [
    NodeStatus::Waiting,
    NodeStatus::Running,
    NodeStatus::Failed,
    NodeStatus::TimedOut,
    NodeStatus::Interrupted,
    NodeStatus::Requested,
    NodeStatus::Completed,
];

/// What a graph is of.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    /// A workflow file, whose nodes have no status and no page.
    Workflow,
    Run {
        chosen_node: &'a str,
    },
}

pub(super) fn card(request: &PageRequest, graph: &api::Graph, subject: Subject) -> Markup {
    let Folded { boxes, edges } = fold::fold(graph, request.field("open"));
    let chosen_box = match subject {
        Subject::Workflow => None,
        Subject::Run { chosen_node } => {
            boxes.values().position(|members| members.iter().any(|node| node.id == chosen_node))
        }
    };
    let layout = Layout::around(chosen_box.unwrap_or(0), boxes.len(), edges);
    let width = layout.width();
    let height = layout.height();
    html! {
        section #graph .card {
            header {
                h2 { "Graph" }
                @if layout.box_count < boxes.len() {
                    span.muted { "The " (layout.box_count) " nearest of " (boxes.len()) }
                }
                @if request.has("open") {
                    a href=(request.link_with(&[("open", "")])) { "Fold " (request.field("open")) }
                }
            }
            div.canvas tabindex="-1" {
                svg.graph.fits[width < MAX_FITTED_WIDTH] width=(width) height=(height)
                    viewBox={ "0 0 " (width) " " (height) } role="group" aria-label="Nodes and their dependencies"
                {
                    @for edge in &layout.edges {
                        path.edge d=(arrow(layout.corners[&edge.from], layout.corners[&edge.to])) {}
                    }
                    @for (&index, &corner) in &layout.corners {
                        @if let Some((&key, members)) = boxes.get_index(index) {
                            @let drawn = DrawnBox { key, members, corner, is_chosen: chosen_box == Some(index) };
                            (drawn.render(request, subject))
                        }
                    }
                }
            }
        }
    }
}

/// The SVG path between two boxes, given their corners: a straight line, a curve just before the target, and a head.
fn arrow(from: Point, to: Point) -> String {
    let start_x = from.x + BOX_WIDTH;
    let start_y = from.y + BOX_HEIGHT / 2.0;
    let end_x = to.x;
    let end_y = to.y + BOX_HEIGHT / 2.0;
    let curve_x = end_x - EDGE_SPACE - GAP;
    let bend_x = end_x - (EDGE_SPACE + GAP) / 2.0;
    format!("M{start_x} {start_y}H{curve_x}C{bend_x} {start_y} {bend_x} {end_y} {end_x} {end_y}m-5 -4l5 4l-5 4")
}

struct DrawnBox<'a> {
    key: BoxKey<'a>,
    /// The nodes in the box, of which there is at least one.
    members: &'a [&'a api::GraphNode],
    corner: Point,
    is_chosen: bool,
}

impl DrawnBox<'_> {
    fn render(&self, request: &PageRequest, subject: Subject) -> Markup {
        let BoxKey { name, is_fold } = self.key;
        let status = match subject {
            Subject::Workflow => None,
            Subject::Run { .. } => Some(self.status()),
        };
        let current = if self.is_chosen { Some("true") } else { None };
        let short_name = name.rsplit("::").next().unwrap_or(name);
        html! {
            a href=[self.address(request, subject)] data-status=[status.map(name_of)] aria-current=[current] {
                title {
                    (name) " · " (self.members[0].agent)
                    @if let Some(status) = status { " · " (name_of(status)) }
                }
                g transform={ "translate(" (self.corner.x) " " (self.corner.y) ")" } {
                    @if is_fold { rect.behind x="4" y="4" width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="8" {} }
                    rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="8" {}
                    text.mark x="15" y="20" { (status.map_or("•", status_symbol)) }
                    text x="27" y="20" { (excerpt(short_name, 15)) }
                    text.detail x="27" y="36" { (excerpt(&self.detail(subject), 18)) }
                }
            }
        }
    }

    fn status(&self) -> NodeStatus {
        for status in STATUSES_BY_URGENCY {
            if self.members.iter().any(|node| node.status() == status) {
                return status;
            }
        }
        self.members[0].status()
    }

    /// A click opens a fold and, in a run, chooses the box's first node.
    fn address(&self, request: &PageRequest, subject: Subject) -> Option<String> {
        let BoxKey { name, is_fold } = self.key;
        match subject {
            Subject::Workflow if is_fold => Some(request.link_with(&[("open", name), ("node", "")])),
            Subject::Workflow => None,
            Subject::Run { .. } if is_fold => Some(request.link_with(&[("open", name), ("node", &self.members[0].id)])),
            Subject::Run { .. } => Some(request.link_with(&[("node", name)])),
        }
    }

    /// The second line: the last part of a node's agent, or how many nodes a fold holds.
    fn detail(&self, subject: Subject) -> String {
        if !self.key.is_fold {
            return self.members[0].agent.rsplit('/').next().unwrap_or_default().to_owned();
        }
        let count = self.members.len();
        match subject {
            Subject::Workflow => format!("{count} nodes"),
            Subject::Run { .. } => {
                let completed = self.members.iter().filter(|node| node.status() == NodeStatus::Completed).count();
                format!("{completed} of {count} nodes")
            }
        }
    }
}
