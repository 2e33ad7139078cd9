//! What the driver and its attempts do, and when.

use std::time::Duration;

use super::{end_of, let_tasks_run, on_paused_clock, pass_ms, settle};
use crate::engine::{AttemptId, AttemptResult, Input};
use crate::model::{Cost, Failure, FailureKind, Json, NodeIndex, Note, RunStatus};
use crate::runtime::mailbox::Message;
use crate::workflow::Agent;

const CHAIN: &str = "nodes: {a: {agent: AGENT}, b: {agent: AGENT, system_prompt: 'After ${a.result}'}}";
const RETRIES: &str = "retry_policy: {max_retries: 3, backoff: exponential}";

#[test]
fn a_step_is_on_disk_before_the_next_agent_is_called() {
    on_paused_clock(async |rig| {
        let run = rig.start(CHAIN).await;
        let first = rig.next_call().await;
        assert!(rig.stored_node(&run, "a").is_running());
        first.succeed("one");

        let second = rig.next_call().await;
        assert!(rig.stored_node(&run, "a").has_completed());
        assert!(rig.stored_node(&run, "b").is_running());
        second.succeed("two");
        assert_eq!(end_of(&run).await, RunStatus::Completed);
    });
}

#[test]
fn a_request_that_has_been_sent_as_json_holds_all_that_its_agent_needs() {
    on_paused_clock(async |rig| {
        let settings = "deadline_ms: 500, output_schema: {type: integer}, config: {api_key: key-0123456789}";
        let second = format!("agent: AGENT, system_prompt: 'After ${{a.result}}', inputs: {{n: 1}}, {settings}");
        let run = rig.start(&format!("nodes: {{a: {{agent: AGENT}}, b: {{{second}}}}}")).await;
        rig.next_call().await.succeed("one");

        let request = rig.next_call().await.request;
        assert_eq!(request.work_key(), format!("{}_b", run.info().id));
        assert_eq!(request.system_prompt.as_deref(), Some("After one"));
        assert_eq!(request.inputs["n"], Json::of(&1));
        assert_eq!((request.artifacts[0].producer.as_str(), request.artifacts[0].is_placed), ("a", true));
        assert_eq!(request.node.deadline, Some(Duration::from_millis(500)));
        let schema = request.node.schema.unwrap();
        assert!(schema.check(&Json::of(&7)).is_ok() && schema.check(&Json::of("seven")).is_err());
        let Agent::A2a(remote) = request.node.agent else { panic!("it is a remote agent") };
        assert_eq!(
            (remote.target.as_str(), remote.api_key.as_deref()),
            ("http://fake.invalid", Some("key-0123456789"))
        );
    });
}

#[test]
fn each_retry_waits_twice_as_long_as_the_last() {
    on_paused_clock(async |rig| {
        let run = rig.start(&format!("nodes: {{a: {{agent: AGENT, {RETRIES}}}}}")).await;
        for wait in [100, 200] {
            rig.next_call().await.fail(FailureKind::Server);
            pass_ms(&run, wait - 1).await;
            assert!(rig.has_seen_nothing());
            pass_ms(&run, 2).await;
            assert!(!rig.has_seen_nothing());
        }
        rig.next_call().await.fail(FailureKind::Server);
        assert_eq!(end_of(&run).await, RunStatus::Failed);
        assert_eq!(rig.stored_node(&run, "a").attempts.len(), 3);
    });
}

#[test]
fn a_deadline_cancels_the_call_before_its_retry_starts() {
    on_paused_clock(async |rig| {
        let run = rig.start(&format!("nodes: {{a: {{agent: AGENT, deadline_ms: 5000, {RETRIES}}}}}")).await;
        let slow = rig.next_call().await;
        pass_ms(&run, 4999).await;
        assert!(!slow.is_given_up());
        pass_ms(&run, 2).await;
        assert!(slow.is_given_up());
        assert_eq!(rig.next_cancel().await, 1);
        assert_eq!(rig.stored_node(&run, "a").failure().unwrap().kind, FailureKind::Timeout);

        pass_ms(&run, 101).await;
        rig.next_call().await.succeed("in time");
        assert_eq!(end_of(&run).await, RunStatus::Completed);
    });
}

#[test]
fn progress_keeps_a_call_alive_and_silence_ends_it() {
    on_paused_clock(async |rig| {
        let run = rig.start("nodes: {a: {agent: AGENT, heartbeat_timeout_ms: 1000}}").await;
        let call = rig.next_call().await;
        for _ in 0..5 {
            pass_ms(&run, 900).await;
            call.host.reporter.progress();
        }
        assert!(!call.is_given_up());
        pass_ms(&run, 1001).await;
        assert_eq!(end_of(&run).await, RunStatus::Failed);
        assert!(rig.stored_node(&run, "a").failure().unwrap().message.contains("no progress for 1000 ms"));
    });
}

