//! The `builtin://` tools: how each is described to a model, and the small ones themselves.

use std::path::Path;
use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::files::Root;
use super::hiding::HiddenValues;
use super::outcome::Outcome;
use super::trusted::why_protected;
use super::{calculator, shell, web};
use crate::adapters::Call;
use crate::http::Clients;
use crate::model::Json;
use crate::project::Umask;
use crate::workflow::BuiltIn;

/// A name with a `?` is optional.
fn description_of(tool: BuiltIn) -> (&'static str, &'static [&'static str]) {
    match tool {
        BuiltIn::Calculator => {
            ("Evaluate arithmetic, written as in Python. It has the functions of `math`.", &["expression"])
        }
        BuiltIn::DiceRoll => ("Roll dice, such as 2d6+1.", &["notation"]),
        BuiltIn::FetchUrl => ("Get the text at a public URL.", &["url"]),
        BuiltIn::HttpRequest => {
            ("Send a GET, POST, PUT, PATCH or DELETE request, with a JSON body if given.", &["url", "method?", "body?"])
        }
        BuiltIn::WebSearch => ("Search the web. Gives titles, links and snippets.", &["query"]),
        BuiltIn::ReadFile => ("Read a text file, by its relative path.", &["path"]),
        BuiltIn::WriteFile => {
            ("Write a text file, by its relative path, in place of any that is there.", &["path", "content"])
        }
        BuiltIn::ListFiles => ("List all the files, or those under one folder.", &["subdir?"]),
        BuiltIn::ShellCommand => (
            "Run one program, such as ls, grep or find, on relative paths. There are no pipes or wildcards.",
            &["command"],
        ),
        BuiltIn::JsonParse => {
            ("Check and indent JSON. `fields` picks top-level keys, separated by commas.", &["json_string", "fields?"])
        }
        BuiltIn::RandomChoice => ("Pick one item of a comma-separated list at random.", &["options"]),
    }
}

/// The tool's description, and the JSON Schema of its arguments.
pub(super) fn describe(tool: BuiltIn) -> (&'static str, Value) {
    let (description, names) = description_of(tool);
    let properties: Map<_, _> =
        names.iter().map(|name| (name.trim_end_matches('?').to_owned(), json!({"type": "string"}))).collect();
    let required: Vec<_> = names.iter().filter(|name| !name.ends_with('?')).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    (description, parameters)
}

/// The built-in tools, as one attempt has them.
pub(super) struct BuiltIns<'a> {
    pub(super) call: &'a Call,
    pub(super) http: &'a Clients,
    pub(super) home: &'a Path,
    pub(super) files_lock: &'a tokio::sync::Mutex<()>,
    pub(super) hidden: &'a Mutex<HiddenValues>,
}

impl BuiltIns<'_> {
    pub(super) async fn run(&self, tool: BuiltIn, arguments: &Value) -> Outcome {
        let mut given: [String; 3] = Default::default();
        for (name, text) in description_of(tool).1.iter().zip(&mut given) {
            let value = &arguments[name.trim_end_matches('?')];
            if value.is_null() && !name.ends_with('?') {
                return Err(format!("the argument `{name}` is missing"));
            }
            *text = Json::of(value).text().into_owned();
        }
        let ([first, second, third], resources) = (given, &self.call.host.resources);
        let web = web::Web { clients: self.http, env: &resources.env, secrets: &resources.secrets };
        let root = || Root::new(self.call.workspace.as_ref().unwrap_or(&resources.project.root), self.home);
        match tool {
            BuiltIn::Calculator => off_thread(move || calculator::evaluate(&first)).await,
            BuiltIn::DiceRoll => roll(&first),
            BuiltIn::JsonParse => pick_fields(&first, &second),
            BuiltIn::RandomChoice => {
                fastrand::choice(items(&first)).map(String::from).ok_or("there are no options".into())
            }
            BuiltIn::FetchUrl => web.fetch(&first).await,
            BuiltIn::HttpRequest => web.request(&first, &second, third).await,
            BuiltIn::WebSearch => web.search(&first).await,
            BuiltIn::ShellCommand | BuiltIn::ReadFile | BuiltIn::WriteFile | BuiltIn::ListFiles => {
                let (_turn, root) = (self.files_lock.lock().await, root()?);
                match tool {
                    BuiltIn::ShellCommand => shell::run(&first, &root, &resources.env, &resources.secrets).await,
                    BuiltIn::ReadFile => off_thread(move || root.read(&first)).await,
                    BuiltIn::WriteFile => self.write_file(root, first, second).await,
                    _ => off_thread(move || root.list(&first)).await,
                }
            }
        }
    }

    async fn write_file(&self, root: Root, written: String, content: String) -> Outcome {
        let content = crate::lock(self.hidden).put_back(&content, &self.call.host.resources.secrets)?;
        // A workspace is a copy, from which Binex runs nothing.
        let is_project = self.call.workspace.is_none();
        let host = self.call.host.clone();
        off_thread(move || {
            if is_project && let Some(what) = why_protected(&root.resolve(&written)?, &root.path, &content, &host) {
                return Err(format!("`{written}` is {what}, and may not be written"));
            }
            root.write(&written, &content, Umask::of(&host.resources.env))
        })
        .await
    }
}

async fn off_thread(work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    tokio::task::spawn_blocking(work).await.map_err(|cause| cause.to_string())?
}

fn items(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}

fn roll(notation: &str) -> Outcome {
    let written = notation.to_lowercase().replace(' ', "");
    let read = || {
        let (count, rest) = written.split_once('d')?;
        let (sides, modifier) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
        let number =
            |text: &str, usual| if text.is_empty() { Some(usual) } else { text.parse::<i32>().ok().map(i64::from) };
        Some((number(count, 1)?, number(sides, 0)?, number(modifier, 0)?))
    };
    let Some((count @ 1..=100, sides @ 2..=1000, modifier)) = read() else {
        return Err("write NdM, NdM+K or NdM-K, with N from 1 to 100 and M from 2 to 1000".into());
    };
    let rolls: Vec<_> = (0..count).map(|_| fastrand::i64(1..=sides)).collect();
    Ok(json!({"notation": written, "rolls": rolls, "modifier": modifier, "total": rolls.iter().sum::<i64>() + modifier}).to_string())
}

fn pick_fields(text: &str, fields: &str) -> Outcome {
    let mut json = Json::parse(text.trim().to_owned()).map_err(|cause| format!("this is not JSON: {cause}"))?;
    if !items(fields).is_empty() {
        let all: IndexMap<String, Json> = serde_json::from_str(json.raw()).map_err(|_| "only an object has fields")?;
        json = Json::of(&IndexMap::<_, _>::from_iter(items(fields).into_iter().map(|name| (name, all.get(name)))));
    }
    Ok(binex_proto::Json { text: json.raw().to_owned() }.readable().into_owned())
}
