//! The records of values, which have a key and may belong to a run. A value is removed with the run that it belongs to.

use serde::Serialize;

use super::bodies::{ValueHead, new_record};
use super::record::{Kind, NewRecord};
use crate::model::RunId;
use crate::store::error::Result;

pub(in crate::store) fn value_record(key: &[u8], owner: Option<RunId>, value: &impl Serialize) -> Result<NewRecord> {
    new_record(Kind::Value, owner, &ValueHead { key }, |body| Ok(serde_json::to_writer(body, value)?))
}

pub(in crate::store) fn removal_record(key: &[u8]) -> Result<NewRecord> {
    new_record(Kind::Value, None, &ValueHead { key }, |_| Ok(()))
}