#[test]
fn a_slow_pattern_holds_up_nothing_and_ends_at_the_deadline() {
    on_paused_clock(async |rig| {
        // On this text each of these backtracks until the regex library's own limit.
        let assertions = [r"{matches: '^(a|aa|(?=a)a)*b$'}"; 200].join(", ");
        let run =
            rig.start(&format!("nodes: {{a: {{agent: AGENT, deadline_ms: 50, assertions: [{assertions}]}}}}")).await;
        rig.next_call().await.succeed(&"a".repeat(60));
        pass_ms(&run, 51).await;
        assert_eq!(end_of(&run).await, RunStatus::Failed);
        assert_eq!(rig.stored_node(&run, "a").failure().unwrap().kind, FailureKind::Timeout);
    });
}

#[test]
fn a_repeated_result_does_not_stop_the_attempt_after_it() {
    on_paused_clock(async |rig| {
        let run = rig.start(&format!("nodes: {{a: {{agent: AGENT, {RETRIES}}}}}")).await;
        rig.next_call().await.fail(FailureKind::Server);
        pass_ms(&run, 101).await;
        let second = rig.next_call().await;

        let first = AttemptId { node: NodeIndex::from(0), number: 1 };
        let failure = Failure { kind: FailureKind::Server, message: "again".into() };
        run.tell(Input::AttemptEnded(first, AttemptResult::Failed(failure)));
        run.send(Message::Suspended(first));
        settle(&run).await;

        second.succeed("done");
        assert_eq!(end_of(&run).await, RunStatus::Completed);
        assert_eq!(rig.stored_node(&run, "a").attempts.len(), 2);
    });
}

#[test]
fn notes_wait_a_moment_for_a_commit_to_share() {
    on_paused_clock(async |rig| {
        let run = rig.start("nodes: {a: {agent: AGENT}}").await;
        let call = rig.next_call().await;
        let before = run.committed().position;
        call.host.notice("one");
        call.host.notice("two");
        let_tasks_run().await;
        tokio::time::advance(Duration::from_millis(49)).await;
        let_tasks_run().await;
        // Writes keep their order, so any commit that had begun would be on disk after this.
        rig.store.write_shelves(Vec::new()).await.unwrap();
        let_tasks_run().await;
        assert_eq!(run.committed().position, before);

        tokio::time::advance(Duration::from_millis(2)).await;
        run.wait_until(|committed| committed.position > before).await.unwrap();
        assert_eq!(rig.stored_node(&run, "a").attempts[0].notes.len(), 2);
    });
}

#[test]
fn a_cost_counts_against_the_budget_before_it_is_stored() {
    on_paused_clock(async |rig| {
        let run = rig.start("budget: {max_cost: 1, policy: stop}\nnodes: {a: {agent: AGENT}}").await;
        let call = rig.next_call().await;
        assert!(call.host.budget.may_spend().is_ok());
        call.host.reporter.note(Note::Cost(Cost { amount: Some(1.5), ..Cost::default() }));
        assert_eq!(call.host.budget.may_spend().unwrap_err().kind, FailureKind::Budget);
        assert!(rig.stored(&run).costs.is_empty());
    });
}

#[test]
fn a_cancel_is_acknowledged_from_the_disk_and_stops_the_call() {
    on_paused_clock(async |rig| {
        let run = rig.start(CHAIN).await;
        let call = rig.next_call().await;
        run.cancel().await.unwrap();
        assert_eq!(rig.stored(&run).progress.status, RunStatus::Cancelled);
        assert_eq!(rig.next_cancel().await, 1);
        assert!(call.is_given_up());
        assert!(run.cancel().await.unwrap_err().message.contains("has already ended"));
    });
}

#[test]
fn a_panic_in_an_adapter_fails_its_node_alone() {
    on_paused_clock(async |rig| {
        let run = rig.start("nodes: {a: {agent: AGENT}, b: {agent: AGENT}}").await;
        let first = rig.next_call().await;
        let second = rig.next_call().await;
        drop(first);
        assert_eq!(rig.next_cancel().await, 1);
        second.succeed("done");
        assert_eq!(end_of(&run).await, RunStatus::Failed);
        assert_eq!(rig.stored_node(&run, "a").failure().unwrap().kind, FailureKind::Internal);
        assert!(rig.stored_node(&run, "b").has_completed());
    });
}

#[test]
fn a_drain_keeps_the_reply_in_flight_and_the_next_daemon_does_the_rest() {
    on_paused_clock(async |rig| {
        let run = rig.start(CHAIN).await;
        let call = rig.next_call().await;
        let shutdown = rig.runtime.shutdown.clone();
        let draining = tokio::spawn(async move { shutdown.drain(Duration::from_secs(30)).await });
        settle(&run).await;
        call.succeed("one");
        draining.await.unwrap();
        assert!(rig.has_seen_nothing());

        rig.restart();
        let next = rig.next_call().await;
        assert_eq!(next.request.system_prompt.as_deref(), Some("After one"));
        let run = rig.runtime.reader.live_run(run.info().id).unwrap();
        next.succeed("two");
        assert_eq!(end_of(&run).await, RunStatus::Completed);
    });
}
