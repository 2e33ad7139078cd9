//! What a tool call comes to.

/// An error is text for the model to read. It does not fail the node.
pub(super) type Outcome<T = String> = Result<T, String>;
