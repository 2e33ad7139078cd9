//! The settings that a pattern takes from its node's `config`, such as `rounds` or `states`.

use indexmap::IndexMap;

use crate::document::{Item, Map, Read};
use crate::workflow::load::loader::Loader;
use crate::workflow::patterns::Recipe;

const MAX_COUNT: u32 = 1000;

/// Every setting of a recipe, with the node's value or else the default. A number is kept as a list of one text.
pub(super) struct PatternSettings(IndexMap<String, Vec<String>>);

impl PatternSettings {
    pub(super) fn list(&self, name: &str) -> &[String] {
        &self.0[name]
    }

    pub(super) fn count(&self, name: &str) -> u32 {
        self.0[name][0].parse().unwrap_or(1)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.0.iter()
    }
}

impl Loader<'_> {
    /// Removes the settings from `config`, so that the steps' agents do not get them.
    pub(super) fn take_pattern_settings(&mut self, recipe: &Recipe, config: &mut Map) -> Option<PatternSettings> {
        let mut settings = IndexMap::new();
        for (name, default) in &recipe.settings {
            // The setting that counts a step's copies may also be written as `n`.
            let counts_copies = recipe.steps.iter().any(|step| step.copies.as_ref() == Some(name));
            let under_alias = if counts_copies { config.shift_remove("n") } else { None };
            let values = match config.shift_remove(name).or(under_alias) {
                Some(given) if default.is_number() => vec![self.pattern_count(&given.item)?.to_string()],
                Some(given) => self.texts(Some(&given.item)),
                None if default.is_number() => vec![default.to_string()],
                None => serde_json::from_value(default.clone()).unwrap_or_default(),
            };
            settings.insert(name.clone(), values);
        }
        Some(PatternSettings(settings))
    }

    fn pattern_count(&mut self, item: &Item) -> Option<u32> {
        let what = format!("a whole number from 1 to {MAX_COUNT}");
        self.scalar(item, &what, |text| text.parse().ok().filter(|count| (1..=MAX_COUNT).contains(count)))
    }
}
