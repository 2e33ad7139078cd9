//! The built-in patterns, as `patterns.yaml` describes them. `load/patterns/` expands a node by these recipes.

use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

pub(super) static RECIPES: LazyLock<IndexMap<String, Recipe>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("patterns.yaml")).expect("the tests load every pattern"));

/// The keys of `RECIPES`. They are listed here too, so that a workflow without patterns does not wait for
/// `patterns.yaml` to be parsed.
pub(super) const PATTERN_NAMES: [&str; 9] = [
    "critic",
    "debate",
    "best_of_n",
    "reflexion",
    "scatter",
    "fsm",
    "constitutional",
    "chain_of_verification",
    "plan_execute",
];

/// One entry of `patterns.yaml`.
#[derive(Deserialize)]
pub(super) struct Recipe {
    /// The `config` keys that the pattern takes, with their defaults.
    #[serde(default)]
    pub(super) settings: IndexMap<String, serde_json::Value>,
    pub(super) steps: Vec<StepRecipe>,
    pub(super) repeat: Option<Repeat>,
}

#[derive(Deserialize)]
pub(super) struct StepRecipe {
    pub(super) name: String,
    pub(super) prompt: String,
    /// The setting that says how many copies of this step run side by side.
    pub(super) copies: Option<String>,
    /// The setting that lists the states of a state machine. Each state becomes a step.
    pub(super) states: Option<String>,
    /// Whether each copy gets its own part of the list that the step before it gave.
    #[serde(default)]
    pub(super) shares: bool,
}

/// A pattern's loop.
#[derive(Deserialize)]
pub(super) struct Repeat {
    /// The name of the step that the last step goes back to.
    pub(super) to: String,
    /// The setting that gives the most passes, the first included.
    pub(super) passes: String,
    /// The word by which the last step ends the loop early.
    pub(super) until: Option<String>,
}

#[test]
fn the_schema_names_every_pattern() {
    assert!(RECIPES.keys().eq(PATTERN_NAMES));
}
