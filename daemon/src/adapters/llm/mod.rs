//! `llm://`: a node's conversation with its model, its fallbacks and its tools. `providers` makes the single calls.

mod conversation;
mod prompt;

use std::sync::Arc;

use async_trait::async_trait;

use self::conversation::{Conversation, own_endpoint};
use super::adapter::{Adapter, Health, Reply};
use super::call::Call;
use super::resources::Resources;
use super::tools::Tools;
use crate::model::{Failure, Json, Note};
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
        let messages = prompt::messages(&call.request);
        call.host.reporter.note(Note::Prompt(call.host.content.keep(Json::of(&messages)).await?));
        let request = prompt::with_images(messages, call).await?;
        let toolbox = self.tools.open(call, settings).await?;
        Conversation::new(&self.client, call, settings, request, toolbox).run().await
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
