//! Starting, stopping and reaching the daemon.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Mock, Outcome, Runnable, World, assert_has, eventually, signal};

#[test]
fn twenty_clients_at_once_share_one_daemon() {
    let world = World::new();
    let clients: Vec<_> = (0..20).map(|_| world.command("hello").spawn().unwrap()).collect();
    for client in clients {
        Outcome::of(client).exits(0);
    }
    assert_eq!(world.json("runs --status completed -n 50").as_array().unwrap().len(), 20);
    let log = std::fs::read_to_string(world.home.join("binexd.log")).unwrap();
    assert_eq!((log.lines().count(), log.contains("is serving")), (1, true), "{log}");
}

#[test]
fn start_status_and_stop() {
    let world = World::new();
    world.binex("daemon status").exits(1).says("not running");
    let started = world.json("daemon start");
    assert_eq!((&started["version"], &started["pid"]), (&json!(env!("CARGO_PKG_VERSION")), &json!(world.daemon_pid())));
    let mode = |name| world.home.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(""), mode("binexd.sock"), mode("token")], [0o700, 0o600, 0o600]);
    world.program(env!("CARGO_BIN_EXE_binexd")).outcome().exits(1).says("another binexd is using");
    world.binex("daemon stop").exits(0);
    assert_eq!(world.daemon_pid(), None);
}

/// A daemon in the foreground, with a call in flight that never ends.
fn busy_daemon(agent: &Mock) -> (World, std::process::Child) {
    let world = World::with(&format!("nodes: {{held: {{agent: 'a2a://{}'}}}}", agent.url));
    world.write("../home/config.yaml", "drain_seconds: 600");
    let daemon = world.program(env!("CARGO_BIN_EXE_binexd")).spawn().unwrap();
    eventually("it serves", || world.daemon_pid().is_some());
    world.detach();
    agent.await_call("held");
    (world, daemon)
}

#[test]
fn a_daemon_ends_when_its_home_or_its_store_is_deleted() {
    for part in ["", "store"] {
        let agent = Mock::agent();
        let (world, daemon) = busy_daemon(&agent);
        signal(daemon.id(), Signal::STOP);
        std::fs::remove_dir_all(world.home.join(part)).unwrap();
        signal(daemon.id(), Signal::CONT);
        Outcome::of(daemon).exits(3).says("deleted, moved or replaced");
        assert!(!world.home.join(part).exists());
    }
}

#[test]
fn a_daemon_whose_home_is_moved_leaves_the_next_one_alone_and_its_runs_carry_on() {
    let agent = Mock::agent();
    let (mut world, first) = busy_daemon(&agent);
    // So that the second daemon is serving before the first one looks.
    signal(first.id(), Signal::STOP);
    let moved = world.home.with_file_name("moved");
    std::fs::rename(&world.home, &moved).unwrap();
    let second = world.json("daemon start")["pid"].clone();
    signal(first.id(), Signal::CONT);
    Outcome::of(first).exits(3);
    assert_eq!(world.json("daemon stop")["pid"], second);

    world.home = moved;
    agent.release();
    assert_eq!(world.json("wait latest")["status"], "completed");
}

#[test]
fn a_daemon_whose_socket_is_deleted_finishes_its_calls_and_makes_way() {
    let agent = Mock::agent();
    let (world, daemon) = busy_daemon(&agent);
    std::fs::remove_file(world.home.join("binexd.sock")).unwrap();
    eventually("it drains", || world.read("../home/binexd.log").contains("draining"));
    agent.release();
    Outcome::of(daemon).exits(1).says("has been removed");
    assert_eq!((&world.json("wait latest")["status"], agent.skills().len()), (&json!("completed"), 1));
}

#[test]
fn a_dotenv_may_be_a_shell_script_and_a_lost_variable_is_told() {
    let agent = Mock::agent();
    let world = World::with(&format!("nodes: {{a: {{agent: 'a2a://{}', inputs: {{x: '${{env.DATA}}'}}}}}}", agent.url));
    world.write(".env", "\u{feff}set -a\r\nNAME # note\r\nDATA=${HOME}/data\r\nset +a\r\n");
    assert!(!world.binex("run w.yaml").exits(0).stderr.contains(".env"));
    // A run with no shell, as from a schedule, knows HOME too.
    let request = json!({"path": world.project.join("w.yaml"), "wait": true});
    world.socket_client().post("http://localhost/v1/runs").json(&request).send().unwrap();
    let given: Vec<_> = agent.seen_at("/execute").iter().map(|call| call.body["inputs"]["x"].clone()).collect();
    assert_eq!(given, vec![json!(world.home.with_file_name("user/data")); 2]);

    world.write(".env", "DATA=1\nMY_KEY: hunter2-hunter2");
    for command in ["doctor", "validate w.yaml", "run w.yaml"] {
        let told = world.binex(command).exits(0).says(".env:2: this line sets no usable variable");
        assert!(!told.shown().contains("hunter2"));
    }
}

