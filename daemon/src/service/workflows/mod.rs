//! Workflow files: listing, showing, validating and freezing them, and the plugins that they need.

mod freeze;
mod plugins;
mod saving;
mod source;
mod validation;

use std::path::PathBuf;
use std::sync::Arc;

use binex_proto::{self as api, Result};

pub(super) use self::plugins::Plugins;
use self::validation::{probe_agents, validate, validate_to_probe};
use crate::adapters::Adapters;
use crate::blocking::blocking;
use crate::project::is_outside_projects;
use crate::runtime::{LoadFor, LoadRequest, RunReader, WorkflowLoader};
use crate::workflow;

#[derive(Clone)]
pub(crate) struct Workflows {
    reader: RunReader,
    loader: WorkflowLoader,
    adapters: Arc<Adapters>,
}

impl Workflows {
    pub(super) fn new(reader: RunReader, loader: WorkflowLoader, adapters: Arc<Adapters>) -> Self {
        Self { reader, loader, adapters }
    }

    /// Lists the workflows in the caller's directory. From outside any project, also lists those of each project that
    /// has runs.
    pub(crate) async fn list_workflows(&self, caller: api::Caller) -> Result<api::WorkflowList> {
        let Self { reader, loader, .. } = self.clone();
        blocking(move || {
            let cwd = PathBuf::from(caller.cwd);
            let mut folders = Vec::new();
            if is_outside_projects(&cwd) {
                folders.extend(reader.store().projects());
                folders.sort();
            }
            folders.insert(0, cwd);
            Ok(workflow::discover(&folders, loader.config().last_good().limits))
        })
        .await
    }

    pub(crate) async fn get_schema(&self, _: api::Empty) -> Result<api::Json> {
        Ok(api::Json { text: workflow::json_schema().to_string() })
    }

    pub(crate) async fn validate(&self, request: api::ValidateRequest) -> Result<api::Validation> {
        let api::ValidateRequest { caller, path, vars, probe, text } = request;
        let caller = caller.unwrap_or_default();
        let loader = self.loader.clone();
        let (mut validation, to_probe) = blocking(move || {
            let file = match text {
                Some(text) => saving::load_text(&loader, (&path, &text), &caller, &vars)?,
                None => loader.load(LoadRequest::of_path(&path, LoadFor::Validation, &caller, &vars))?,
            };
            if probe { validate_to_probe(&loader, file) } else { Ok((validate(file), None)) }
        })
        .await?;
        if let Some(scope) = to_probe {
            validation.health = probe_agents(&self.adapters, &scope).await;
        }
        Ok(validation)
    }

    pub(crate) async fn get_workflow(&self, request: api::ValidateRequest) -> Result<api::WorkflowFile> {
        self.workflow_file(request, LoadFor::Validation).await
    }

    /// As `get_workflow`, without the warnings about the `${user.*}` values that a form is about to ask for.
    pub(crate) async fn get_workflow_for_form(&self, request: api::ValidateRequest) -> Result<api::WorkflowFile> {
        self.workflow_file(request, LoadFor::Form).await
    }

    async fn workflow_file(&self, request: api::ValidateRequest, purpose: LoadFor) -> Result<api::WorkflowFile> {
        let api::ValidateRequest { caller, path, vars, .. } = request;
        let caller = caller.unwrap_or_default();
        let loader = self.loader.clone();
        blocking(move || loader.load(LoadRequest::of_path(&path, purpose, &caller, &vars)).map(source::show)).await
    }

    pub(crate) async fn save_workflow(&self, request: api::SaveWorkflowRequest) -> Result<api::WorkflowFile> {
        let loader = self.loader.clone();
        blocking(move || saving::save(&loader, request)).await
    }

    pub(crate) async fn freeze(&self, request: api::FreezeRequest) -> Result<api::Frozen> {
        let loader = self.loader.clone();
        blocking(move || freeze::freeze(&loader, request)).await
    }
}
