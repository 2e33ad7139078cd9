//! Artifacts on a page: Markdown, JSON and pictures. Nothing in them can run, or make the browser fetch anything.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use binex_proto::{self as api, Result};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use super::request::PageRequest;
use crate::api::operation::join_chunks;
use crate::model::{BinaryEnvelope, Json, excerpt};

pub(super) const MAX_CHARS: usize = 50_000;
/// The types that are shown as pictures. SVG is not among them, since it can hold script.
const PICTURE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/// A link to any other kind of address cannot be followed.
const LINK_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

pub(super) fn render(artifact: &api::Artifact) -> Markup {
    let json = json_of(artifact);
    if let Some(file) = BinaryEnvelope::of(&json) {
        let address = download_address(artifact);
        return html! {
            @if PICTURE_TYPES.contains(&file.mime.as_str()) {
                img.picture src=(address) alt=(file.name.unwrap_or_default());
            }
            p.muted { a href=(address) download { "Download" } " " (file.mime) ", " (file.size) " bytes" }
        };
    }
    // JSON that had to be repaired, or picked out of prose, is shown as the text that it came in.
    if let Some((structured, was_repaired)) = json.structured()
        && !was_repaired
    {
        return preformatted(&api::Json::from(&structured).readable());
    }
    markdown(&excerpt(&json.text(), MAX_CHARS))
}

pub(super) fn preformatted(text: &str) -> Markup {
    // A browser drops the first line break in a `pre`.
    html! { pre tabindex="0" { "\n" (excerpt(text, MAX_CHARS)) } }
}

pub(super) fn download_address(artifact: &api::Artifact) -> String {
    format!("content?id={}", artifact.id)
}

/// Sends an artifact's bytes. Anything but a picture goes as plain text, which a browser does not run.
pub(super) async fn download(request: &PageRequest) -> Result<Response> {
    let debugging = &request.service.debugging;
    let wanted = api::ArtifactRef { id: request.field("id").into() };
    let content_type = picture_type(&debugging.get_artifact(wanted.clone()).await?);
    let content_type = content_type.unwrap_or("text/plain; charset=utf-8");
    let bytes = join_chunks(debugging.read_artifact(wanted).await?);
    Ok(([(header::CONTENT_TYPE, content_type)], bytes).into_response())
}

fn picture_type(artifact: &api::Artifact) -> Option<&'static str> {
    let file = BinaryEnvelope::of(&json_of(artifact))?;
    PICTURE_TYPES.into_iter().find(|picture_type| *picture_type == file.mime)
}

/// An artifact's content, which is null if it is absent or cannot be read.
fn json_of(artifact: &api::Artifact) -> Json {
    let Some(content) = &artifact.content else { return Json::null() };
    Json::parse(content.text.clone()).unwrap_or_else(|_| Json::null())
}

fn markdown(text: &str) -> Markup {
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH);
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events.map(sanitize));
    html! { div.prose tabindex="0" { (PreEscaped(rendered)) } }
}

/// Replaces the Markdown that could run or fetch something, and keeps the text's line breaks.
fn sanitize(event: Event<'_>) -> Event<'_> {
    #[expect(clippy::wildcard_enum_match_arm, reason = "the parser's many other events are harmless")]
    match event {
        Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
        Event::SoftBreak => Event::HardBreak,
        // A picture becomes a link, which fetches nothing until it is followed.
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Event::InlineHtml(opening_link_tag(&dest_url).into())
        }
        Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
        // The alignment of columns would be an inline style, which the content security policy forbids.
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        other => other,
    }
}

fn opening_link_tag(url: &str) -> String {
    let can_be_followed = LINK_SCHEMES.iter().any(|scheme| url.starts_with(scheme));
    let href = if can_be_followed { Some(url) } else { None };
    let empty_link = html! { a href=[href] title=(url) rel="noreferrer" {} };
    empty_link.0.trim_end_matches("</a>").to_owned()
}
