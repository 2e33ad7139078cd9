use binex_mcp_bridge::Host;
use binex_proto::{Check, Daemon, Empty, Error, Result, ServiceUnit};
use clap::ValueEnum;
use console::style;

use crate::print::{out, safe};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<u8> {
    let remedy = |error: Error, usual: &str| error.hint.unwrap_or(usual.to_owned());
    let mut checks = in_daemon(session).await.unwrap_or_else(|error| {
        vec![Check::warning("daemon", error.message.clone(), remedy(error, "see `binex daemon logs`")).required()]
    });
    let hosts: Vec<_> = Host::value_variants().iter().filter_map(|&host| check_host(host)).collect();
    checks.extend(if hosts.is_empty() {
        vec![Check::ok("mcp", "no AI chat has Binex; `binex mcp install` adds it")]
    } else {
        hosts
    });
    session.show(&checks, |checks| {
        for check in checks {
            let mark = match check.status.as_str() {
                "ok" => style("✓").green(),
                "warning" => style("!").yellow(),
                _ => style("✗").red(),
            };
            let remedy = check.remedy.as_ref().map_or(String::new(), |remedy| format!("\n→ {remedy}"));
            out!(
                "{mark} {:<10}{}",
                check.name,
                safe(&(check.detail.clone() + &remedy)).replace('\n', "\n            ")
            );
        }
    });
    Ok(checks.iter().any(|check| check.status == "error").into())
}

async fn in_daemon(session: &Session) -> Result<Vec<Check>> {
    let mut daemon = session.daemon().await?;
    let (found, running) =
        (daemon.check_up(session.caller.clone()).await?.into_inner(), daemon.get_daemon(Empty {}).await?.into_inner());
    Ok([vec![check_daemon(&running, ServiceUnit::of(&session.home))], found.checks].concat())
}

fn check_daemon(running: &Daemon, service: Option<ServiceUnit>) -> Check {
    let daemon = format!("binexd {}, pid {}", running.version, running.pid);
    let Some(unit) = service else { return Check::ok("daemon", format!("{daemon}, started on demand")).required() };
    match unit.pid() {
        Ok(pid) if pid == Some(running.pid) => Check::ok("daemon", format!("{daemon}, as {}", unit.name)).required(),
        Ok(_) => Check::warning(
            "daemon",
            format!("{daemon}, runs outside its service {}, so nothing would restart it", unit.name),
            "`binex daemon restart`",
        )
        .required(),
        Err(error) => Check::warning(
            "daemon",
            format!("{daemon}, may be running outside its service: {}", error.message),
            "run `binex doctor` in a login session, or `binex daemon uninstall`",
        ),
    }
}

fn check_host(host: Host) -> Option<Check> {
    let again = format!("`binex mcp install {}`", host.to_possible_value()?.get_name());
    Some(match host.registered().transpose()? {
        Err(error) => Check::warning("mcp", error.message, format!("mend that file, and run {again}")),
        Ok(entry) => match entry["command"].as_str().unwrap_or_default() {
            program if program.starts_with('/') && std::path::Path::new(program).is_file() => {
                Check::ok("mcp", format!("registered with {}", host.title()))
            }
            program => {
                Check::warning("mcp", format!("{} starts `{program}`, which it may not find", host.title()), again)
            }
        },
    })
}
