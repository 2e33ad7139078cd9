//! A browser's request, and the links from its page to others. All pages are in one folder, so every link is relative.

use std::sync::Arc;

use binex_proto as api;
use indexmap::IndexMap;

use crate::service::Service;

/// The fields of a query or a form.
pub(super) type Fields = IndexMap<String, String>;

#[derive(Clone)]
pub(super) struct PageRequest {
    pub(super) service: Arc<Service>,
    /// The last part of the path, which names a page or a form's action.
    pub(super) page: String,
    pub(super) fields: Fields,
}

impl PageRequest {
    /// A field's value, which is empty if the field is absent.
    pub(super) fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// Whether a field is present and not empty.
    pub(super) fn has(&self, name: &str) -> bool {
        !self.field(name).is_empty()
    }

    /// A field's value with Unix line ends, unless it is absent or empty.
    pub(super) fn optional_field(&self, name: &str) -> Option<String> {
        if self.has(name) { Some(self.field(name).replace("\r\n", "\n")) } else { None }
    }

    /// A caller in the chosen project. The root folder stands for all projects.
    pub(super) fn caller(&self) -> api::Caller {
        api::Caller { cwd: self.optional_field("project").unwrap_or("/".into()), ..Default::default() }
    }

    /// The address of another page, within the same project.
    pub(super) fn link_to(&self, page: &str, fields: &[(&str, &str)]) -> String {
        let project = ("project", self.field("project"));
        link(page, fields.iter().copied().chain([project]))
    }

    pub(super) fn link_to_run(&self, run_id: &str) -> String {
        self.link_to("run", &[("id", run_id)])
    }

    /// The address of this page, with some fields changed. An empty value removes its field.
    pub(super) fn link_with(&self, changes: &[(&str, &str)]) -> String {
        let mut fields: IndexMap<&str, &str> =
            self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        fields.extend(changes.iter().copied());
        link(&self.page, fields)
    }
}

/// The address of a page, with a query of those fields that are not empty.
pub(super) fn link<'a>(page: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(fields.into_iter().filter(|(_, value)| !value.is_empty()));
    format!("{page}?{}", query.finish()).trim_end_matches('?').to_owned()
}

pub(super) fn run_ref(run_id: &str) -> api::RunRef {
    api::RunRef { run: run_id.to_owned(), caller: None }
}
