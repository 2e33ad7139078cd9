//! A baseline's calls and steps, as the tape of an offline run.

use std::collections::BTreeSet;

use crate::adapters::Host;
use crate::json::Replacement;
use crate::model::{
    BaselineTape, Caller, Circumstances, EntryId, Exchange, Failure, FailureKind, FinishedTask, Folders, Json,
    KeptStep, Note, ProgramCall, RecordedCall, ReplySource, Tape, Timestamp,
};
use crate::secrets::{marker, markers_in};

/// Its requests keep their markers, so a request that is compared with them must have its secrets hidden.
pub(super) async fn tape_of_baseline(baseline: &BaselineTape, host: &Host) -> Result<Tape, Failure> {
    let circumstances = |lane: &String, days: &Vec<_>, times: &BTreeSet<_>| Circumstances {
        lane: lane.clone(),
        tasks: Vec::new(),
        days: days.clone(),
        times: times.clone(),
        folders: Folders::of_baseline(),
    };
    let mut inherited = Vec::new();
    for call in &baseline.calls {
        let program = ProgramCall {
            url: host.hide(&call.url),
            asked_model: host.hide(&call.model),
            unchanged: None,
            key_variable: None,
            circumstances: circumstances(&call.lane, &call.days, &call.times),
        };
        let exchange = Exchange {
            wire: call.wire,
            request: host.content.keep(call.request.compact()).await?,
            status: Some(call.status),
            reply: Some(host.content.keep(call.reply.compact()).await?),
        };
        inherited.push(Note::Call(Box::new(RecordedCall {
            id: EntryId::random(),
            caller: Caller::Program(Box::new(program)),
            model: host.hide(&call.model),
            started_at: Timestamp::now(),
            latency_ms: 0,
            source: ReplySource::PlayedBack,
            cost: None,
            exchange: Some(exchange),
            stop_reason: host.hide(&call.wire.read_reply(call.reply.raw()).unwrap_or_default().stop_reason),
            error: call.error.as_deref().map(|error| host.hide(error)),
        })));
    }
    for step in &baseline.steps {
        inherited.push(Note::Step(Box::new(KeptStep {
            id: EntryId::random(),
            name: host.hide(&step.name),
            arguments: host.content.keep(step.arguments.compact()).await?,
            result: host.content.keep(step.result.compact()).await?,
            circumstances: circumstances(&step.lane, &step.days, &step.times),
            finished: FinishedTask { id: String::new(), workspace: None },
            uses_last_reply: false,
        })));
    }
    Ok(Tape { own: Vec::new(), inherited })
}

/// A program gets each secret that a baseline has hidden, or else nothing at all. It never gets a marker.
pub(super) fn with_secrets(json: &Json, host: &Host) -> Result<Json, Failure> {
    let resources = &host.resources;
    let mut missing = None;
    let opened = json.rewritten(|scalar| {
        let mut text = std::borrow::Cow::Borrowed(scalar.text);
        for (range, label) in markers_in(scalar.text).into_iter().rev() {
            let value = resources.secrets.named(label).or_else(|| resources.env.setting(label).map(String::from));
            match value.filter(|value| *value != marker(label)) {
                Some(value) => text.to_mut().replace_range(range, &value),
                None => missing = Some(label.to_owned()),
            }
        }
        Replacement::if_changed(text)
    });
    let Some(label) = missing else { return Ok(opened) };
    let message = format!("a reply in its baseline held the secret `{label}`; set that, or run the suite online");
    Err(Failure::new(FailureKind::Config, message))
}
