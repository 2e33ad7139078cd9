//! What the name of a variable says about whether it holds a secret. A name is judged by its whole words.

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
/// These words suggest a secret, but also occur in `SORT_KEY` and `AUTH_METHOD`.
const LIKELY: &[&str] = &["KEY", "KEYS", "AUTH", "AUTHORIZATION"];
/// These mark a secret for certain at the end of a word too, as in `PGPASSWORD`, and when written as two words.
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
/// A name that ends in one of these says something about a secret, and does not hold it.
const DESCRIPTIONS: &[&str] =
    &["DIR", "ENABLED", "FILE", "LIMIT", "METHOD", "MODE", "NAME", "PATH", "SOCK", "TTL", "TYPE", "USER", "USERNAME"];

/// How strongly a name suggests a secret.
#[derive(PartialEq, Eq)]
pub(super) enum Suspicion {
    None,
    Likely,
    Certain,
}

pub(crate) fn has_secret_name(name: &str) -> bool {
    suspicion_of(name) != Suspicion::None
}

/// Whether a `--var`, or a key in a workflow, holds a secret. The rule is narrower than for the environment:
/// `issue_key` is no secret.
pub(crate) fn is_secret_var(name: &str) -> bool {
    suspicion_of(name) == Suspicion::Certain && !describes_a_secret(name)
}

pub(super) fn suspicion_of(name: &str) -> Suspicion {
    // Alone, this is a shell's working folder.
    if name == "PWD" {
        return Suspicion::None;
    }
    let words = words_of(name);
    let has_certain_word = words.iter().any(|word| is_certain_word(word));
    let has_split_compound = words.windows(2).any(|pair| is_split_compound(&pair[0], &pair[1]));
    if has_certain_word || has_split_compound {
        Suspicion::Certain
    } else if words.iter().any(|word| LIKELY.contains(&word.as_str())) {
        Suspicion::Likely
    } else {
        Suspicion::None
    }
}

fn is_certain_word(word: &str) -> bool {
    CERTAIN.contains(&word) || COMPOUNDS.iter().any(|compound| word.ends_with(compound))
}

/// Whether two words together spell a compound, as `API` and `KEY` do.
fn is_split_compound(first: &str, second: &str) -> bool {
    COMPOUNDS.iter().any(|compound| compound.strip_suffix(second) == Some(first))
}

/// Whether the variable only says something about a secret, as `TOKEN_FILE` does.
pub(super) fn describes_a_secret(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| DESCRIPTIONS.contains(&last.as_str()))
}

pub(super) fn is_password_name(name: &str) -> bool {
    words_of(name).last().is_some_and(|last| last.contains("PASS") || last == "PWD")
}

/// Whether the variable holds an address that is itself the secret, as `SENTRY_DSN` does.
pub(super) fn is_secret_address_name(name: &str) -> bool {
    words_of(name).iter().any(|word| word == "DSN" || word.starts_with("WEBHOOK"))
}

/// The words of a name, in capitals. `apiKey2` has the words `API` and `KEY`.
fn words_of(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    let mut previous = ' ';
    for character in name.chars() {
        if character.is_alphabetic() {
            let continues_word = previous.is_uppercase() || (previous.is_lowercase() && !character.is_uppercase());
            let capital = character.to_ascii_uppercase();
            if continues_word && let Some(word) = words.last_mut() {
                word.push(capital);
            } else {
                words.push(capital.into());
            }
        }
        previous = character;
    }
    words
}
