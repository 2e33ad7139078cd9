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
    by_code: Mutex<HashMap<String, Link>>,
}

struct Link {
    made_at: Instant,
    /// The project that the UI opens on, or empty for all projects.
    project: String,
}

impl Link {
    fn is_valid(&self) -> bool {
        self.made_at.elapsed() < VALID_FOR
    }
}

impl SignInLinks {
    pub(in crate::service) fn new(http_url: String) -> Self {
        Self { http_url, by_code: Mutex::default() }
    }

    pub(crate) async fn create_ui_link(&self, caller: api::Caller) -> Result<api::UiLink> {
        let root = blocking(move || list_scope(&caller.cwd)).await;
        let project = root.map(|root| root.to_string_lossy().into_owned()).unwrap_or_default();
        let code = random_hex();
        let mut by_code = crate::lock(&self.by_code);
        by_code.retain(|_, link| link.is_valid());
        by_code.insert(code.clone(), Link { made_at: Instant::now(), project });
        Ok(api::UiLink { url: format!("{}/ui?code={code}", self.http_url) })
    }

    /// Uses a link up, and returns its project, which is empty for all projects.
    pub(crate) fn redeem_ui_link(&self, code: &str) -> Option<String> {
        let link = crate::lock(&self.by_code).remove(code)?;
        if link.is_valid() { Some(link.project) } else { None }
    }
}
