//! Asks the judge of an assertion, at its node's cost.

use super::fallbacks::{AfterRefusal, Asked, Refusals, models_of, on_usage_limit};
use super::observer::CallObserver;
use crate::adapters::Call;
use crate::model::{Caller, Failure};
use crate::providers::{ModelCall, ModelClient};
use crate::workflow::LlmSettings;

pub(crate) async fn ask_judge(
    client: &ModelClient,
    call: &Call,
    judge: &LlmSettings,
    instructions: &str,
    material: &str,
) -> Result<Asked, Failure> {
    let models = models_of(judge, call);
    let mut refusals = Refusals::default();
    let observer = CallObserver::new(call, Caller::Judge);
    let mut current = 0;
    loop {
        let next = models.get(current + 1).copied();
        let to_model = ModelCall {
            on_usage_limit: on_usage_limit(next, call),
            ..call.to_model(models[current], judge, &observer)
        };
        let refusal = match client.judge(&to_model, instructions, material, judge.sampling.clone()).await {
            Ok(reply) => return Ok(Asked::Answered(reply)),
            Err(refusal) => refusal,
        };
        match refusals.add(refusal, next, call)? {
            AfterRefusal::FallBack { .. } => current += 1,
            AfterRefusal::Wait(wait, limit) => return Ok(Asked::Limited(wait, limit)),
        }
    }
}
