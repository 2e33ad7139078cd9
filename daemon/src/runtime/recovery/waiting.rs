//! A recovered run that cannot go on yet. It has no engine, and takes only the commands that can help or end it.

use std::sync::Arc;

use binex_proto::{Error, Result};

use super::reload::Reloader;
use crate::engine::{Cancel, Ledger, RESTORED};
use crate::model::{RunStatus, Timestamp};
use crate::runtime::mailbox::{Command, Message, RecoveryInputs};
use crate::runtime::run_task::{Exit, RunTask, idleness_of};
use crate::runtime::scope::Scope;
use crate::secrets::Secrets;
use crate::store::SyncOn;

pub(super) enum Waited {
    MayGoOn(Box<Scope>),
    /// The run was cancelled or put to sleep, or the daemon is stopping.
    Exit(Exit),
}

#[expect(clippy::too_many_lines, reason = "it has one short arm for each command")]
pub(super) async fn until_it_may_go_on(
    task: &mut RunTask,
    ledger: &mut Ledger,
    reloader: &Arc<Reloader>,
    inputs: RecoveryInputs,
) -> Result<Waited> {
    let mut scope = reload(task, ledger, reloader, inputs.clone()).await;
    let shutdown = task.shared.shutdown.clone();
    // The run above one that is cancelled has moved on, and will not adopt it.
    let mut needs_adoption = task.run.info().parent.is_some() && !ledger.state().is_cancelling;
    let mut signals = Vec::new();
    let mut has_refused_a_cancel = false;
    loop {
        let obstacle = obstacle_to(&scope, ledger);
        match &obstacle {
            Some(obstacle) => mark_interrupted(task, ledger, reloader, obstacle).await,
            None if needs_adoption => {}
            None => {
                for signal in signals {
                    task.run.send(signal);
                }
                return Ok(Waited::MayGoOn(Box::new(scope?)));
            }
        }
        task.commit(ledger, SyncOn::WriterThread).await?;

        let inputs = scope.as_ref().map_or_else(|_| inputs.clone(), Scope::recovery_inputs);
        let next_message = task.next_message(Some(idleness_of(ledger.state(), inputs)));
        let (command, acknowledge) = match shutdown.unless_begun(next_message).await {
            Some(Some(Message::Command(command, acknowledge))) => (command, acknowledge),
            // It was meant for the task before this one, and the engine will find again what it said.
            Some(Some(_)) => continue,
            Some(None) => return Ok(Waited::Exit(Exit::Asleep)),
            None => return Ok(Waited::Exit(Exit::Done)),
        };
        let outcome = match *command {
            Command::Cancel(_) if obstacle.is_none() && ledger.has_work_after_cancel() => {
                ledger.cancel_but_for_cleanup(Timestamp::now());
                needs_adoption = false;
                Ok(())
            }
            signal @ Command::Signal { .. } if obstacle.is_none() => {
                signals.push(Message::Command(Box::new(signal), acknowledge));
                continue;
            }
            Command::Cancel(Cancel::ByPerson) if !has_refused_a_cancel && ledger.has_work_after_cancel() => {
                has_refused_a_cancel = true;
                Err(cannot_clean_up(obstacle))
            }
            Command::Cancel(_) => {
                ledger.cancel(Timestamp::now());
                task.reply_after_commit(acknowledge, Ok(()));
                task.commit(ledger, SyncOn::WriterThread).await?;
                return Ok(Waited::Exit(Exit::Done));
            }
            Command::Supply(inputs) => {
                if scope.is_err() {
                    scope = reload(task, ledger, reloader, inputs).await;
                }
                if let Err(error) = &scope { Err(error.clone()) } else { Ok(()) }
            }
            Command::Adopt => {
                needs_adoption = false;
                ledger.resume_after_restore(Timestamp::now());
                Ok(())
            }
            Command::Release if scope.is_ok() && !needs_adoption => {
                ledger.resume_after_restore(Timestamp::now());
                // The release is also meant for the nodes that the engine is about to hold, so the driver gets it too.
                task.run.send(Message::Command(Box::new(Command::Release), acknowledge));
                continue;
            }
            Command::Inspect(read) => {
                read(ledger.state());
                Ok(())
            }
            Command::Answer { .. } | Command::Signal { .. } | Command::Release => {
                Err(obstacle.unwrap_or_else(|| Error::conflict("it waits for the run that it is a node of")))
            }
        };
        task.reply_after_commit(acknowledge, outcome);
    }
}

fn cannot_clean_up(obstacle: Option<Error>) -> Error {
    let cause = obstacle.map(|obstacle| obstacle.message).unwrap_or_default();
    Error::conflict(format!("its nodes with `run: always` cannot run: {cause}"))
        .with_hint("mend that and cancel it again; a second cancel as it is ends the run without them")
}

async fn reload(
    task: &mut RunTask,
    ledger: &Ledger,
    reloader: &Arc<Reloader>,
    inputs: RecoveryInputs,
) -> Result<Scope> {
    let reloaded = reloader.reload(task.run.clone(), ledger.state(), inputs).await?;
    task.setup = reloaded.new_setup;
    Ok(reloaded.scope)
}

/// What a person must do something about before the run can go on.
fn obstacle_to(scope: &Result<Scope>, ledger: &Ledger) -> Option<Error> {
    if let Err(error) = scope {
        return Some(error.clone());
    }
    if !ledger.state().is_restored {
        return None;
    }
    let run = ledger.state().id;
    Some(
        Error::conflict(RESTORED)
            .with_hint(format!("`binex resume {run}` carries on, and `binex cancel {run}` ends it")),
    )
}

async fn mark_interrupted(task: &mut RunTask, ledger: &mut Ledger, reloader: &Arc<Reloader>, obstacle: &Error) {
    if task.webhook.is_none() {
        task.webhook = reloader.stored_webhook(task.run.info().id, task.shared.webhooks.clone()).await.map(Arc::new);
    }
    // Loading has already hidden the run's own secrets in the message.
    let reason = Secrets::default().hide(&obstacle.message);
    ledger.set_status(Timestamp::now(), RunStatus::Interrupted, Some(reason));
}
