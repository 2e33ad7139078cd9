//! A node's calls to models, in as much detail as is asked for. This blocks.

use binex_proto::{self as api, Error, Result, name_of};

use crate::analysis::calls::{Said, messages_in, reply_of, request_of};
use crate::model::{Caller, Json, NodeState, RecordedCall, ReplySource, excerpt};
use crate::store::Contents;
use crate::wires::{Request, ToolUse};

const PREVIEW_CHARS: usize = 500;

/// Each request holds the whole conversation so far, so reading them all costs much more than reading the replies.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::service) enum Calls {
    WithReplies,
    /// Also with the start of each one's last message.
    WithQuestions,
    /// All of this one, and no other.
    Only(u32),
}

impl Calls {
    pub(in crate::service) fn of_one_node(number: Option<u32>) -> Self {
        number.map_or(Self::WithQuestions, Self::Only)
    }

    pub(super) fn of(self, node: &NodeState, contents: &Contents) -> Result<Vec<api::Call>> {
        if let Self::Only(number) = self {
            node.call_numbered(number).map_err(Error::not_found)?;
        }
        let mut views = Vec::new();
        for (number, (attempt, call)) in (1..).zip(node.calls()) {
            if matches!(self, Self::Only(wanted) if wanted != number) {
                continue;
            }
            let iteration = node.attempts[attempt].pass + 1;
            let mut view = api::Call { number, attempt: attempt as u32 + 1, iteration, ..summary_of(call) };
            self.add_reply(&mut view, call, contents)?;
            if self != Self::WithReplies
                && let Some((body, request)) = request_of(call, contents)?
            {
                view.asked = messages_in(&request).last().map(|last| excerpt(&last.text, PREVIEW_CHARS));
                if self != Self::WithQuestions {
                    add_whole_request(&mut view, call, &body, &request);
                }
            }
            views.push(view);
        }
        Ok(views)
    }

    fn add_reply(self, view: &mut api::Call, call: &RecordedCall, contents: &Contents) -> Result<()> {
        let Some((body, reply)) = reply_of(call, contents)? else { return Ok(()) };
        // A call that was played back has no cost to take its tokens from.
        if call.cost.is_none() && reply.usage.input > 0 {
            view.prompt_tokens = Some(reply.usage.input);
            view.completion_tokens = Some(reply.usage.output);
        }
        view.tool_calls = reply.turn.calls.iter().map(tool_request).collect();
        let text = reply.refusal.unwrap_or(reply.turn.text);
        if let Self::Only(_) = self {
            view.reply = text;
            view.thinking = Some(reply.turn.thinking).filter(|thinking| !thinking.is_empty());
            view.response = Some((&body).into());
        } else {
            view.reply = excerpt(&text, PREVIEW_CHARS);
        }
        Ok(())
    }
}

fn summary_of(call: &RecordedCall) -> api::Call {
    let is_recorded = call.caller != Caller::Unseen;
    let is_free = call.source != ReplySource::Provider || call.error.is_some();
    let cost = call.cost.clone().unwrap_or_default();
    api::Call {
        model: call.model.to_string(),
        source: if is_recorded { name_of(call.source) } else { "not_recorded".to_owned() },
        recorded: is_recorded,
        judge: call.caller == Caller::Judge,
        started_at: Some(call.started_at.into()),
        latency_ms: call.latency_ms,
        cost: if call.cost.is_none() && is_free { Some(0.0) } else { cost.amount },
        prompt_tokens: cost.prompt_tokens,
        completion_tokens: cost.completion_tokens,
        cached_tokens: cost.cached_tokens,
        http_status: call.exchange.as_ref().and_then(|exchange| exchange.status).map(u32::from),
        stop_reason: Some(call.stop_reason.to_string()).filter(|reason| !reason.is_empty()),
        error: call.error.as_deref().map(String::from),
        ..api::Call::default()
    }
}

fn add_whole_request(view: &mut api::Call, call: &RecordedCall, body: &Json, request: &Request) {
    view.url = call.of_program().map(|program| program.url.to_string());
    view.wire = call.exchange.as_ref().map(|exchange| name_of(exchange.wire));
    for Said { role, text, turn, tool } in messages_in(request) {
        view.messages.push(api::CallMessage {
            role: role.to_owned(),
            content: text,
            tool_calls: turn.iter().flat_map(|turn| &turn.calls).map(tool_request).collect(),
            name: tool.map(String::from),
        });
    }
    for tool in &request.tools {
        view.tools.push(api::OfferedTool {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: Some((&Json::of(&tool.parameters)).into()),
        });
    }
    view.settings = Some((&Json::of(&request.settings)).into());
    view.request = Some(body.into());
}

pub(in crate::service) fn tool_request(call: &ToolUse) -> api::RequestedTool {
    api::RequestedTool { name: call.name.clone(), arguments: Some((&call.arguments.compact()).into()) }
}
