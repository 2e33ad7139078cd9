//! From the text that was given for an input to a value of its type. Each error says what is wrong, and what to do.

use super::declared::{Input, InputType};
use super::files::{FileReader, InputFile};
use super::table::rows_in;
use crate::model::{Json, excerpt};

const QUOTED_CHARS: usize = 60;

/// Without a `reader`, the text is the content of a file, and never its path.
pub(in crate::workflow) fn value_of(
    input: &Input,
    text: &str,
    reader: Option<&mut FileReader>,
) -> Result<Json, String> {
    let value = match input.kind {
        InputType::String => Json::of(text),
        InputType::Number => number_in(text).ok_or_else(|| is_not(text, "a number, such as 12 or 0.5"))?,
        InputType::Boolean => match text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Json::of(&true),
            "false" | "no" | "off" | "0" => Json::of(&false),
            _ => return Err(is_not(text, "true or false")),
        },
        InputType::Json => match Json::parse(text.trim_start_matches('\u{feff}').to_owned()) {
            Ok(json) => json.compact(),
            Err(cause) => return Err(format!("it is not JSON: {cause}")),
        },
        InputType::File => Json::of(&match (serde_json::from_str::<InputFile>(text), reader) {
            (Ok(stored), _) => stored,
            (Err(_), Some(reader)) => reader.file(text)?,
            (Err(_), None) => InputFile::of_content(&input.name, text),
        }),
        InputType::Files => Json::of(&match (serde_json::from_str::<Vec<InputFile>>(text), reader) {
            (Ok(stored), _) => stored,
            (Err(_), Some(reader)) => reader.files(text)?,
            (Err(_), None) => return Err(r#"it must be a list such as [{"name": "a.txt", "content": "…"}]"#.to_owned()),
        }),
        InputType::Table => match reader {
            Some(reader) if !is_json_list(text) => rows_in(&reader.text(text)?)?,
            Some(_) | None => rows_in(text)?,
        },
    };
    let is_chosen = |choice: &String| *choice == value.text() || number_in(choice).is_some_and(|it| it == value);
    if !input.choices.is_empty() && !input.choices.iter().any(is_chosen) {
        return Err(is_not(text, &format!("one of {}", input.choices.join(", "))));
    }
    Ok(value)
}

fn is_not(text: &str, what: &str) -> String {
    format!("`{}` is not {what}", excerpt(text, QUOTED_CHARS))
}

fn is_json_list(text: &str) -> bool {
    text.trim_start().starts_with('[') && text.trim_end().ends_with(']')
}

/// A number keeps its digits, if JSON can hold them as they are written.
fn number_in(text: &str) -> Option<Json> {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite())?;
    Json::parse(text.trim().to_owned()).or_else(|_| Json::parse(number.to_string())).ok()
}
