//! What a reference such as `${draft.result}` finds.

/// What a reference finds at the node that it names.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Subject<C> {
    Content(C),
    /// No artifact has the type that the reference names, so this one stands in.
    OfAnotherType(C),
    /// No artifact has that type, and this is another of the node's `outputs`. Only a field of it will do.
    AnotherOutput(C),
    /// The node was skipped, or gave no feedback.
    Absent,
    /// The node completed without any output.
    NoOutput,
    /// There is no earlier run to read. Unlike what is absent, this differs from every value.
    Null,
}

impl<C> Subject<C> {
    pub(crate) fn content(&self) -> Option<&C> {
        match self {
            Self::Content(content) | Self::OfAnotherType(content) | Self::AnotherOutput(content) => Some(content),
            Self::Absent | Self::NoOutput | Self::Null => None,
        }
    }

    pub(crate) fn map<D>(self, convert: impl FnOnce(C) -> D) -> Subject<D> {
        match self {
            Self::Content(content) => Subject::Content(convert(content)),
            Self::OfAnotherType(content) => Subject::OfAnotherType(convert(content)),
            Self::AnotherOutput(content) => Subject::AnotherOutput(convert(content)),
            Self::Absent => Subject::Absent,
            Self::NoOutput => Subject::NoOutput,
            Self::Null => Subject::Null,
        }
    }
}
