//! From a `RunSpec` to a run that lacks only its task. This blocks, and checks the workflow and all that it needs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use binex_proto::{Caller, Diagnostic, Error, Result};

use super::inherit::{Inherited, breakpoints_to_keep, inherit};
use super::loading::{InputPaths, LoadFor, LoadRequest, ValidWorkflow, WorkflowFile, WorkflowLoader, project_around};
use super::lockfile::{Lock, lockfile_path};
use super::setup::{Sources, setup_of};
use super::{answers, call_fork, forking, imported, previous};
use crate::adapters::{GATEWAY_KEY, GatewayUse, Resources};
use crate::engine::Ledger;
use crate::model::{
    Answerer, Answers, BinaryEnvelope, Frozen, IndexRange, Json, KeyedRequest, Mode, Nesting, RunId, RunInfo,
    RunOptions, RunSetup, RunSource, RunState, SpecIndex, Starter, Timestamp, WorkspaceStart,
};
use crate::project::Variables;
use crate::runtime::live_run::ParentNode;
use crate::runtime::live_runs::ReservedId;
use crate::runtime::scope::Scope;
use crate::runtime::shared::Shared;
use crate::runtime::spec::{Inputs, Origin, RunSpec, Source};
use crate::store::{Lease, Store};
use crate::workflow::{Agent, Node, Workflow, WorkspaceSource, target_url};

pub(super) struct NewRun {
    pub(super) id: ReservedId,
    /// For the content that its setup names.
    pub(super) lease: Lease,
    pub(super) info: RunInfo,
    pub(super) setup: RunSetup,
    pub(super) scope: Scope,
    /// The run's starting state.
    pub(super) ledger: Ledger,
    pub(super) parent_node: Option<Arc<dyn ParentNode>>,
    pub(super) warnings: Vec<Diagnostic>,
    pub(super) unused_vars: Vec<String>,
}

pub(super) fn prepare(
    shared: &Shared,
    loader: &WorkflowLoader,
    mut spec: RunSpec,
    request: Option<KeyedRequest>,
) -> Result<NewRun> {
    let store = &*shared.store;
    let mut inherited = match std::mem::replace(&mut spec.source, Source::Hello) {
        Source::Hello => Inherited::nothing(WorkflowFile::Hello),
        Source::File(path) => Inherited::nothing(WorkflowFile::Path(path)),
        Source::Command(command) => {
            spec.inputs.vars = command.vars();
            let source = if command.observed_block.is_some() { RunSource::Observe } else { RunSource::Record };
            let project = project_around(&spec.inputs.caller.cwd);
            Inherited::nothing(WorkflowFile::OfCommand { text: command.workflow_text(), project, source })
        }
        Source::Rerun(rerun) => inherit(&shared.reader, loader, rerun, &mut spec.inputs, &mut spec.settings)?,
    };
    let earlier = inherited.earlier.take();
    let source = if let WorkflowFile::OfCommand { source, .. } = inherited.file { Some(source) } else { None };
    let lockfile = check_lockfile(loader, &spec, &inherited.file)?;
    let mut vars = spec.inputs.by_name.clone();
    vars.append(&mut spec.inputs.vars);

    let mut loaded = load(loader, &spec, inherited, &vars)?;
    let lease = store.contents().lease();
    let mut options = options_of(&spec, &mut loaded, lockfile, request, store)?;
    options.starter.breakpoints.extend(earlier.iter().flat_map(breakpoints_to_keep));
    if let Origin::A2aCaller { message, .. } = &spec.origin {
        options.starter.a2a_message = Some(lease.keep(loaded.valid.resources.secrets.seal(message, store.key()))?);
    }
    let ValidWorkflow { workflow, resources, path, snapshot, variables, inputs, .. } = loaded.valid;
    vars.extend(inputs.read_from_files);
    for bytes in &inputs.binaries {
        store.blobs().put_file(bytes, |bytes| resources.secrets.seal_file(bytes, store.key()))?;
    }
    let mut scope = Scope::new(workflow, resources, RunOptions { mode: spec.mode, ..options });
    freeze_nested_workflows(&mut scope);

    let id = shared.live.reserve_id(RunId::random());
    let mut info = info_of(id.id(), &scope, path, &spec.origin, &spec.inputs.caller);
    info.source = info.source.or(source);
    let mut ledger = plan(&info, &scope, store);
    previous::note(&shared.reader, &scope.workflow, &info, earlier.as_ref().map(|it| &it.state), &mut ledger, &lease)?;
    if let Some(mut earlier) = earlier {
        if earlier.info.is_from_python_binex() {
            imported::fingerprint_nodes(&shared.reader, &mut earlier, &scope, ledger.state())?;
        }
        let at_call = call_fork::prepare(&shared.reader, &mut earlier, &scope, &lease)?;
        forking::fork(&earlier, at_call, &mut ledger, &mut scope, &mut info)?;
    }
    let parent_node = if let Origin::Node(parent) = spec.origin { Some(parent.node) } else { None };
    require_prices(&scope, ledger.state(), parent_node.as_deref())?;

    let (setup, workflow_hash) =
        setup_of(&scope, Sources { snapshot: &snapshot, vars: &vars, variables }, store, &lease)?;
    info.workflow_hash = workflow_hash;
    Ok(NewRun {
        id,
        lease,
        info,
        setup,
        scope,
        ledger,
        parent_node,
        warnings: loaded.warnings,
        unused_vars: loaded.unused_vars,
    })
}

