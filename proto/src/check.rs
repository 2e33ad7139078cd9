//! Constructors for the checks that `binex doctor` shows.

use crate::Check;

impl Check {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.into(), status: "ok".into(), detail: detail.into(), required: false, remedy: None }
    }

    pub fn warning(name: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: "warning".into(), remedy: Some(remedy.into()), ..Self::ok(name, detail) }
    }

    /// Marks a check without which Binex cannot work.
    #[must_use]
    pub fn required(self) -> Self {
        Self { required: true, status: self.status.replace("warning", "error"), ..self }
    }
}
