//! `wait://`: says until when the node waits, and gives its outputs once the wait is over. The engine does the waiting.

use async_trait::async_trait;
use jiff::tz::TimeZone;

use super::adapter::{Adapter, Reply};
use super::call::Call;
use crate::model::{Failure, FailureKind, Json, Output, Timestamp};
use crate::workflow::{Agent, OnTimeout, Wait, parse_duration, parse_time, setting_input};

pub(super) struct WaitAdapter;

#[async_trait]
impl Adapter for WaitAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let request = &call.request;
        if !request.has_waited {
            return Ok(Reply::Wait(end_of_wait(call)?));
        }
        // A pause between two nodes changes nothing of what the second receives.
        if let Agent::Wait(Wait::Time) = request.node.agent {
            return Ok(Reply::Outputs(
                request.received().map(|it| Output::new(&it.kind, it.content.clone())).collect(),
            ));
        }
        if request.signal.is_none() && request.node.on_timeout == OnTimeout::Fail {
            let timeout = request.inputs.get(&setting_input("timeout")).map(Json::text).unwrap_or_default();
            return Err(Failure::new(
                FailureKind::Timeout,
                format!("no signal came within its `timeout` of {timeout}"),
            ));
        }
        Ok(Reply::Outputs(vec![
            Output::new("result", request.signal.clone().unwrap_or_else(Json::null)),
            Output::new("timed_out", Json::of(&request.signal.is_none())),
        ]))
    }
}

fn end_of_wait(call: &Call) -> Result<Option<Timestamp>, Failure> {
    let now = Timestamp::now();
    for key in ["for", "timeout", "until"] {
        let Some(value) = call.request.inputs.get(&setting_input(key)) else { continue };
        let text = value.text();
        let end = if key == "until" {
            parse_time(&text, &zone_of(call), now)
        } else {
            parse_duration(&text).map(|it| now + it)
        };
        return end.map(Some).map_err(|problem| {
            Failure::new(FailureKind::Input, format!("its `{key}`, `{}`, {problem}", call.host.resources.quote(&text)))
        });
    }
    Ok(None)
}

/// That of whoever started the run.
fn zone_of(call: &Call) -> TimeZone {
    let named = call.host.resources.env.setting("TZ");
    named.and_then(|name| TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok()).unwrap_or_else(TimeZone::system)
}
