//! The variables that lead another program's calls to the recorder.
//!
//! Any program gets the recorder's address in place of each provider's. That misses an address that is written in code, and
//! changes some libraries' defaults. So a Python or a Node.js program also gets a hook, which diverts calls at its HTTP
//! client, and which puts the providers' variables back as they were.

use std::collections::BTreeMap;

use binex_proto::Replaced;

use super::addresses::PROVIDERS;
use super::endpoint::Token;
use crate::model::Json;
use crate::project::Variables;

/// How a program's calls come to the recorder.
#[derive(Clone, Copy)]
pub(crate) enum Diversion {
    /// They do not, and the recorder keeps only its steps.
    Off,
    Everything,
    /// Only those within the block of `binex.observe` that `BINEX_BLOCK` names.
    OnlyBlock,
}

impl Token {
    pub(crate) fn divert(&self, variables: &mut Variables, diversion: Diversion) {
        variables.insert("BINEX_RECORDER".into(), self.url.clone());
        variables.remove("BINEX_RECORD");
        let hooks = self.sdk.join("hooks");
        prepend(variables, "PYTHONPATH", &hooks.to_string_lossy(), ":");
        match diversion {
            Diversion::Off => drop(variables.insert("BINEX_RECORD".into(), "off".into())),
            Diversion::OnlyBlock => drop(variables.insert("BINEX_RECORD".into(), "block".into())),
            Diversion::Everything => {
                let require = format!("--require {}", Json::of(&hooks.join("node.cjs").to_string_lossy()).raw());
                prepend(variables, "NODE_OPTIONS", &require, " ");
                self.replace_addresses(variables);
            }
        }
    }

    fn replace_addresses(&self, variables: &mut Variables) {
        let mut replaced = BTreeMap::new();
        let mut replace = |variables: &mut Variables, name: &'static str, new: String| {
            replaced.insert(name, Replaced { old: variables.insert(name.to_owned(), new.clone()), new });
        };
        for &name in PROVIDERS.iter().flat_map(|(names, _)| *names) {
            replace(variables, name, format!("{}/via/{name}", self.url));
        }
        if variables.keys().any(|name| ["http_proxy", "all_proxy"].contains(&name.to_lowercase().as_str())) {
            let exceptions = variables.get("no_proxy").or(variables.get("NO_PROXY")).cloned().unwrap_or_default();
            if exceptions.trim() != "*" {
                for name in ["no_proxy", "NO_PROXY"] {
                    let with_recorder = format!("127.0.0.1,{exceptions}").trim_end_matches(',').to_owned();
                    replace(variables, name, with_recorder);
                }
            }
        }
        variables.insert("BINEX_REPLACED".into(), Json::of(&replaced).raw().to_owned());
    }
}

fn prepend(variables: &mut Variables, name: &str, first: &str, separator: &str) {
    let value = match variables.get(name) {
        Some(rest) if !rest.is_empty() => format!("{first}{separator}{rest}"),
        Some(_) | None => first.to_owned(),
    };
    variables.insert(name.to_owned(), value);
}
