//! What the forms do. Each action returns the address of the page to go to next.

use binex_proto::{self as api, Error, Result};

use super::request::{PageRequest, run_ref};

const CLIENT: &str = "ui";

pub(super) async fn perform(form: &PageRequest) -> Result<String> {
    match form.page.as_str() {
        "start" => start(form).await,
        "answer" => answer(form).await,
        "cancel" => cancel(form).await,
        "resume" => resume(form).await,
        "replay" => replay(form).await,
        "bless" => bless(form).await,
        _ => Err(Error::not_found("there is no such action")),
    }
}

async fn start(form: &PageRequest) -> Result<String> {
    let mut request = api::StartRunRequest { path: form.field("path").into(), attended: true, ..start_options() };
    for field in form.fields.keys() {
        if let Some(variable) = field.strip_prefix("var.")
            && let Some(value) = form.optional_field(field)
        {
            request.vars.insert(variable.to_owned(), value);
        }
    }
    let started = form.service.runs.start_run(request).await?;
    Ok(form.link_to_run(&run_id_of(started)))
}

async fn answer(form: &PageRequest) -> Result<String> {
    let text = match form.optional_field("decision") {
        Some(decision) => format!("{decision}: {}", form.optional_field("feedback").unwrap_or_default()),
        None => form.optional_field("text").unwrap_or_default(),
    };
    let request = api::AnswerRequest {
        run: Some(run_ref(form.field("run"))),
        target: form.field("question").into(),
        text,
        client: CLIENT.into(),
    };
    let answered = form.service.runs.answer(request).await?;
    Ok(form.link_to_run(&answered.run_id))
}

async fn cancel(form: &PageRequest) -> Result<String> {
    let run = form.service.runs.cancel_run(run_ref(form.field("run"))).await?;
    Ok(form.link_to_run(&run.run_id))
}

async fn resume(form: &PageRequest) -> Result<String> {
    let run = Some(run_ref(form.field("run")));
    let request = api::ResumeRequest { run, start: Some(start_options()), ..Default::default() };
    let started = form.service.runs.resume_run(request).await?;
    Ok(form.link_to_run(&run_id_of(started)))
}

async fn replay(form: &PageRequest) -> Result<String> {
    let only = !form.has("onward");
    let request = api::ReplayRequest {
        run: Some(run_ref(form.field("run"))),
        from: form.optional_field("node"),
        only,
        model: field_even_if_empty(form, "model"),
        prompt: field_even_if_empty(form, "prompt"),
        start: Some(start_options()),
        ..Default::default()
    };
    let new_run = run_id_of(form.service.runs.replay_as_shown(request).await?);
    let only = if only { "1" } else { "" };
    let comparison = [("a", form.field("run")), ("b", &new_run), ("node", form.field("node")), ("only", only)];
    Ok(form.link_to("compare", &comparison))
}

/// Tells an empty field from an absent one, since an empty prompt is a prompt too.
fn field_even_if_empty(form: &PageRequest, name: &str) -> Option<String> {
    if form.fields.contains_key(name) { Some(form.optional_field(name).unwrap_or_default()) } else { None }
}

async fn bless(form: &PageRequest) -> Result<String> {
    let evals = &form.service.evals;
    let eval = evals.get_eval(api::EvalRef { id: form.field("eval").into() }).await?;
    let request = api::BlessRequest {
        suite: Some(api::SuiteRef { caller: None, path: eval.suite_path }),
        case: form.optional_field("case"),
        run: form.optional_field("run"),
        force: false,
    };
    evals.bless(request).await?;
    Ok(form.link_to("eval", &[("id", form.field("eval"))]))
}

/// The options of every run that the browser starts.
fn start_options() -> api::StartRunRequest {
    api::StartRunRequest { stream: true, client: Some(CLIENT.into()), ..Default::default() }
}

fn run_id_of(started: api::StartedRun) -> String {
    started.run.unwrap_or_default().run_id
}
