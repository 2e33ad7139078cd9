//! Answers that are given before a run starts. They are checked before anything is spent.

use std::collections::BTreeMap;

use binex_proto::{Decision, Error, Result};

use crate::model::{Answer, Answerer, BySpec, QuestionKind, SpecIndex};
use crate::project::Variables;
use crate::workflow::{Agent, Node, ToolUse, Workflow};

/// Reads what a person has typed.
pub(crate) fn parse_answer(kind: QuestionKind, text: &str) -> Result<Answer> {
    match kind {
        QuestionKind::Input if text.trim().is_empty() => Err(Error::invalid("the answer is empty")),
        QuestionKind::Input => Ok(Answer::Text(text.to_owned())),
        QuestionKind::Approval => {
            let Decision { approved, feedback } = Decision::parse(text)?;
            Ok(Answer::Decision { approved, feedback })
        }
    }
}

/// Who is at a client, by that client's variables.
pub(crate) fn answerer(env: &Variables, client: &str) -> Answerer {
    let user = match env.get("USER").or(env.get("LOGNAME")) {
        Some(name) => name.clone(),
        None => format!("uid {}", rustix::process::getuid().as_raw()),
    };
    Answerer { user, client: if client.is_empty() { "api" } else { client }.to_owned() }
}

/// Reads each text as an answer to the question of the node that it is for.
pub(super) fn parse_all(workflow: &Workflow, texts: Variables) -> Result<BTreeMap<String, Answer>> {
    let mut answers = BTreeMap::new();
    if texts.is_empty() {
        return Ok(answers);
    }
    let asking: BTreeMap<_, _> =
        workflow.nodes.iter().filter_map(|node| Some((node.id.as_str(), node.agent.asks()?))).collect();
    for (id, text) in texts {
        let Some(&kind) = asking.get(id.as_str()) else {
            let names: Vec<_> = asking.keys().copied().take(10).collect();
            let error = Error::invalid(format!("there is an answer for `{id}`, but no such node asks a question"));
            return Err(if names.is_empty() {
                error
            } else {
                error.with_hint(format!("the nodes that ask: {}", names.join(", ")))
            });
        };
        let answer = parse_answer(kind, &text)
            .map_err(|error| Error { message: format!("`{id}`: {}", error.message), ..error })?;
        answers.insert(id, answer);
    }
    Ok(answers)
}

/// The values given by name that answer a question.
#[derive(Default)]
pub(super) struct AnswersByName {
    /// By node id.
    pub(super) texts: Variables,
    /// The names that they were given under.
    pub(super) names: Vec<String>,
}

/// A value answers the node of its name. A sole value also answers a sole question, but never an approval.
pub(super) fn find_by_name(workflow: &Workflow, values: &Variables) -> AnswersByName {
    let mut found = AnswersByName::default();
    let asking: Vec<_> = workflow.nodes.iter().filter(|node| node.agent.asks().is_some()).collect();
    let has_sole_question = matches!(asking[..], [only] if only.agent.asks() == Some(QuestionKind::Input));
    for node in asking {
        let entry = if has_sole_question && values.len() == 1 {
            values.first_key_value()
        } else {
            values.get_key_value(&node.id)
        };
        if let Some((name, text)) = entry {
            found.texts.insert(node.id.clone(), text.clone());
            found.names.push(name.clone());
        }
    }
    found
}

/// Nobody attends an evaluation. Its run ends at an approval that it has no answer for, and is refused if it is sure to
/// come to any other such question.
pub(super) fn require_answers_to_certain_questions(workflow: &Workflow, answered: &Variables) -> Result<()> {
    let is_uncertain = uncertain_nodes(workflow);
    for (index, node) in workflow.nodes.iter_enumerated() {
        let id = &node.id;
        if node.agent.asks() == Some(QuestionKind::Input) && !answered.contains_key(id) && !is_uncertain[index] {
            return Err(Error::invalid(format!("`{id}` needs an answer"))
                .with_hint(format!("add `{id}` to the case's `inputs`")));
        }
    }
    Ok(())
}

/// For each node, whether a condition or a possible approval may keep a run from reaching it.
fn uncertain_nodes(workflow: &Workflow) -> BySpec<bool> {
    let mut dependents: BySpec<Vec<SpecIndex>> = vec![Vec::new(); workflow.nodes.len()].into();
    let mut to_mark = Vec::new();
    for (index, node) in workflow.nodes.iter_enumerated() {
        for dependency in node.after() {
            dependents[dependency].push(index);
        }
        if node.when.is_some() || may_ask_for_approval(node) {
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

fn may_ask_for_approval(node: &Node) -> bool {
    node.agent.asks() == Some(QuestionKind::Approval)
        || matches!(node.agent, Agent::Child(_))
        || node.tools().iter().any(ToolUse::may_ask)
}
