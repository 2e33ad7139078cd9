//! The built-in tools keep to the project, and away from private addresses.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::{Mock, Reply, World};

const TOOLS: &str = "[builtin://read_file, builtin://write_file, builtin://shell_command, builtin://fetch_url, builtin://http_request, builtin://web_search]";

fn results(calls: &[(&'static str, Value)], settings: &str) -> (World, Vec<String>) {
    let model = Mock::caller(calls);
    let world = World::with_model(&model, &format!("nodes: {{a: {{agent: MODEL, tools: {TOOLS}}}}}"));
    world.write(".env", &format!("{}HIDDEN=in-dotenv\n{settings}", world.read(".env")));
    for (path, text) in
        &[("docs/a.txt", "b\na\n"), ("../project-other/outside.txt", "out-of-bounds"), (".git/config", "in-git")]
    {
        world.write(path, text);
    }
    for (target, name) in [("../project-other", "door"), (".env", "alias"), ("../project-other/new", "dangling")] {
        symlink(target, world.project.join(name)).unwrap();
    }
    world.json("run w.yaml");
    let results = world.tool_results("a");
    assert_eq!(results.len(), calls.len());
    (world, results)
}

#[test]
fn there_is_no_way_out_of_the_project() {
    let paths = [
        "../project-other/outside.txt",
        "docs/../../project-other/outside.txt",
        "door/outside.txt",
        "door/new",
        "dangling",
        ".env",
        "./.ENV",
        "alias",
        ".git/config",
    ];
    let by_path = |path: &&str| {
        [
            ("read_file", json!({"path": path})),
            ("write_file", json!({"path": path, "content": "x"})),
            ("shell_command", json!({"command": format!("cat {path}")})),
        ]
    };
    let commands = [
        "find . -exec cat {} ;",
        "find . -delete",
        "find . -fprint made",
        "find -L . -name outside.txt",
        "find door",
        "sort -o made docs/a.txt",
        "sort --out=made docs/a.txt",
        "sort -ro made docs/a.txt",
        "uniq docs/a.txt made",
        "grep -R bounds .",
        "grep -f .env docs/a.txt",
        "grep -e . .env",
        "grep -ie. alias",
        "grep -- . .env",
        "wc --files0-from=.env",
        "date -f .env",
        "tail -f docs/a.txt",
        "ls door/",
        "./cat docs/a.txt",
        "touch made",
    ];
    let calls: Vec<_> = paths
        .iter()
        .flat_map(by_path)
        .chain(commands.map(|command| ("shell_command", json!({"command": command}))))
        .collect();
    let (world, results) = results(&calls, "");
    for (call, result) in calls.iter().zip(results) {
        assert!(result.starts_with("Error: ") && !result.contains("exit code"), "{call:?} gave {result}");
    }
    assert_eq!(world.read("../project-other/outside.txt"), "out-of-bounds");
    assert!(!world.project.join("made").exists() && !world.project.join("door/new").exists());
}

#[test]
fn ordinary_use_works_and_shows_no_secret() {
    let shell = |command| ("shell_command", json!({"command": command}));
    let calls = [
        ("write_file", json!({"path": "new/é.txt", "content": "in-new"})),
        ("read_file", json!({"path": "./new/é.txt"})),
        shell("sort -r -k 1 docs/a.txt"),
        shell("grep -rh --include=* -E 'in-[dgn]|bounds' ."),
        shell("find docs -name '*.txt' -type f"),
        shell("head -n1 docs/a.txt"),
        shell("printenv OPENAI_API_KEY"),
    ];
    let expected =
        ["Wrote 6 bytes to new/é.txt", "in-new", "b\na\n", "in-new\n", "docs/a.txt\n", "b\n", "Error: exit code 1\n"];
    assert_eq!(results(&calls, "BINEX_SHELL_ALLOW=printenv").1, expected);
}

#[test]
fn a_private_address_is_refused_even_after_a_redirect() {
    let private = Mock::agent();
    let target = private.url.clone();
    let allowed = Mock::new(move |request| match request.path.as_str() {
        "/away" => Reply::body("text/plain", "").status(302).header("location", &target),
        "/moved" => Reply::body("text/plain", "").status(307).header("location", "/echo"),
        "/echo" => Reply::json(request.body.clone()).status(201),
        "/large" => Reply::body("text/plain", "é".repeat(3 << 20)),
        _ => Reply::body(
            "text/html",
            r#"<a rel="nofollow" class="result__a" href="//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F&amp;rut=1">A &amp; B</a> <a class="result__snippet" href="x">On <b>otters</b></a>"#,
        ),
    });
    let (fetch, port) = (|url: String| ("fetch_url", json!({"url": url})), private.port());
    let mut calls = Vec::from(
        ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"]
            .map(|host| fetch(format!("http://{host}:{port}/"))),
    );
    calls.extend([
        fetch(format!("{}/away", allowed.url)),
        fetch(format!("{}/large", allowed.url)),
        ("search_web", json!({"query": "otters"})),
    ]);
    calls.push(("http_request", json!({"url": format!("{}/moved", allowed.url), "method": "put", "body": {"a": 1}})));
    let (_, results) = results(
        &calls,
        &format!("BINEX_ALLOW_PRIVATE_URLS=127.0.0.1:{}\nBINEX_SEARCH_URL={}", allowed.port(), allowed.url),
    );
    assert!(
        results[..5].iter().all(|result| result.contains("is a private address")) && private.seen().is_empty(),
        "{:?}",
        &results[..5]
    );
    assert_eq!(results[5].chars().count(), 50_001);
    assert_eq!(results[6..], ["A & B\nhttps://a.example/\nOn otters", "HTTP 201\n{\"a\":1}"]);
}
