//! `llm://`: a node's conversation with its model, its fallbacks and its tools. `providers` makes the single calls.

mod changed_round;
mod conversation;
mod fallbacks;
mod format_1_reply;
mod judge;
mod observer;
mod prompt;
mod saved_turn;

use std::sync::Arc;

use async_trait::async_trait;

use self::conversation::Conversation;
pub(crate) use self::fallbacks::Asked;
pub(crate) use self::judge::ask_judge;
use self::prompt::Opening;
use super::adapter::{Adapter, Health, Reply};
use super::call::{Call, own_endpoint};
use super::resources::Resources;
use super::tools::Tools;
use crate::model::{Failure, Note};
use crate::providers::ModelClient;
use crate::workflow::{Agent, LlmSettings};

pub(super) struct LlmAdapter {
    pub(super) client: Arc<ModelClient>,
    pub(super) tools: Tools,
}

#[async_trait]
impl Adapter for LlmAdapter {
    async fn execute(&self, call: &Call) -> Result<Reply, Failure> {
        let settings = settings_of(&call.request.node.agent);
        let opening = Opening::of(call).await?;
        call.host.reporter.note(Note::Prompt(call.host.content.keep(opening.as_json()).await?));
        let toolbox = self.tools.open(call, settings).await?;
        Conversation::new(&self.client, call, settings, opening.into_messages(), toolbox).run().await
    }

    async fn health(&self, agent: &Agent, resources: &Resources) -> Health {
        let settings = settings_of(agent);
        match self.client.check(&settings.model, own_endpoint(settings, &settings.model), &resources.env).await {
            Ok(()) => Health::Alive,
            Err(failure) => Health::Down(failure.message),
        }
    }
}

fn settings_of(agent: &Agent) -> &LlmSettings {
    let Agent::Llm(settings) = agent else { unreachable!("only llm:// nodes are given to this adapter") };
    settings
}
