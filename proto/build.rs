//! Generates the API types, with the serde attributes that give them their JSON form.

use std::error::Error;

use tonic_prost_build::Builder;

const OMITTED_WHEN_ABSENT: &[&str] = &[
    "Run.budget",
    "Run.remaining_budget",
    "Error.hint",
    "Plugin.problem",
    "RunReport.resumed_nodes",
    "RunReport.cached_nodes",
    "ArtifactPreview.binary",
    "ArtifactPreview.mime",
    "ArtifactPreview.size",
    "CostReport.budget",
    "CostReport.remaining_budget",
    "Diff.estimate",
    "Bisection.estimate",
    "Bisection.message",
    "Collected.run",
    "WorkflowEntry.schedule",
    "Run.parent_run_id",
    "GraphNode.group",
    "RunEvent.fan_out",
    "DebugNode.fan_out",
    "RunList.next_page_token",
    "Call.asked",
    "Call.url",
    "Call.wire",
    "Call.settings",
    "Call.thinking",
    "Call.request",
    "Call.response",
    "CallMessage.name",
    "Cost.call",
    "RootCause.call",
    "Divergence.call",
    "StartedRun.output",
    "RunReport.result",
    "Input.default",
];
const OMITTED_WHEN_EMPTY: &[&str] = &[
    "Error.diagnostics",
    "RunReport.artifacts",
    "RunReport.final_artifacts",
    "Record.inputs",
    "Validation.health",
    "GatewayStatus.agents",
    "Diff.semantic",
    "CostReport.judge_calls",
    "Export.artifacts",
    "StartedRun.warnings",
    "Call.messages",
    "Call.tools",
    "CallMessage.tool_calls",
    "DiffStep.calls",
    "Input.choices",
    "WorkflowEntry.inputs",
    "GatewayServer.webhooks",
    // Stored runs hold a hash of this request's JSON, which a new field must not change.
    "StartRunRequest.breakpoints",
];
const OMITTED_WHEN_FALSE: &[&str] = &["LineageTree.truncated", "StartedRun.awaits_terminal", "Cost.not_recorded"];
const FLATTENED: &[&str] = &["RunReport.run", "DebugReport.run", "ImportedRuns.first", "StartedRun.run"];
const RENAMED: &[(&str, &str)] = &[("Error.message", "error"), ("Error.kind", "code")];
/// The replies that are also parsed from JSON: what other gateways send.
const READ_BACK: &[&str] = &["GatewayStatus", "GatewayAgent"];
/// The messages that callers send, besides those whose names end in `Request` or `Ref`.
const OTHER_REQUESTS: &[&str] = &["Caller", "Empty", "Semantic"];
/// Maps of text in which JSON may also hold bare numbers and booleans.
const SCALAR_MAPS: &[&str] = &[
    "StartRunRequest.vars",
    "StartRunRequest.answers",
    "StartRunRequest.inputs",
    "ValidateRequest.vars",
    "ScheduleRequest.vars",
    "ReplayRequest.outputs",
];
/// In JSON, a `RunRef` field is just the run's name.
const RUN_FIELD_ATTRIBUTES: &str =
    r#"#[serde(deserialize_with = "crate::json::run_by_name")] #[schemars(with = "Option<String>")]"#;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=binex.proto");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).open_file("binex.proto")?;
    std::fs::write(std::env::var("OUT_DIR")? + "/descriptors.bin", compiler.encode_file_descriptor_set())?;
    let descriptors = compiler.file_descriptor_set();

    let mut builder = base_builder();
    for file in &descriptors.file {
        for message in &file.message_type {
            builder = derive_deserialize(builder, message.name());
            for field in &message.field {
                let field_path = full_path(&format!("{}.{}", message.name(), field.name()));
                let enum_type = file.enum_type.iter().find(|known| field.type_name() == full_path(known.name()));
                if let Some(enum_type) = enum_type {
                    builder = builder.field_attribute(field_path, enum_field_attributes(enum_type.name()));
                } else if field.type_name() == full_path("RunRef") {
                    builder = builder.field_attribute(field_path, RUN_FIELD_ATTRIBUTES);
                }
            }
        }
    }
    Ok(add_listed_field_options(builder).compile_fds(descriptors)?)
}

/// The protobuf path of a message or a field of the API.
fn full_path(name: &str) -> String {
    format!(".binex.v1.{name}")
}

fn base_builder() -> Builder {
    tonic_prost_build::configure()
        .btree_map(".")
        .extern_path(full_path("Json"), "crate::Json")
        .extern_path(full_path("Timestamp"), "crate::Timestamp")
        .type_attribute(".", "#[derive(serde::Serialize, schemars::JsonSchema)]")
        .type_attribute(full_path("FieldChanges"), "#[serde(transparent)]")
        .enum_attribute(".", r#"#[serde(rename_all = "snake_case")]"#)
        // With the field's full path, the attribute would be put on the variants too.
        .field_attribute("RunEvent.kind", "#[serde(flatten)]")
        .enum_attribute(full_path("RunEvent.kind"), "#[allow(clippy::large_enum_variant)]")
}

/// Lets a message be parsed from JSON, if it ever is. A request refuses unknown fields, and a reply ignores them.
fn derive_deserialize(builder: Builder, message: &str) -> Builder {
    let is_request = message.ends_with("Request") || message.ends_with("Ref") || OTHER_REQUESTS.contains(&message);
    let path = full_path(message);
    if is_request {
        builder.type_attribute(path, "#[derive(serde::Deserialize)] #[serde(default, deny_unknown_fields)]")
    } else if READ_BACK.contains(&message) {
        builder.type_attribute(path, "#[derive(serde::Deserialize)] #[serde(default)]")
    } else {
        builder
    }
}

/// prost stores an enum field as an `i32`, but JSON shows the value's name.
fn enum_field_attributes(enum_name: &str) -> String {
    format!(r#"#[serde(serialize_with = "crate::json::by_name::<{enum_name}, _>")] #[schemars(with = "{enum_name}")]"#)
}

fn add_listed_field_options(mut builder: Builder) -> Builder {
    builder = add_serde_option(builder, OMITTED_WHEN_ABSENT, r#"skip_serializing_if = "Option::is_none""#);
    builder = add_serde_option(builder, OMITTED_WHEN_EMPTY, r#"skip_serializing_if = "Vec::is_empty""#);
    builder = add_serde_option(builder, &["GatewayStatus.gateway"], r#"skip_serializing_if = "String::is_empty""#);
    builder = add_serde_option(builder, &["DiffStep.words"], "skip");
    builder = add_serde_option(builder, OMITTED_WHEN_FALSE, r#"skip_serializing_if = "std::ops::Not::not""#);
    builder = add_serde_option(builder, FLATTENED, "flatten");
    builder = add_serde_option(builder, SCALAR_MAPS, r#"deserialize_with = "crate::json::scalars_as_text""#);
    for (field, json_name) in RENAMED {
        builder = add_serde_option(builder, &[field], &format!(r#"rename = "{json_name}""#));
    }
    builder
}

fn add_serde_option(mut builder: Builder, fields: &[&str], option: &str) -> Builder {
    for field in fields {
        builder = builder.field_attribute(full_path(field), format!("#[serde({option})]"));
    }
    builder
}
