//! The program that generated workflows record. It is this test binary, so that the laws need nothing but Rust.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

/// The test harness prints too, so the program's own output goes through another descriptor.
pub(super) fn command() -> String {
    let binary = std::env::current_exe().unwrap();
    let binary = shlex::try_quote(binary.to_str().unwrap()).unwrap();
    format!("{{ {binary} --ignored --exact laws::program::main 3>&1 >&2; }} 2>/dev/null")
}

#[test]
#[ignore = "it is no test, and the laws run it as a node"]
fn main() {
    let given: Value = serde_json::from_reader(std::io::stdin()).unwrap();
    let text_of = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let inputs = given["inputs"].as_object().unwrap().iter().map(|(name, value)| format!("{name}: {}", text_of(value)));
    let mut messages = vec![
        json!({"role": "system", "content": given["script"]}),
        json!({"role": "user", "content": Vec::from_iter(inputs).join("\n")}),
    ];
    messages.push(ask(&messages));
    let answer = ask(&messages);
    let (_, without_thinking) = answer["content"].as_str().unwrap().split_once("</think>").unwrap();
    std::fs::write("/dev/fd/3", without_thinking).unwrap();
}

/// Tries again after a usage limit, as an SDK does.
fn ask(messages: &[Value]) -> Value {
    let base = std::env::var("OPENAI_BASE_URL").unwrap();
    let (host, path) = base.trim_start_matches("http://").split_once('/').unwrap();
    let body = json!({"model": "fake", "messages": messages}).to_string();
    loop {
        let mut connection = TcpStream::connect(host).unwrap();
        let request = format!("POST /{path}/chat/completions HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        connection.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        connection.read_to_string(&mut response).unwrap();
        let (head, reply) = response.split_once("\r\n\r\n").unwrap();
        if !head.contains(" 429 ") {
            assert!(head.contains(" 200 "), "{response}");
            return serde_json::from_str::<Value>(reply).unwrap()["choices"][0]["message"].take();
        }
    }
}
