//! Sends a finished run's spans to a collector, if the run's own `OTEL_*` variables ask for that.

use std::time::Duration;

use futures_util::FutureExt;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceRequest};
use opentelemetry_proto::tonic::common::v1::{InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use reqwest::{Client, RequestBuilder};

use super::delivery::{Protocol, Refusal, Retry, send_once};
pub(crate) use super::run_spans::spans_of;
use super::run_spans::text_attribute;
use crate::gateway::Gateways;
use crate::project::Environment;
use crate::secrets::marker;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_TRIES: i32 = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A collector that asks for a longer wait is not tried again.
const MAX_WAIT: Duration = Duration::from_secs(120);
/// By default, a collector takes at most 4 MB in one request.
const SPANS_PER_REQUEST: usize = 1000;
/// A shorter word in a header, such as `Bearer`, is no key.
const SHORTEST_KEY: usize = 8;
const SERVICE_NAME: &str = "service.name";

pub(crate) struct Exporter {
    url: String,
    protocol: Protocol,
    headers: Vec<Pair>,
    resource: Vec<KeyValue>,
}

/// An item of a variable of the form `key=value,key=value`.
struct Pair {
    key: String,
    value: String,
}

impl Exporter {
    /// Returns `None` unless the variables ask for traces.
    pub(crate) fn of(env: &Environment) -> Option<Self> {
        if !wants_traces(env) {
            return None;
        }
        let protocol = protocol_of(env);
        Some(Self {
            url: url_of(env, protocol),
            protocol,
            headers: pairs_in(otlp_setting(env, "HEADERS").unwrap_or("")),
            resource: resource_of(env),
        })
    }

    /// Once `stopping` completes, nothing is tried again, so that a collector that is away does not hold the daemon up.
    pub(crate) async fn send(
        &self,
        spans: Vec<Span>,
        gateways: &Gateways,
        env: &Environment,
        stopping: impl Future<Output = ()> + Send,
    ) -> Result<(), String> {
        let client = self.client(gateways, env)?;
        let stopping = stopping.shared();
        let mut rejected_count = 0;
        let mut reason = String::new();
        // The run's own span is the first. It goes in the last request, since a collector takes it for the trace's end.
        for batch in spans.chunks(SPANS_PER_REQUEST).rev() {
            let delivered = self.deliver(&client, &self.message_with(batch), stopping.clone()).await;
            let rejected = delivered.map_err(|message| self.without_headers(message))?;
            if rejected.rejected_spans > 0 {
                rejected_count = rejected.rejected_spans.saturating_add(rejected_count);
                reason = self.without_headers(rejected.error_message);
            }
        }
        if rejected_count > 0 {
            return Err(format!("the collector rejected {rejected_count} of {}: {reason}", spans.len()));
        }
        Ok(())
    }

    /// A collector may quote the key that it refuses, and a header may have any name.
    fn without_headers(&self, mut reply: String) -> String {
        let words = self.headers.iter().flat_map(|header| header.value.split_whitespace());
        for word in words.filter(|word| word.len() >= SHORTEST_KEY) {
            reply = reply.replace(word, &marker("OTEL_EXPORTER_OTLP_HEADERS"));
        }
        reply
    }

    async fn deliver(
        &self,
        client: &Client,
        message: &ExportTraceServiceRequest,
        stopping: impl Future<Output = ()> + Clone,
    ) -> Result<ExportTracePartialSuccess, String> {
        let mut tries = 0;
        loop {
            let Refusal { message, retry } = match send_once(self.request(client, message), self.protocol).await {
                Ok(rejected) => return Ok(rejected),
                Err(refusal) => refusal,
            };
            let wait = match retry {
                Retry::Never => return Err(message),
                Retry::After(wait) => wait,
                Retry::WithBackoff => FIRST_BACKOFF.mul_f64(2_f64.powi(tries) * (1.0 + fastrand::f64())),
            };
            tries += 1;
            if tries == MAX_TRIES || wait > MAX_WAIT {
                return Err(message);
            }
            tokio::select! {
                () = tokio::time::sleep(wait) => {}
                () = stopping.clone() => return Err(message),
            }
        }
    }

    fn client(&self, gateways: &Gateways, env: &Environment) -> Result<Client, String> {
        // gRPC needs HTTP/2, which cannot be negotiated without TLS.
        if self.protocol == Protocol::Grpc && self.url.starts_with("http:") {
            let builder = Client::builder().no_proxy().tls_certs_only([]).http2_prior_knowledge();
            builder.build().map_err(|cause| cause.to_string())
        } else {
            gateways.client(&self.url, env).map_err(|failure| failure.message)
        }
    }

    fn message_with(&self, spans: &[Span]) -> ExportTraceServiceRequest {
        let scope = InstrumentationScope {
            name: "binex".into(),
            version: binex_proto::VERSION.into(),
            ..InstrumentationScope::default()
        };
        let resource_spans = ResourceSpans {
            resource: Some(Resource { attributes: self.resource.clone(), ..Resource::default() }),
            scope_spans: vec![ScopeSpans { scope: Some(scope), spans: spans.to_vec(), ..ScopeSpans::default() }],
            ..ResourceSpans::default()
        };
        ExportTraceServiceRequest { resource_spans: vec![resource_spans] }
    }

    fn request(&self, client: &Client, message: &ExportTraceServiceRequest) -> RequestBuilder {
        let mut request = client.post(&self.url).timeout(TIMEOUT);
        for header in &self.headers {
            request = request.header(&header.key, &header.value);
        }
        match self.protocol {
            Protocol::Grpc => {
                request.header("content-type", "application/grpc").header("te", "trailers").body(grpc_frame(message))
            }
            Protocol::HttpJson => request.json(message),
            Protocol::HttpProtobuf => {
                request.header("content-type", "application/x-protobuf").body(message.encode_to_vec())
            }
        }
    }
}

fn grpc_frame(message: &ExportTraceServiceRequest) -> Vec<u8> {
    const NOT_COMPRESSED: &[u8] = &[0];
    let length = message.encoded_len() as u32;
    [NOT_COMPRESSED, &length.to_be_bytes(), &message.encode_to_vec()].concat()
}

/// A setting of the exporter. The variable for traces alone overrides the one for all signals.
fn otlp_setting<'a>(env: &'a Environment, name: &str) -> Option<&'a str> {
    traces_setting(env, name).or(env.setting(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn traces_setting<'a>(env: &'a Environment, name: &str) -> Option<&'a str> {
    env.setting(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
}

fn wants_traces(env: &Environment) -> bool {
    if env.setting("OTEL_SDK_DISABLED").is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
        return false;
    }
    match env.setting("OTEL_TRACES_EXPORTER") {
        Some(exporters) => exporters.contains("otlp"),
        None => otlp_setting(env, "ENDPOINT").is_some(),
    }
}

