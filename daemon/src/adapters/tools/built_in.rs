//! The `builtin://` tools: how each is described to a model, and the small ones themselves.

use std::path::Path;
use std::sync::Mutex;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::files::Root;
use super::hiding::HiddenValues;
use super::outcome::Outcome;
use super::trusted::why_protected;
use super::web::Web;
use super::{calculator, shell};
use crate::adapters::Call;
use crate::http::Clients;
use crate::model::Json;
use crate::project::Umask;
use crate::workflow::BuiltIn;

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
        if let Some(name) = signature_of(tool).required.iter().find(|name| arguments[name].is_null()) {
            return Err(format!("the argument `{name}` is missing"));
        }
        // An argument that was left out is empty, and one that is no string is its JSON.
        let argument = |name: &str| Json::of(&arguments[name]).text().into_owned();
        let resources = &self.call.host.resources;
        let web = Web { clients: self.http, env: &resources.env, secrets: &resources.secrets };
        match tool {
            BuiltIn::Calculator => calculate(argument("expression")).await,
            BuiltIn::DiceRoll => roll_dice(&argument("notation")),
            BuiltIn::JsonParse => pick_fields(&argument("json_string"), &argument("fields")),
            BuiltIn::RandomChoice => choose_at_random(&argument("options")),
            BuiltIn::FetchUrl => web.fetch(&argument("url")).await,
            BuiltIn::HttpRequest => web.request(&argument("url"), &argument("method"), argument("body")).await,
            BuiltIn::WebSearch => web.search(&argument("query")).await,
            BuiltIn::ShellCommand => self.run_command(&argument("command")).await,
            BuiltIn::ReadFile => self.read_file(argument("path")).await,
            BuiltIn::WriteFile => self.write_file(argument("path"), argument("content")).await,
            BuiltIn::ListFiles => self.list_files(argument("subdir")).await,
        }
    }

    async fn run_command(&self, command: &str) -> Outcome {
        let _files_lock = self.files_lock.lock().await;
        let resources = &self.call.host.resources;
        shell::run(command, &self.root()?, &resources.env, &resources.secrets).await
    }

    async fn read_file(&self, path: String) -> Outcome {
        let _files_lock = self.files_lock.lock().await;
        let root = self.root()?;
        on_blocking_thread(move || root.read(&path)).await
    }

    async fn list_files(&self, folder: String) -> Outcome {
        let _files_lock = self.files_lock.lock().await;
        let root = self.root()?;
        on_blocking_thread(move || root.list(&folder)).await
    }

    async fn write_file(&self, path: String, content: String) -> Outcome {
        let _files_lock = self.files_lock.lock().await;
        let root = self.root()?;
        let content = crate::lock(self.hidden).restore_secrets(&content, &self.call.host.resources.secrets)?;
        // No file in a workspace is protected, since a workspace is a copy from which Binex runs nothing.
        let is_project = self.call.workspace.is_none();
        let host = self.call.host.clone();
        on_blocking_thread(move || {
            if is_project && let Some(what) = why_protected(&root.resolve(&path)?, &root.path, &content, &host) {
                return Err(format!("`{path}` is {what}, and may not be written"));
            }
            root.write(&path, &content, Umask::of(&host.resources.env))
        })
        .await
    }

    /// The folder that the tools may use: the node's workspace, or else the project.
    fn root(&self) -> Outcome<Root> {
        let project = &self.call.host.resources.project.root;
        Root::new(self.call.workspace.as_ref().unwrap_or(project), self.home)
    }
}

/// The tool's description, and the JSON Schema of its arguments.
pub(super) fn describe(tool: BuiltIn) -> (&'static str, Value) {
    let Signature { description, required, optional } = signature_of(tool);
    let mut properties = Map::new();
    for &name in required.iter().chain(optional) {
        properties.insert(name.to_owned(), json!({"type": "string"}));
    }
    (description, json!({"type": "object", "properties": properties, "required": required}))
}

/// What a model is told of a tool. All arguments are strings.
struct Signature {
    description: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
}

impl Signature {
    fn new(description: &'static str, required: &'static [&'static str]) -> Self {
        Self { description, required, optional: &[] }
    }

    fn with_optional(self, optional: &'static [&'static str]) -> Self {
        Self { optional, ..self }
    }
}

