//! What a span shows.

use serde_json::{Value, json};

use super::{failed, key_values, run_of, run_with, span, trace_in, with};
use crate::config::Config;
use crate::model::{Message, NodeState, Note, Payload, ToolCall};

fn json_in(payload: &Payload) -> Value {
    let Payload::Inline(sealed) = payload else { unreachable!("these tests keep everything inline") };
    serde_json::from_str(sealed.shown().raw()).unwrap()
}

/// A line for each message, tool call, log entry and output.
fn shown(node: &NodeState) -> Vec<String> {
    let mut lines = Vec::new();
    for note in &node.attempts[0].notes {
        if let Note::Prompt(prompt) = note {
            match serde_json::from_value::<Vec<Message>>(json_in(prompt)) {
                Ok(messages) => lines.extend(messages.iter().map(|it| format!("{}: {}", it.role, it.content))),
                Err(_) => lines.push(format!("input: {}", json_in(prompt))),
            }
        } else if let Note::Tool(call) = note {
            let ToolCall { round, position, name, arguments, result, is_error, .. } =
                serde_json::from_value(json_in(call)).unwrap();
            lines.push(format!(
                "{round}.{position} {name} {} {} {result}",
                arguments.raw(),
                if is_error { "✗" } else { "→" }
            ));
        } else if let Note::Log(line) = note {
            lines.push(format!("log: {line}"));
        }
    }
    lines.extend(node.artifacts().iter().map(|it| format!("{}: {}", it.output.kind, json_in(&it.output.content))));
    lines
}

#[track_caller]
fn check(attributes: Value, expected: &[&str]) {
    assert_eq!(shown(&run_of(&[span(1, 0, attributes)]).nodes.raw[0]), expected);
}

fn generation(input: Value, output: Value) -> Value {
    json!({
        "langfuse.observation.type": "generation",
        "langfuse.observation.input": input,
        "langfuse.observation.output": output,
    })
}