#[test]
fn a_home_too_deep_for_a_socket_path_works() {
    let mut world = World::new();
    world.home = world.home.join("deep".repeat(40));
    world.binex("hello").exits(0);
}

#[test]
fn a_daemon_that_cannot_start_says_why() {
    let world = World::new();
    world.write("../home/store/format", "99");
    world.binex("hello").exits(1).says("it has format 99");
}

#[test]
fn http_starts_runs_with_the_projects_variables() {
    let agent = Mock::agent();
    let world = World::with(
        "nodes:\n  a: {agent: 'a2a://${env.AGENT}', inputs: {n: '${user.n}'}}\n  b: {agent: human://input}",
    );
    world.write(".env", &format!("AGENT={}", agent.url));
    let http = world.socket_client();
    let post = |body: Value| {
        let response = http.post("http://localhost/v1/runs").json(&body).send().unwrap();
        (response.status().as_u16(), response.json::<Value>().unwrap())
    };
    let (status, run) = post(json!({"path": "w.yaml", "cwd": world.project, "vars": {"n": 3}, "wait": true}));
    assert_eq!((status, &run["status"], &run["questions"][0]["node"]), (200, &json!("waiting"), &json!("b")));
    assert_eq!(run, world.json("status latest"));
    assert_eq!(agent.seen_at("/execute")[0].body["inputs"], json!({"n": "3"}));

    let (status, refusal) = post(json!({"path": world.project.join("w.yaml")}));
    assert_eq!((status, &refusal["code"]), (400, &json!("invalid_input")));
    assert_has(&refusal["error"], "`${user.n}` is not set");
    assert_eq!(
        [post(json!({"path": "/no/such.yaml"})).0, post(json!({"path": "w.yaml"})).0, post(json!({"pth": ""})).0],
        [404, 400, 400]
    );
    assert_eq!(http.get("http://localhost/nothing").send().unwrap().status(), 404);
}

#[test]
fn the_port_needs_the_token_and_our_own_host_and_origin() {
    let world = World::with("nodes:\n  a: {agent: local://echo}");
    let url = world.json("daemon start")["http_url"].as_str().unwrap().to_owned();
    let token = std::fs::read_to_string(world.home.join("token")).unwrap();
    let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let post = || http.post(format!("{url}/v1/runs")).json(&json!({"path": world.project.join("w.yaml")}));
    let statuses = [
        http.get(format!("{url}/healthz")),
        post(),
        post().bearer_auth("wrong"),
        post().bearer_auth(&token).header("host", "rebound.example"),
        post().bearer_auth(&token).header("origin", "http://127.0.0.1:1"),
        post().bearer_auth(&token).header("origin", &url),
    ];
    assert_eq!(statuses.map(|request| request.send().unwrap().status().as_u16()), [200, 401, 401, 403, 403, 200]);
    assert_eq!(world.json("runs").as_array().unwrap().len(), 1);
}

#[test]
fn a_client_of_another_version_is_told_what_to_do() {
    let world = World::new();
    world.binex("daemon start").exits(0);
    let http = reqwest::blocking::Client::builder().unix_socket(world.home.join("binexd.sock")).http2_prior_knowledge();
    let call = http
        .build()
        .unwrap()
        .post("http://localhost/binex.v1.Binex/ListRuns")
        .header("content-type", "application/grpc");
    let response = call.header("binex-version", "0.0.1").body(vec![0; 5]).send().unwrap();
    assert!(response.headers()["grpc-message"].to_str().unwrap().contains("Binex%200.0.1"));
}

#[test]
fn a_run_records_its_commit() {
    let world = World::with("nodes:\n  a: {agent: local://echo}");
    let script =
        "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm one && echo '#' >> w.yaml";
    let sha = world.program("sh").args(["-c", &format!("{script} && git rev-parse HEAD")]).outcome().exits(0).stdout;
    let run = world.json("run w.yaml");
    assert_eq!((&run["git_sha"], &run["git_dirty"]), (&json!(sha.trim()), &json!(true)));
}
