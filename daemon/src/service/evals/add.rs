//! `eval add`: a run becomes a case of a suite.

use binex_proto::{self as api, Error, Result};
use serde_json::json;

use super::baselines::{describe, newest_key, suite_path, write};
use super::suite::Suite;
use crate::config::Limits;
use crate::document::{self, Findings, Format};
use crate::model::{NodeRole, RunId, RunInfo, RunState};
use crate::project::Variables;
use crate::runtime::{RunReader, WorkflowLoader};
use crate::secrets::markers_in;

pub(super) struct AddedCase {
    /// The store's key for the case's newest run, which `run` is to become.
    pub(super) newest_key: String,
    pub(super) run: RunId,
    pub(super) baselines: api::Baselines,
}

/// Writes the case into the suite's file. This blocks.
pub(super) fn add(
    reader: &RunReader,
    loader: &WorkflowLoader,
    info: &RunInfo,
    state: &RunState,
    request: api::AddCaseRequest,
) -> Result<AddedCase> {
    let path = suite_path(&request.suite.unwrap_or_default());
    let limits = loader.config().current()?.limits;
    let workflow = info.workflow_path.as_ref().ok_or_else(|| Error::invalid("this run has no workflow file"))?;
    let vars = reader.store().setup(info.id)?.vars;
    let mut inputs: Variables = vars.iter().map(|(name, value)| (name.clone(), value.shown().into())).collect();
    for node in state.nodes.iter().filter(|node| !node.plan.is_worker()) {
        let id = &node.plan.id;
        let agent =
            if let NodeRole::Splitter { worker_agent, .. } = &node.plan.role { worker_agent } else { &node.plan.agent };
        if matches!(&**agent, "human://approve" | "human://review" | "human://approval") {
            // An approval was for one run. In a suite it would let every evaluation do what it guards.
            inputs.remove(id);
        } else if &*node.plan.agent == "human://input"
            && let Some(answer) = node.outputs().first()
        {
            inputs.insert(id.clone(), reader.store().blobs().shown(&answer.output.content)?.text().into_owned());
        }
    }
    if let Some((name, _)) = inputs.iter().find(|(_, value)| !markers_in(value).is_empty()) {
        return Err(Error::invalid(format!("the input `{name}` holds a secret, which a suite must not"))
            .with_hint("have the workflow read it as ${env.NAME}, and run it again"));
    }
    let id = request.case.unwrap_or_else(|| info.name().replace('_', "-"));
    let folder = path.with_file_name("");
    std::fs::create_dir_all(&folder)
        .map_err(|cause| Error::conflict(format!("cannot make {}: {cause}", folder.display())))?;
    let path = folder.canonicalize().unwrap_or(folder).join(path.file_name().unwrap_or_default());
    let entry = format!("- id: {}\n  inputs: {}\n", json!(id), json!(inputs));
    let text = if path.exists() {
        let before = Suite::read(&path, limits)?;
        if before.workflow != *workflow || before.cases.iter().any(|case| case.id == id) {
            let message = format!("the suite is for another workflow than this run, or has a case `{id}` already");
            return Err(Error::invalid(message).with_hint("pass another --suite or --case"));
        }
        let text = with_case(&document::read_text(&path, limits.file_bytes)?, &entry, limits);
        let is_sound = |text: &String| {
            Suite::parse(&path, text, limits).is_ok_and(|after| after.cases.len() == before.cases.len() + 1)
        };
        text.filter(is_sound).filter(|_| Format::of(&path) != Some(Format::Json)).ok_or_else(|| {
            Error::invalid("the suite's `cases` is not a YAML block list, so it cannot be added to")
                .with_hint(format!("add this yourself:\n{entry}"))
        })?
    } else {
        let relative = pathdiff::diff_paths(workflow, path.with_file_name("")).unwrap_or(workflow.clone());
        format!("name: {}\nworkflow: {}\ncases:\n{entry}", json!(info.workflow_name), json!(relative))
    };
    let suite = Suite::parse(&path, &text, limits)?;
    write(&path, &text)?;
    let baselines = suite.cases.iter().filter(|case| case.id == id).map(|case| describe(&suite, case, None)).collect();
    let baselines = api::Baselines { suite: suite.name.clone(), baselines };
    Ok(AddedCase { newest_key: newest_key(&suite, &id), run: info.id, baselines })
}

/// The suite's text with an entry at the end of `cases`, and all else, comments too, as it was.
fn with_case(text: &str, entry: &str, limits: Limits) -> Option<String> {
    let root = document::parse(text, Format::Yaml, limits.file_bytes, &mut Findings::default())?;
    let (index, _, cases) = root.as_map()?.get_full("cases")?;
    let end = root.as_map()?.get_index(index + 1).map_or(text.len(), |(_, next)| next.key_span.start);
    let first = text.get(cases.key_span.end..end)?.lines().find(|line| line.trim_start().starts_with('-'))?;
    let indent = &first[..first.len() - first.trim_start().len()];
    let added: String = entry.lines().map(|line| format!("{indent}{line}\n")).collect();
    let gap = if text[..end].ends_with('\n') { "" } else { "\n" };
    Some(format!("{}{gap}{added}{}", &text[..end], &text[end..]))
}
