//! What every page has around its body: the head, the navigation and the choice of project.

use axum::response::Html;
use binex_proto as api;
use maud::{DOCTYPE, Markup, html};

use super::components::file_name;
use super::request::{PageRequest, link};

const SECTIONS: [Section; 6] = [
    Section { page: "runs", title: "Runs" },
    Section { page: "workflows", title: "Workflows" },
    Section { page: "evals", title: "Evals" },
    Section { page: "costs", title: "Costs" },
    Section { page: "gateway", title: "Gateway" },
    Section { page: "schedules", title: "Schedules" },
];

pub(super) struct Page {
    pub(super) title: String,
    /// The run whose events refresh this page. Any run's start or end refreshes every page.
    pub(super) followed_run: Option<String>,
    pub(super) body: Markup,
}

impl Page {
    pub(super) fn new(title: impl Into<String>, body: Markup) -> Self {
        Self { title: title.into(), followed_run: None, body }
    }

    /// Has the page refresh at each event of a run, unless that run has ended.
    pub(super) fn following(mut self, run: &api::Run) -> Self {
        if !run.status().is_final() {
            self.followed_run = Some(run.run_id.clone());
        }
        self
    }
}

/// An entry of the navigation.
struct Section {
    page: &'static str,
    title: &'static str,
}

pub(super) async fn document(request: &PageRequest, page: Page) -> Html<String> {
    let projects = projects_to_offer(request).await;
    let live_address = link("live", [("run", page.followed_run.as_deref().unwrap_or(""))]);
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (page.title) " · Binex" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="ui.css";
                script src="gestures.js" defer {}
                script src="ui.js" defer {}
            }
            body data-live=(live_address) {
                a.skip href="#main" { "Skip to the content" }
                (top_bar(request, &projects))
                p #offline .offline role="status" hidden {
                    "The daemon is not answering. This page carries on when it is back; any "
                    code { "binex" } " command starts it."
                }
                main #main { (page.body) }
            }
        }
    };
    Html(markup.into_string())
}

/// The projects that have runs, and the chosen project even if it has none.
async fn projects_to_offer(request: &PageRequest) -> Vec<String> {
    let mut projects = request.service.runs.list_projects(api::Empty {}).await.unwrap_or_default().projects;
    if let Some(chosen) = request.optional_field("project")
        && !projects.contains(&chosen)
    {
        projects.push(chosen);
    }
    projects
}

fn top_bar(request: &PageRequest, projects: &[String]) -> Markup {
    let current_section = section_of(&request.page);
    html! {
        header.top {
            a.brand href=(request.link_to("runs", &[])) { img src="icon.svg" alt="" width="22" height="22"; "Binex" }
            nav aria-label="Sections" {
                @for section in SECTIONS {
                    @let current = if section.page == current_section { Some("page") } else { None };
                    a href=(request.link_to(section.page, &[])) aria-current=[current] { (section.title) }
                }
            }
            form.filters action=(current_section) {
                select name="project" aria-label="Project" {
                    option value="" { "All projects" }
                    @for root in projects {
                        option value=(root) title=(root) selected[root == request.field("project")] {
                            (file_name(root))
                        }
                    }
                }
            }
        }
    }
}

/// A page for one item, such as `eval`, is in the section that its plural names. All other pages are under `runs`.
fn section_of(page: &str) -> &'static str {
    match SECTIONS.iter().find(|section| section.page.starts_with(page)) {
        Some(section) => section.page,
        None => "runs",
    }
}
