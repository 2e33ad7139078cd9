//! Links that sign a browser in to the UI. Each works once.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use binex_proto::{self as api, Result};

use crate::blocking::blocking;
use crate::model::random_hex;
use crate::service::lookup::list_scope;

const VALID_FOR: Duration = Duration::from_secs(600);

pub(crate) struct SignInLinks {
    http_url: String,
    /// By code: when it was made, and the project to open on.
    links: Mutex<HashMap<String, (Instant, String)>>,
}

impl SignInLinks {
    pub(in crate::service) fn new(http_url: String) -> Self {
        Self { http_url, links: Mutex::default() }
    }

    pub(crate) async fn create_ui_link(&self, caller: api::Caller) -> Result<api::UiLink> {
        let root = blocking(move || list_scope(&caller.cwd)).await;
        let project = root.map(|root| root.to_string_lossy().into_owned()).unwrap_or_default();
        let (code, mut links) = (random_hex(), crate::lock(&self.links));
        links.retain(|_, (made, _)| made.elapsed() < VALID_FOR);
        links.insert(code.clone(), (Instant::now(), project));
        Ok(api::UiLink { url: format!("{}/ui?code={code}", self.http_url) })
    }

    /// Gives the link's project, which is empty for all of them.
    pub(crate) fn redeem_ui_link(&self, code: &str) -> Option<String> {
        crate::lock(&self.links).remove(code).filter(|(made, _)| made.elapsed() < VALID_FOR).map(|(_, project)| project)
    }
}
