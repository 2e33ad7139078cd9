//! Generates the API types, with the serde attributes that give them their JSON form.

use std::error::Error;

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
];
const FLATTENED: &[&str] = &["RunReport.run", "DebugReport.run", "ImportedRuns.first", "StartedRun.run"];
const RENAMED: &[(&str, &str)] = &[("Error.message", "error"), ("Error.kind", "code")];
/// Replies that are read back: what other gateways send, and stored evaluations.
const READ_BACK: &[&str] = &["GatewayStatus", "GatewayAgent", "EvalResult", "CaseResult", "AssertResult"];
/// With every message whose name ends in `Request` or `Ref`, these are what callers send.
const OTHER_REQUESTS: &[&str] = &["Caller", "Empty", "Semantic"];
const SCALAR_MAPS: &[&str] =
    &["StartRunRequest.vars", "StartRunRequest.answers", "StartRunRequest.inputs", "ValidateRequest.vars"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=binex.proto");
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).open_file("binex.proto")?;
    std::fs::write(std::env::var("OUT_DIR")? + "/descriptors.bin", compiler.encode_file_descriptor_set())?;
    let descriptors = compiler.file_descriptor_set();
    let path = |name: &str| format!(".binex.v1.{name}");
    let mut builder = tonic_prost_build::configure()
        .btree_map(".")
        .extern_path(path("Json"), "crate::Json")
        .extern_path(path("Timestamp"), "crate::Timestamp")
        .type_attribute(".", "#[derive(serde::Serialize, schemars::JsonSchema)]")
        .type_attribute(path("FieldChanges"), "#[serde(transparent)]")
        .enum_attribute(".", r#"#[serde(rename_all = "snake_case")]"#)
        // With its full path, this would reach the variants too.
        .field_attribute("RunEvent.kind", "#[serde(flatten)]")
        .enum_attribute(path("RunEvent.kind"), "#[allow(clippy::large_enum_variant)]");

    let mut field_options: Vec<(String, String)> = Vec::new();
    let mut add = |fields: &[&str], option: &str| {
        field_options.extend(fields.iter().map(|field| (path(field), option.to_owned())));
    };
    add(OMITTED_WHEN_ABSENT, r#"skip_serializing_if = "Option::is_none""#);
    add(OMITTED_WHEN_EMPTY, r#"skip_serializing_if = "Vec::is_empty""#);
    add(&["GatewayStatus.gateway"], r#"skip_serializing_if = "String::is_empty""#);
    add(&["DiffStep.words"], "skip");
    add(&["LineageTree.truncated"], r#"skip_serializing_if = "std::ops::Not::not""#);
    add(FLATTENED, "flatten");
    add(SCALAR_MAPS, r#"deserialize_with = "crate::json::scalars_as_text""#);
    for (field, name) in RENAMED {
        add(&[field], &format!(r#"rename = "{name}""#));
    }
    for file in &descriptors.file {
        for message in &file.message_type {
            let name = message.name();
            if name.ends_with("Request") || name.ends_with("Ref") || OTHER_REQUESTS.contains(&name) {
                builder = builder
                    .type_attribute(path(name), "#[derive(serde::Deserialize)] #[serde(default, deny_unknown_fields)]");
            } else if READ_BACK.contains(&name) {
                builder = builder.type_attribute(path(name), "#[derive(serde::Deserialize)] #[serde(default)]");
            }
            for field in &message.field {
                let full_name = path(&format!("{name}.{}", field.name()));
                // prost stores an enum field as an i32; JSON shows its name.
                if let Some(named) = file.enum_type.iter().find(|named| field.type_name() == path(named.name())) {
                    let named = named.name();
                    let attributes = format!(
                        r#"#[serde(serialize_with = "crate::json::by_name::<{named}, _>")] #[schemars(with = "{named}")]"#
                    );
                    builder = builder.field_attribute(full_name, attributes);
                } else if field.type_name() == path("RunRef") {
                    let attributes = r#"#[serde(deserialize_with = "crate::json::run_by_name")] #[schemars(with = "Option<String>")]"#;
                    builder = builder.field_attribute(full_name, attributes);
                }
            }
        }
    }
    for (field, option) in field_options {
        builder = builder.field_attribute(field, format!("#[serde({option})]"));
    }
    Ok(builder.compile_fds(descriptors)?)
}
