//! What a replay or a resume takes from the earlier run: its workflow, variables, answers and overrides. This blocks.
//!
//! Whatever the new request gives wins over what the earlier run had.

use std::collections::{BTreeMap, BTreeSet};

use binex_proto::{Error, ErrorKind, Result};

use super::loading::{WorkflowFile, WorkflowLoader};
use crate::model::{
    Answer, Answers, Ending, Json, Override, Payload, RunInfo, RunSetup, RunState, RunStatus, Skip, Snapshot,
};
use crate::project::{Environment, Project, Variables};
use crate::runtime::reader::RunReader;
use crate::runtime::spec::{Inputs, Rerun, RerunKind, Settings};
use crate::secrets::{SealedText, Secrets, Unopened, markers_in};
use crate::workflow::{COMMAND_VAR, STDIN_VAR};

/// The workflow to load, and what comes with it. For a plain start, only the file is set.
pub(super) struct Inherited {
    pub(super) file: WorkflowFile,
    pub(super) overrides: BTreeMap<String, Override>,
    pub(super) structured_vars: BTreeSet<String>,
    pub(super) answers: Answers,
    /// The secrets in what is taken over, which the new run's own variables may not show to be secrets.
    pub(super) secrets: Secrets,
    pub(super) earlier: Option<EarlierRun>,
}

/// The run to fork, and how.
pub(super) struct EarlierRun {
    pub(super) info: RunInfo,
    pub(super) setup: RunSetup,
    pub(super) state: RunState,
    pub(super) kind: RerunKind,
    /// The ids of the nodes that this request changes.
    pub(super) overridden: Vec<String>,
}

impl Inherited {
    pub(super) fn nothing(file: WorkflowFile) -> Self {
        Self {
            file,
            overrides: BTreeMap::new(),
            structured_vars: BTreeSet::new(),
            answers: Answers::new(),
            secrets: Secrets::default(),
            earlier: None,
        }
    }
}

/// Adds the earlier run's variables to `inputs`, and its gateway and `--no-fallback` to `settings`.
pub(super) fn inherit(
    reader: &RunReader,
    loader: &WorkflowLoader,
    rerun: Rerun,
    inputs: &mut Inputs,
    settings: &mut Settings,
) -> Result<Inherited> {
    let Rerun { of, kind, file, overrides: new_overrides } = rerun;
    let info = reader.store().info(of)?;
    let setup = reader.store().setup(of)?;
    let state = reader.state(of)?;
    require_something_to_rerun(&info, &state, &kind)?;

    let project = Project { folder: setup.folder.clone(), root: info.project.clone() };
    let env = loader.environments().assemble(&project, &inputs.caller.env)?;
    let opener = Opener { reader, given: inputs.vars.clone(), env, found: Secrets::default() };
    // The node above a nested run gives it all its variables, so one that the node does not give any more is gone.
    let is_inherited = |name: &String| !opener.given.contains_key(name) && !matches!(kind, RerunKind::Nested { .. });
    for (name, text) in setup.vars.iter().filter(|(name, _)| is_inherited(name)) {
        inputs.vars.insert(name.clone(), opener.text(text)?);
    }

    let lost_file = info.workflow_path.as_ref().filter(|path| file.is_none() && !path.is_file());
    let mut snapshot = reader.shown_snapshot(&setup)?;
    let has_secret_in_override = !markers_in(Json::of(&snapshot.overrides).raw()).is_empty();
    if lost_file.is_some() || has_secret_in_override || info.is_of_a_command() {
        snapshot = opener.snapshot(&setup)?;
    }
    let structured_vars = snapshot.structured_vars.iter().filter(|name| is_inherited(name)).cloned().collect();
    // The node that is replayed starts from its file again. Others keep what an earlier replay gave them.
    let mut overrides = std::mem::take(&mut snapshot.overrides);
    // So does one that goes on from a call, since its calls before that were made with it.
    overrides.retain(|node, _| Some(node.as_str()) != kind.from() || kind.at_call().is_some());
    let overridden = new_overrides.keys().cloned().collect();
    overrides.extend(new_overrides);

    if settings.gateway.is_none()
        && let Some(gateway) = &setup.options.gateway
    {
        settings.gateway = Some(opener.text(gateway)?);
    }
    settings.no_fallback |= setup.options.no_fallback;
    // An approval that was given in advance was for the earlier run's content.
    let mut answers = setup.options.starter.answers.clone();
    answers.retain(|_, answer| matches!(answer, Answer::Text(_)));

    let file = match (file, &info.workflow_path) {
        (Some(other), _) => WorkflowFile::Path(other),
        (None, Some(path)) if lost_file.is_some() => {
            WorkflowFile::Stored { path: path.clone(), snapshot: Box::new(snapshot), project }
        }
        (None, Some(path)) => WorkflowFile::Path(path.to_string_lossy().into_owned()),
        (None, None) => match info.source {
            Some(source) if info.is_of_a_command() => {
                complete_command(&state, &opener, &mut inputs.vars)?;
                WorkflowFile::OfCommand { text: snapshot.text, project, source }
            }
            Some(_) | None => WorkflowFile::Hello,
        },
    };
    let earlier = Some(EarlierRun { info, setup, state, kind, overridden });
    Ok(Inherited { file, overrides, structured_vars, answers, secrets: opener.found, earlier })
}

