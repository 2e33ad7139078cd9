//! `eval add`: makes a run a case of a suite. Everything in this file blocks.

use std::path::{Path, PathBuf};

use binex_proto::{self as api, Error, Result};
use serde_json::json;

use super::baselines::{describe, newest_run_key, write_file};
use super::suite::{Suite, suite_path};
use crate::config::Limits;
use crate::document::{self, Findings, Format};
use crate::model::{NodeRole, NodeState, RunId, RunInfo, RunSource, RunState};
use crate::project::Variables;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::secrets::markers_in;
use crate::workflow::{COMMAND_VAR, STDIN_VAR};

pub(super) struct AddedCase {
    /// The key under which the caller must store `run`, so that it counts as the case's newest run.
    pub(super) newest_run_key: String,
    pub(super) run: RunId,
    pub(super) baselines: api::Baselines,
}

struct NewCase<'a> {
    id: &'a str,
    workflow: &'a Path,
    /// The case as an entry of a YAML list.
    yaml: String,
}

/// Writes the case into the suite's file, which is made if it does not exist.
pub(super) fn add(
    reader: &RunReader,
    loader: &WorkflowLoader,
    info: &RunInfo,
    state: &RunState,
    request: api::AddCaseRequest,
) -> Result<AddedCase> {
    let limits = loader.config().current()?.limits;
    let inputs = inputs_of(reader, info.id, state)?;
    refuse_secrets(&inputs)?;
    let path = make_folder_of(&suite_path(&request.suite.unwrap_or_default()))?;
    let (workflow, workflow_text) = workflow_of(reader, info, &inputs, &path)?;
    let workflow = &workflow;
    let id = request.case.unwrap_or_else(|| info.name().replace('_', "-"));
    let new_case = NewCase { id: &id, workflow, yaml: format!("- id: {}\n  inputs: {}\n", json!(id), json!(inputs)) };

    if let Some(text) = workflow_text {
        write_file(workflow, &text)?;
    }
    let text = if path.exists() {
        extended_suite_text(&path, &new_case, limits)?
    } else {
        let relative = pathdiff::diff_paths(workflow, path.with_file_name("")).unwrap_or(workflow.clone());
        format!("name: {}\nworkflow: {}\ncases:\n{}", json!(info.workflow_name), json!(relative), new_case.yaml)
    };
    let suite = Suite::parse(&path, &text, limits)?;
    write_file(&path, &text)?;

    let baselines = suite.cases.iter().filter(|case| case.id == id).map(|case| describe(&suite, case, None)).collect();
    let baselines = api::Baselines { suite: suite.name.clone(), baselines };
    Ok(AddedCase { newest_run_key: newest_run_key(&suite, &id), run: info.id, baselines })
}

/// The run's workflow file. A recorded command has none, so the text to write there comes with it, unless it is there.
fn workflow_of(
    reader: &RunReader,
    info: &RunInfo,
    inputs: &Variables,
    suite: &Path,
) -> Result<(PathBuf, Option<String>)> {
    if let Some(path) = &info.workflow_path {
        return Ok((path.clone(), None));
    }
    if !info.is_of_a_command() || inputs.get(COMMAND_VAR).is_none_or(String::is_empty) {
        return Err(Error::invalid("this run has no workflow file, and no command that is known"));
    }
    // In the command's own folder, the workflow has the same project and the same `.env`.
    let setup = reader.store().setup(info.id)?;
    let kind = if info.source == Some(RunSource::Observe) { "observed" } else { "command" };
    let path = setup.folder.join(format!("{}.{kind}.yaml", suite.file_stem().unwrap_or_default().to_string_lossy()));
    let text = if path.exists() { None } else { Some(reader.shown_snapshot(&setup)?.text) };
    Ok((path, text))
}

