//! Finding the question that is meant, and answering it.

use binex_proto::{self as api, Error, Result};

use super::resume::supply;
use crate::model::{GivenAnswer, Progress, QuestionKind, RunState};
use crate::runtime::{RecoveryInputs, RunReader, answerer, parse_answer};
use crate::service::lookup::{find_node, query, resolve_sole_run};
use crate::service::views::{self, Views};

/// In a question's id, the question's number follows `q_` and seven digits that stand for the run.
const QUESTION_NUMBER_OFFSET: usize = "q_".len() + 7;

struct OpenQuestion {
    /// The position of the question among those of its run.
    number: usize,
    kind: QuestionKind,
}

pub(super) async fn find_question(reader: &RunReader, request: api::AnswerRequest) -> Result<api::OpenQuestion> {
    let id = resolve_sole_run(reader, &request.run.unwrap_or_default(), has_open_question).await?;
    query(reader, Some(api::RunRef { run: id.to_string(), caller: None }), move |reader, info, state| {
        let open = open_question(state, &request.target)?;
        let question = Views::of(reader, info, state).question(open.number)?;
        Ok(api::OpenQuestion { run_id: info.name(), question: Some(question) })
    })
    .await
}

pub(in crate::service) async fn answer(reader: &RunReader, request: api::AnswerRequest) -> Result<api::Answered> {
    let wanted = request.run.unwrap_or_default();
    let id = resolve_sole_run(reader, &wanted, has_open_question).await?;
    let target = request.target;
    let question = reader.inspect(id, move |state| open_question(state, &target)).await??;
    let answer = parse_answer(question.kind, &request.text)?;

    let run = reader.require_live(id)?;
    if let Some(parent) = run.info().parent {
        return Err(Error::conflict(format!("Run '{id}' is a node of {parent}, which asks its questions"))
            .with_hint(format!("answer it there: `binex attach {parent}`")));
    }

    let env = wanted.caller.unwrap_or_default().env;
    let by = answerer(&env, &request.client);
    supply(&run, RecoveryInputs::of_env(env)).await?;
    run.answer(question.number, answer, by).await?;
    let answered = reader.inspect(id, move |state| views::answered(state, question.number)).await?;
    answered.ok_or_else(|| Error::internal("the answer was not recorded"))
}

fn has_open_question(progress: &Progress) -> bool {
    progress.open_questions > 0
}

/// `target` is a question's id or a node's id. It may be empty if only one question is open.
fn open_question(state: &RunState, target: &str) -> Result<OpenQuestion> {
    let number = if target.is_empty() { only_open_question(state)? } else { named_open_question(state, target)? };
    Ok(OpenQuestion { number, kind: state.questions[number].question.kind })
}

fn only_open_question(state: &RunState) -> Result<usize> {
    let mut open = state.open_questions();
    let first = open.next().ok_or_else(|| Error::conflict(format!("Run '{}' has no open question", state.id)))?;
    if open.next().is_some() {
        return Err(Error::invalid("several questions are open").with_hint("name the node that is to be answered"));
    }
    Ok(first)
}

fn named_open_question(state: &RunState, target: &str) -> Result<usize> {
    let number = match question_with_id(state, target) {
        Some(number) => number,
        None => last_question_of_node(state, target)?,
    };
    if let Some(GivenAnswer { by, .. }) = &state.questions[number].answer {
        return Err(Error::conflict(format!("`{target}` is already answered, by {} ({})", by.user, by.client)));
    }
    if !state.is_open(number) {
        return Err(Error::conflict(format!("the question of `{target}` is no longer open")));
    }
    Ok(number)
}

fn question_with_id(state: &RunState, id: &str) -> Option<usize> {
    let number = usize::from_str_radix(id.get(QUESTION_NUMBER_OFFSET..)?, 16).ok()?;
    if number < state.questions.len() && state.question_id(number) == id { Some(number) } else { None }
}

fn last_question_of_node(state: &RunState, node_id: &str) -> Result<usize> {
    let node = find_node(state, node_id)?;
    state.nodes[node].last_question.ok_or_else(|| {
        Error::conflict(format!("`{node_id}` has asked nothing"))
            .with_hint(format!("`binex status {}` shows the open questions", state.id))
    })
}
