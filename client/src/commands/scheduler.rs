use binex_proto::{Result, ScheduleList, ScheduleRequest, ScheduledWorkflow};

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
    },
    /// The same for every workflow under a folder, now and later
    Start {
        #[arg(default_value = ".")]
        dir: String,
        /// Such as Europe/Paris [default: each workflow's own, else UTC]
        #[arg(long)]
        timezone: Option<String>,
    },
    /// Stop running a file or a folder that was added
    Remove { file: String },
    /// List every schedule, or the workflows under a folder that have one
    List { dir: Option<String> },
}

pub(crate) async fn execute(session: &Session, command: Command) -> Result<u8> {
    let request = |path, timezone| ScheduleRequest { caller: Some(session.caller.clone()), path, timezone };
    let mut daemon = session.daemon().await?;
    let ScheduleList { schedules } = match command {
        Command::Add { file: path, timezone } | Command::Start { dir: path, timezone } => {
            let added = daemon.add_schedule(request(path, timezone)).await?;
            if binex_proto::ServiceUnit::of(&session.home).is_none() {
                note!("Schedules fire while the daemon runs. `binex daemon install` starts it at each login.");
            }
            added
        }
        Command::Remove { file } => daemon.remove_schedule(request(file, None)).await?,
        Command::List { dir } => daemon.list_schedules(request(dir.unwrap_or_default(), None)).await?,
    }
    .into_inner();
    session.show(&schedules, |schedules| {
        if schedules.is_empty() {
            return out!("Nothing is scheduled.");
        }
        let row = |it: &ScheduledWorkflow| {
            let next = it.next_run.map_or(if it.active { "never" } else { "not added" }.into(), print::local_time);
            let when = format!("{} ({})", brief(&it.schedule, 40), it.timezone);
            vec![
                brief(&it.name, 40),
                when,
                next,
                it.last_run_id.clone().unwrap_or_default(),
                it.skipped_ticks.to_string(),
                brief(&it.path, 200),
            ]
        };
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
    });
    Ok(0)
}