/// The lockfile that the workflow has been found to match, if the start asks for one.
fn check_lockfile(loader: &WorkflowLoader, spec: &RunSpec, file: &WorkflowFile) -> Result<Option<PathBuf>> {
    let Some(name) = &spec.settings.lockfile else { return Ok(None) };
    let workflow = match file {
        WorkflowFile::Hello | WorkflowFile::OfCommand { .. } => "",
        WorkflowFile::Path(path) => path,
        WorkflowFile::Stored { path, .. } | WorkflowFile::Unsaved { path, .. } => path.to_str().unwrap_or_default(),
    };
    let lockfile = lockfile_path(name, &spec.inputs.caller);
    Lock::of(loader, workflow, &spec.inputs.caller)?.require_no_drift(&lockfile)?;
    Ok(Some(lockfile))
}

/// A workflow that is fit to run, with its gateway and all the secrets that it may meet.
struct LoadedToRun {
    valid: ValidWorkflow,
    inherited_answers: Answers,
    /// The texts of the answers that were given by name, by node id.
    answers_by_name: Variables,
    warnings: Vec<Diagnostic>,
    unused_vars: Vec<String>,
}

fn load(loader: &WorkflowLoader, spec: &RunSpec, inherited: Inherited, vars: &Variables) -> Result<LoadedToRun> {
    let Inherited { file, overrides, mut structured_vars, answers: inherited_answers, secrets, .. } = inherited;
    let purpose = if spec.mode.is_play_back() {
        LoadFor::PlayBack
    } else if spec.settings.gateway.is_some() {
        LoadFor::RunWithOtherGateway
    } else {
        LoadFor::Run
    };
    if let Origin::Node(parent) = &spec.origin {
        structured_vars.extend(parent.structured_vars.iter().cloned());
    }
    if let Origin::A2aCaller { .. } | Origin::Webhook = spec.origin {
        refuse_stored_files(vars)?;
    }
    let input_paths = match spec.origin {
        Origin::Client { .. } => InputPaths::FromCaller,
        Origin::Schedule | Origin::Evaluation { .. } => InputPaths::FromWorkflow,
        Origin::A2aCaller { .. } | Origin::Webhook | Origin::Node(_) => InputPaths::Refused,
    };
    let mut file = loader.load(LoadRequest {
        file,
        purpose,
        caller: &spec.inputs.caller,
        vars,
        input_paths,
        overrides,
        structured_vars,
    })?;
    let by_name = match &file.loaded.workflow {
        Some(workflow) => answers::find_by_name(workflow, &spec.inputs.by_name),
        None => answers::AnswersByName::default(),
    };
    // A value that answers a question has a use, though no `${user.*}` names it.
    file.loaded.unused_vars.retain(|name| !by_name.names.contains(name));
    let warnings = file.diagnostics();
    let unused_vars = file.loaded.unused_vars.clone();
    let mut valid = file.into_valid()?;

    if purpose != LoadFor::PlayBack && valid.workflow.has_python() {
        valid.resources.python_site().map_err(|failure| Error::invalid(failure.message))?;
    }
    if let Mode::PlayBack(recordings) = &spec.mode {
        // A program cannot make its client without a key. With the real one, a call that Binex does not see would be paid for.
        for name in recordings.values().flatten().flat_map(|recording| &recording.tape).flat_map(|tape| &tape.keys) {
            valid.resources.env.0.insert(name.clone(), "none-is-needed-offline".into());
        }
    }
    loader.attach_gateway(&mut valid)?;
    if let Origin::Node(parent) = &spec.origin {
        valid.resources.secrets.add_all(&parent.secrets);
    }
    valid.resources.secrets.add_all(&secrets);
    if let Some(written) = &spec.settings.gateway {
        let url = gateway_url(written)?;
        valid.variables.insert(GATEWAY_KEY.to_owned());
        valid.resources.secrets.add_shapes_in("--gateway", &url);
        valid.resources.gateway = GatewayUse::External(url);
    }
    Ok(LoadedToRun { valid, inherited_answers, answers_by_name: by_name.texts, warnings, unused_vars })
}

