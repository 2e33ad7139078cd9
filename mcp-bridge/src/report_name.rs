//! The names of reports, and the ids of their parts.
//!
//! A name is a kind of report and what it is about, joined by colons: `node:run_1:draft`. A part's id adds `#` and a
//! JSON pointer: `node:run_1:draft#/prompt`. Each piece is percent-encoded, so it may itself hold a colon or a `#`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.').remove(b'/');

/// All that is needed to make a report again.
pub(crate) enum ReportName {
    Run { run_id: String },
    Replay { run_id: String },
    Node { run_id: String, node_id: String },
    Call { run_id: String, node_id: String, number: u32 },
    Diagnosis { run_id: String },
    Diff { run_a: String, run_b: String },
    Eval { eval_id: String },
    Runs(RunsQuery),
    Workflows { folder: String },
}

/// An empty text is no filter, since models often pass one for an argument that they do not need.
#[derive(Clone)]
pub(crate) struct RunsQuery {
    pub(crate) limit: u32,
    pub(crate) grep: String,
    pub(crate) since: String,
    pub(crate) until: String,
    pub(crate) source: String,
    pub(crate) status: String,
    pub(crate) workflow: String,
}

/// A part of a report.
pub(crate) struct ReportPart {
    pub(crate) report: ReportName,
    pub(crate) pointer: String,
}

impl ReportName {
    /// The id of the part of this report at a JSON pointer.
    pub(crate) fn part_id(&self, pointer: &str) -> String {
        let name = match self {
            Self::Run { run_id } => format!("run:{}", escape(run_id)),
            Self::Replay { run_id } => format!("replay:{}", escape(run_id)),
            Self::Node { run_id, node_id } => format!("node:{}:{}", escape(run_id), escape(node_id)),
            Self::Call { run_id, node_id, number } => format!("call:{}:{}:{number}", escape(run_id), escape(node_id)),
            Self::Diagnosis { run_id } => format!("diagnosis:{}", escape(run_id)),
            Self::Diff { run_a, run_b } => format!("diff:{}:{}", escape(run_a), escape(run_b)),
            Self::Eval { eval_id } => format!("eval:{}", escape(eval_id)),
            Self::Runs(RunsQuery { limit, grep, since, until, source, status, workflow }) => {
                format!(
                    "runs:{limit}:{}",
                    [grep, since, until, source, status, workflow].map(|filter| escape(filter)).join(":")
                )
            }
            Self::Workflows { folder } => format!("workflows:{}", escape(folder)),
        };
        format!("{name}#{}", escape(pointer))
    }

    fn parse(name: &str) -> Option<Self> {
        let pieces: Vec<_> = name.split(':').map(unescape).collect();
        let pieces: Vec<_> = pieces.iter().map(String::as_str).collect();
        match pieces[..] {
            ["run", run_id] => Some(Self::Run { run_id: run_id.into() }),
            ["replay", run_id] => Some(Self::Replay { run_id: run_id.into() }),
            ["node", run_id, node_id] => Some(Self::Node { run_id: run_id.into(), node_id: node_id.into() }),
            ["call", run_id, node_id, number] => {
                Some(Self::Call { run_id: run_id.into(), node_id: node_id.into(), number: number.parse().ok()? })
            }
            ["diagnosis", run_id] => Some(Self::Diagnosis { run_id: run_id.into() }),
            ["diff", run_a, run_b] => Some(Self::Diff { run_a: run_a.into(), run_b: run_b.into() }),
            ["eval", eval_id] => Some(Self::Eval { eval_id: eval_id.into() }),
            ["runs", limit, grep, since, until, source, status, workflow] => {
                let [grep, since, until, source, status, workflow] =
                    [grep, since, until, source, status, workflow].map(String::from);
                Some(Self::Runs(RunsQuery { limit: limit.parse().ok()?, grep, since, until, source, status, workflow }))
            }
            ["workflows", folder] => Some(Self::Workflows { folder: folder.into() }),
            _ => None,
        }
    }

    /// The run that the report is about, if there is one. For a diff that is the second run.
    pub(crate) fn run_id(&self) -> Option<&str> {
        match self {
            Self::Run { run_id }
            | Self::Replay { run_id }
            | Self::Node { run_id, .. }
            | Self::Call { run_id, .. }
            | Self::Diagnosis { run_id } => Some(run_id),
            Self::Diff { run_b, .. } => Some(run_b),
            Self::Eval { .. } | Self::Runs(_) | Self::Workflows { .. } => None,
        }
    }

    /// The node that the report is about, if there is one.
    pub(crate) fn node_id(&self) -> Option<&str> {
        if let Self::Node { node_id, .. } | Self::Call { node_id, .. } = self { Some(node_id) } else { None }
    }
}

impl ReportPart {
    /// Reads an id that [`ReportName::part_id`] wrote.
    pub(crate) fn parse(id: &str) -> Option<Self> {
        let (name, pointer) = id.split_once('#')?;
        Some(Self { report: ReportName::parse(name)?, pointer: unescape(pointer) })
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
