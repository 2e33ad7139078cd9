//! Where programs look for their providers.

use crate::project::Environment;

/// The variables that name one provider's address, and the address if none is set.
pub(super) const PROVIDERS: [(&[&str], &str); 3] = [
    (&["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1"),
    (&["ANTHROPIC_BASE_URL"], "https://api.anthropic.com"),
    (&["GOOGLE_GEMINI_BASE_URL"], "https://generativelanguage.googleapis.com"),
];

/// The address that the program would have found in a variable.
pub(super) fn upstream_of<'a>(variable: &str, env: &'a Environment) -> Option<&'a str> {
    let (names, default) = PROVIDERS.iter().find(|(names, _)| names.contains(&variable))?;
    Some(env.setting(variable).or_else(|| Some(env.first_of(names)?.1)).unwrap_or(default))
}
