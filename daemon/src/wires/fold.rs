//! What each wire's fold of a stream does.

use super::draft::Draft;
use super::fields::Fields;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    /// More may follow.
    Open,
    /// The wire has no event after this one.
    Ended,
}

pub(super) trait Fold: Send {
    /// Takes in one event. What it adds to the answer's text is added to `text` too.
    fn push(&mut self, event: &Fields, text: &mut String) -> Flow;

    /// About how many bytes it holds.
    fn size(&self) -> usize;

    /// The body of an unstreamed reply that says the same. A stream that broke off gives one without a stop reason.
    fn into_body(self: Box<Self>) -> Draft;
}