fn signature_of(tool: BuiltIn) -> Signature {
    match tool {
        BuiltIn::Calculator => Signature::new(
            "Evaluate arithmetic, written as in Python. It has the functions of `math`.",
            &["expression"],
        ),
        BuiltIn::DiceRoll => Signature::new("Roll dice, such as 2d6+1.", &["notation"]),
        BuiltIn::FetchUrl => Signature::new("Get the text at a public URL.", &["url"]),
        BuiltIn::HttpRequest => {
            Signature::new("Send a GET, POST, PUT, PATCH or DELETE request, with a JSON body if given.", &["url"])
                .with_optional(&["method", "body"])
        }
        BuiltIn::WebSearch => Signature::new("Search the web. Gives titles, links and snippets.", &["query"]),
        BuiltIn::ReadFile => Signature::new("Read a text file, by its relative path.", &["path"]),
        BuiltIn::WriteFile => Signature::new(
            "Write a text file, by its relative path, in place of any that is there.",
            &["path", "content"],
        ),
        BuiltIn::ListFiles => {
            Signature::new("List all the files, or those under one folder.", &[]).with_optional(&["subdir"])
        }
        BuiltIn::ShellCommand => Signature::new(
            "Run one program, such as ls, grep or find, on relative paths. There are no pipes or wildcards.",
            &["command"],
        ),
        BuiltIn::JsonParse => Signature::new(
            "Check and indent JSON. `fields` picks top-level keys, separated by commas.",
            &["json_string"],
        )
        .with_optional(&["fields"]),
        BuiltIn::RandomChoice => Signature::new("Pick one item of a comma-separated list at random.", &["options"]),
    }
}

/// Unlike with `blocking`, a panic becomes an error for the model to read.
async fn on_blocking_thread(work: impl FnOnce() -> Outcome + Send + 'static) -> Outcome {
    tokio::task::spawn_blocking(work).await.map_err(|cause| cause.to_string())?
}

async fn calculate(expression: String) -> Outcome {
    on_blocking_thread(move || calculator::evaluate(&expression)).await
}

/// What a notation such as `2d6+1` stands for.
struct Dice {
    count: i64,
    sides: i64,
    modifier: i64,
}

impl Dice {
    fn parse(notation: &str) -> Option<Self> {
        let (count, rest) = notation.split_once('d')?;
        let (sides, modifier) = rest.split_at(rest.find(['+', '-']).unwrap_or(rest.len()));
        Some(Self { count: number_or(count, 1)?, sides: number_or(sides, 0)?, modifier: number_or(modifier, 0)? })
    }
}

/// Empty text stands for `default`. A number must fit in 32 bits, so that no total overflows.
fn number_or(text: &str, default: i32) -> Option<i64> {
    let number = if text.is_empty() { default } else { text.parse().ok()? };
    Some(number.into())
}

fn roll_dice(notation: &str) -> Outcome {
    let notation = notation.to_lowercase().replace(' ', "");
    let Some(Dice { count: count @ 1..=100, sides: sides @ 2..=1000, modifier }) = Dice::parse(&notation) else {
        return Err("write NdM, NdM+K or NdM-K, with N from 1 to 100 and M from 2 to 1000".into());
    };
    let rolls: Vec<_> = (0..count).map(|_| fastrand::i64(1..=sides)).collect();
    let total = rolls.iter().sum::<i64>() + modifier;
    Ok(json!({"notation": notation, "rolls": rolls, "modifier": modifier, "total": total}).to_string())
}

fn choose_at_random(options: &str) -> Outcome {
    match fastrand::choice(comma_separated(options)) {
        Some(option) => Ok(option.to_owned()),
        None => Err("there are no options".into()),
    }
}

/// Indents JSON. If any `fields` are named, only those are kept.
fn pick_fields(text: &str, fields: &str) -> Outcome {
    let mut json = Json::parse(text.trim().to_owned()).map_err(|cause| format!("this is not JSON: {cause}"))?;
    let names = comma_separated(fields);
    if !names.is_empty() {
        let all: IndexMap<String, Json> = serde_json::from_str(json.raw()).map_err(|_| "only an object has fields")?;
        let picked: IndexMap<_, _> = names.into_iter().map(|name| (name, all.get(name))).collect();
        json = Json::of(&picked);
    }
    Ok(binex_proto::Json { text: json.raw().to_owned() }.readable().into_owned())
}

fn comma_separated(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
}
