//! Whole runs, with their records and costs, for other programs. This blocks.

use binex_proto::{self as api, Result};

use crate::runtime::RunReader;
use crate::service::lookup;
use crate::service::views::Calls;
use crate::service::views::{self, Views};

pub(super) fn export(reader: &RunReader, request: api::ExportRequest) -> Result<api::Export> {
    let wanted = request.run.unwrap_or_default();
    let ids = match request.last {
        Some(count) => {
            let project = lookup::list_scope(lookup::cwd_of(&wanted));
            reader
                .store()
                .runs(|series, _| series.is_in(project.as_deref()))
                .take(count as usize)
                .map(|run| run.id)
                .collect()
        }
        None => vec![lookup::find_run(reader, &wanted)?],
    };
    let mut export = api::Export::default();
    for id in ids {
        let info = reader.store().info(id)?;
        let state = reader.state(id)?;
        let views = Views::of(reader, &info, &state);
        export.runs.push(views::run(&info, &state.progress));
        for node in state.dependency_order() {
            let mut record = views.record(node, Calls::WithReplies)?;
            // An export lists costs and artifacts beside the records, and not inside them.
            export.costs.append(&mut record.costs);
            let outputs = std::mem::take(&mut record.outputs);
            if request.with_artifacts {
                export.artifacts.extend(outputs);
            }
            export.records.push(record);
        }
    }
    Ok(export)
}
