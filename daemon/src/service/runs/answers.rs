//! Finding the question that is meant, and answering it.

use binex_proto::{self as api, Error, Result};

use super::resume::supply;
use crate::model::{GivenAnswer, RunState};
use crate::runtime::{RecoveryInputs, RunReader, answerer, parse_answer};
use crate::service::lookup::{find_node, find_sole_run, query};
use crate::service::views;

pub(super) async fn find_question(reader: &RunReader, request: api::AnswerRequest) -> Result<api::OpenQuestion> {
    let id = find_sole_run(reader, &request.run.unwrap_or_default(), |progress| progress.open_questions > 0)?;
    query(reader, Some(api::RunRef { run: id.to_string(), caller: None }), move |reader, info, state| {
        let question = views::Views::of(reader, info, state).question(open_question(state, &request.target)?)?;
        Ok(api::OpenQuestion { run_id: info.name(), question: Some(question) })
    })
    .await
}

pub(in crate::service) async fn answer(reader: &RunReader, request: api::AnswerRequest) -> Result<api::Answered> {
    let wanted = request.run.unwrap_or_default();
    let id = find_sole_run(reader, &wanted, |progress| progress.open_questions > 0)?;
    let target = request.target;
    let find = move |state: &RunState| {
        open_question(state, &target).map(|number| (number, state.questions[number].question.kind))
    };
    let (question, kind) = reader.inspect(id, find).await??;
    let answer = parse_answer(kind, &request.text)?;

    let run = reader.require_live(id)?;
    if let Some(parent) = run.info().parent {
        return Err(Error::conflict(format!("Run '{id}' is a node of {parent}, which asks its questions"))
            .with_hint(format!("answer it there: `binex attach {parent}`")));
    }

    let env = wanted.caller.unwrap_or_default().env;
    let by = answerer(&env, &request.client);
    supply(&run, RecoveryInputs::of_env(env)).await?;
    run.answer(question, answer, by).await?;
    let answered = reader.inspect(id, move |state| views::answered(state, question)).await?;
    answered.ok_or_else(|| Error::internal("the answer was not recorded"))
}

fn open_question(state: &RunState, target: &str) -> Result<usize> {
    if target.is_empty() {
        let mut open = state.open_questions();
        return match (open.next(), open.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Error::conflict(format!("Run '{}' has no open question", state.id))),
            _ => Err(Error::invalid("several questions are open").with_hint("name the node that is to be answered")),
        };
    }
    let by_id = target.get("q_".len() + 7..).and_then(|serial| usize::from_str_radix(serial, 16).ok());
    let by_id = by_id.filter(|&question| question < state.questions.len() && state.question_id(question) == target);
    let question = match by_id {
        Some(question) => Some(question),
        None => state.nodes[find_node(state, target)?].last_question,
    };
    let question = question.ok_or_else(|| {
        Error::conflict(format!("`{target}` has asked nothing"))
            .with_hint(format!("`binex status {}` shows the open questions", state.id))
    })?;
    match &state.questions[question].answer {
        None if state.is_open(question) => Ok(question),
        None => Err(Error::conflict(format!("the question of `{target}` is no longer open"))),
        Some(GivenAnswer { by, .. }) => {
            Err(Error::conflict(format!("`{target}` is already answered, by {} ({})", by.user, by.client)))
        }
    }
}
