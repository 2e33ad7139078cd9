//! Records as format 1 wrote them, converted and then read with the model's types.

use serde_json::{Value, json};

use super::*;
use crate::model::{
    Answer, Answerer, CacheEntry, Continuation, EarlierWorkspace, KeyedRequest, Mode, Nesting, NodeRole, Note, Payload,
    Progress, RunOptions, RunSource, RunState, Starter, WorkspaceStart,
};
use crate::store::index::open_sled;
use crate::store::{Store, TaskEntry};
use crate::testing::{hidden, sealed};

fn converted(convert: impl FnOnce(&mut Converter) -> Result<Option<Vec<u8>>>) -> String {
    let folder = tempfile::tempdir().unwrap();
    let blobs = Blobs::open(folder.path().join("blobs")).unwrap();
    let key = SealKey::derived_from("test");
    let records = Records::open(folder.path()).unwrap();
    String::from_utf8(convert(&mut Converter::new(&blobs, records.contents.lease(), &key)).unwrap().unwrap()).unwrap()
}

fn log_of(log: &str) -> String {
    converted(|converter| convert_log(converter, log.as_bytes()))
}

fn state_of(log: &str) -> RunState {
    let mut state = RunState::new(RunId::random());
    for line in log_of(log).lines() {
        state.apply(serde_json::from_str(line).unwrap());
    }
    state
}

