//! The variables of one run.

use std::collections::BTreeMap;

pub(crate) type Variables = BTreeMap<String, String>;

/// An environment holds secrets, so it has neither `Debug` nor `Serialize`.
#[derive(Clone, Default)]
pub(crate) struct Environment(pub(crate) Variables);

impl Environment {
    /// A setting's value, trimmed. For a setting, blank means unset.
    pub(crate) fn setting(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?.trim();
        if value.is_empty() { None } else { Some(value) }
    }

    /// The first of several names that is set, and its value.
    pub(crate) fn first_of<'a>(&self, names: &[&'a str]) -> Option<(&'a str, &str)> {
        for &name in names {
            if let Some(value) = self.setting(name) {
                return Some((name, value));
            }
        }
        None
    }
}
