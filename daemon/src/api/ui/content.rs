//! Artifacts on a page: Markdown, JSON and pictures. Nothing in them can run, or make the browser fetch anything.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use binex_proto::{self as api, Result};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::Visit;
use crate::model::{BinaryEnvelope, Json, excerpt};

pub(super) const MAX_CHARS: usize = 50_000;
/// SVG is not among them, since it can hold script.
const PICTURES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

fn json_of(artifact: &api::Artifact) -> Json {
    artifact.content.clone().and_then(|content| Json::parse(content.text).ok()).unwrap_or_else(Json::null)
}

pub(super) fn of(artifact: &api::Artifact) -> Markup {
    let (json, address) = (json_of(artifact), format!("content?id={}", artifact.id));
    if let Some(file) = BinaryEnvelope::of(&json) {
        return html! {
            @if PICTURES.contains(&file.mime.as_str()) { img.picture src=(address) alt=(file.name.unwrap_or_default()); }
            p.muted { a href=(address) download { "Download" } " " (file.mime) ", " (file.size) " bytes" }
        };
    }
    match json.structured().filter(|(_, is_in_prose)| !is_in_prose) {
        Some((json, _)) => plain(&api::Json::from(&json).readable()),
        None => markdown(&excerpt(&json.text(), MAX_CHARS)),
    }
}

pub(super) fn plain(text: &str) -> Markup {
    // A browser drops the first line break in a `pre`.
    html! { pre tabindex="0" { "\n" (excerpt(text, MAX_CHARS)) } }
}

fn markdown(text: &str) -> Markup {
    let is_web = |url: &str| ["http://", "https://", "mailto:"].iter().any(|scheme| url.starts_with(scheme));
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => Event::HardBreak,
            // A picture becomes a link, which fetches nothing until it is followed.
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let anchor =
                    html! { a href=[is_web(&dest_url).then_some(&*dest_url)] title=(&*dest_url) rel="noreferrer" {} };
                Event::InlineHtml(anchor.0.trim_end_matches("</a>").to_owned().into())
            }
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            // Alignment would be an inline style.
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            other => other,
        });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { div.prose tabindex="0" { (PreEscaped(rendered)) } }
}

pub(super) async fn download(visit: &Visit) -> Result<Response> {
    let wanted = api::ArtifactRef { id: visit.get("id").into() };
    let file = BinaryEnvelope::of(&json_of(&visit.service.debugging.get_artifact(wanted.clone()).await?));
    let picture = file.and_then(|file| PICTURES.into_iter().find(|kind| *kind == file.mime));
    let bytes =
        Vec::from_iter(visit.service.debugging.read_artifact(wanted).await?.into_iter().map(|chunk| chunk.data))
            .concat();
    Ok(([(header::CONTENT_TYPE, picture.unwrap_or("text/plain; charset=utf-8"))], bytes).into_response())
}
