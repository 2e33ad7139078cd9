//! `binex scheduler`: adds, removes and lists the workflows that the daemon runs at set times.

use binex_proto::{Result, ScheduleRequest, ScheduledWorkflow, ServiceUnit};

use super::vars::Vars;
use crate::exit::Exit;
use crate::print::{self, brief, note, out, safe};
use crate::session::Session;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Have the daemon run a workflow at the times that its `schedule` names
    Add {
        file: String,
        /// Such as Europe/Paris [default: the workflow's own, else UTC]
        #[arg(long)]
        timezone: Option<String>,
        #[command(flatten)]
        vars: Vars,
    },
    /// The same for every workflow under a folder, now and later
    Start {
        #[arg(default_value = ".")]
        dir: String,
        /// Such as Europe/Paris [default: each workflow's own, else UTC]
        #[arg(long)]
        timezone: Option<String>,
        #[command(flatten)]
        vars: Vars,
    },
    /// Stop running a file or a folder that was added
    Remove { file: String },
    /// List every schedule, or the workflows under a folder that have one
    List { dir: Option<String> },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<Exit> {
    let mut daemon = session.daemon().await?;
    let caller = Some(session.caller.clone());
    let reply = match command {
        Command::Add { file: path, timezone, vars } | Command::Start { dir: path, timezone, vars } => {
            let added = daemon.add_schedule(ScheduleRequest { caller, path, timezone, vars: vars.to_map()? }).await?;
            if ServiceUnit::of(&session.home).is_none() {
                note!("Schedules fire while the daemon runs. `binex daemon install` starts it at each login.");
            }
            added
        }
        Command::Remove { file } => {
            daemon.remove_schedule(ScheduleRequest { caller, path: file, ..ScheduleRequest::default() }).await?
        }
        Command::List { dir } => {
            daemon
                .list_schedules(ScheduleRequest { caller, path: dir.unwrap_or_default(), ..ScheduleRequest::default() })
                .await?
        }
    };
    session.show(reply.into_inner().schedules.as_slice(), print_schedules);
    Ok(Exit::Success)
}

fn print_schedules(schedules: &[ScheduledWorkflow]) {
    if schedules.is_empty() {
        out!("Nothing is scheduled.");
        return;
    }
    print::table(&["WORKFLOW", "SCHEDULE", "NEXT", "LAST RUN", "SKIPPED", "FILE"], schedules.iter().map(row));
    for schedule in schedules {
        if let Some(problem) = &schedule.problem {
            note!("warning: {}: {}", safe(&schedule.path), safe(problem));
        }
        if let Some(run) = &schedule.blocked_by {
            note!("warning: {}: ticks are skipped until {run} ends", safe(&schedule.path));
            note!("hint: `binex status {run}` says what it needs, and `binex cancel {run}` ends it");
        }
    }
}

fn row(workflow: &ScheduledWorkflow) -> Vec<String> {
    let next_run = match workflow.next_run {
        Some(time) => print::local_time(time),
        None if workflow.active => "never".to_owned(),
        None => "not added".to_owned(),
    };
    vec![
        brief(&workflow.name, 40),
        format!("{} ({})", brief(&workflow.schedule, 40), workflow.timezone),
        next_run,
        workflow.last_run_id.clone().unwrap_or_default(),
        workflow.skipped_ticks.to_string(),
        brief(&workflow.path, 200),
    ]
}