pub(crate) fn gateway_url(written: &str) -> Result<String> {
    match target_url(written.trim()) {
        Some(url) if url.starts_with("http") && reqwest::Url::parse(&url).is_ok() => Ok(url),
        Some(_) | None => {
            Err(Error::invalid(format!("`{written}` is not a gateway's address"))
                .with_hint("write it as http://host:port"))
        }
    }
}

/// All the options but the mode, which may be large and is moved in by the caller.
fn options_of(
    spec: &RunSpec,
    loaded: &mut LoadedToRun,
    lockfile: Option<PathBuf>,
    request: Option<KeyedRequest>,
    store: &Store,
) -> Result<RunOptions> {
    let answers = answers_of(spec, loaded, store)?;
    let ValidWorkflow { workflow, resources, .. } = &loaded.valid;
    let mut options = RunOptions {
        stream: spec.settings.stream,
        no_fallback: spec.settings.no_fallback || resources.env.setting("BINEX_NO_FALLBACK").is_some(),
        branches_threads: matches!(spec.origin, Origin::Evaluation { .. }),
        starter: Starter {
            answers,
            request,
            breakpoints: breakpoints_of(spec, workflow)?,
            ..starter_of(&spec.origin, resources)
        },
        workspace: WorkspaceStart { folder: workspace_folder(workflow, resources, &spec.inputs)?, earlier: None },
        ..RunOptions::default()
    };
    if let GatewayUse::External(url) = &resources.gateway {
        options.gateway = Some(resources.secrets.seal_text(url, store.key()));
    }
    let mut is_frozen = lockfile.is_some();
    if let Origin::Node(parent) = &spec.origin {
        is_frozen |= parent.is_frozen;
        options.branches_threads = parent.branches_threads;
        options.nesting = Nesting {
            callers: parent.callers.clone(),
            outer_passes: parent.outer_passes.clone(),
            ..Nesting::default()
        };
    }
    if is_frozen {
        options.frozen = Some(Frozen { lockfile, nested: std::collections::BTreeMap::new() });
    }
    Ok(options)
}

/// A Python node opens the path in a binary artifact, so a stranger must not be able to make one up.
fn refuse_stored_files(vars: &Variables) -> Result<()> {
    match vars.iter().find(|(_, value)| !BinaryEnvelope::all_in(&Json::or_text((*value).clone())).is_empty()) {
        Some((name, _)) => Err(Error::invalid(format!("`{name}` describes a stored file; send the content itself"))),
        None => Ok(()),
    }
}

/// A name that is no node's would let the run go past the place at which it was meant to stop.
fn breakpoints_of(spec: &RunSpec, workflow: &Workflow) -> Result<BTreeSet<String>> {
    let ids =
        || workflow.nodes.iter().flat_map(|node| [Some(&node.id), node.pattern.as_ref().map(|it| &it.id)]).flatten();
    if let Some(unknown) = spec.settings.breakpoints.iter().find(|&name| !ids().any(|id| id == name)) {
        let nearest = crate::document::nearest(unknown, ids().map(String::as_str));
        let hint = nearest.map(|nearest| format!("did you mean `{nearest}`?"));
        return Err(Error { hint, ..Error::invalid(format!("there is no node `{unknown}` to stop at")) });
    }
    Ok(spec.settings.breakpoints.clone())
}

/// Those given for this run win over those given by name, and both over those of an earlier run.
fn answers_of(spec: &RunSpec, loaded: &mut LoadedToRun, store: &Store) -> Result<Answers> {
    let ValidWorkflow { workflow, resources, .. } = &loaded.valid;
    let mut texts = std::mem::take(&mut loaded.answers_by_name);
    if let Origin::Evaluation { .. } = spec.origin {
        answers::require_answers_to_certain_questions(workflow, &texts)?;
    }
    texts.extend(spec.inputs.answers.clone());
    let mut sealed = std::mem::take(&mut loaded.inherited_answers);
    for (id, answer) in answers::parse_all(workflow, texts)? {
        sealed.insert(id, answer.map(|text| resources.secrets.seal_text(text, store.key())));
    }
    Ok(sealed)
}

fn starter_of(origin: &Origin, resources: &Resources) -> Starter {
    let at_client = |name| answers::answerer(&resources.env.0, name);
    match origin {
        Origin::Client { name, is_attended } => Starter {
            who: at_client(name.as_deref().unwrap_or("script")),
            is_attended: *is_attended,
            ..Starter::default()
        },
        Origin::Schedule | Origin::Webhook | Origin::Evaluation { .. } => {
            Starter { who: at_client("script"), ..Starter::default() }
        }
        Origin::A2aCaller { name, context, .. } => {
            Starter { who: Answerer::a2a_caller(name), a2a_context: context.clone(), ..Starter::default() }
        }
        Origin::Node(parent) => {
            Starter { who: parent.started_by.clone(), is_attended: parent.is_attended, ..Starter::default() }
        }
    }
}

