//! The tools with which a model reads, checks and saves workflows.

use std::path::{Component, Path};

use binex_proto::{self as api, Error, ErrorKind, Result, name_of};
use serde_json::{Value, json};

use crate::arguments::{GetWorkflow, SaveWorkflow, ValidateWorkflow};
use crate::asking::{Consent, consent};
use crate::bridge::send;
use crate::call::{Call, Reply};
use crate::hints::for_a_model;

const REFERENCE: &str = include_str!("format.md");
const MAX_PROBLEMS: usize = 30;
/// A longer text neither fits a model's context, nor would a person read it before saying yes.
const MAX_TEXT_CHARS: usize = 40_000;

pub(crate) async fn get_workflow(call: &Call, GetWorkflow { path }: GetWorkflow) -> Result<Reply> {
    let request = api::ValidateRequest { caller: Some(call.bridge.caller.clone()), path, ..Default::default() };
    let file = send!(call.bridge, get_workflow(request))?;
    // Other YAML files hold secrets in ways that Binex does not know.
    if !file.source.lines().any(|line| line.starts_with("nodes:") || line.contains("\"nodes\"")) {
        return Err(Error::invalid(format!("{} is not a workflow", request.path)));
    }
    require_short(&file.source)?;
    let mut described = describe(&file.validation.unwrap_or_default());
    described["text"] = file.source.into();
    described["inputs"] = json!(file.inputs);
    described["version"] = file.version.into();
    Ok(Reply::Done(described))
}

pub(crate) async fn validate_workflow(call: &Call, arguments: ValidateWorkflow) -> Result<Reply> {
    let [text, path] = [arguments.text, arguments.path].map(|given| given.filter(|text| !text.trim().is_empty()));
    let mut described = json!({});
    if text.is_some() || path.is_some() {
        let (caller, path) = (Some(call.bridge.caller.clone()), path.unwrap_or_else(|| "new.yaml".to_owned()));
        described =
            describe(&send!(call.bridge, validate(api::ValidateRequest { caller, path, text, ..Default::default() }))?);
    }
    if arguments.reference || described["valid"].is_null() {
        described["reference"] = REFERENCE.into();
    }
    Ok(Reply::Done(described))
}

pub(crate) async fn save_workflow(call: &Call, SaveWorkflow { path, text, version }: SaveWorkflow) -> Result<Reply> {
    require_in_project(&path, Path::new(&call.bridge.caller.cwd))?;
    let version = version.filter(|version| !version.is_empty());
    let request =
        api::SaveWorkflowRequest { caller: Some(call.bridge.caller.clone()), path, text, version, dry_run: false };
    if !call.bridge.options.allow_edits {
        require_short(&request.text)?;
        send!(call.bridge, save_workflow(api::SaveWorkflowRequest { dry_run: true, ..request.clone() }))?;
        let verb = if request.version.is_some() { "Replace" } else { "Create" };
        let question =
            format!("{verb} {}? Whoever runs it runs its commands as you.\n\n{}", request.path, request.text);
        match consent(call, question).await? {
            Consent::Given => {}
            Consent::ByRepeat(form) => return Ok(Reply::Ask(form)),
            Consent::Refused => {
                return Err(Error::new(ErrorKind::Forbidden, "the person did not agree, so nothing is saved"));
            }
            Consent::CannotAsk => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    "Only a person can allow this, and this host cannot ask them",
                )
                .with_hint("show them the text to save; or they can start the server with --allow-edits"));
            }
        }
    }
    let saved = call.bridge.daemon().await?.save_workflow(request.clone()).await?.into_inner();
    let mut described = describe(&saved.validation.unwrap_or_default());
    described["path"] = request.path.into();
    described["version"] = saved.version.into();
    Ok(Reply::Done(described))
}

fn require_short(text: &str) -> Result<()> {
    if text.chars().count() <= MAX_TEXT_CHARS {
        return Ok(());
    }
    Err(Error::invalid(format!("a workflow of over {MAX_TEXT_CHARS} characters must be edited outside this chat")))
}

/// A link inside the project may lead out of it. Hidden folders hold the settings of other tools.
fn require_in_project(written: &str, project: &Path) -> Result<()> {
    let path = project.join(written);
    let project = project.canonicalize().unwrap_or(project.to_owned());
    let existing = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
    let is_plain =
        |part: Component| matches!(part, Component::Normal(name) if !name.to_string_lossy().starts_with('.'));
    let below = path.strip_prefix(&project).unwrap_or(Path::new(written));
    if project.parent().is_some()
        && existing.starts_with(&project)
        && below.components().filter(|it| *it != Component::CurDir).all(is_plain)
    {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Forbidden, format!("'{written}' is outside the project, or hidden"))
        .with_hint("give a path within the server's --project"))
}

fn describe(validation: &api::Validation) -> Value {
    let problems = validation.diagnostics.iter().take(MAX_PROBLEMS).map(|problem| {
        let hint = problem.hint.as_deref().map(for_a_model);
        json!({"severity": name_of(problem.severity()), "line": problem.line, "message": problem.message, "hint": hint})
    });
    json!({"valid": validation.valid, "problems": Vec::from_iter(problems)})
}