/// The inputs with which a case repeats a run: its variables, and what people typed at its `human://input` nodes.
fn inputs_of(reader: &RunReader, run: RunId, state: &RunState) -> Result<Variables> {
    let vars = reader.store().setup(run)?.vars;
    let mut inputs: Variables = vars.iter().map(|(name, value)| (name.clone(), value.shown().into())).collect();
    if let Some(piped) = state.piped_input() {
        inputs.insert(STDIN_VAR.into(), reader.store().contents().shown(piped)?.text().into_owned());
    }
    for node in state.nodes.iter().filter(|node| !node.plan.is_worker()) {
        let id = &node.plan.id;
        if is_approval(node) {
            // An approval was for one run. In a suite it would let every evaluation do what it guards.
            inputs.remove(id);
        } else if &*node.plan.agent == "human://input"
            && let Some(answer) = node.outputs().first()
        {
            inputs.insert(id.clone(), reader.store().contents().shown(&answer.output.content)?.text().into_owned());
        }
    }
    Ok(inputs)
}

/// Whether a node asks a person for an approval, once or for each item of a list.
fn is_approval(node: &NodeState) -> bool {
    let agent =
        if let NodeRole::Splitter { worker_agent, .. } = &node.plan.role { worker_agent } else { &node.plan.agent };
    matches!(&**agent, "human://approve" | "human://review" | "human://approval")
}

fn refuse_secrets(inputs: &Variables) -> Result<()> {
    for (name, value) in inputs {
        if !markers_in(value).is_empty() {
            return Err(Error::invalid(format!("the input `{name}` holds a secret, which a suite must not"))
                .with_hint("have the workflow read it as ${env.NAME}, and run it again"));
        }
    }
    Ok(())
}

/// Makes the folder of a file, and returns the file's path with the links to that folder resolved.
fn make_folder_of(file: &Path) -> Result<PathBuf> {
    let folder = file.with_file_name("");
    std::fs::create_dir_all(&folder)
        .map_err(|cause| Error::conflict(format!("cannot make {}: {cause}", folder.display())))?;
    Ok(folder.canonicalize().unwrap_or(folder).join(file.file_name().unwrap_or_default()))
}

/// The text of an existing suite with one more case.
fn extended_suite_text(path: &Path, new_case: &NewCase, limits: Limits) -> Result<String> {
    let NewCase { id, workflow, yaml } = new_case;
    let before = Suite::read(path, limits)?;
    if before.workflow != *workflow || before.cases.iter().any(|case| case.id == *id) {
        let message = format!("the suite is for another workflow than this run, or has a case `{id}` already");
        return Err(Error::invalid(message).with_hint("pass another --suite or --case"));
    }
    let old_text = document::read_text(path, limits.file_bytes)?;
    // The case is inserted as text, so only parsing the result shows that it has become an entry of the list.
    if Format::of(path) != Some(Format::Json)
        && let Some(text) = append_to_cases(&old_text, yaml, limits)
        && let Ok(after) = Suite::parse(path, &text, limits)
        && after.cases.len() == before.cases.len() + 1
    {
        return Ok(text);
    }
    Err(Error::invalid("the suite's `cases` is not a YAML block list, so it cannot be added to")
        .with_hint(format!("add this yourself:\n{yaml}")))
}

/// Inserts an entry at the end of `cases`. The rest of the text, with its comments, stays as it is.
fn append_to_cases(text: &str, entry: &str, limits: Limits) -> Option<String> {
    let root = document::parse(text, Format::Yaml, limits.file_bytes, &mut Findings::default())?;
    let keys = root.as_map()?;
    let (position, _, cases) = keys.get_full("cases")?;
    let end_of_cases = match keys.get_index(position + 1) {
        Some((_, next)) => next.key_span.start,
        None => text.len(),
    };
    let list = text.get(cases.key_span.end..end_of_cases)?;
    let first_entry = list.lines().find(|line| line.trim_start().starts_with('-'))?;
    let indent = &first_entry[..first_entry.len() - first_entry.trim_start().len()];
    let indented_entry: String = entry.lines().map(|line| format!("{indent}{line}\n")).collect();

    let (before, after) = text.split_at(end_of_cases);
    let line_break = if before.ends_with('\n') { "" } else { "\n" };
    Some(format!("{before}{line_break}{indented_entry}{after}"))
}