/// The workspace's folder: beside the workflow, or else in the caller's directory. What is neither may be a git address.
fn workspace_folder(workflow: &Workflow, resources: &Resources, inputs: &Inputs) -> Result<Option<PathBuf>> {
    let (path, may_be_an_address) = match &workflow.workspace {
        Some(WorkspaceSource::Copy(path)) => (path, false),
        Some(WorkspaceSource::Git { path, .. }) => (path, path.contains(':')),
        Some(WorkspaceSource::Empty) | None => return Ok(None),
    };
    for base in [&resources.project.folder, Path::new(&inputs.caller.cwd)] {
        let folder = base.join(path);
        if folder.is_absolute() && folder.is_dir() {
            return Ok(folder.canonicalize().ok());
        }
    }
    if may_be_an_address {
        return Ok(None);
    }
    Err(Error::invalid(format!("the workspace's folder `{}` does not exist", resources.quote(path)))
        .with_hint("a relative path starts at the workflow's folder"))
}

/// In a frozen run, notes what the workflow of each `workflow://` node is now, so that a later edit is seen.
fn freeze_nested_workflows(scope: &mut Scope) {
    let Some(mut frozen) = scope.options.frozen.take() else { return };
    for node in &scope.workflow.nodes {
        if let Some(nested) = scope.nested_of(node) {
            frozen.nested.insert(node.id.clone(), nested.fingerprint_with_code());
        }
    }
    scope.options.frozen = Some(frozen);
}

fn info_of(id: RunId, scope: &Scope, path: Option<PathBuf>, origin: &Origin, caller: &Caller) -> RunInfo {
    let Resources { project, secrets, .. } = &*scope.resources;
    let mut info = RunInfo::new(id, secrets.hide(&scope.workflow.name), project.root.clone(), Timestamp::now());
    info.workflow_path = path;
    info.names_output = scope.workflow.nodes.last().is_some_and(|last| matches!(last.agent, Agent::Output));
    info.budget = scope.workflow.budget.map(|budget| budget.max_cost);
    let is_called_from_elsewhere = !caller.cwd.is_empty() && project.folder.as_os_str() != caller.cwd.as_str();
    if is_called_from_elsewhere {
        info.started_from = project_around(&caller.cwd).root;
    }
    match origin {
        Origin::Client { .. } | Origin::A2aCaller { .. } => {}
        Origin::Webhook => info.source = Some(RunSource::Webhook),
        Origin::Schedule => info.source = Some(RunSource::Schedule),
        Origin::Evaluation { suite, case } => info.eval = Some((suite.clone(), case.clone())),
        Origin::Node(parent) => info.parent = Some(parent.id),
    }
    info
}

fn plan(info: &RunInfo, scope: &Scope, store: &Store) -> Ledger {
    let secrets = &scope.resources.secrets;
    let definition_of = |node: &Node| {
        let mut definition = scope.definition_of(node);
        definition.secrets = Workflow::parts_with_secrets(node, secrets).map(|parts| store.fingerprint(parts.raw()));
        definition
    };
    Ledger::plan(info.id, &scope.workflow, secrets, definition_of, info.started_at)
}

/// A budget that stops cannot count a model without a price, and must not find that out by spending.
fn require_prices(scope: &Scope, state: &RunState, parent: Option<&dyn ParentNode>) -> Result<()> {
    if matches!(scope.options.mode, Mode::CacheOnly | Mode::PlayBack(_)) {
        return Ok(());
    }
    let is_under_outer_budget = parent.is_some_and(ParentNode::is_under_budget);
    let may_have_budget = scope.workflow.budget.is_some()
        || scope.workflow.nodes.iter().any(|node| node.budget.is_some() || matches!(node.agent, Agent::Child(_)));
    if !is_under_outer_budget && !may_have_budget {
        return Ok(());
    }
    let unpriced = scope.unpriced_models(|spec| may_run(state, spec));
    let Some(model) = (if is_under_outer_budget { unpriced.any } else { unpriced.under_a_budget }) else {
        return Ok(());
    };
    let message =
        format!("a budget cannot count calls to {model}, whose price is unknown; add it to `prices` in config.yaml");
    Err(Error::invalid(message).with_hint(format!(
        "write `prices: {{{model}: {{input: 0.5, output: 1.5}}}}`, in US dollars per million tokens"
    )))
}

/// Whether the node or one of its workers has not ended, or is in a loop that may bring it round again.
fn may_run(state: &RunState, spec: SpecIndex) -> bool {
    let node = &state.nodes[spec.in_run()];
    !node.has_ended() || node.pass > 0 || node.workers.indexes().any(|worker| !state.nodes[worker].has_ended())
}
