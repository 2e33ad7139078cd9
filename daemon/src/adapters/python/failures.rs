//! Turns Python's exceptions, and values that cannot be used, into failures.

use serde::de::DeserializeOwned;

use super::frames::{Outcome, Raised};
use crate::model::{Failure, FailureKind};
use crate::python_site::Site;

/// What the code returned, as a `T`. An exception becomes a failure, as in [`failure_of`].
pub(super) fn returned_value<T: DeserializeOwned>(
    outcome: Outcome,
    default_kind: FailureKind,
    site: &Site,
) -> Result<T, Failure> {
    match outcome {
        Outcome::Returned(value) => serde_json::from_str(value.raw()).map_err(|cause| {
            Failure::new(FailureKind::BadReply, format!("Python returned something unusable: {cause}"))
        }),
        Outcome::Raised(raised) => Err(failure_of(&raised, default_kind, site)),
    }
}

/// The failure is of `default_kind`, unless the exception shows where the fault lies.
pub(super) fn failure_of(raised: &Raised, default_kind: FailureKind, site: &Site) -> Failure {
    if let Some(status) = raised.http_status {
        let message = format!("a request that it made got HTTP {status}: {}", raised.summary);
        return Failure::new(FailureKind::of_http_status(status), message);
    }
    let (kind, remedy) = match &raised.missing_module {
        Some(module) => (FailureKind::Config, format!("; {}", how_to_get(module, site))),
        None => (raised.kind.unwrap_or(default_kind), String::new()),
    };
    Failure::new(kind, format!("{}{remedy}\n{}", raised.summary, raised.traceback).trim_end())
}

fn how_to_get(module: &str, site: &Site) -> String {
    if let Some(package) = package_of(module) {
        return format!("install it with `{}`", site.install_command(package));
    }
    format!("put it in {}, or install it with `{}`", site.folders[0].display(), site.install_command("PACKAGE"))
}

/// The package that holds a module, where we know it. A guess could send the user to a stranger's package.
fn package_of(module: &str) -> Option<&'static str> {
    let package = match module.split('.').next()? {
        "langchain" => "langchain",
        "langchain_core" => "langchain-core",
        "langchain_openai" => "langchain-openai",
        "langchain_anthropic" => "langchain-anthropic",
        "langgraph" => "langgraph",
        "crewai" => "crewai",
        "crewai_tools" => "crewai-tools",
        "autogen" => "autogen",
        "autogen_agentchat" | "autogen_core" => "autogen-agentchat",
        "autogen_ext" => "autogen-ext",
        _ => return None,
    };
    Some(package)
}
