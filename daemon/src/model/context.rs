use binex_proto::NodeStatus;

use super::{NodeIndex, Note, Payload, Spend};

/// Where an attempt stands among loops, fan-outs and earlier attempts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    /// For a worker: its id, and the node that describes it.
    pub(crate) worker: Option<(String, NodeIndex)>,
    /// For the node that gathers workers' results: how each of them ended.
    pub(crate) workers: Vec<WorkerEnd>,
    /// The nodes that it reads which completed without any output.
    pub(crate) empty_sources: Vec<NodeIndex>,
    /// How many of the last inputs are feedback.
    pub(crate) fed: usize,
    pub(crate) pass: u32,
    /// How often the node has sent its loop round.
    pub(crate) repeats: u32,
    /// For each back edge, the content of each subject that is not the node itself.
    pub(crate) subjects: Vec<Vec<Subject<Payload>>>,
    /// The checkpoints to carry on from.
    pub(crate) saved: Vec<Note>,
    /// The costs that its output is to answer for.
    pub(crate) spent: Spend,
    /// Whether its answer was given to an earlier attempt, which may have acted on it before it was interrupted.
    pub(crate) is_answer_carried: bool,
    /// Whether it was held, and a person has said that it may run again.
    pub(crate) was_released: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct WorkerEnd {
    pub(crate) id: String,
    pub(crate) key: String,
    pub(crate) item: Payload,
    pub(crate) status: NodeStatus,
    /// Whether one of the gathering node's inputs is its result.
    pub(crate) has_result: bool,
    pub(crate) error: Option<crate::secrets::Hidden>,
    /// Whether the run's budget kept it from running or finishing.
    pub(crate) was_turned_away: bool,
}

/// What a reference finds at the node that it names.
#[derive(Debug, Clone)]
pub(crate) enum Subject<C> {
    Content(C),
    /// No artifact has the type that it names, and this one stands in.
    OfAnotherType(C),
    /// No artifact has that type, and this is another of the node's `outputs`. Only a field of it will do.
    AnotherOutput(C),
    /// The node was skipped, or gave no feedback.
    Absent,
    /// The node completed without any output.
    NoOutput,
}

impl<C> Subject<C> {
    pub(crate) fn content(&self) -> Option<&C> {
        match self {
            Self::Content(content) | Self::OfAnotherType(content) | Self::AnotherOutput(content) => Some(content),
            Self::Absent | Self::NoOutput => None,
        }
    }

    pub(crate) fn map<D>(self, convert: impl FnOnce(C) -> D) -> Subject<D> {
        match self {
            Self::Content(content) => Subject::Content(convert(content)),
            Self::OfAnotherType(content) => Subject::OfAnotherType(convert(content)),
            Self::AnotherOutput(content) => Subject::AnotherOutput(convert(content)),
            Self::Absent => Subject::Absent,
            Self::NoOutput => Subject::NoOutput,
        }
    }
}

impl Context {
    /// The `repeats` of a node that is replayed alone.
    pub(crate) const NO_LOOPS: u32 = u32::MAX;
}
