//! Where a search has found its text.

use crate::Found;

impl Found {
    /// Then `node` is the variable's name.
    pub fn is_in_variable(&self) -> bool {
        self.part == "variable"
    }

    /// As `draft output` or `topic variable`.
    pub fn place(&self) -> String {
        if self.node.is_empty() { self.part.clone() } else { format!("{} {}", self.node, self.part) }
    }
}
