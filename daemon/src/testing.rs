//! Settings, generators and fixtures that the unit and property tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::config::Config;
use crate::model::{Json, Snapshot};
use crate::project::Environment;
use crate::secrets::{Hidden, SealKey, Sealed, Secrets};
use crate::workflow::{Bindings, Loaded, Origin, Purpose, Workflow, load};

/// Has a property test try the same cases on every run, so that a failure can be repeated. With `FUZZ` set, as by
/// `scripts/fuzz`, the test tries new cases without end.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if std::env::var_os("FUZZ").is_some() {
        ProptestConfig { cases: u32::MAX, rng_seed: RngSeed::Random, ..config }
    } else {
        ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), ..config }
    }
}

/// Random text made of the given pieces, such as a language's tokens, with a few arbitrary characters.
pub(crate) fn soup(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        9 => prop::sample::select(pieces).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(piece, 0..24).prop_map(|pieces| pieces.concat())
}

pub(crate) fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a-z \"\\\\/é😀\n:#{}\\[\\]]{0,12}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1e6..1e6).prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map(text, inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

/// JSON as it is stored by a run without secrets.
pub(crate) fn sealed(value: &(impl serde::Serialize + ?Sized)) -> Sealed {
    Secrets::default().seal(&Json::of(value), &SealKey::derived_from("test"))
}

/// Text as it is stored by a run without secrets.
pub(crate) fn hidden(text: &str) -> Hidden {
    Secrets::default().hide(text)
}

/// Loads a workflow's text with these environment variables and `--var`s, and with no gateway and no plugins.
pub(crate) fn load_text(text: &str, env: &[(&str, &str)], vars: &[(&str, &str)], purpose: Purpose) -> Loaded {
    let owned = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let bindings = Bindings {
        env: &Environment(owned(env)),
        vars: &owned(vars),
        has_gateway: false,
        input_files: None,
        find_plugin: Some(&|_| Err("install one".into())),
    };
    let snapshot = Snapshot::of_text(text.to_owned());
    load(snapshot, Origin::Stored("test.yaml".as_ref()), bindings, purpose, Config::default().limits)
}

/// A valid workflow, from its text without a `name`.
pub(crate) fn workflow(text: &str) -> Workflow {
    let loaded = load_text(&format!("name: test\n{text}"), &[], &[], Purpose::Run);
    let workflow = loaded.workflow.unwrap_or_else(|| panic!("{:#?}", loaded.diagnostics));
    std::sync::Arc::into_inner(workflow).unwrap()
}
