//! Tests of finding, hiding and sealing secrets.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::json::Json;
use crate::testing::{any_json, seeded, soup};

const PEM: &str =
    "-----BEGIN RSA PRIVATE KEY-----\nMIIEowIBAAKCAQEAx4UbaDzY\n5xjW6hc9jwN0mX33\n-----END RSA PRIVATE KEY-----";

fn secrets() -> Secrets {
    let variables = [
        ("MY_KEY", "sk-\"é/1234"),
        ("DB_PASSWORD", "hunter2"),
        ("SMTP_PASS", "p@ss/w0rd+X9?>>"),
        ("MAX_TOKENS", "10000000"),
        ("TOKENIZER_MODEL", "bert-base-uncased"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("SORT_KEY", "created_at"),
        ("PIN_SECRET", "918273645"),
        ("DATABASE_URL", "postgres://app:Pg5%40ecretPw@db/app"),
    ];
    Secrets::of(&variables.map(|(name, value)| (name.into(), value.into())).into(), |name| name == "MAX_TOKENS")
}

fn key() -> SealKey {
    SealKey::derived_from("one home")
}

#[test]
fn a_name_is_judged_by_its_whole_words() {
    for name in [
        "OPENAI_API_KEY",
        "GITHUB_PAT",
        "MYSQL_PWD",
        "SMTP_PASS",
        "SENTRY_DSN",
        "REGISTRY_AUTH",
        "GCP_CREDENTIALS",
        "SLACK_WEBHOOK_URL",
        "GPG_PASSPHRASE",
        "PGPASSWORD",
        "NGROK_AUTHTOKEN",
        "apiKey2",
        "TOKEN_1",
    ] {
        assert!(has_secret_name(name), "{name}");
    }
    for name in
        ["TOKENIZER_MODEL", "MAX_TOKENS", "PWD", "OLDPWD", "PATH", "GIT_AUTHOR_NAME", "KEYBOARD", "BYPASS", "MONKEY"]
    {
        assert!(!has_secret_name(name), "{name}");
    }
    assert!(is_secret_var("db_pass") && is_secret_var("access-key") && is_secret_var("page_token"));
    assert!(!is_secret_var("issue_key") && !is_secret_var("keyword") && !is_secret_var("token_type"));
    assert!(is_credential("DATABASE_URL", "mysql://a:b1@c") && is_credential("POSTGRES_PASSWORD", "postgres"));
    assert!(!is_credential("SSH_AUTH_SOCK", "/tmp/gone/agent.1") && !is_credential("SORT_KEY", "created_at"));
}

#[test]
fn a_short_password_is_a_secret_and_a_short_number_of_tokens_is_not() {
    let variables = [("DB_PASSWORD", "482913"), ("SMTP_PASS", "sesame"), ("TOKEN_BUDGET", "100000")];
    let secrets = Secrets::of(&variables.map(|(name, value)| (name.into(), value.into())).into(), |_| false);
    assert_eq!(&*secrets.hide("482913 sesame 100000"), "<redacted DB_PASSWORD> <redacted SMTP_PASS> 100000");
}

#[test]
fn ordinary_text_stays() {
    for text in [
        "10000000 bert-base-uncased postgres created_at",
        "postgres://user:password@host, redis://:${REDIS_PASSWORD}@host, ssh://git@host:22/x, http://host:80/a@b",
        "Authorization: required. Send `Authorization: Bearer YOUR_API_KEY`, or Authorization: Bearer $TOKEN",
        "authorization = request.headers.get(name)",
        "-----BEGIN PUBLIC KEY-----\nMIIEowIBAAKCAQEAx4UbaDzY\n-----END PUBLIC KEY-----",
        "if line == '-----BEGIN PRIVATE KEY-----': read_until('-----END PRIVATE KEY-----')",
    ] {
        assert_eq!(&*secrets().hide(text), text);
    }
}

#[test]
fn a_secret_is_found_in_each_of_its_forms() {
    let password = "p@ss/w0rd+X9?>>";
    for (text, part) in [
        ("p%40ss%2Fw0rd%2BX9%3F%3E%3E".to_owned(), "w0rd"),
        (r#"{"key": "sk-\"\u00e9/1234"}"#.to_owned(), "1234"),
        ("the password Pg5@ecretPw was refused".to_owned(), "ecretPw"),
        ("mongodb://root:t0p@secret@host/db".to_owned(), "secret"),
        ("https://ghp_0123456789abcdefghij@github.com/a/b".to_owned(), "ghp_"),
        ("curl -H 'authorization: Basic dXNlcjpwYXNz'".to_owned(), "dXNl"),
        (r#"{'Authorization': 'Bearer eyJhbGciOi.J9'}"#.to_owned(), "eyJh"),
        (PEM.to_owned(), "5xjW"),
        (format!("{PEM:?}"), "5xjW"),
        (PEM[..70].to_owned(), "MIIE"),
    ] {
        let hidden = secrets().hide(&text);
        assert!(hidden.contains("<redacted ") && !hidden.contains(part), "{hidden}");
    }
    for user in ["", "a:", "ab:", "abc:"] {
        for encoded in [STANDARD, URL_SAFE].map(|engine| engine.encode(format!("{user}{password}!"))) {
            assert!(secrets().hide(&encoded).contains("<redacted SMTP_PASS, base64>"), "{encoded}");
        }
    }
    let header =
        secrets().seal(&Json::of(&json!({"Authorization": "Bearer abc123def", "x": "Bearer abc123def0"})), &key());
    assert_eq!(header.shown().raw(), r#"{"Authorization":"Bearer <redacted authorization>","x":"Bearer abc123def0"}"#);
}

#[test]
fn only_the_homes_key_opens_a_span_and_teaches_its_secret() {
    let json = Json::parse(r#"{"sk-\"\u00e9\/1234": ["x hunter2", 1, 918273645]}"#.into()).unwrap();
    let sealed = secrets().seal(&json, &key());
    assert_eq!(sealed, secrets().seal(&json, &key()));
    assert_eq!(sealed.shown().raw(), r#"{"<redacted MY_KEY>":["x <redacted DB_PASSWORD>",1,"<redacted PIN_SECRET>"]}"#);

    let later = Secrets::default();
    let refusal = later.open(&sealed, &SealKey::derived_from("another home"), &|_| None).unwrap_err();
    assert!(refusal.to_string().contains("sealed under another key"));
    assert_eq!(later.open(&sealed, &key(), &|_| None).unwrap(), json.compact());
    assert_eq!(&*later.hide("hunter2"), "<redacted DB_PASSWORD>");
}

#[test]
fn a_secret_that_is_lost_is_still_recognised() {
    let later = Secrets::default();
    later.add_traces(secrets().traces());
    assert_eq!(&*later.hide("é hunter2 hunter3"), "é <redacted DB_PASSWORD> hunter3");
}

const PIECES: &[&str] = &[
    "hun",
    "ter2",
    "hunter2",
    "918273645",
    "://",
    "u:",
    "pw12",
    "@",
    "h ",
    "Authorization",
    ": ",
    "Bearer ",
    "abcd1234",
    "\n",
    "-----BEGIN KEY-----",
    "MIIEowIBAAKCAQEAx4",
    "-----END KEY-----",
    "\u{fdd0}sealed ",
    "|",
    "\u{fdd1}",
    "<redacted X>",
    "\"",
];

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn fuzz_sealing(text in soup(PIECES), value in any_json()) {
        let json = Json::of(&json!({"v": value, &text: [text, -1918273645.5]}));
        let sealed = secrets().seal(&json, &key());
        prop_assert!(!sealed.raw().contains("hunter2") && !sealed.raw().contains("918273645"));
        prop_assert_eq!(Secrets::default().open(&sealed, &key(), &|_| None).unwrap(), json.clone());
        // Data that looks sealed is not opened.
        let twice = Secrets::default().seal(&Json::parse(sealed.raw().into()).unwrap(), &key());
        let opened = Secrets::default().open(&twice, &key(), &|_| None).unwrap();
        prop_assert_eq!(opened.raw(), sealed.raw());
    }

    #[test]
    fn a_stream_shows_no_more_than_its_whole(text in soup(PIECES), size in 1..9_usize) {
        let secrets = secrets();
        let mut mask = StreamMask::default();
        let characters: Vec<_> = text.chars().collect();
        let mut shown = String::new();
        for piece in characters.chunks(size) {
            shown.push_str(&mask.push(&String::from_iter(piece), &secrets));
        }
        shown.push_str(&mask.finish(&secrets));
        let whole = secrets.hide(&text);
        prop_assert_eq!(shown == text, *whole == text);
        for secret in ["hunter2", "918273645", "pw12", "abcd1234", "MIIEow"] {
            prop_assert!(shown.matches(secret).count() <= whole.matches(secret).count(), "{shown:?} {whole:?}");
        }
    }
}

#[test]
fn a_marker_that_was_only_hidden_stands_for_a_variable_unless_it_is_prose_or_guarded() {
    let kind_of = |label| span_for_marker(label, |name| name == "OPENAI_API_KEY");
    assert_eq!(["TOKENIZER_MODEL", "SMTP_PASS, base64", "user.token"].map(kind_of), [Some(SpanKind::ByName); 3]);
    assert_eq!(["name", "password", "EMAIL", "secret key"].map(kind_of), [None; 4]);
    assert_eq!(kind_of("OPENAI_API_KEY"), Some(SpanKind::Lost));
}

#[test]
fn a_setting_gives_away_a_secret_by_its_name() {
    let secrets = Secrets::default();
    secrets.add_shapes_in(
        "w",
        "url: http://h/?page=12345678&api_key=Qu3ryValue\nargs: [--token,\n  Arg5Value, --limit, 87654321]\nprompt: Explain the --token command-line flag, and mysql://shopdb:shopdb@db",
    );
    assert_eq!(Vec::from_iter(secrets.list().into_iter().map(|(_, value)| value)), ["Qu3ryValue", "Arg5Value"]);
}

#[test]
fn a_secret_beside_half_a_surrogate_pair_is_sealed_and_opened() {
    // The digits of the last string begin inside an escape, and are no secret.
    let json = Json::parse(r#"["\udce9 sk-\"é/1234","\ud918273645"]"#.into()).unwrap();
    let sealed = secrets().seal(&json, &key());
    assert_eq!(sealed.shown().raw(), r#"["\udce9 <redacted MY_KEY>","\ud918273645"]"#);
    assert_eq!(secrets().open(&sealed, &key(), &|_| None).unwrap(), json);
}
