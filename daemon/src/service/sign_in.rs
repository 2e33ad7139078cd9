//! Links that sign a browser in to the UI. Each works once.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use binex_proto::{self as api, Result};

use super::Service;
use super::lookup::list_scope;
use crate::model::random_hex;

const VALID_FOR: Duration = Duration::from_secs(600);

/// By code: when it was made, and the project to open on.
#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<String, (Instant, String)>>);

impl Service {
    pub(crate) async fn create_ui_link(&self, caller: api::Caller) -> Result<api::UiLink> {
        let project = list_scope(&caller.cwd).map(|root| root.to_string_lossy().into_owned()).unwrap_or_default();
        let (code, mut links) = (random_hex(), crate::lock(&self.links.0));
        links.retain(|_, (made, _)| made.elapsed() < VALID_FOR);
        links.insert(code.clone(), (Instant::now(), project));
        Ok(api::UiLink { url: format!("{}/ui?code={code}", self.daemon.http_url) })
    }

    /// Gives the link's project, which is empty for all of them.
    pub(crate) fn redeem_ui_link(&self, code: &str) -> Option<String> {
        crate::lock(&self.links.0)
            .remove(code)
            .filter(|(made, _)| made.elapsed() < VALID_FOR)
            .map(|(_, project)| project)
    }
}
