//! Reads the `when` of a node or of a back edge.

use indexmap::IndexSet;

use super::loader::Loader;
use super::placeholder::Place;
use crate::document::{Item, Read};
use crate::model::SpecIndex;
use crate::workflow::Condition;
use crate::workflow::condition_syntax::parse_condition;
use crate::workflow::reference::Source;

impl Loader<'_> {
    /// A node's own `when`, which may read only the node's declared dependencies.
    pub(super) fn node_condition(&mut self, item: &Item, dependencies: &IndexSet<SpecIndex>) -> Option<Condition> {
        if item.as_written().is_some_and(|written| written.trim() == "otherwise") {
            return Some(Condition::NoneOf(Vec::new()));
        }
        let condition = self.condition(item)?;
        for subject in condition.subjects() {
            let is_item = self.current_node.splitter == Some(subject.node);
            if subject.source == Source::Output && !is_item && !dependencies.contains(&subject.node) {
                let id = self.ids.id_of(subject.node)?;
                self.findings
                    .error(&item.span, format!("`when` reads `{id}`, which is not in `depends_on`"))
                    .hint(format!("add `{id}` to `depends_on`"));
            }
        }
        Some(condition)
    }

    pub(super) fn condition(&mut self, item: &Item) -> Option<Condition> {
        let Some(written) = item.as_written() else { return self.expected(item, "a condition") };
        let unset_before = self.unset_count;
        let template = self.template(item, written, Place::Condition)?;
        let condition = parse_condition(&template);
        // A check cannot tell whether a condition would parse once its variables are set.
        let cannot_tell = self.purpose.only_checks() && self.unset_count > unset_before;
        if condition.is_none() && !cannot_tell {
            self.findings.error(&item.span, "this is not a condition").hint(
                "compare `${node.output}` by ==, !=, contains, or with a number by <, <=, >, >=; join by and, or, not",
            );
        }
        condition
    }
}
