//! What a form for replaying a node shows, and the request that makes the replay use exactly that.
//!
//! A replay reads the workflow's file again, and the file may have been edited since the run. So whatever the form
//! shows is sent as a change, unless the file says the same: a change would hide later edits from later replays.

use std::path::Path;

use binex_proto::{self as api, Result};

use super::{Service, lookup};
use crate::document::{self, Findings, Format};
use crate::model::RunId;
use crate::runtime::Runtime;

impl Service {
    /// A node's system prompt as the run had it, with its `${…}` not filled in. `None` where no one text is the
    /// prompt, as for a pattern's step.
    pub(crate) async fn written_prompt(&self, run: api::RunRef, node: String) -> Result<Option<String>> {
        let id = lookup::find_run(&self.runtime, &run)?;
        Ok(self.runtime.blocking(move |runtime| prompt_in_run(runtime, id, &node)).await)
    }

    /// Replays with the model and the prompt that a person has seen.
    pub(crate) async fn replay_as_shown(&self, mut request: api::ReplayRequest) -> Result<api::StartedRun> {
        let id = lookup::find_run(&self.runtime, &request.run.clone().unwrap_or_default())?;
        if let (Some(path), Some(node)) = (self.runtime.store.info(id)?.workflow_path, request.from.clone())
            && let Ok(setup) = self.runtime.store.setup(id)
        {
            let wanted = api::ValidateRequest {
                path: path.to_string_lossy().into_owned(),
                vars: setup.vars.iter().map(|(name, value)| (name.clone(), value.shown().into())).collect(),
                ..Default::default()
            };
            let graph = self.get_workflow(wanted).await.unwrap_or_default().graph.unwrap_or_default();
            let agent = graph.nodes.iter().find(|found| found.id == node).map(|found| found.agent.as_str());
            if request.model.as_deref() == agent.and_then(|agent| agent.strip_prefix("llm://")) {
                request.model = None;
            }
            if request.prompt == self.runtime.blocking(move |runtime| prompt_in_file(runtime, &path, &node)).await {
                request.prompt = None;
            }
        }
        self.replay(request).await
    }
}

fn prompt_in_run(runtime: &Runtime, id: RunId, node: &str) -> Option<String> {
    let path = runtime.store.info(id).ok()?.workflow_path?;
    let mut snapshot = runtime.shown_snapshot(&runtime.store.setup(id).ok()?).ok()?;
    let written = match snapshot.overrides.remove(node).and_then(|changes| changes.system_prompt) {
        Some(changed) => changed,
        None => system_prompt_of(runtime, &snapshot.text, &path, node)?,
    };
    match written.strip_prefix("file://") {
        Some(file) => snapshot.prompts.remove(file.trim()),
        None => Some(written),
    }
}

fn prompt_in_file(runtime: &Runtime, path: &Path, node: &str) -> Option<String> {
    let read = |path: &Path| document::read_text(path, runtime.config.last_good().limits.file_bytes).ok();
    let written = system_prompt_of(runtime, &read(path)?, path, node)?;
    match written.strip_prefix("file://") {
        Some(file) => read(&path.with_file_name("").join(file.trim())),
        None => Some(written),
    }
}

/// Empty for a node that has none.
fn system_prompt_of(runtime: &Runtime, workflow: &str, path: &Path, node: &str) -> Option<String> {
    let max_bytes = runtime.config.last_good().limits.file_bytes;
    let root = document::parse(workflow, Format::of(path)?, max_bytes, &mut Findings::default())?;
    match root.get("nodes")?.get(node)?.get("system_prompt") {
        Some(prompt) => prompt.as_written().map(String::from),
        None => Some(String::new()),
    }
}
