//! Gets a worker ready for a call: finds the target, clears what earlier calls have left, and imports the target.
//!
//! A reset makes a worker forget users' modules and keep its libraries, which is much faster than starting a process.
//! The worker is replaced if it cannot be reset, or if an import fails after a reset.

use super::failures::{failure_of, returned_value};
use super::frames::{Outcome, Raised, Request, Target};
use super::pool::Lease;
use super::registry::{self, Plugin, plugin_for};
use super::worker::Worker;
use crate::model::{Failure, FailureKind};
use crate::python_site::Site;
use crate::workflow::{PythonEntry, PythonSettings};

/// How an import ended, if the worker lived through it.
pub(super) enum Import {
    Loaded,
    Raised(Raised),
}

/// Finds what serves a node, and has the worker import it unless it already has.
pub(super) async fn load_target(lease: &mut Lease, site: &Site, settings: &PythonSettings) -> Result<Target, Failure> {
    let target = find_target(lease, site, settings).await?;
    match import(lease, site, &target).await? {
        Import::Loaded => Ok(target),
        Import::Raised(raised) => {
            let Failure { kind, message } = failure_of(&raised, FailureKind::Config, site);
            Err(Failure::new(kind, format!("cannot load it with {}: {message}", site.interpreter.display())))
        }
    }
}

async fn find_target(worker: &mut Worker, site: &Site, settings: &PythonSettings) -> Result<Target, Failure> {
    let plugin_class = match &settings.entry {
        PythonEntry::Handler => return Ok(Target { path: settings.target.clone(), uri: None }),
        PythonEntry::Inline(class) => class,
        PythonEntry::Installed => {
            let plugins = plugins_of(worker, site).await?;
            &plugin_for(&settings.scheme, plugins, site)?.path
        }
    };
    Ok(Target { path: plugin_class.clone(), uri: Some(settings.target.clone()) })
}

/// The bundled and installed plugins. Each worker is asked only once.
pub(super) async fn plugins_of<'a>(worker: &'a mut Worker, site: &Site) -> Result<&'a [Plugin], Failure> {
    if worker.plugins.is_none() {
        let outcome = worker.ask(&Request::Plugins {}).await?;
        let installed = returned_value(outcome, FailureKind::Config, site)?;
        worker.plugins = Some(registry::with_bundled(installed));
    }
    Ok(worker.plugins.as_deref().unwrap_or_default())
}

/// Has the worker import a target, free of all that another run has left.
pub(super) async fn import(lease: &mut Lease, site: &Site, target: &Target) -> Result<Import, Failure> {
    if needs_reset(lease, site, target) {
        reset_or_replace(lease, site).await?;
    }
    if lease.loaded.contains(target) {
        return Ok(Import::Loaded);
    }
    let mut outcome = lease.ask(&Request::Load { target }).await;
    let has_loaded = matches!(outcome, Ok(Outcome::Returned(_)));
    // Some modules can be imported only once in a process.
    if !has_loaded && lease.was_reset {
        lease.replace_worker(site)?;
        outcome = lease.ask(&Request::Load { target }).await;
    }
    match outcome? {
        Outcome::Returned(_) => {
            lease.loaded.insert(target.clone());
            Ok(Import::Loaded)
        }
        Outcome::Raised(raised) => Ok(Import::Raised(raised)),
    }
}

fn needs_reset(worker: &Worker, site: &Site, target: &Target) -> bool {
    let has_served_another_run = worker.used_by_run.is_some_and(|run| run != site.run);
    // A framework's object gathers state as it runs, so it is made anew for every call.
    let has_used_framework_object = registry::is_framework(target) && worker.called.contains(target);
    has_served_another_run || has_used_framework_object
}

async fn reset_or_replace(lease: &mut Lease, site: &Site) -> Result<(), Failure> {
    if let Ok(Outcome::Returned(could_reset)) = lease.ask(&Request::Reset {}).await
        && could_reset.raw() == "true"
    {
        lease.note_reset();
        return Ok(());
    }
    lease.replace_worker(site)
}
