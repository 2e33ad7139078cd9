//! The API's form of the model's plain values. It stands apart so that the stored format knows nothing of the API.

use binex_proto as api;

use crate::model::{EndStatus, Timestamp};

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
