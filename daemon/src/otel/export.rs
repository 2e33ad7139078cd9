//! Sends a finished run as spans, where the run's own `OTEL_*` variables ask for that. Content is never sent.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{
    ResourceSpans, ScopeSpans, Span, Status, span::SpanKind, status::StatusCode,
};
use prost::Message;

use crate::gateway::Gateways;
use crate::model::{RunInfo, RunState, RunStatus, Timestamp};
use crate::project::Environment;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Collectors take 4 MB at once by default.
const SPANS_AT_ONCE: usize = 1000;

pub(crate) struct Exporter {
    url: String,
    protocol: String,
    headers: Vec<(String, String)>,
    resource: Vec<KeyValue>,
}

impl Exporter {
    pub(crate) fn of(env: &Environment) -> Option<Self> {
        let for_traces = |name: &str| env.setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        let setting = |name: &str| for_traces(name).or(env.setting(&format!("OTEL_EXPORTER_OTLP_{name}")));
        let is_wanted = env
            .setting("OTEL_TRACES_EXPORTER")
            .map_or_else(|| setting("ENDPOINT").is_some(), |names| names.contains("otlp"));
        if !is_wanted || env.setting("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
            return None;
        }
        // Python Binex spoke gRPC without being told to, so its port is taken as a sign.
        let is_grpc_port = setting("ENDPOINT").is_none_or(|endpoint| endpoint.contains(":4317"));
        let protocol = setting("PROTOCOL").unwrap_or(if is_grpc_port { "grpc" } else { "http/protobuf" });
        let base = setting("ENDPOINT").unwrap_or(if protocol == "grpc" { "localhost:4317" } else { "localhost:4318" });
        let base = if base.contains("://") { base.to_owned() } else { format!("http://{base}") };
        let url = match protocol {
            "grpc" => {
                format!("{}/opentelemetry.proto.collector.trace.v1.TraceService/Export", base.trim_end_matches('/'))
            }
            _ if for_traces("ENDPOINT").is_some() => base,
            _ => format!("{}/v1/traces", base.trim_end_matches('/')),
        };
        let mut resource = pairs(env.setting("OTEL_RESOURCE_ATTRIBUTES"));
        let named = resource.extract_if(.., |(key, _)| key == "service.name").next().map(|(_, name)| name);
        resource.push((
            "service.name".into(),
            env.setting("OTEL_SERVICE_NAME").map(String::from).or(named).unwrap_or("binex".into()),
        ));
        let resource = resource.iter().map(|(key, value)| text(key, value)).collect();
        Some(Self { url, protocol: protocol.to_owned(), headers: pairs(setting("HEADERS")), resource })
    }

    pub(crate) async fn send(&self, spans: Vec<Span>, gateways: &Gateways, env: &Environment) -> Result<(), String> {
        let client = match self.protocol == "grpc" && self.url.starts_with("http:") {
            true => reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .http2_prior_knowledge()
                .build()
                .map_err(|cause| cause.to_string()),
            false => gateways.client(&self.url, env).map_err(|failure| failure.message),
        }?;
        for spans in spans.chunks(SPANS_AT_ONCE) {
            let scope = Some(InstrumentationScope {
                name: "binex".into(),
                version: binex_proto::VERSION.into(),
                ..Default::default()
            });
            let resource = Some(Resource { attributes: self.resource.clone(), ..Default::default() });
            let scope_spans = vec![ScopeSpans { scope, spans: spans.to_vec(), ..Default::default() }];
            let message = ExportTraceServiceRequest {
                resource_spans: vec![ResourceSpans { resource, scope_spans, ..Default::default() }],
            };
            let request =
                self.headers.iter().fold(client.post(&self.url), |request, (name, value)| request.header(name, value));
            let request = match self.protocol.as_str() {
                "grpc" => {
                    let frame =
                        [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat();
                    request.header("content-type", "application/grpc").header("te", "trailers").body(frame)
                }
                "http/json" => request.json(&message),
                _ => request.header("content-type", "application/x-protobuf").body(message.encode_to_vec()),
            };
            let response = request
                .timeout(TIMEOUT)
                .send()
                .await
                .map_err(|error| crate::http::transport_failure(&error).message)?;
            if !response.status().is_success()
                || response.headers().get("grpc-status").is_some_and(|status| status != "0")
            {
                return Err(format!("the collector refused them ({})", response.status()));
            }
            let _ = response.bytes().await;
        }
        Ok(())
    }
}

/// `key=value,key=value`, with the values percent-encoded.
fn pairs(list: Option<&str>) -> Vec<(String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.unwrap_or("")
        .split(',')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (decode(key), decode(value)))
        .collect()
}

fn attribute(key: &str, value: any_value::Value) -> KeyValue {
    KeyValue { key: key.to_owned(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}

fn text(key: &str, value: &str) -> KeyValue {
    attribute(key, any_value::Value::StringValue(value.to_owned()))
}

/// A span for the run, and one under it for each node that ran.
pub(crate) fn spans_of(info: &RunInfo, state: &RunState) -> Vec<Span> {
    let id =
        |part: &str, bytes: usize| blake3::hash(format!("{}{part}", info.id).as_bytes()).as_bytes()[..bytes].to_vec();
    let span =
        |name: &str, part: &str, (start, end): (Timestamp, Option<Timestamp>), error: Option<&str>, attributes| Span {
            trace_id: id("", 16),
            span_id: id(part, 8),
            parent_span_id: if part == "/" { Vec::new() } else { id("/", 8) },
            name: name.to_owned(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: start.0 as u64 * 1000,
            end_time_unix_nano: end.unwrap_or(start).0 as u64 * 1000,
            status: error.map(|message| Status {
                code: StatusCode::Error.into(),
                message: message.lines().next().unwrap_or("").to_owned(),
            }),
            attributes,
            ..Span::default()
        };
    let status = binex_proto::name_of(state.progress.status);
    let error = (state.progress.status != RunStatus::Completed).then_some(status.as_str());
    let about_run = vec![text("binex.run.id", &info.id.to_string()), text("binex.run.status", &status)];
    let mut spans = vec![span(&info.workflow_name, "/", (info.started_at, state.progress.ended_at), error, about_run)];
    for node in state.nodes.iter().filter(|node| node.reused_from.is_none()) {
        let Some(first) = node.attempts.first() else { continue };
        let calls = || node.costs.iter().map(|&serial| &state.costs[serial].cost);
        let count = |key, number: u64| (number > 0).then(|| attribute(key, any_value::Value::IntValue(number as i64)));
        let attributes = [
            Some(text("binex.node.agent", &node.plan.agent)),
            count("binex.node.attempts", node.attempts.len() as u64),
            calls().find_map(|call| call.model.as_deref()).map(|model| text("gen_ai.request.model", model)),
            count("gen_ai.usage.input_tokens", calls().filter_map(|call| call.prompt_tokens).sum()),
            count("gen_ai.usage.output_tokens", calls().filter_map(|call| call.completion_tokens).sum()),
            (node.spend.known > 0.0)
                .then(|| attribute("gen_ai.usage.total_cost", any_value::Value::DoubleValue(node.spend.known))),
        ];
        let (times, error) = ((first.started_at, node.ended_at()), node.failure().map(|failure| &*failure.message));
        spans.push(span(
            &node.plan.id,
            &format!("/{}", node.plan.id),
            times,
            error,
            attributes.into_iter().flatten().collect(),
        ));
    }
    spans
}
