//! What the forms do. Each gives the page to go to.

use binex_proto::{self as api, Error, Result};

use super::{Visit, run_ref};

const CLIENT: &str = "ui";

pub(super) async fn perform(visit: &Visit) -> Result<String> {
    let (service, run) = (&visit.service, Some(run_ref(visit.get("run"))));
    let start = api::StartRunRequest { stream: true, client: Some(CLIENT.into()), ..Default::default() };
    let id_of = |started: api::StartedRun| started.run.unwrap_or_default().run_id;
    let shown = match visit.page.as_str() {
        "start" => {
            let vars = visit
                .fields
                .keys()
                .filter_map(|name| Some((name.strip_prefix("var.")?.to_owned(), visit.given(name)?)))
                .collect();
            id_of(
                service
                    .runs
                    .start_run(api::StartRunRequest { path: visit.get("path").into(), vars, attended: true, ..start })
                    .await?,
            )
        }
        "answer" => {
            let decision =
                visit.given("decision").map(|word| format!("{word}: {}", visit.given("feedback").unwrap_or_default()));
            let text = decision.or(visit.given("text")).unwrap_or_default();
            service
                .runs
                .answer(api::AnswerRequest { run, target: visit.get("question").into(), text, client: CLIENT.into() })
                .await?
                .run_id
        }
        "cancel" => service.runs.cancel_run(run.unwrap_or_default()).await?.run_id,
        "resume" => {
            id_of(service.runs.resume_run(api::ResumeRequest { run, start: Some(start), ..Default::default() }).await?)
        }
        "replay" => {
            // An empty prompt is a prompt too.
            let shown = |name: &str| visit.fields.contains_key(name).then(|| visit.given(name).unwrap_or_default());
            let (from, only) = (visit.given("node"), visit.given("onward").is_none());
            let request = api::ReplayRequest {
                run,
                from,
                only,
                model: shown("model"),
                prompt: shown("prompt"),
                start: Some(start),
                ..Default::default()
            };
            let new = id_of(service.runs.replay_as_shown(request).await?);
            return Ok(visit.link(
                "compare",
                &[
                    ("a", visit.get("run")),
                    ("b", &new),
                    ("node", visit.get("node")),
                    ("only", if only { "1" } else { "" }),
                ],
            ));
        }
        "bless" => {
            let suite = api::SuiteRef {
                caller: None,
                path: service.evals.get_eval(api::EvalRef { id: visit.get("eval").into() }).await?.suite_path,
            };
            service
                .evals
                .bless(api::BlessRequest {
                    suite: Some(suite),
                    case: visit.given("case"),
                    run: visit.given("run"),
                    force: false,
                })
                .await?;
            return Ok(visit.link("eval", &[("id", visit.get("eval"))]));
        }
        _ => return Err(Error::not_found("there is no such action")),
    };
    Ok(visit.link("run", &[("id", &shown)]))
}
