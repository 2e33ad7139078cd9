//! The words that answer an approval.

use crate::{Error, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decision {
    pub approved: bool,
    pub feedback: Option<String>,
}

impl Decision {
    /// Reads `yes`, `no` or `no: feedback`. Anything unclear is refused, never taken for a yes.
    pub fn parse(text: &str) -> Result<Self> {
        let (word, feedback) = text.split_once(':').unwrap_or((text, ""));
        let approved = match word.trim().to_lowercase().as_str() {
            "a" | "y" | "yes" | "approve" | "approved" => true,
            "f" | "r" | "n" | "no" | "reject" | "rejected" => false,
            _ => {
                let start: String = text.trim().chars().take(60).collect();
                return Err(Error::invalid(format!("`{start}` is neither an approval nor a rejection"))
                    .with_hint("answer `yes`, `no`, or `no: your feedback`"));
            }
        };
        let feedback = feedback.trim();
        let feedback = if feedback.is_empty() { None } else { Some(feedback.to_owned()) };
        Ok(Self { approved, feedback })
    }
}
