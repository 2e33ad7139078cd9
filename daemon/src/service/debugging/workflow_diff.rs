//! How the workflow files of two runs differ. This blocks.

use binex_proto::{self as api, Error, Result};

use crate::analysis::unified_diff;
use crate::model::{Json, Snapshot};
use crate::runtime::RunReader;
use crate::service::lookup;

pub(super) fn of(reader: &RunReader, request: api::DiffRequest) -> Result<api::WorkflowDiff> {
    let [a, b] = [request.a, request.b].map(|wanted| {
        let id = lookup::find_run(reader, &wanted.unwrap_or_default())?;
        Ok::<_, Error>((id, reader.shown_snapshot(&reader.store().setup(id)?)?))
    });
    let ((id_a, a), (id_b, b)) = (a?, b?);
    let files = |snapshot: Snapshot| {
        let overrides =
            Some(Json::of(&snapshot.overrides).raw().to_owned() + "\n").filter(|_| !snapshot.overrides.is_empty());
        let own = [("workflow".to_owned(), snapshot.text)]
            .into_iter()
            .chain(overrides.map(|text| ("overrides".into(), text)));
        own.chain(snapshot.prompts).collect::<indexmap::IndexMap<_, _>>()
    };
    let (a, b) = (files(a), files(b));
    let compare = |name: &String| {
        let [old, new] = [&a, &b].map(|files| files.get(name).map_or("", String::as_str));
        unified_diff(old, new, &format!("{id_a}/{name}"), &format!("{id_b}/{name}"))
    };
    Ok(api::WorkflowDiff {
        diff: a.keys().chain(b.keys().filter(|name| !a.contains_key(*name))).map(compare).collect(),
    })
}