fn call(id: &str, bird: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": "find", "arguments": json!({"bird": bird}).to_string()}})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

#[test]
fn langfuse_spans_keep_text_and_cost() {
    let usage = json!({
        "langfuse.observation.model.name": "gpt-4o-mini",
        "langfuse.observation.usage_details": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    });
    let run = run_of(&[span(1, 0, with(generation(json!("Which bird?"), json!("An owl")), usage))]);
    assert_eq!(shown(&run.nodes.raw[0]), ["user: Which bird?", r#"llm_response: "An owl""#]);
    assert_eq!(run.costs[0].cost.amount, Some(0.00021));
}

#[test]
fn vercel_spans_keep_prompt_and_answer() {
    let prompt = json!([{"role": "user", "content": "Which bird?"}]);
    check(
        json!({"gen_ai.request.model": "gpt-4o-mini", "ai.prompt.messages": prompt, "ai.response.text": "An owl"}),
        &["user: Which bird?", r#"llm_response: "An owl""#],
    );
}

#[test]
fn the_calls_of_this_turn_are_tool_calls_and_those_of_earlier_turns_stay_in_the_prompt() {
    let messages = json!([
        {"role": "user", "content": "An owl?"},
        {"role": "assistant", "tool_calls": [call("a", "owl")]},
        result("a", "in the oak"),
        {"role": "user", "content": [{"type": "text", "text": "These?"}, {"type": "image_url", "image_url": "data:"}]},
        {"role": "assistant", "tool_calls": [call("a", "wren"), call("b", "jay")]},
        result("b", "in the elm"),
        result("a", "in the ivy"),
    ]);
    check(
        generation(messages, json!({"role": "assistant", "content": null, "tool_calls": [call("c", "tit")]})),
        &[
            "user: An owl?",
            r#"assistant: find {"bird":"owl"}"#,
            "tool: in the oak",
            "user: These?\n[image_url]",
            r#"1.0 find {"bird":"wren"} → in the ivy"#,
            r#"1.1 find {"bird":"jay"} → in the elm"#,
            r#"2.0 find {"bird":"tit"} → "#,
        ],
    );
}

#[test]
fn a_requested_call_gets_its_result_from_the_tools_span_or_from_a_later_prompt() {
    let asking =
        generation(json!("Go"), json!({"role": "assistant", "tool_calls": [call("a", "owl"), call("b", "jay")]}));
    let tool = json!({
        "traceloop.span.kind": "tool",
        "traceloop.entity.name": "find",
        "traceloop.entity.input": {"args": [], "kwargs": {"bird": "owl"}},
    });
    let told = json!([{"type": "function_call_output", "call_id": "b", "output": "in the elm"}]);
    let run = run_of(&[
        span(1, 0, asking),
        with(span(2, 1, tool), json!({"status": {"code": 2, "message": "it flew"}})),
        span(3, 0, generation(told, json!("One"))),
    ]);
    let owl = r#"1.0 find {"bird":"owl"} ✗ Error: it flew"#;
    assert_eq!(shown(&run.nodes.raw[0]), ["user: Go", owl, r#"1.1 find {"bird":"jay"} → in the elm"#]);
    assert_eq!(shown(&run.nodes.raw[1]), [owl]);
    assert_eq!(shown(&run.nodes.raw[2]), ["tool: in the elm", r#"llm_response: "One""#]);
}

#[test]
fn messages_that_are_spelled_out_in_attributes_are_put_together() {
    let attributes = json!({
        "llm.request.type": "completion",
        "gen_ai.prompt.name": "not a message",
        "gen_ai.prompt.2.role": "user",
        "gen_ai.prompt.2.content": [{"type": "text", "text": "Which bird?"}],
        "gen_ai.prompt.10.role": "assistant",
        "gen_ai.prompt.10.content": [{"type": "thinking", "thinking": "Hm"}],
        "gen_ai.prompt.10.tool_calls.0.id": "a",
        "gen_ai.prompt.10.tool_calls.0.name": "find",
        "gen_ai.prompt.11.role": "user",
        "gen_ai.prompt.11.content": [{"type": "tool_result", "tool_use_id": "a", "content": "gone", "is_error": true}],
        "gen_ai.completion.0.role": "thinking",
        "gen_ai.completion.0.content": "Hm",
        "gen_ai.completion.1.role": "assistant",
        "gen_ai.completion.1.content": "None",
    });
    check(attributes, &["user: Which bird?", "1.0 find {} ✗ gone", r#"llm_response: "None""#]);
}

#[test]
fn messages_may_be_events() {
    let event = |name, fields| json!({"name": name, "attributes": key_values(fields)});
    let events = [
        event("gen_ai.system.message", json!({"content": "Be brief."})),
        event("gen_ai.user.message", json!({"content": [{"text": "Which bird?"}]})),
        event("gen_ai.choice", json!({"finish_reason": "length", "message": [{"text": "An o"}]})),
    ];
    let run = run_of(&[with(span(1, 0, json!({"gen_ai.operation.name": "chat"})), json!({"events": events}))]);
    assert_eq!(shown(&run.nodes.raw[0]), ["system: Be brief.", "user: Which bird?", r#"llm_response: "An o""#]);
    assert!(run.nodes.raw[0].outputs()[0].output.partial);
}

#[test]
fn thinking_is_no_part_of_an_answer() {
    for reply in [
        json!("<think>A jay?</think>\n\nAn owl"),
        json!({"role": "assistant", "content": "<think>A jay?</think>An owl", "reasoning_content": "A wren?"}),
        json!({"role": "model", "parts": [{"text": "A jay?", "thought": true}, {"text": "An "}, {"text": "owl"}]}),
    ] {
        check(generation(json!(""), reply), &[r#"llm_response: "An owl""#]);
    }
}

#[test]
fn json_that_only_looks_like_messages_is_kept_as_it_is() {
    for answer in [r#"{"role": "admin", "content": "x"}"#, r#"[{"type": "text", "text": "x"}]"#, r#""Hi""#] {
        check(generation(json!(""), json!(answer)), &[&format!("llm_response: {}", json!(answer))]);
    }
    check(
        json!({"gen_ai.system_instructions": r#"{"tone": "dry"}"#, "gen_ai.operation.name": "chat"}),
        &[r#"system: {"tone": "dry"}"#],
    );
    check(
        json!({"traceloop.entity.input": {"role": "user", "age": 7}, "traceloop.entity.output": {"output": [1]}}),
        &[r#"input: {"role":"user","age":7}"#, r#"result: {"output":[1]}"#],
    );
}

#[test]
fn an_agents_answer_is_what_it_says_last() {
    let parts = json!([
        {"type": "text", "content": "Let me look."},
        {"type": "tool_call", "id": "a", "name": "find"},
        {"type": "tool_call_response", "id": "a", "response": {"tree": "oak"}},
        {"type": "text", "content": "In the oak"},
    ]);
    check(
        json!({"gen_ai.output.messages": [{"role": "assistant", "parts": parts}]}),
        &[r#"1.0 find {} → {"tree":"oak"}"#, r#"result: "In the oak""#],
    );
    check(json!({"final_result": {"bird": "owl"}}), &[r#"result: {"bird":"owl"}"#]);
}

#[test]
fn a_providers_own_tools_are_tool_calls() {
    let output = json!([
        {"type": "web_search_call", "id": "a", "action": {"query": "owl"}},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "An owl"}]},
    ]);
    check(generation(json!(""), output), &[r#"1.0 web_search_call {"query":"owl"} → "#, r#"llm_response: "An owl""#]);
}

#[test]
fn langchains_wrappers_are_taken_off() {
    let offer = json!({"role": "tool", "content": {"type": "function", "function": {"name": "find"}}});
    let question = json!({"type": "human", "data": {"type": "human", "content": "Which bird?"}});
    let text = |content: &str| json!({"type": "text", "content": content});
    let thinking = json!({"type": "thinking", "thinking": "A jay?", "signature": "U0lH"}).to_string();
    let reply = json!({"role": "assistant", "parts": [text(&thinking), text("An owl")]});
    check(generation(json!([question, offer]), reply), &["user: Which bird?", r#"llm_response: "An owl""#]);

    let message = json!({"lc": 1, "type": "constructor", "kwargs": {"content": "in the oak", "tool_call_id": "a"}});
    let tool = json!({
        "gen_ai.tool.name": "find",
        "gen_ai.tool.call.arguments": {"input_str": "{'bird': 'owl'}", "inputs": {"bird": "owl"}},
        "gen_ai.tool.call.result": {"output": message},
    });
    check(tool, &[r#"1.0 find {"bird":"owl"} → in the oak"#, r#"result: "in the oak""#]);
}

#[test]
fn a_graphs_state_is_kept_whole_if_it_has_more_than_messages() {
    let messages = json!([{"role": "user", "content": "Go"}]);
    check(json!({"llm.input_messages.0.message.role": "user", "input.value": {"messages": messages}}), &["user: Go"]);
    let state = json!({"messages": messages, "plan": 1});
    check(json!({"input.value": state}), &[&format!("input: {state}")]);
}

#[test]
fn an_exception_gives_the_error_and_the_log() {
    let fields = json!({"exception.type": "KeyError", "exception.message": "owl", "exception.stacktrace": "line 7\n"});
    let events = json!({"events": [{"name": "exception", "attributes": key_values(fields)}]});
    let run = run_of(&[failed(with(span(1, 0, json!({})), events))]);
    assert_eq!(run.nodes.raw[0].failure().unwrap().message.to_string(), "KeyError: owl");
    assert_eq!(shown(&run.nodes.raw[0]), ["log: line 7"]);
}

#[test]
fn half_a_surrogate_pair_spoils_only_its_own_character() {
    let spans = [span(1, 0, generation(json!([{"role": "user", "content": "An INNER"}]), json!("A OUTER")))];
    let document = json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string();
    let trace = trace_in(&document.replace("INNER", r"\\ud83e").replace("OUTER", r"\ud83e"));
    let run = run_with(&Config::default(), trace);
    assert_eq!(shown(&run.nodes.raw[0]), ["user: An \u{fffd}", "llm_response: \"A \u{fffd}\""]);
}

#[test]
fn log_records_that_are_sent_again_are_shown_once_and_those_that_are_alike_each() {
    let fields = json!({"eventName": "gen_ai.user.message", "attributes": key_values(json!({"content": "Again"}))});
    let record = with(span(1, 0, json!({})), fields);
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record, record]}]}]});
    let spans = json!({"resourceSpans": [{"scopeSpans": [{"spans": [span(1, 0, json!({}))]}]}]});
    let run = run_with(&Config::default(), trace_in(&format!("{logs}{spans}{logs}")));
    assert_eq!(shown(&run.nodes.raw[0]), ["user: Again", "user: Again"]);
}

#[test]
fn a_prompt_that_the_senders_limit_cut_shows_what_is_left_and_says_so() {
    let cut = json!({
        "openinference.span.kind": "LLM",
        "llm.input_messages.7.message.content": "An owl",
        "llm.input_messages.8.message.role": "user",
        "llm.input_messages.8.message.content": "Where?",
    });
    let shown_of = |attributes| {
        shown(&run_of(&[with(span(1, 0, attributes), json!({"droppedAttributesCount": 15}))]).nodes.raw[0])
    };
    let log = "log: 15 attributes of this span were dropped by the sender; raise OTEL_ATTRIBUTE_COUNT_LIMIT there";
    assert_eq!(shown_of(cut.clone()), ["unknown: An owl", "user: Where?", log]);

    let messages = [("user", "Which?"), ("assistant", "An owl"), ("user", "Where?")];
    let request = json!({"messages": messages.map(|(role, content)| json!({"role": role, "content": content}))});
    let whole = shown_of(with(cut, json!({"input.value": request})));
    assert_eq!(whole, ["user: Which?", "assistant: An owl", "user: Where?", log]);
}

#[test]
fn records_that_only_look_like_parts_are_kept_as_they_are() {
    for records in [
        json!([{"type": "file", "name": "owl.txt", "url": "file:///owl.txt"}]),
        json!([{"type": "document", "content": "Owls hoot."}]),
        json!([{"type": "text", "text": "Owls hoot.", "score": 1}]),
        json!([{"type": "phone_call", "from": "owl"}]),
    ] {
        for content in [json!(records.to_string()), records.clone()] {
            let messages = json!([
                {"role": "assistant", "tool_calls": [call("a", "owl")]},
                {"role": "tool", "tool_call_id": "a", "content": content},
            ]);
            check(generation(messages, json!("")), &[&format!(r#"1.0 find {{"bird":"owl"}} → {records}"#)]);
        }
    }
}

#[test]
fn a_tools_result_may_be_in_parts() {
    let messages = json!([
        {"role": "assistant", "tool_calls": [call("a", "owl")]},
        {"role": "tool", "parts": [{"type": "text", "content": "in the oak"}, {"type": "image", "data": "AAAA"}]},
    ]);
    check(generation(messages, json!("")), &["1.0 find {\"bird\":\"owl\"} → in the oak\n[image]"]);
}

#[test]
fn a_tools_message_may_say_that_it_failed_and_a_record_with_a_calls_id_is_no_message() {
    let tool = |result: &Value| json!({"gen_ai.tool.name": "find", "gen_ai.tool.call.result": result});
    let message = json!({"tool_call_id": "a", "content": "gone", "status": "error"});
    check(tool(&message), &["1.0 find {} ✗ gone", r#"result: "gone""#]);
    let record = json!({"tool_call_id": "a", "tree": "oak"});
    check(tool(&record), &[&format!("1.0 find {{}} → {record}"), &format!("result: {record}")]);
}

#[test]
fn a_programs_own_fields_beside_messages_are_kept() {
    let input = json!({"messages": [{"role": "user", "content": "Go"}], "prompt": "Be brief."});
    let output = json!({"output": {"role": "assistant", "content": "An owl"}, "sources": ["a book"]});
    check(
        json!({"input.value": input, "output.value": output}),
        &[&format!("input: {input}"), &format!("result: {output}")],
    );
    check(
        json!({"retrieval.documents.0.document.content": "Owls hoot."}),
        &[r#"result: [{"document":{"content":"Owls hoot."}}]"#],
    );
}

#[test]
fn agents_at_work_together_get_their_own_results_though_their_calls_have_one_id() {
    let asking = |bird| generation(json!(""), json!({"role": "assistant", "tool_calls": [call("call_0", bird)]}));
    let tool = |bird, tree| {
        json!({
            "gen_ai.tool.name": "find", "gen_ai.tool.call.id": "call_0",
            "gen_ai.tool.call.arguments": {"bird": bird}, "gen_ai.tool.call.result": tree,
        })
    };
    let all = [asking("owl"), asking("jay"), tool("jay", "elm"), tool("owl", "oak")];
    let run = run_of(&Vec::from_iter((1..).zip(all).map(|(number, attributes)| span(number, 0, attributes))));
    assert_eq!(shown(&run.nodes.raw[0]), [r#"1.0 find {"bird":"owl"} → oak"#]);
    assert_eq!(shown(&run.nodes.raw[1]), [r#"1.0 find {"bird":"jay"} → elm"#]);
}
