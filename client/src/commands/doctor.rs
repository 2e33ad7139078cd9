//! `binex doctor`: checks the installation. The daemon checks what it needs itself, and the client adds the service
//! and the MCP hosts.

use std::path::Path;

use binex_mcp_bridge::Host;
use binex_proto::{Check, Daemon, Empty, Result, ServiceUnit};
use clap::ValueEnum;
use console::style;

use crate::exit::Exit;
use crate::print::{out, safe};
use crate::session::Session;

pub(crate) async fn execute(session: &Session) -> Result<Exit> {
    let mut checks = match daemon_checks(session).await {
        Ok(checks) => checks,
        Err(error) => {
            let remedy = error.hint.as_deref().unwrap_or("see `binex daemon logs`");
            vec![Check::warning("daemon", error.message, remedy).required()]
        }
    };
    checks.extend(host_checks());
    session.show(checks.as_slice(), print_checks);
    let has_error = checks.iter().any(|check| check.status == "error");
    Ok(if has_error { Exit::Failure } else { Exit::Success })
}

fn print_checks(checks: &[Check]) {
    for check in checks {
        let mark = match check.status.as_str() {
            "ok" => style("✓").green(),
            "warning" => style("!").yellow(),
            _ => style("✗").red(),
        };
        let mut text = check.detail.clone();
        if let Some(remedy) = &check.remedy {
            text += &format!("\n→ {remedy}");
        }
        out!("{mark} {:<10}{}", check.name, safe(&text).replace('\n', "\n            "));
    }
}

async fn daemon_checks(session: &Session) -> Result<Vec<Check>> {
    let mut daemon = session.daemon().await?;
    let checkup = daemon.check_up(session.caller.clone()).await?.into_inner();
    let running = daemon.get_daemon(Empty {}).await?.into_inner();
    let mut checks = vec![check_service(&running, ServiceUnit::of(&session.home))];
    checks.extend(checkup.checks);
    Ok(checks)
}

/// Checks that the running daemon is the one that its service started, if the home has a service.
fn check_service(running: &Daemon, service: Option<ServiceUnit>) -> Check {
    let daemon = format!("binexd {}, pid {}", running.version, running.pid);
    let Some(unit) = service else { return Check::ok("daemon", format!("{daemon}, started on demand")).required() };
    match unit.pid() {
        Ok(pid) if pid == Some(running.pid) => Check::ok("daemon", format!("{daemon}, as {}", unit.name)).required(),
        Ok(_) => {
            let detail = format!("{daemon}, runs outside its service {}, so nothing would restart it", unit.name);
            Check::warning("daemon", detail, "`binex daemon restart`").required()
        }
        Err(error) => {
            let detail = format!("{daemon}, may be running outside its service: {}", error.message);
            Check::warning("daemon", detail, "run `binex doctor` in a login session, or `binex daemon uninstall`")
        }
    }
}

fn host_checks() -> Vec<Check> {
    let checks: Vec<_> = Host::value_variants().iter().filter_map(|&host| check_host(host)).collect();
    if checks.is_empty() {
        return vec![Check::ok("mcp", "no AI chat has Binex; `binex mcp install` adds it")];
    }
    checks
}

/// Returns `None` for a host with which Binex is not registered.
fn check_host(host: Host) -> Option<Check> {
    let install_command = format!("`binex mcp install {}`", host.to_possible_value()?.get_name());
    let entry = match host.registered() {
        Ok(Some(entry)) => entry,
        Ok(None) => return None,
        Err(error) => {
            return Some(Check::warning("mcp", error.message, format!("mend that file, and run {install_command}")));
        }
    };
    let program = entry["command"].as_str().unwrap_or("");
    if program.starts_with('/') && Path::new(program).is_file() {
        Some(Check::ok("mcp", format!("registered with {}", host.title())))
    } else {
        let detail = format!("{} starts `{program}`, which it may not find", host.title());
        Some(Check::warning("mcp", detail, install_command))
    }
}
