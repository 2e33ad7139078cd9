//! `replay --set`: a person's text in the form in which the node's agent would have given it.

use crate::model::{Json, Output};
use crate::workflow::Agent;

pub(super) fn outputs_for(agent: &Agent, text: &str) -> Vec<Output<Json>> {
    let structured = || {
        if text.trim_start().starts_with(['{', '[']) { Json::or_text(text.to_owned()) } else { Json::of(text) }
    };
    if let Agent::Shell(_) = agent {
        vec![
            Output::new("stdout", Json::of(text)),
            Output::new("stderr", Json::of("")),
            Output::new("code", Json::of(&0)),
        ]
    } else if let Agent::Http(_) = agent {
        vec![Output::new("body", structured()), Output::new("status", Json::of(&200))]
    } else if let Agent::Wait(_) = agent {
        vec![Output::new("result", structured()), Output::new("timed_out", Json::of(&false))]
    } else if let Agent::Llm(_) = agent {
        vec![Output::new("llm_response", Json::of(text))]
    } else if agent.is_human() {
        vec![Output::new("human_input", Json::of(text))]
    } else {
        vec![Output::new("result", structured())]
    }
}
