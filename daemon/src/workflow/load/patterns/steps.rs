//! The steps that one pattern expands into, and where each stands among the others.
//!
//! A step of a recipe becomes one step, or several copies, or one step for each state of a state machine. The steps
//! form layers. The copies of one step make up a layer and run side by side, and any other step is a layer by itself.
//! Each layer depends on all the layers before it. This file alone knows how steps are numbered.

use std::ops::Range;

use super::settings::PatternSettings;
use crate::model::SpecIndex;
use crate::workflow::patterns::{Recipe, StepRecipe};

pub(super) const MAX_STATES: usize = 50;

/// The steps of one pattern, in the order of their nodes. There is at least one.
pub(super) struct Steps {
    /// The node of the first step.
    first_node: SpecIndex,
    list: Vec<Step>,
}

pub(super) struct Step {
    pub(super) recipe: &'static StepRecipe,
    /// Such as `judge`, `worker_2` or the name of a state.
    pub(super) name: String,
    pub(super) node: SpecIndex,
    /// Whether this is a state that the file lists after the terminal one. It runs only if another state names it.
    pub(super) is_side_state: bool,
    /// The step's position in `Steps::list`.
    position: usize,
    /// The positions of the steps in its layer, itself included.
    layer: Range<usize>,
}

/// There are no states or too many, or the terminal state is not among them.
pub(super) struct InvalidStates;

impl Steps {
    pub(super) fn of(
        recipe: &'static Recipe,
        settings: &PatternSettings,
        first_node: SpecIndex,
    ) -> Result<Self, InvalidStates> {
        let mut steps = Self { first_node, list: Vec::new() };
        for step in &recipe.steps {
            if let Some(setting) = &step.states {
                steps.add_states(step, settings.list(setting), settings.list("terminal").first())?;
            } else if let Some(setting) = &step.copies {
                let names = (1..=settings.count(setting)).map(|number| format!("{}_{number}", step.name));
                steps.add_layer(step, names.collect());
            } else {
                steps.add_layer(step, vec![step.name.clone()]);
            }
        }
        Ok(steps)
    }

    /// The terminal state, which by default is the last in the list, is put last because it gives the pattern's result.
    fn add_states(
        &mut self,
        recipe: &'static StepRecipe,
        states: &[String],
        terminal: Option<&String>,
    ) -> Result<(), InvalidStates> {
        if states.len() > MAX_STATES {
            return Err(InvalidStates);
        }
        let terminal = terminal.or(states.last()).ok_or(InvalidStates)?;
        let terminal_position = states.iter().position(|state| state == terminal).ok_or(InvalidStates)?;
        for state in &states[..terminal_position] {
            self.add_layer(recipe, vec![state.clone()]);
        }
        for state in &states[terminal_position + 1..] {
            for step in self.add_layer(recipe, vec![state.clone()]) {
                step.is_side_state = true;
            }
        }
        self.add_layer(recipe, vec![terminal.clone()]);
        Ok(())
    }

    /// Returns the steps that it added.
    fn add_layer(&mut self, recipe: &'static StepRecipe, names: Vec<String>) -> &mut [Step] {
        let layer = self.list.len()..self.list.len() + names.len();
        for name in names {
            let position = self.list.len();
            let node = self.node_at(position);
            self.list.push(Step { recipe, name, node, is_side_state: false, position, layer: layer.clone() });
        }
        &mut self.list[layer]
    }

    fn node_at(&self, position: usize) -> SpecIndex {
        SpecIndex::from(usize::from(self.first_node) + position)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Step> {
        self.list.iter()
    }

    /// The step that gives the pattern's result.
    pub(super) fn last(&self) -> &Step {
        &self.list[self.list.len() - 1]
    }

    pub(super) fn is_last(&self, step: &Step) -> bool {
        step.node == self.last().node
    }

    /// The steps in the layers before this step's.
    pub(super) fn before(&self, step: &Step) -> &[Step] {
        &self.list[..step.layer.start]
    }

    /// The steps in the layers after this step's.
    pub(super) fn after(&self, step: &Step) -> &[Step] {
        &self.list[step.layer.end..]
    }

    /// The nodes of all the steps.
    pub(super) fn nodes(&self) -> Range<SpecIndex> {
        self.first_node..self.node_at(self.list.len())
    }

    /// The nodes of the steps in the layers before this step's.
    pub(super) fn nodes_before(&self, step: &Step) -> Range<SpecIndex> {
        self.first_node..self.node_at(step.layer.start)
    }

    /// The nodes of the first layer.
    pub(super) fn first_nodes(&self) -> Vec<SpecIndex> {
        self.iter().take_while(|step| self.before(step).is_empty()).map(|step| step.node).collect()
    }
}

impl Step {
    /// The names by which the file may address this step: its own, and then the one that all its copies share.
    pub(super) fn names(&self) -> [&str; 2] {
        [&self.name, &self.recipe.name]
    }

    pub(super) fn is_state(&self) -> bool {
        self.recipe.states.is_some()
    }

    /// Which copy this step is, from 0.
    pub(super) fn copy_index(&self) -> usize {
        self.position - self.layer.start
    }

    /// Which copy this step is, from 1.
    pub(super) fn copy_number(&self) -> usize {
        self.copy_index() + 1
    }

    /// How many copies there are, this one included.
    pub(super) fn copy_count(&self) -> usize {
        self.layer.len()
    }
}
