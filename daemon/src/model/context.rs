use super::{NodeIndex, Note, Payload};

/// Where an attempt stands among loops, fan-outs and earlier attempts.
#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    /// For a worker: its id, and the node that describes it.
    pub(crate) worker: Option<(String, NodeIndex)>,
    /// For the node that gathers workers' results: the ids of those that failed.
    pub(crate) failed_workers: Vec<String>,
    /// How many of the last inputs are feedback.
    pub(crate) fed: usize,
    pub(crate) pass: u32,
    /// How often the node has sent its loop round.
    pub(crate) repeats: u32,
    /// For each back edge, the content of each subject that is not the node itself.
    pub(crate) subjects: Vec<Vec<Option<Payload>>>,
    /// The checkpoints to carry on from.
    pub(crate) saved: Vec<Note>,
    /// How many costs the node has so far, and the sum of those that its output is to answer for.
    pub(crate) cost_count: usize,
    pub(crate) spent: f64,
}

impl Context {
    /// The `repeats` of a node that is replayed alone.
    pub(crate) const NO_LOOPS: u32 = u32::MAX;
}
