//! Whether the value of a variable is a secret, or an everyday value under a name that only sounds secret.
//!
//! A shell holds such values as `SORT_KEY=created_at`, `AUTH_URL=http://…` and `POSTGRES_PASSWORD=postgres`. Hiding
//! them would garble ordinary output. The less a name suggests a secret, the more its value must look like one.

use std::path::Path;

use super::names::{Suspicion, describes_a_secret, is_password_name, is_secret_address_name, suspicion_of};
use super::shapes::{self, End};

/// Passwords that development set-ups use, and that ordinary text is full of.
const STOCK_PASSWORDS: &[&str] = &[
    "changeme",
    "database",
    "default",
    "development",
    "disabled",
    "docker",
    "example",
    "mariadb",
    "minioadmin",
    "mongodb",
    "password",
    "postgres",
    "postgresql",
    "rabbitmq",
    "required",
    "secret",
    "testing",
];

/// Whether a variable stays in memory, and is never stored.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let is_credential_by_name = match suspicion_of(name) {
        Suspicion::None => false,
        Suspicion::Likely => !is_everyday_text(name, value),
        Suspicion::Certain => !value.trim().is_empty() && !is_reference(name, value),
    };
    is_credential_by_name || !shapes::find(value, End::Final).is_empty()
}

/// Whether a value is an ordinary word, or only refers to a secret.
pub(super) fn is_everyday_text(name: &str, value: &str) -> bool {
    is_ordinary_word(name, value) || is_reference(name, value)
}

/// Whether a value that stands where a password would, as in a URL, is more than a word such as `postgres`.
pub(super) fn is_unusual_password(value: &str) -> bool {
    !is_everyday_text("PASSWORD", value)
}

/// Whether a value is rare enough to be hidden. Hiding one such as `4096` or `none` would garble ordinary output.
pub(super) fn is_distinctive(name: &str, value: &str) -> bool {
    // People choose their passwords, and often short ones or plain words.
    let always_long_enough = if is_password_name(name) { 6 } else { 8 };
    if value.len() >= always_long_enough {
        return true;
    }
    let has_letter = value.bytes().any(|byte| byte.is_ascii_alphabetic());
    value.len() >= 4 && has_letter && has_ascii_digit(value)
}

/// Whether a value looks generated. The fewer kinds of character it has, the longer it must be.
///
/// Manuals and test set-ups are full of such values as `test123` and `myapp_db`. So this stricter test is for the
/// places where taking one for a secret would cost a file, or would hide that word everywhere.
pub(crate) fn looks_random(value: &str) -> bool {
    let has_digit = value.contains(char::is_numeric);
    let has_both_cases = value.contains(char::is_lowercase) && value.contains(char::is_uppercase);
    let shortest = if has_digit && has_both_cases {
        8
    } else if has_digit {
        20
    } else {
        40
    };
    value.len() >= shortest
}

/// Whether only a word such as `KEY` in its name marks a value as a secret, and the value is shorter than the keys that
/// services hand out.
pub(super) fn is_doubtful(name: &str, value: &str) -> bool {
    suspicion_of(name) == Suspicion::Likely && value.len() < 16
}

fn is_ordinary_word(name: &str, value: &str) -> bool {
    match suspicion_of(name) {
        Suspicion::Certain if is_password_name(name) => is_stock_password(name, value) || !is_distinctive(name, value),
        Suspicion::Certain => is_short_lowercase_word(value),
        Suspicion::Likely | Suspicion::None => is_short_without_digits(value) || !is_distinctive(name, value),
    }
}

/// Whether a password is a well-known one, or a part of its own variable's name, as in `REDIS_PASSWORD=redis`.
fn is_stock_password(name: &str, value: &str) -> bool {
    STOCK_PASSWORDS.contains(&value) || name.to_lowercase().contains(value)
}

fn is_short_lowercase_word(value: &str) -> bool {
    value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

fn is_short_without_digits(value: &str) -> bool {
    value.len() < 20 && !has_ascii_digit(value)
}

fn has_ascii_digit(value: &str) -> bool {
    value.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether a variable tells where a secret is, or of what kind it is.
fn is_reference(name: &str, value: &str) -> bool {
    let is_path = value.starts_with('/') && Path::new(value).exists();
    let is_bare_address = value.starts_with("http") && value.contains("://") && !value.contains(['@', '?']);
    let is_harmless_address = is_bare_address && !is_secret_address_name(name);
    describes_a_secret(name) || is_path || is_harmless_address
}
