//! `--var` and `--vars`, and the parser of every flag that takes `NAME=VALUE`.

use std::collections::BTreeMap;

use binex_proto::{Error, Result, ValidateRequest, scalars_as_text};
use tempfile::NamedTempFile;

use crate::session::Session;

const STDIN: &str = "-";

#[derive(Clone, clap::Args)]
pub(crate) struct Vars {
    /// Fill in ${user.NAME}. For an input that is a file, give its path, or - for stdin
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = parse_pair)]
    pairs: Vec<(String, String)>,
    /// Take variables from a file with a JSON object, or with - from stdin
    #[arg(id = "vars", long = "vars", value_name = "FILE")]
    file: Option<String>,
}

/// The variables of a start.
pub(super) struct GivenVars {
    pub(super) values: BTreeMap<String, String>,
    /// A copy of stdin, which the daemon reads as it reads any file.
    piped: Option<NamedTempFile>,
}

impl Vars {
    pub(super) fn to_map(&self) -> Result<BTreeMap<String, String>> {
        let mut values = BTreeMap::new();
        if let Some(file) = &self.file {
            values = scalars_as_text(&mut serde_json::Deserializer::from_str(&read(file)?))
                .map_err(|cause| Error::invalid(format!("--vars {file} is not a JSON object: {cause}")))?;
        }
        values.extend(self.pairs.iter().cloned());
        Ok(values)
    }

    pub(super) fn may_read_stdin(&self) -> bool {
        self.pairs.iter().any(|(_, value)| value == STDIN)
    }

    /// `-` means stdin only for one of the workflow's `inputs`. For any other variable it is that text.
    pub(super) async fn for_workflow(&self, session: &Session, path: &str) -> Result<GivenVars> {
        let mut given = GivenVars { values: self.to_map()?, piped: None };
        let is_piped = |name: &String| self.pairs.contains(&(name.clone(), STDIN.to_owned()));
        if path.is_empty() || !self.may_read_stdin() {
            return Ok(given);
        }
        let request = ValidateRequest { caller: Some(session.caller.clone()), path: path.into(), ..Default::default() };
        let mut inputs = session.daemon().await?.get_workflow(request).await?.into_inner().inputs;
        inputs.retain(|input| is_piped(&input.name));
        let input = match &inputs[..] {
            [] => return Ok(given),
            [only] => only,
            [..] => return Err(Error::invalid("only one input can be read from stdin")),
        };
        let value = if let "file" | "files" | "table" = input.r#type.as_str() {
            let copy = given.piped.insert(copy_of_stdin().map_err(|cause| unreadable("stdin", &cause))?);
            copy.path().to_string_lossy().into_owned()
        } else {
            read(STDIN)?.trim_end_matches(['\r', '\n']).to_owned()
        };
        given.values.insert(input.name.clone(), value);
        Ok(given)
    }
}

fn copy_of_stdin() -> std::io::Result<NamedTempFile> {
    let mut copy = tempfile::Builder::new().prefix("stdin-").tempfile()?;
    std::io::copy(&mut std::io::stdin(), &mut copy)?;
    Ok(copy)
}

/// `@FILE` stands for that file's text, and `@@` for a text that begins with one `@`.
pub(super) fn text_or_file(given: String) -> Result<String> {
    match given.strip_prefix('@') {
        Some(text) if text.starts_with('@') => Ok(text.to_owned()),
        Some(file) => read(file),
        None => Ok(given),
    }
}

fn read(file: &str) -> Result<String> {
    let text = if file == STDIN { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(file) };
    Ok(text.map_err(|cause| unreadable(file, &cause))?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn unreadable(file: &str, cause: &std::io::Error) -> Error {
    Error::invalid(format!("cannot read {file}: {cause}"))
}

/// Splits a text into a name and a value, at the first `=`.
pub(super) fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected NAME=VALUE"),
    }
}
