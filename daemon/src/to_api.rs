//! The API's form of the model's plain values. It stands apart so that the stored format knows nothing of the API.

use binex_proto as api;

use crate::model::{EndStatus, Json, RunStatus, Timestamp};

impl From<Timestamp> for api::Timestamp {
    fn from(Timestamp(unix_micros): Timestamp) -> Self {
        Self { unix_micros }
    }
}

impl From<EndStatus> for api::NodeStatus {
    fn from(status: EndStatus) -> Self {
        match status {
            EndStatus::Completed => Self::Completed,
            EndStatus::Failed => Self::Failed,
            EndStatus::TimedOut => Self::TimedOut,
            EndStatus::Skipped => Self::Skipped,
            EndStatus::Blocked => Self::Blocked,
            EndStatus::Cancelled => Self::Cancelled,
        }
    }
}

impl From<&Json> for api::Json {
    fn from(json: &Json) -> Self {
        Self { text: json.raw().to_owned() }
    }
}

impl From<RunStatus> for api::RunStatus {
    fn from(status: RunStatus) -> Self {
        match status {
            RunStatus::Running => Self::Running,
            RunStatus::Waiting => Self::Waiting,
            RunStatus::Interrupted => Self::Interrupted,
            RunStatus::Completed => Self::Completed,
            RunStatus::Failed => Self::Failed,
            RunStatus::OverBudget => Self::OverBudget,
            RunStatus::Cancelled => Self::Cancelled,
            RunStatus::Partial => Self::Partial,
        }
    }
}
