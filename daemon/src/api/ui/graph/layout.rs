//! Decides which boxes and edges of a graph are drawn, and where. Boxes are named by their positions in a list.
//!
//! A search outwards from one box picks the boxes to draw. Edges that a longer path implies are dropped. A layered
//! (Sugiyama) layout then places each connected part from left to right, and the parts are stacked one below the other.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rust_sugiyama::configure::{Config, RankingType};

use super::fold::Edge;

pub(super) const BOX_WIDTH: f64 = 148.0;
pub(super) const BOX_HEIGHT: f64 = 46.0;
pub(super) const GAP: f64 = 14.0;
/// The room for the edges between two columns, on top of the gap.
pub(super) const EDGE_SPACE: f64 = 26.0;
const MAX_BOXES: usize = 60;

pub(super) struct Layout {
    /// How many boxes were picked to be drawn.
    pub(super) box_count: usize,
    /// The top left corner of each box.
    pub(super) corners: BTreeMap<usize, Point>,
    pub(super) edges: BTreeSet<Edge>,
}

#[derive(Clone, Copy)]
pub(super) struct Point {
    pub(super) x: f64,
    pub(super) y: f64,
}

impl Layout {
    /// Lays out the boxes nearest to `focus`, out of `total` boxes.
    pub(super) fn around(focus: usize, total: usize, mut edges: BTreeSet<Edge>) -> Self {
        let boxes = nearest_boxes(focus, total, &edges);
        edges.retain(|edge| boxes.contains(&edge.from) && boxes.contains(&edge.to));
        let edges = edges.iter().copied().filter(|&edge| !is_implied(edge, &edges)).collect();
        Self { box_count: boxes.len(), corners: place(&boxes, &edges), edges }
    }

    pub(super) fn width(&self) -> f64 {
        self.corners.values().map(|corner| corner.x + BOX_WIDTH + GAP).reduce(f64::max).unwrap_or(0.0)
    }

    pub(super) fn height(&self) -> f64 {
        self.corners.values().map(|corner| corner.y + BOX_HEIGHT + GAP).reduce(f64::max).unwrap_or(0.0)
    }
}

/// The boxes nearest to `focus`, and then any others, up to the limit.
fn nearest_boxes(focus: usize, total: usize, edges: &BTreeSet<Edge>) -> BTreeSet<usize> {
    // This set keeps its order, so it is also the queue of the breadth-first search.
    let mut found = IndexSet::new();
    if focus < total {
        found.insert(focus);
    }
    let mut visited = 0;
    while visited < found.len() && found.len() < MAX_BOXES {
        let current = found[visited];
        for edge in edges {
            if edge.from == current || edge.to == current {
                found.extend([edge.from, edge.to]);
            }
        }
        visited += 1;
    }
    found.extend(0..total.min(MAX_BOXES));
    found.into_iter().take(MAX_BOXES).collect()
}

/// Whether a longer path joins the two ends of an edge.
fn is_implied(edge: Edge, edges: &BTreeSet<Edge>) -> bool {
    let mut reached = BTreeSet::from([edge.from]);
    let mut to_visit: Vec<usize> = successors(edge.from, edges).filter(|&next| next != edge.to).collect();
    while let Some(current) = to_visit.pop() {
        if reached.insert(current) {
            to_visit.extend(successors(current, edges));
        }
    }
    reached.contains(&edge.to)
}

fn successors(from: usize, edges: &BTreeSet<Edge>) -> impl Iterator<Item = usize> {
    edges.range(Edge { from, to: 0 }..Edge { from: from + 1, to: 0 }).map(|edge| edge.to)
}

/// The top left corner of each box.
fn place(boxes: &BTreeSet<usize>, edges: &BTreeSet<Edge>) -> BTreeMap<usize, Point> {
    // The library lays a graph out downwards, so widths and heights change places on the way in and on the way out.
    let vertices: Vec<_> = boxes.iter().map(|&index| (index as u32, (BOX_HEIGHT, BOX_WIDTH + EDGE_SPACE))).collect();
    let edges: Vec<_> = edges.iter().map(|edge| (edge.from as u32, edge.to as u32)).collect();
    let config = Config { vertex_spacing: GAP, ranking_type: RankingType::Up, ..Config::default() };

    let mut corners = BTreeMap::new();
    let mut top = GAP;
    for (component, ..) in rust_sugiyama::from_vertices_and_edges(&vertices, &edges, &config) {
        let mut least_across = f64::MAX;
        let mut most_across = f64::MIN;
        for &(_, (across, _)) in &component {
            least_across = least_across.min(across);
            most_across = most_across.max(across);
        }
        for (position, (across, along)) in component {
            // The library names a vertex by its position in the list.
            let (index, _) = vertices[position];
            corners.insert(index as usize, Point { x: GAP + along.abs(), y: top + most_across - across });
        }
        top += most_across - least_across + BOX_HEIGHT + GAP;
    }
    corners
}
