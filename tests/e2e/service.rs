//! The daemon as a service. No service manager runs here, so a script stands in for `systemctl`.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;

use crate::harness::{Outcome, Runnable, World, assert_has, eventually};

const BINEX: &str = env!("CARGO_BIN_EXE_binex");
const BINEXD: &str = env!("CARGO_BIN_EXE_binexd");

#[test]
fn the_unit_and_the_agent_are_well_formed_with_any_home() {
    let world = World::new();
    let print = |manager| {
        world
            .command(&format!("daemon install --print --manager {manager}"))
            .env("BINEX_HOME", "/a b/100%&<\"é")
            .outcome()
            .exits(0)
            .stdout
    };
    world.write("binexd.service", &print("systemd"));
    let verified = world
        .program("systemd-analyze")
        .args(["--user", "verify", "./binexd.service"])
        .env("XDG_RUNTIME_DIR", &world.project)
        .outcome()
        .exits(0);
    assert!(!verified.stderr.contains("binexd"), "{verified:?}");
    let script = "import plistlib, sys; agent = plistlib.loads(sys.stdin.buffer.read()); print(agent['Program'], agent['EnvironmentVariables']['BINEX_HOME'])";
    assert_eq!(
        world.program("python3").args(["-c", script]).fed(&print("launchd")).exits(0).stdout,
        format!("{BINEXD} /a b/100%&<\"é\n")
    );
}

#[test]
fn readiness_is_told_once_the_socket_serves() {
    let world = World::new();
    let (path, mut message) = (world.project.join("notify"), [0; 64]);
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(std::time::Duration::from_secs(45))).unwrap();
    let daemon = world.program(BINEXD).env("NOTIFY_SOCKET", path).env("BINEX_LOG_FORMAT", "json").spawn().unwrap();
    let length = manager.recv(&mut message).unwrap();
    assert_eq!((message[..length].trim_ascii(), world.daemon_pid()), (&b"READY=1"[..], Some(daemon.id())));
    assert_has(
        &serde_json::from_str::<serde_json::Value>(&world.binex("daemon logs -n 1").stdout).unwrap()["message"],
        "is serving",
    );
    world.binex("daemon stop").exits(0);
    Outcome::of(daemon).exits(0);
}

/// Like systemd, it refuses a sixth start unless the count is reset. With the file `masked` it refuses every start.
const SYSTEMCTL: &str = r#"#!/bin/sh
echo "$2" >> told
case "$2" in
reset-failed) rm -f starts ;;
show) echo "MainPID=$(cat pid)" ;;
start)
    echo >> starts
    if [ -e masked ]; then echo "The unit is masked." >&2; exit 1; fi
    if [ "$(wc -l < starts)" -gt 5 ]; then echo start-limit-hit >&2; exit 1; fi
    BINEXD </dev/null >/dev/null 2>&1 &
    echo $! > pid
    until CLIENT daemon status; do :; done ;;
esac
"#;

/// `binex`, with that script as its `systemctl`.
fn under_a_manager(world: &World) -> impl Fn(&str) -> Outcome {
    world.write("bin/systemctl", &SYSTEMCTL.replace("BINEXD", BINEXD).replace("CLIENT", BINEX));
    std::fs::set_permissions(world.project.join("bin/systemctl"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", world.project.display(), std::env::var("PATH").unwrap());
    move |arguments| world.command(arguments).env("PATH", &path).outcome()
}

#[test]
fn quick_restarts_leave_the_service_running() {
    let world = World::new();
    let binex = under_a_manager(&world);
    binex("daemon install").exits(0);
    for _ in 0..7 {
        assert_eq!(binex("daemon restart --json").exits(0).json()["pid"].to_string(), world.read("pid").trim());
    }
    binex("doctor").exits(0).says(", as binexd-");
}

#[test]
fn a_service_that_does_not_start_fails_the_command_and_doctor_sees_a_daemon_outside_it() {
    let world = World::new();
    let binex = under_a_manager(&world);
    binex("daemon install").exits(0);
    world.write("masked", "");
    binex("daemon restart").exits(1).says("The unit is masked").says("binex daemon uninstall");
    binex("doctor").exits(1).says("could not start");
    assert_eq!(world.daemon_pid(), None);

    let by_hand = world.program(BINEXD).spawn().unwrap();
    eventually("it serves", || world.daemon_pid() == Some(by_hand.id()));
    binex("doctor").exits(1).says("runs outside its service");
    std::fs::remove_file(world.project.join("masked")).unwrap();
    binex("daemon restart").exits(0);
    binex("doctor").exits(0);
    Outcome::of(by_hand).exits(0);
}

#[test]
fn the_service_takes_over_and_clients_then_start_it() {
    let world = World::with("nodes: {a: {agent: human://input}}");
    let binex = under_a_manager(&world);
    binex("run w.yaml").exits(3);
    let first = world.daemon_pid();
    binex("daemon install").exits(0).says("Unfinished runs: 1");
    assert!(
        world.daemon_pid() != first && world.read("told").starts_with("daemon-reload\nenable\nreset-failed\nstart\n")
    );
    world.write("told", "");
    world.kill_daemon();
    binex("answer latest a hello").exits(0);
    binex("daemon uninstall").exits(0);
    binex("daemon restart").exits(0);
    assert_eq!(world.read("told"), "reset-failed\nstart\ndisable\n");
}

#[test]
fn doctor_gives_a_remedy_for_each_finding() {
    let world = World::with("nodes: {a: {agent: llm://gpt-4o}}");
    world.write("../user/.cursor/mcp.json", r#"{"mcpServers": {"binex": {"command": "/gone/binex"}}}"#);
    world.binex("doctor").exits(0).says("export OPENAI_API_KEY").says("`binex mcp install cursor`");
    world.write(".env", "NAME=\"open");
    world.binex("doctor").exits(0).says(".env:1: this line sets no usable variable");
    world.write("../home/config.yaml", "drain_seconds: soon");
    let checks = world.binex("doctor --json").exits(1).json();
    assert!(
        checks.as_array().unwrap().iter().all(|check| (check["status"] == "ok") == check["remedy"].is_null()),
        "{checks}"
    );
}

#[test]
fn completions_are_a_script_that_knows_the_commands() {
    let world = World::new();
    let script = world.binex("completions bash").exits(0).stdout
        + "COMP_WORDS=(binex sched); COMP_CWORD=1; _binex binex sched binex; echo $COMPREPLY";
    assert_eq!(world.program("bash").fed(&script).exits(0).stdout, "scheduler\n");
}

#[test]
fn what_only_python_binex_has_is_named() {
    let world = World::new();
    for command in ["dev --detach", "explore", "observe-demo", "bisect history x", "trace subtasks log"] {
        world.binex(command).exits(2).says("feature of Python Binex");
    }
}