fn protocol_of(env: &Environment) -> Protocol {
    match otlp_setting(env, "PROTOCOL") {
        Some("grpc") => Protocol::Grpc,
        Some("http/json") => Protocol::HttpJson,
        Some(_) => Protocol::HttpProtobuf,
        None => {
            // Python Binex speaks gRPC without being told to, so settings that were made for it name only gRPC's port.
            let is_grpc_port = otlp_setting(env, "ENDPOINT")
                .is_none_or(|endpoint| endpoint.split('/').any(|part| part.ends_with(":4317")));
            if is_grpc_port { Protocol::Grpc } else { Protocol::HttpProtobuf }
        }
    }
}

fn url_of(env: &Environment, protocol: Protocol) -> String {
    let default_endpoint = if protocol == Protocol::Grpc { "localhost:4317" } else { "localhost:4318" };
    let endpoint = otlp_setting(env, "ENDPOINT").unwrap_or(default_endpoint);
    let url = if endpoint.contains("://") { endpoint.to_owned() } else { format!("http://{endpoint}") };
    let base = url.trim_end_matches('/');
    if protocol == Protocol::Grpc {
        format!("{base}/opentelemetry.proto.collector.trace.v1.TraceService/Export")
    } else if traces_setting(env, "ENDPOINT").is_some() {
        // An endpoint for traces alone includes its path.
        url
    } else {
        format!("{base}/v1/traces")
    }
}

/// The attributes that say who sends the spans. The service's name comes last.
fn resource_of(env: &Environment) -> Vec<KeyValue> {
    let mut pairs = pairs_in(env.setting("OTEL_RESOURCE_ATTRIBUTES").unwrap_or(""));
    let mut service_name = "binex".to_owned();
    if let Some(position) = pairs.iter().position(|pair| pair.key == SERVICE_NAME) {
        service_name = pairs.remove(position).value;
    }
    if let Some(name) = env.setting("OTEL_SERVICE_NAME") {
        service_name = name.to_owned();
    }
    pairs.push(Pair { key: SERVICE_NAME.to_owned(), value: service_name });
    pairs.iter().map(|pair| text_attribute(&pair.key, &pair.value)).collect()
}

/// Reads `key=value,key=value`, in which keys and values are percent-encoded.
fn pairs_in(list: &str) -> Vec<Pair> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let items = list.split(',').filter_map(|item| item.split_once('='));
    items.map(|(key, value)| Pair { key: decode(key), value: decode(value) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_grpcs_own_port_implies_grpc() {
        let is_grpc = |endpoint: &str| {
            let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT".to_owned(), endpoint.to_owned())];
            protocol_of(&Environment(variables.into())) == Protocol::Grpc
        };
        assert!(is_grpc("localhost:4317") && is_grpc("http://localhost:4317/"));
        assert!(!is_grpc("http://localhost:43170"));
    }
}
