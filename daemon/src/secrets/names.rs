//! Which names and values are secrets.

use super::shapes;

/// A name with one of these words is a secret's, whatever its value looks like.
const CERTAIN: &[&str] = &[
    "TOKEN",
    "SECRET",
    "SECRETS",
    "PASSWORD",
    "PASSWORDS",
    "PASSWD",
    "PASS",
    "PWD",
    "PASSPHRASE",
    "PAT",
    "DSN",
    "CREDENTIAL",
    "CREDENTIALS",
];
/// These also occur in `SORT_KEY` and `AUTH_METHOD`.
const LIKELY: &[&str] = &["KEY", "KEYS", "AUTH", "AUTHORIZATION"];
/// These are certain at the end of a word too, as in `PGPASSWORD`, and when written as two.
const COMPOUNDS: &[&str] = &[
    "PASSWORD",
    "SECRET",
    "TOKEN",
    "APIKEY",
    "APIKEYS",
    "APITOKENS",
    "ACCESSKEY",
    "SECRETKEY",
    "PRIVATEKEY",
    "MASTERKEY",
    "WEBHOOKURL",
];
/// What development set-ups use, and ordinary text is full of.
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
/// A name that ends in one of these says something about a secret, and does not hold it.
const DESCRIPTIONS: &[&str] =
    &["DIR", "ENABLED", "FILE", "LIMIT", "METHOD", "MODE", "NAME", "PATH", "SOCK", "TTL", "TYPE", "USER", "USERNAME"];

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    None,
    Likely,
    Certain,
}

/// `apiKey2` has the words `API` and `KEY`.
fn words_of(name: &str) -> Vec<String> {
    let (mut words, mut previous) = (Vec::<String>::new(), ' ');
    for character in name.chars() {
        if character.is_alphabetic() {
            match words.last_mut() {
                Some(word) if previous.is_uppercase() || previous.is_lowercase() && !character.is_uppercase() => {
                    word.push(character.to_ascii_uppercase());
                }
                _ => words.push(character.to_ascii_uppercase().into()),
            }
        }
        previous = character;
    }
    words
}

fn suspicion_of(name: &str) -> Suspicion {
    // A shell's working folder.
    if name == "PWD" {
        return Suspicion::None;
    }
    let (words, mut suspicion) = (words_of(name), Suspicion::None);
    for (index, word) in words.iter().enumerate() {
        let is_compound = |compound: &&str| {
            word.ends_with(compound) || index > 0 && compound.strip_suffix(word.as_str()) == Some(&words[index - 1])
        };
        if CERTAIN.contains(&word.as_str()) || COMPOUNDS.iter().any(is_compound) {
            return Suspicion::Certain;
        }
        if LIKELY.contains(&word.as_str()) {
            suspicion = Suspicion::Likely;
        }
    }
    suspicion
}

pub(crate) fn has_secret_name(name: &str) -> bool {
    suspicion_of(name) > Suspicion::None
}

/// For a `--var`, or a key in a workflow. The rule is narrower than for the environment: `issue_key` is no secret.
pub(crate) fn is_secret_var(name: &str) -> bool {
    suspicion_of(name) == Suspicion::Certain && !describes_a_secret(name)
}

fn describes_a_secret(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| DESCRIPTIONS.contains(&last.as_str()))
}

/// Whether a variable stays in memory, and is never stored.
pub(crate) fn is_credential(name: &str, value: &str) -> bool {
    let by_name = match suspicion_of(name) {
        Suspicion::None => false,
        Suspicion::Likely => !is_everyday_text(name, value),
        Suspicion::Certain => !value.trim().is_empty() && !is_reference(name, value),
    };
    by_name || !shapes::find(value, shapes::End::Final).is_empty()
}

/// Whether only a word such as KEY speaks for it, and it is shorter than the keys that services hand out.
pub(super) fn is_doubtful(name: &str, value: &str) -> bool {
    suspicion_of(name) == Suspicion::Likely && value.len() < 16
}

/// People choose their passwords, and often short ones or plain words.
fn is_password(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| last.contains("PASS") || last == "PWD")
}

/// Hiding a value such as `4096` or `none` would garble ordinary output.
pub(super) fn is_distinctive(name: &str, value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.as_bytes().iter().any(test);
    value.len() >= if is_password(name) { 6 } else { 8 }
        || value.len() >= 4 && has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)
}

/// A shell holds such values as `SORT_KEY=created_at`, `AUTH_URL=http://…` and `POSTGRES_PASSWORD=postgres`.
pub(super) fn is_everyday_text(name: &str, value: &str) -> bool {
    let is_word = match suspicion_of(name) {
        Suspicion::Certain if is_password(name) => {
            STOCK_PASSWORDS.contains(&value) || name.to_lowercase().contains(value) || !is_distinctive(name, value)
        }
        Suspicion::Certain => value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase()),
        Suspicion::Likely | Suspicion::None => {
            value.len() < 20 && !value.bytes().any(|byte| byte.is_ascii_digit()) || !is_distinctive(name, value)
        }
    };
    is_word || is_reference(name, value)
}

/// Whether it tells where a secret is, or of what kind.
fn is_reference(name: &str, value: &str) -> bool {
    let is_secret_address = words_of(name).iter().any(|word| word == "DSN" || word.starts_with("WEBHOOK"));
    let is_address = value.starts_with("http") && value.contains("://") && !value.contains(['@', '?']);
    let is_path = value.starts_with('/') && std::path::Path::new(value).exists();
    describes_a_secret(name) || is_path || is_address && !is_secret_address
}
