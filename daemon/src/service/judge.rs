//! The judge of `--semantic` and of `llm_judge` asserts: a model that is called outside any run.
//!
//! No run's log holds the cost of such a call, so each cost is stored on its own, under the run that was judged.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use binex_proto::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::document::{Piece, scan};
use crate::model::{Cost, Model, RunId, Spend, Timestamp, quote};
use crate::project::Environment;
use crate::providers::{Concessions, ModelCall, ModelClient, Observer, OnUsageLimit, OwnEndpoint, Refusal};
use crate::runtime::{RunReader, WorkflowLoader};
use crate::secrets::Secrets;
use crate::store::{Shelf, ShelfChange, Spent};
use crate::wires::{Caching, Reply, Request, Settings, Stop, Turn};

/// Makes a judge for each run that is to be judged.
#[derive(Clone)]
pub(super) struct Judges {
    reader: RunReader,
    loader: WorkflowLoader,
    client: Arc<ModelClient>,
}

/// A model that is ready to be asked about one run.
pub(super) struct Judge {
    client: Arc<ModelClient>,
    model: Model,
    env: Environment,
    pub(super) secrets: Secrets,
    config: Arc<Config>,
    costs: CostRecorder,
}

/// A billed call, as the store keeps it.
#[derive(Serialize, Deserialize)]
pub(super) struct JudgeCall {
    /// The run that was judged.
    pub(super) run: RunId,
    pub(super) at: Timestamp,
    pub(super) cost: Cost,
}

/// Adds up a judge's costs, and stores them.
struct CostRecorder {
    reader: RunReader,
    judged: RunId,
    spend: Mutex<Spend>,
}

impl Judges {
    pub(super) fn new(reader: RunReader, loader: WorkflowLoader, client: Arc<ModelClient>) -> Self {
        Self { reader, loader, client }
    }

    /// Makes a judge whose costs are stored under the run `judged`. This blocks.
    pub(super) fn judge_of(&self, judged: RunId, model: &str, env: Environment) -> Result<Judge> {
        let config = self.loader.config().current()?;
        let mut used_variables = BTreeSet::new();
        let model = read_model(model, &env, &mut used_variables);
        let secrets = Secrets::of(&env.0, |name| used_variables.contains(name));
        let model = model.map_err(|problem| {
            Error::invalid(format!("the judge's model cannot be used: {}", secrets.hide(&problem)))
        })?;
        let costs = CostRecorder { reader: self.reader.clone(), judged, spend: Mutex::default() };
        Ok(Judge { client: self.client.clone(), model, env, secrets, config, costs })
    }
}

/// Reads a model's name, which may have `${env.NAME}` in it. Those variables, and the ones that the model's provider
/// reads, are added to `used_variables`. That happens on an error too, so that its message can be cleared of secrets.
fn read_model<'a>(
    written: &'a str,
    env: &Environment,
    used_variables: &mut BTreeSet<&'a str>,
) -> Result<Model, String> {
    let mut name = String::new();
    for piece in scan(written.trim_start_matches("llm://")) {
        match piece {
            Piece::Text(text) => name += text,
            Piece::Placeholder(placeholder) => match env_variable_in(placeholder) {
                Some(variable) => {
                    used_variables.insert(variable);
                    name += env.0.get(variable).ok_or_else(|| format!("`${{env.{variable}}}` is not set"))?;
                }
                None => name += placeholder,
            },
        }
    }
    let model = Model::parse(name.trim()).ok_or_else(|| Model::why_unknown(&name))?;
    for variable in model.provider.variables() {
        used_variables.insert(variable);
    }
    Ok(model)
}

/// The `NAME` of a placeholder `${env.NAME}`.
fn env_variable_in(placeholder: &str) -> Option<&str> {
    let between_braces = &placeholder[2..placeholder.len() - 1];
    between_braces.trim().strip_prefix("env.")
}

impl Judge {
    pub(super) fn spent(&self) -> Spend {
        *crate::lock(&self.costs.spend)
    }

    /// Shows the model `material`, a list of names with their texts, and returns its reply. An error is a message for
    /// the user. Secrets are hidden in both.
    pub(super) async fn ask(&self, instructions: &str, material: &[(&str, &str)]) -> Result<String, String> {
        let call = self.call(OwnEndpoint::default());
        let lines: Vec<_> = material.iter().map(|(name, text)| format!("{name}: {text}")).collect();
        let reply = self.client.judge(&call, instructions, &lines.join("\n"), Settings::new()).await;
        let reply = self.once_paid_for(reply).await?;
        if reply.stop() == Stop::TokenLimit {
            return Err("the judge gave no reply".into());
        }
        Ok(self.secrets.hide(&reply.turn.text).into())
    }

    /// The same for a whole request.
    pub(super) async fn send(&self, request: &Request, endpoint: OwnEndpoint<'_>) -> Result<Turn, String> {
        let reply = self.client.ask(&self.call(endpoint), request, &mut Concessions::default()).await;
        let mut turn = self.once_paid_for(reply).await?.turn;
        turn.text = self.secrets.hide(&turn.text).into();
        for call in &mut turn.calls {
            call.arguments = self.secrets.seal(&call.arguments, self.costs.reader.store().key()).shown();
        }
        Ok(turn)
    }

    fn call<'a>(&'a self, endpoint: OwnEndpoint<'a>) -> ModelCall<'a> {
        ModelCall {
            model: &self.model,
            endpoint,
            stream: false,
            caching: Caching::default(),
            on_usage_limit: OnUsageLimit::WaitBriefly,
            time_limit: self.config.limits.call,
            deadline: None,
            env: &self.env,
            secrets: &self.secrets,
            config: &self.config,
            observer: &self.costs,
        }
    }

    async fn once_paid_for(&self, reply: Result<Reply, Refusal>) -> Result<Reply, String> {
        // The store keeps writes in order, so an empty write returns once the call's cost is on disk.
        self.costs.reader.store().write_shelves(Vec::new()).await.map_err(|error| error.to_string())?;
        reply.map_err(|refusal| quote(&self.secrets, &refusal.failure.message))
    }
}

impl Observer for CostRecorder {
    fn cost(&self, cost: Cost) {
        crate::lock(&self.spend).add(&cost);
        let call = JudgeCall { run: self.judged, at: Timestamp::now(), cost };
        let spent = Spent::of(call.at, "judge", &call.cost).map(|spent| ShelfChange::spent(self.judged, spent));
        match spent.into_iter().chain([Shelf::JudgeCalls.add(self.judged, &call)]).collect() {
            // The write starts without being awaited, so it is made even if the caller hangs up.
            Ok(changes) => drop(self.reader.store().write_shelves(changes)),
            Err(error) => tracing::error!("a judge's cost cannot be stored: {error}"),
        }
    }
}
