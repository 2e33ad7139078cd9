//! The conditions and back edges that tie a step of a pattern to the other steps.
//!
//! A state machine is laid out as a chain of its states. A state moves forwards past the next one by naming a later
//! state, since the `when` of each state in between then fails. It moves backwards by naming an earlier state, through
//! one back edge for each of those.

use std::slice;

use super::settings::PatternSettings;
use super::steps::{Step, Steps};
use crate::model::SpecIndex;
use crate::workflow::patterns::{Recipe, Repeat};
use crate::workflow::reference;
use crate::workflow::{BackEdge, Condition, OnLimit, Reference};

pub(super) struct Connections {
    /// The step's part of the list that the step before it gave.
    pub(super) share: Option<Reference>,
    pub(super) when: Option<Condition>,
    pub(super) back_edges: Vec<BackEdge>,
}

impl Connections {
    pub(super) fn of(step: &Step, steps: &Steps, recipe: &Recipe, settings: &PatternSettings) -> Self {
        let share = share_of(step, steps);
        // A worker for which the list has no item is skipped.
        let when = if step.is_state() { when_state_runs(step, steps) } else { share.clone().map(Condition::Exists) };
        let back_edges = match &recipe.repeat {
            Some(repeat) => back_edges_of(step, steps, repeat, settings),
            None => Vec::new(),
        };
        Self { share, when, back_edges }
    }
}

fn share_of(step: &Step, steps: &Steps) -> Option<Reference> {
    if !step.recipe.shares {
        return None;
    }
    let giver = steps.before(step).last()?;
    let share = reference::Step::Share { worker: step.copy_index(), workers: step.copy_count() };
    Some(Reference { path: vec![share], ..Reference::to(giver.node) })
}

/// The first state and the terminal one always run. A side state runs only if an earlier state names it. Any other
/// state runs unless an earlier state names a later one.
fn when_state_runs(state: &Step, steps: &Steps) -> Option<Condition> {
    let earlier = steps.before(state);
    if earlier.is_empty() || steps.is_last(state) {
        None
    } else if state.is_side_state {
        Some(any_names_one_of(earlier, slice::from_ref(state)))
    } else {
        Some(any_names_one_of(earlier, steps.after(state)).negated())
    }
}

fn back_edges_of(step: &Step, steps: &Steps, repeat: &Repeat, settings: &PatternSettings) -> Vec<BackEdge> {
    let max_repeats = settings.count(&repeat.passes) - 1;
    let mut edges = Vec::new();
    if max_repeats == 0 {
        return edges;
    }
    if step.is_state() && !steps.is_last(step) {
        for earlier in steps.before(step) {
            edges.push(back_edge(vec![earlier.node], names_one_of(step, slice::from_ref(earlier)), max_repeats));
        }
    } else if !step.is_state() && steps.is_last(step) {
        let targets = steps.iter().filter(|target| target.recipe.name == repeat.to).map(|target| target.node);
        let when = match &repeat.until {
            Some(word) => Condition::Says(Reference::to(step.node), vec![word.clone()]).negated(),
            None => Condition::Always(true),
        };
        edges.push(back_edge(targets.collect(), when, max_repeats));
    }
    edges
}

fn back_edge(targets: Vec<SpecIndex>, when: Condition, max_repeats: u32) -> BackEdge {
    BackEdge { targets, when, max_repeats, on_limit: OnLimit::Finish, body: Vec::new() }
}

/// The condition that the reply of any of the `speakers` names one of the `states`.
fn any_names_one_of(speakers: &[Step], states: &[Step]) -> Condition {
    Condition::Any(speakers.iter().map(|speaker| names_one_of(speaker, states)).collect())
}

/// The condition that the reply of `speaker` names one of the `states`.
fn names_one_of(speaker: &Step, states: &[Step]) -> Condition {
    let names = states.iter().map(|state| state.name.clone()).collect();
    Condition::Says(Reference::to(speaker.node), names)
}
