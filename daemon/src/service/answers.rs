//! Answers to questions, given in advance or when asked.

use std::collections::BTreeMap;

use binex_proto::{self as api, Decision, Error, Result};

use super::lookup::find_sole_run;
use super::runs::{find_node, load, still_interrupted};
use super::{Service, views};
use crate::model::{Answer, Answerer, BySpec, GivenAnswer, QuestionKind, RunId, RunState};
use crate::project::Variables;
use crate::runtime::Brought;
use crate::workflow::{Agent, ToolUse, Workflow};

impl Service {
    pub(crate) async fn find_question(&self, request: api::AnswerRequest) -> Result<api::OpenQuestion> {
        let id =
            find_sole_run(&self.runtime, &request.run.unwrap_or_default(), |progress| progress.open_questions > 0)?;
        self.query(Some(api::RunRef { run: id.to_string(), caller: None }), move |runtime, info, state| {
            let question = views::Views::of(runtime, info, state).question(open_question(state, &request.target)?)?;
            Ok(api::OpenQuestion { run_id: info.name(), question: Some(question) })
        })
        .await
    }

    pub(crate) async fn answer(&self, request: api::AnswerRequest) -> Result<api::Answered> {
        let wanted = request.run.unwrap_or_default();
        let id = find_sole_run(&self.runtime, &wanted, |progress| progress.open_questions > 0)?;
        let target = request.target;
        let find = move |state: &RunState| {
            open_question(state, &target).map(|number| (number, state.questions[number].question.kind))
        };
        let (question, kind) = self.read_state(id, find).await??;
        let answer = parse(kind, &request.text)?;

        let run = self.unfinished(id)?;
        if let Some(parent) = run.info().parent {
            return Err(Error::conflict(format!("Run '{id}' is a node of {parent}, which asks its questions"))
                .with_hint(format!("answer it there: `binex attach {parent}`")));
        }

        let env = wanted.caller.unwrap_or_default().env;
        let by = answerer(&env, &request.client);
        run.supply(Brought { env, ..Brought::default() }).await.map_err(|error| still_interrupted(id, error))?;
        run.answer(question, answer, by).await?;
        let answered = self.read_state(id, move |state| views::answered(state, question)).await?;
        answered.ok_or_else(|| Error::internal("the answer was not recorded"))
    }

    pub(super) async fn read_state<T: Send + 'static>(
        &self,
        id: RunId,
        read: impl Fn(&RunState) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        if let Some(run) = self.runtime.live_run(id)
            && let Some(found) = run.inspect(read.clone()).await
        {
            return Ok(found);
        }
        self.runtime.blocking(move |runtime| Ok(read(&load(runtime, id)?))).await
    }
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

fn parse(kind: QuestionKind, text: &str) -> Result<Answer> {
    match kind {
        QuestionKind::Input if text.trim().is_empty() => Err(Error::invalid("the answer is empty")),
        QuestionKind::Input => Ok(Answer::Text(text.to_owned())),
        QuestionKind::Approval => {
            Decision::parse(text).map(|Decision { approved, feedback }| Answer::Decision { approved, feedback })
        }
    }
}

/// Checks answers that were given in advance, before anything is spent.
pub(super) fn scripted(workflow: &Workflow, given: Variables) -> Result<BTreeMap<String, Answer>> {
    let asking = workflow.nodes.iter().filter_map(|node| Some((node.id.as_str(), node.agent.asks()?)));
    let asking: BTreeMap<_, _> = asking.collect();
    let check = |(id, text): (String, String)| {
        let kind = asking.get(id.as_str()).ok_or_else(|| {
            let names: Vec<_> = asking.keys().copied().take(10).collect();
            let error = Error::invalid(format!("there is an answer for `{id}`, but no such node asks a question"));
            if names.is_empty() { error } else { error.with_hint(format!("the nodes that ask: {}", names.join(", "))) }
        })?;
        let answer = parse(*kind, &text);
        Ok((id.clone(), answer.map_err(|error| Error { message: format!("`{id}`: {}", error.message), ..error })?))
    };
    given.into_iter().map(check).collect()
}

/// The answers among `inputs`, and the names of the entries that gave them. A sole input also answers a sole
/// question, but never an approval. An unattended run ends at an approval that it has no answer for, and is refused
/// if it is sure to come to any other such question.
pub(super) fn from_inputs<'a>(
    workflow: &Workflow,
    inputs: &'a Variables,
    is_unattended: bool,
) -> Result<(Variables, Vec<&'a String>)> {
    let asking: Vec<_> =
        workflow.nodes.iter_enumerated().filter_map(|(index, node)| Some((index, node.agent.asks()?))).collect();
    let sole = inputs.iter().next().filter(|_| inputs.len() == 1 && matches!(asking[..], [(_, QuestionKind::Input)]));
    let (mut answers, mut used, mut unanswered) = (Variables::new(), Vec::new(), Vec::new());
    for (index, kind) in asking {
        let id = &workflow.nodes[index].id;
        if let Some((name, text)) = inputs.get_key_value(id).or(sole) {
            answers.insert(id.clone(), text.clone());
            used.push(name);
        } else if is_unattended && kind == QuestionKind::Input {
            unanswered.push(index);
        }
    }
    if !unanswered.is_empty() {
        let is_uncertain = uncertain_nodes(workflow);
        if let Some(index) = unanswered.into_iter().find(|&index| !is_uncertain[index]) {
            let id = &workflow.nodes[index].id;
            let hint = format!("add `{id}` to the case's `inputs`");
            return Err(Error::invalid(format!("`{id}` needs an answer")).with_hint(hint));
        }
    }
    Ok((answers, used))
}

/// For each node, whether a condition or a possible approval may keep a run from reaching it.
fn uncertain_nodes(workflow: &Workflow) -> BySpec<bool> {
    let mut dependents = BySpec::from(vec![Vec::new(); workflow.nodes.len()]);
    let mut to_mark = Vec::new();
    for (index, node) in workflow.nodes.iter_enumerated() {
        for dependency in node.after() {
            dependents[dependency].push(index);
        }
        let may_ask_approval = node.agent.asks() == Some(QuestionKind::Approval)
            || matches!(node.agent, Agent::Child(_))
            || node.tools().iter().any(ToolUse::may_ask);
        if node.when.is_some() || may_ask_approval {
            to_mark.push(index);
        }
    }
    let mut is_uncertain = BySpec::from(vec![false; workflow.nodes.len()]);
    while let Some(index) = to_mark.pop() {
        is_uncertain[index] = true;
        to_mark.append(&mut dependents[index]);
    }
    is_uncertain
}

pub(super) fn answerer(env: &Variables, client: &str) -> Answerer {
    let user = ["USER", "LOGNAME"].iter().find_map(|name| env.get(*name)).cloned();
    let user = user.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()));
    Answerer { user, client: if client.is_empty() { "api" } else { client }.to_owned() }
}