fn continuation_of(old: &str) -> Option<Continuation> {
    let line =
        format!(r#"[1,{{"asked":{{"node":0,"question":{{"kind":"approval","text":"?","continuation":{old}}}}}}}]"#);
    let Event(_, Change::Asked { question, .. }) = serde_json::from_str(&log_of(&line)).unwrap() else {
        panic!("the event has changed its kind")
    };
    question.continuation
}

fn options_of(old: &str) -> RunOptions {
    let setup = format!(
        r#"{{"snapshot":{{"inline":{{}}}},"vars":{{}},"folder":"/p","variables":{{}},"masked":{{}},"settings":{{}},"options":{old}}}"#
    );
    let setup = converted(|converter| convert_setup(converter, setup.as_bytes(), &[]));
    serde_json::from_str::<RunSetup>(&setup).unwrap().options
}

#[test]
fn planned_nodes_get_their_roles() {
    let state = state_of(concat!(
        r#"[1,{"planned":[{"id":"list","agent":"local://echo"},"#,
        r#"{"id":"a","agent":"internal://foreach","after":[0],"worker_agent":"llm://gpt-4o"},"#,
        r#"{"id":"a::aggregate","agent":"internal://foreach-aggregator","after":[1]},"#,
        r#"{"id":"b","agent":"internal://foreach","after":[2],"worker_agent":"local://echo"},"#,
        r#"{"id":"b::aggregate","agent":"internal://foreach-aggregator","after":[3]},"#,
        r#"{"id":"last","agent":"local://echo","after":[4]}]}]"#,
        "\n",
        r#"[2,{"planned":[{"id":"a::x","agent":"llm://gpt-4o","after":[1],"item":[1,0]},"#,
        r#"{"id":"a::y","agent":"llm://gpt-4o","after":[1],"item":[1,1]}]}]"#,
    ));
    let roles = [
        NodeRole::Single,
        NodeRole::Splitter { gatherer: 2.into(), worker_agent: "llm://gpt-4o".into() },
        NodeRole::Gatherer { splitter: 1.into() },
        NodeRole::Splitter { gatherer: 4.into(), worker_agent: "local://echo".into() },
        NodeRole::Gatherer { splitter: 3.into() },
        NodeRole::Single,
        NodeRole::Worker { splitter: 1.into(), item: 0 },
        NodeRole::Worker { splitter: 1.into(), item: 1 },
    ];
    assert_eq!(Vec::from_iter(state.nodes.iter().map(|node| node.plan.role.clone())), roles);
    let gatherer = &state.nodes[state.node_named("a::aggregate").unwrap()];
    assert_eq!(gatherer.plan.after, [1.into(), 6.into(), 7.into()]);
}

#[test]
fn a_secret_in_the_agent_of_a_splitter_is_hidden() {
    let log =
        log_of(r#"[1,{"planned":[{"id":"a","agent":"x","worker_agent":"a2a://http://me:made-up-word@localhost:1"}]}]"#);
    assert!(log.contains(r#""role":{"splitter":"#) && !log.contains("made-up-word"), "{log}");
}

#[test]
fn other_lines_stay_as_they_are() {
    let log = concat!(
        r#"[1,{"noted":{"node":0,"note":{"trace":{"item":[1,0],"worker_agent":"x","continuation":1.50}}}}]"#,
        "\n",
        r#"[2,{"asked":{"node":0,"question":{"kind":"input","text":"?","context":[["a",{"inline":{"continuation":1}}]]}}}]"#,
        "\n",
        r#"[3,{"planned":[{"id":"damaged","item":[1,"#,
        "\n",
    );
    assert_eq!(log_of(log), log);
}

#[test]
fn a_continuation_is_tagged_by_its_form() {
    assert_eq!(continuation_of("[2,1]"), Some(Continuation::ToolApproval { round: 2, position: 1 }));
    assert_eq!(continuation_of("3"), Some(Continuation::NestedQuestion { number: 3 }));
    assert_eq!(continuation_of(r#""held""#), Some(Continuation::NestedHold));
    assert_eq!(continuation_of("null"), None);
}

#[test]
fn a_remote_task_is_sealed() {
    let task_of = |old: &str| {
        let Some(Continuation::RemoteTask(task)) = continuation_of(old) else { panic!("{old} is no remote task") };
        assert_eq!(task.shown().raw(), old);
        task
    };
    let plain = r#"{"question":"Which?","endpoint":"http://localhost:1","task":"t","context":null,"turn":0}"#;
    assert!(task_of(plain).if_plain().is_some());
    assert!(task_of(&plain.replace("Which?", "Is it <redacted MY_TOKEN>?")).if_plain().is_none());
}

#[test]
fn the_last_outputs_of_a_loop_are_converted_as_outputs() {
    let old = concat!(
        r#"{"last_outputs":[{"type":"result","content":{"inline":"plain"}},"#,
        r#"{"type":"x","content":{"inline":"<redacted MY_TOKEN>"},"partial":true,"metadata":["<redacted MY_TOKEN>"]}]}"#,
    );
    let Some(Continuation::LoopLimit { last_outputs }) = continuation_of(old) else { panic!("it is no loop limit") };
    let [plain, secret] = &last_outputs[..] else { panic!("{last_outputs:?}") };
    assert_eq!(plain.content, Payload::Inline(sealed("plain")));
    let Payload::Inline(content) = &secret.content else { panic!("{secret:?}") };
    assert!(secret.partial && content.if_plain().is_none() && secret.metadata.as_ref().unwrap().if_plain().is_none());
    assert_eq!(content.shown().text(), "<redacted MY_TOKEN>");
}

#[test]
fn options_that_say_nothing_are_the_default() {
    let old = r#"{"stream":false,"no_fallback":false,"answers":{},"started_by":{"user":"","client":""},"gateway":null,
        "a2a_context":null,"recordings":null,"cache":false,"offline":false,"is_attended":false,"callers":[],
        "max_cost":null,"workspace_source":null,"workspace_from":null}"#;
    assert_eq!(options_of(old), RunOptions::default());
    assert_eq!(options_of("{}"), RunOptions::default());
}

#[test]
fn every_option_finds_its_place() {
    let old = r#"{"stream":true,"no_fallback":true,"answers":{"ask":{"text":"yes"}},
        "started_by":{"user":"ann","client":"cli"},"gateway":"http://localhost:1","a2a_context":"c","recordings":null,
        "request":{"key":"k","content":"h"},"cache":true,"offline":false,"is_attended":true,"callers":["/p/outer.yaml"],
        "max_cost":0.5,"workspace_source":"/p/src","workspace_from":[7,["abc"]]}"#;
    let starter = Starter {
        who: Answerer { user: "ann".into(), client: "cli".into() },
        is_attended: true,
        answers: [("ask".into(), Answer::Text("yes".into()))].into(),
        a2a_context: Some("c".into()),
        breakpoints: [].into(),
        a2a_message: None,
        request: Some(KeyedRequest { key: "k".into(), content: "h".into() }),
    };
    let earlier = EarlierWorkspace { run: RunId::from_bytes([0, 0, 0, 0, 0, 7]), commits: vec!["abc".into()] };
    let expected = RunOptions {
        first_run: None,
        branches_threads: false,
        mode: Mode::CacheAll,
        stream: true,
        no_fallback: true,
        gateway: Some("http://localhost:1".into()),
        starter,
        nesting: Nesting { callers: vec!["/p/outer.yaml".into()], ..Nesting::default() },
        frozen: None,
        workspace: WorkspaceStart { folder: Some("/p/src".into()), earlier: Some(earlier) },
    };
    assert_eq!(options_of(old), expected);
}

/// A home of format 1 with these entries, once it has been opened.
fn migrated(home: &Path, entries: Vec<(Vec<u8>, Value)>) -> Store {
    let old = open_sled(&home.join("store/old"), 1 << 20).unwrap();
    for (key, value) in entries {
        old.insert(key, value.to_string().as_bytes()).unwrap();
    }
    old.flush().unwrap();
    // sled's own threads may hold its lock for a moment after it is dropped, so the store gets a copy.
    std::fs::create_dir(home.join("store/data")).unwrap();
    for name in ["db", "conf"] {
        std::fs::copy(home.join("store/old").join(name), home.join("store/data").join(name)).unwrap();
    }
    Store::open(home).unwrap()
}

fn entries_of_run(run: RunId, parent: Option<RunId>, options: &Value, event: Value) -> Vec<(Vec<u8>, Value)> {
    let info = RunInfo {
        parent,
        workflow_path: Some("/p/w.yaml".into()),
        ..RunInfo::new(run, hidden("w"), "/p".into(), Timestamp(1))
    };
    let setup = json!({"snapshot": {"inline": {}}, "vars": {}, "folder": "/p", "variables": {}, "masked": {}, "settings": {}, "options": options});
    let piece = |part: Part| [b"r", &run.to_bytes()[..], &[part as u8], &[0; 4]].concat();
    vec![
        ([b"a", &1_i64.to_be_bytes()[..], &run.to_bytes()].concat(), Value::Null),
        (piece(Part::Info), json!(info)),
        (piece(Part::Setup), setup),
        (piece(Part::Progress), json!(Progress::default())),
        (piece(Part::Log), event),
    ]
}

#[test]
fn the_runs_that_a2a_callers_started_are_their_tasks() {
    let home = tempfile::tempdir().unwrap();
    let [task, nested, by_hand] = [(); 3].map(|()| RunId::random());
    let mut entries = Vec::new();
    for (run, client, parent) in [(task, "a2a", None), (nested, "a2a", Some(task)), (by_hand, "cli", None)] {
        let options = json!({"started_by": {"user": "ci", "client": client}, "a2a_context": "talk"});
        entries.extend(entries_of_run(run, parent, &options, json!([1, "restored"])));
    }
    let tasks = migrated(home.path(), entries).tasks("/p/w.yaml".as_ref(), "ci").unwrap();
    assert_eq!(tasks, [TaskEntry { run: task, context: "talk".into() }]);
}

#[test]
fn content_moves_out_of_blobs_wherever_it_is_named_and_binary_artifacts_stay() {
    let home = tempfile::tempdir().unwrap();
    let blobs = Blobs::open(home.path().join("blobs")).unwrap();
    let blob_of =
        |value: &Value| json!({"blob": {"sha256": blobs.put(value.to_string().as_bytes()).unwrap(), "size": 1}});
    let file = blobs.put(b"a picture").unwrap();
    let content = json!({"padding": "é".repeat(5000), "sha256": file});
    let run = RunId::random();
    let display = json!([1, {"noted": {"node": 0, "note": {"display": {"title": "t", "text": blob_of(&content)}}}}]);
    let outputs = json!([{"type": "result", "content": blob_of(&content)}]);
    let mut entries = entries_of_run(run, None, &json!({}), display);
    entries.push((keys::on_shelf(Shelf::Cache, "k"), json!({"run": run, "made_at": 1, "outputs": blob_of(&outputs)})));
    entries.push((keys::named("eval_1"), blob_of(&json!({"total": 1}))["blob"]["sha256"].clone()));

    let store = migrated(home.path(), entries);
    let (events, _) = store.events(run, 0, 1).unwrap();
    let [Event(_, Change::Noted { note: Note::Display { text, .. }, .. })] = &events[..] else { panic!("{events:?}") };
    let cached: CacheEntry = store.find(Shelf::Cache, "k").unwrap().unwrap();
    for payload in [text, &cached.outputs[0].content] {
        assert_eq!(store.contents().shown(payload).unwrap().raw(), content.to_string());
    }
    assert_eq!(store.lookup("eval_1").unwrap(), Some(json!({"total": 1})));
    let left: Vec<_> =
        std::fs::read_dir(home.path().join("blobs")).unwrap().map(|it| it.unwrap().file_name()).collect();
    assert_eq!(left, [file.as_str()]);
}

#[test]
fn an_answer_in_advance_is_sealed() {
    let answers = options_of(r#"{"answers":{"ask":{"text":"<redacted MY_TOKEN>"}}}"#).starter.answers;
    assert!(matches!(&answers["ask"], Answer::Text(text) if text.if_plain().is_none()));
}

#[test]
fn recordings_come_before_offline_and_that_before_the_cache() {
    assert_eq!(options_of(r#"{"recordings":null,"cache":true,"offline":true}"#).mode, Mode::CacheOnly);
    assert!(options_of(r#"{"recordings":{},"cache":false,"offline":false}"#).mode.is_play_back());
    let old = r#"{"cache":true,"offline":true,"recordings":{"a":[{"pass":0,
        "request":{"agent":"1","prompt":null,"inputs":null,"artifacts":"2"},"outputs":[{"type":"x","content":1.50}]}]}}"#;
    let Mode::PlayBack(recordings) = options_of(old).mode else { panic!("it is not played back") };
    assert_eq!(recordings["a"][0].outputs[0].content.raw(), "1.50");
}

#[test]
fn every_source_of_a_run_still_reads() {
    let old = r#"["schedule","python-binex","otel-import","otel-collector-partial"]"#;
    let sources = [RunSource::Schedule, RunSource::PythonBinex, RunSource::OtelImport, RunSource::OtelCollectorPartial];
    assert_eq!(serde_json::from_str::<Vec<RunSource>>(old).unwrap(), sources);
}
