//! Shared by the unit and property tests.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::config::Config;
use crate::model::Snapshot;
use crate::project::Environment;
use crate::workflow::{Bindings, Loaded, Origin, Purpose, Workflow, load};

/// The same cases on every run, so that a failure can be repeated.
pub(crate) fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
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

pub(crate) fn load_text(text: &str, env: &[(&str, &str)], vars: &[(&str, &str)], purpose: Purpose) -> Loaded {
    let owned = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let bindings = Bindings {
        env: &Environment(owned(env)),
        vars: &owned(vars),
        has_gateway: false,
        find_plugin: Some(&|_| Err("install one".into())),
    };
    let snapshot = Snapshot { text: text.to_owned(), ..Snapshot::default() };
    load(snapshot, Origin::Stored("test.yaml".as_ref()), bindings, purpose, Config::default().limits)
}

/// A valid workflow, from its text without a `name`.
pub(crate) fn workflow(text: &str) -> Workflow {
    let loaded = load_text(&format!("name: test\n{text}"), &[], &[], Purpose::Run);
    loaded.workflow.unwrap_or_else(|| panic!("{:#?}", loaded.diagnostics))
}
