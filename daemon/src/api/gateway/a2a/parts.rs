//! The parts of messages and artifacts, read and written in each dialect.
//!
//! A workflow's variables are text, so a caller's file is taken only if it holds text or JSON, and is sent inline.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::dialect::Dialect;
use super::error::{A2aError, Kind};
use super::fields::Fields;
use crate::gateway::wire::a2a::{Part, Version, as_object, with_whole_numbers};
use crate::gateway::wire::execute::{Attachment, decode_base64};
use crate::json::parse_keeping_digits;
use crate::service::published::MessagePart;

/// The names that a dialect has for the fields of a file.
struct FileFields {
    bytes: &'static str,
    url: &'static str,
    media_type: &'static str,
}

#[derive(PartialEq, Eq)]
enum Media {
    Text,
    Json,
    Other,
}

impl Media {
    fn of(media_type: &str) -> Self {
        let essence = media_type.split(';').next().unwrap_or("").trim().to_ascii_lowercase();
        if essence == "application/json" || essence.ends_with("+json") {
            Self::Json
        } else if essence.starts_with("text/") {
            Self::Text
        } else {
            Self::Other
        }
    }
}

pub(super) fn is_json(media_type: &str) -> bool {
    Media::of(media_type) == Media::Json
}

impl Dialect {
    pub(super) fn read_part(self, part: &Fields) -> Result<MessagePart, A2aError> {
        part.object("metadata")?;
        if let Some(media_type) = part.name("mediaType")?
            && Media::of(&media_type) == Media::Other
        {
            return Err(unusable_file(part));
        }
        match self.content_field(part)? {
            "text" => Ok(MessagePart::Text(part.text("text")?.unwrap_or("").to_owned())),
            "data" => Ok(MessagePart::Data(self.read_data(part)?)),
            "file" => self.read_file(&part.required_object("file")?),
            _ => self.read_file(part),
        }
    }

    /// The name of the one field that holds a part's content.
    fn content_field(self, part: &Fields) -> Result<&'static str, A2aError> {
        let names: &[&str] = if self == Self::V1 { &["text", "data", "raw", "url"] } else { &["text", "data", "file"] };
        let mut present: Vec<_> = names.iter().filter(|name| part.get(name).is_some()).collect();
        // In 1.0, data may be any value, `null` included.
        if present.is_empty() && self == Self::V1 && part.map.contains_key("data") {
            present.push(&"data");
        }
        let [&name] = present[..] else {
            return Err(part.refused(Kind::InvalidParams, &format!("must have exactly one of: {}", names.join(", "))));
        };
        if self == Self::V03JsonRpc && part.text("kind")?.is_some_and(|kind| kind != name) {
            return Err(part.invalid("kind", &format!("must be `{name}` in a part that has `{name}`")));
        }
        Ok(name)
    }

    fn read_data(self, part: &Fields) -> Result<Value, A2aError> {
        let data = match self {
            Self::V1 => part.get("data").cloned().unwrap_or_default(),
            Self::V03JsonRpc => part.required_object("data")?.map.clone().into(),
            Self::V03HttpJson => part.required_object("data")?.required_object("data")?.map.clone().into(),
        };
        Ok(if self.is_protobuf() { with_whole_numbers(data) } else { data })
    }

    fn read_file(self, file: &Fields) -> Result<MessagePart, A2aError> {
        let names = self.file_fields();
        if file.text(names.url)?.is_some() {
            let problem = "is a file by URL, and this agent fetches none: send its content";
            return Err(file.refused(Kind::ContentTypeNotSupported, problem));
        }
        let bytes = file.read(names.bytes, "base64", |written| decode_base64(written.as_str()?).ok())?;
        let bytes = bytes.ok_or_else(|| file.invalid(names.bytes, "is required"))?;
        let media = Media::of(file.text(names.media_type)?.unwrap_or(""));
        if media == Media::Other {
            return Err(unusable_file(file));
        }
        let mut text = String::from_utf8(bytes).map_err(|_| file.invalid(names.bytes, "must hold UTF-8"))?;
        // The SDK of 0.3 puts base64 into protobuf's bytes, whose JSON form is base64 again.
        if self == Self::V03HttpJson
            && let Ok(Ok(inner)) = BASE64_STANDARD.decode(&text).map(String::from_utf8)
        {
            text = inner;
        }
        if media == Media::Text {
            return Ok(MessagePart::Text(text));
        }
        let data = parse_keeping_digits(text.as_bytes()).map_err(|_| file.invalid(names.bytes, "must hold JSON"))?;
        Ok(MessagePart::Data(data))
    }

    fn file_fields(self) -> FileFields {
        match self {
            Self::V1 => FileFields { bytes: "raw", url: "url", media_type: "mediaType" },
            Self::V03JsonRpc => FileFields { bytes: "bytes", url: "uri", media_type: "mimeType" },
            Self::V03HttpJson => FileFields { bytes: "fileWithBytes", url: "fileWithUri", media_type: "mimeType" },
        }
    }

    pub(super) fn write_part(self, part: Part) -> Value {
        match (self, part) {
            (Self::V1, part) => Version::V1.write_part(part),
            (Self::V03JsonRpc, part) => Version::V03.write_part(part),
            (Self::V03HttpJson, Part::Text(text)) => json!({"text": text}),
            (Self::V03HttpJson, Part::Data(data)) => json!({"data": {"data": as_object(data)}}),
            // The SDK of 0.3 fails on bytes that are not themselves base64.
            (Self::V03HttpJson, Part::File(Attachment { mime, name, base64, .. })) => {
                let name = name.unwrap_or_default();
                json!({"file": {"fileWithBytes": BASE64_STANDARD.encode(base64), "mimeType": mime, "name": name}})
            }
        }
    }
}

fn unusable_file(part: &Fields) -> A2aError {
    let problem = "has a media type that cannot be used: this agent takes no files but text/* and application/json";
    part.refused(Kind::ContentTypeNotSupported, problem)
}
