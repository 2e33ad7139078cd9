//! `--break`: the question that shows a node's request before it is made.

use super::parts::Attempt;
use crate::adapters::Call;
use crate::model::{Continuation, Failure, Json, Question, QuestionKind};
use crate::workflow::{Agent, url_input};

impl Attempt {
    pub(super) async fn question_at_breakpoint(&self, call: &Call) -> Result<Question, Failure> {
        let request = &call.request;
        let mut shown = vec![("agent".to_owned(), Json::of(&request.node.uri))];
        if let Agent::Shell(shell) = &request.node.agent {
            shown.push(("command".to_owned(), Json::of(&shell.script)));
        } else if let Agent::Http(http) = &request.node.agent {
            let value_before = |position| request.inputs.get(&url_input(position)).map(Json::text).unwrap_or_default();
            let path = String::from_iter(
                http.path.iter().enumerate().map(|(at, piece)| format!("{}{piece}", value_before(at))),
            );
            shown[0].1 = Json::of(&format!("{} {}{path}", http.method, http.origin));
        }
        shown.extend(request.system_prompt.as_ref().map(|prompt| ("system_prompt".to_owned(), Json::of(prompt))));
        shown.extend(
            request.inputs.iter().map(|(name, value)| (name.trim_matches(['<', '>']).to_owned(), value.clone())),
        );
        for artifact in request.artifacts.iter().filter(|artifact| !artifact.is_placed) {
            shown.push((format!("{} of {}", artifact.kind, artifact.producer), artifact.content.clone()));
        }

        let mut context = Vec::new();
        for (label, content) in shown {
            context.push((call.host.hide(&label), call.host.content.keep(content).await?));
        }
        let text = call.host.hide(&format!("Stopped before `{}`. Go on? If not, the node fails.", request.id));
        Ok(Question { kind: QuestionKind::Approval, text, context, continuation: Some(Continuation::Breakpoint) })
    }
}
