//! Sends one recorded call to a model again. No program runs, and no run is made.

use binex_proto::{self as api, Error, Result};

use crate::analysis::calls::{reply_of, text_with_tools};
use crate::model::{Model, RecordedCall, RunInfo, RunState};
use crate::project::{Environment, Project};
use crate::providers::OwnEndpoint;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::secrets::{Secrets, Unopened};
use crate::service::judge::{Judge, Judges};
use crate::service::lookup::{find_caller, query};
use crate::service::views::tool_request;
use crate::wires::{Message, Request, Turn};

/// What follows a provider's base address in the address of a call.
const PATHS: [&str; 5] = ["/chat/completions", "/responses", "/v1/messages", "/v1beta/models/", "/v1/models/"];

#[derive(Clone)]
pub(crate) struct Resending {
    reader: RunReader,
    loader: WorkflowLoader,
    judges: Judges,
}

struct Prepared {
    /// Its cost is listed with the run's, as a judge's is.
    model: Judge,
    request: Request,
    api_base: Option<String>,
    api_key: Option<String>,
    original: Turn,
    report: api::ResentCall,
}

impl Resending {
    pub(in crate::service) fn new(reader: RunReader, loader: WorkflowLoader, judges: Judges) -> Self {
        Self { reader, loader, judges }
    }

    pub(crate) async fn resend_call(&self, mut request: api::ResendRequest) -> Result<api::ResentCall> {
        let (resending, wanted, given) = (self.clone(), request.run.clone(), request.reply.take());
        let prepare = move |_: &RunReader, info: &RunInfo, state: &RunState| resending.prepare(info, state, request);
        let prepared = query(&self.reader, wanted, prepare).await?;
        let Prepared { model, request, api_base, api_key, original, report } = prepared;
        let endpoint =
            OwnEndpoint { api_base: api_base.as_deref(), api_key: api_key.as_deref(), ..OwnEndpoint::default() };
        let turn = match given {
            Some(text) => Turn { text, ..Turn::default() },
            None => model.send(&request, endpoint).await.map_err(Error::conflict)?,
        };
        let spent = model.spent();
        Ok(api::ResentCall {
            changed: text_with_tools(&turn) != text_with_tools(&original),
            cost: if spent.unpriced_calls == 0 { Some(spent.known) } else { None },
            tool_requests: turn.calls.iter().map(tool_request).collect(),
            original_response: original.text,
            replay_response: turn.text,
            ..report
        })
    }

    /// This blocks.
    fn prepare(&self, info: &RunInfo, state: &RunState, asked: api::ResendRequest) -> Result<Prepared> {
        let store = self.reader.store();
        let node = &state.nodes[find_caller(state, asked.node.as_deref())?];
        let call = node.call_numbered(asked.call).map_err(Error::not_found)?;
        let project = Project { folder: store.setup(info.id)?.folder, root: info.project.clone() };
        let caller = asked.run.and_then(|run| run.caller).unwrap_or_default();
        let env = self.loader.environments().assemble(&project, &caller.env)?;
        let secrets = Secrets::default();
        let mut request = self.opened_request(call, &secrets)?;
        if let Some(text) = asked.user_message {
            let last = request.messages.iter_mut().rfind(|message| matches!(message, Message::User(_)));
            *last.ok_or_else(|| Error::invalid("this call has no message from its user to replace"))? =
                Message::user(text);
        }
        let name = name_of_model(asked.model, call);
        let (mut api_base, mut api_key) = (None, None);
        if Model::parse(&name).map(|model| model.provider) == Model::parse(&call.model).map(|model| model.provider) {
            (api_base, api_key) = endpoint_of(call, &env);
        } else {
            request.forget_provider();
        }
        let model = self.judges.judge_of(info.id, &name, env)?;
        model.secrets.add_all(&secrets);
        let report = api::ResentCall {
            run_id: info.name(),
            call_id: format!("call_{:03}", asked.call - 1),
            original_model: call.model.to_string(),
            replay_model: name,
            ..api::ResentCall::default()
        };
        let original = reply_of(call, store.contents())?.map(|(_, reply)| reply.turn).unwrap_or_default();
        Ok(Prepared { model, request, api_base, api_key, original, report })
    }

    fn opened_request(&self, call: &RecordedCall, secrets: &Secrets) -> Result<Request> {
        let store = self.reader.store();
        let exchange = call.exchange.as_ref().ok_or_else(|| Error::invalid("this call was not recorded"))?;
        let body = secrets.open(&store.contents().fetch(&exchange.request)?, store.key(), &|_| None);
        let body = body.map_err(|unopened: Unopened| Error::invalid(unopened.to_string()))?;
        exchange.wire.read_request(body.raw()).map_err(|_| Error::invalid("this call's request cannot be read"))
    }
}

/// A name that says no provider is that of a model at the call's own.
fn name_of_model(written: Option<String>, call: &RecordedCall) -> String {
    let Some(written) = written else { return call.model.to_string() };
    match Model::parse(&call.model) {
        Some(own) if Model::parse(&written).is_none() => format!("{}/{written}", own.provider.name),
        Some(_) | None => written,
    }
}

/// The address that the program used, and its key if a variable held that.
fn endpoint_of(call: &RecordedCall, env: &Environment) -> (Option<String>, Option<String>) {
    let Some(program) = call.of_program() else { return (None, None) };
    let base = PATHS.iter().find_map(|path| Some(program.url.rsplit_once(path)?.0.to_owned()));
    let key = program.key_variable.as_ref().and_then(|name| env.setting(name));
    // Without a key of its own, the call would take the provider's to a server that never had it.
    (base, Some(key.unwrap_or("none").to_owned()))
}