/// A resume must not go past a place at which a person wanted to be asked, or has said no.
pub(super) fn breakpoints_to_keep(earlier: &EarlierRun) -> BTreeSet<String> {
    if let RerunKind::Resume { .. } = earlier.kind {
        earlier.setup.options.starter.breakpoints.clone()
    } else {
        BTreeSet::new()
    }
}

/// Gives a recorded command what was piped into it.
fn complete_command(state: &RunState, opener: &Opener, vars: &mut Variables) -> Result<()> {
    if vars.get(COMMAND_VAR).is_none_or(String::is_empty) {
        let message = format!("Run '{}' was observed in a session, so there is no command to run again", state.id);
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint(format!("`binex replay {} --call call_000` sends one of its calls again", state.id)));
    }
    if !opener.given.contains_key(STDIN_VAR)
        && let Some(piped) = state.piped_input()
    {
        vars.insert(STDIN_VAR.into(), opener.content(piped)?.text().into_owned());
    }
    Ok(())
}

fn require_something_to_rerun(info: &RunInfo, state: &RunState, kind: &RerunKind) -> Result<()> {
    if info.is_trace() || (info.is_from_python_binex() && info.workflow_path.is_none()) {
        let message = format!("Run '{}' was imported, and has no workflow to run", info.name());
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    // A replay of one node completes with the nodes after it left out, and a resume then runs those.
    let is_whole = state.progress.status == RunStatus::Completed
        && !state.nodes.iter().any(|node| node.ending() == Some(&Ending::Skipped(Skip::NotSelected)));
    if is_whole && matches!(kind, RerunKind::Resume { from: None }) {
        return Err(Error::conflict(format!("Run '{}' is complete", info.id))
            .with_hint(format!("`binex replay {} --changed` runs what you have edited", info.id)));
    }
    Ok(())
}

/// Opens the earlier run's sealed text. A secret that the home's key cannot open is looked for in the new request.
struct Opener<'a> {
    reader: &'a RunReader,
    /// The `--var`s of the new request.
    given: Variables,
    env: Environment,
    /// The secrets that have been opened so far.
    found: Secrets,
}

impl Opener<'_> {
    fn text(&self, text: &SealedText) -> Result<String> {
        self.found.open_text(text, self.reader.store().key(), &|unopened| self.value_for(unopened)).map_err(cannot_open)
    }

    fn content(&self, payload: &Payload) -> Result<Json> {
        let store = self.reader.store();
        self.found
            .open(&store.contents().fetch(payload)?, store.key(), &|unopened| self.value_for(unopened))
            .map_err(cannot_open)
    }

    fn snapshot(&self, setup: &RunSetup) -> Result<Snapshot> {
        self.reader.opened_snapshot(setup, &self.found, &|unopened| self.value_for(unopened))?.map_err(cannot_open)
    }

    fn value_for(&self, unopened: &Unopened) -> Option<String> {
        match unopened.bare_name()?.strip_prefix("user.") {
            Some(name) => self.given.get(name).cloned(),
            None => self.env.0.get(&unopened.label).cloned(),
        }
    }
}

fn cannot_open(unopened: Unopened) -> Error {
    let remedy = match unopened.label.split_once('.') {
        Some(("user", name)) => format!("pass --var {name}=VALUE"),
        Some(_) => "pass --workflow FILE, with the key in it".to_owned(),
        None => "or pass the `--var` that holds it again".to_owned(),
    };
    Error::invalid(unopened.to_string()).with_hint(remedy)
}
