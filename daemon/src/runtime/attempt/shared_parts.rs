//! The parts that a run's references have picked out of large outputs. The workers of a fan-out would otherwise each parse
//! the whole output, and each hold a copy of the part.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::model::{Json, SpecIndex, Subject};
use crate::workflow::Reference;

/// A shorter output is parsed in no time.
const LEAST_BYTES: usize = 4 << 10;

/// A node, and the position of a reference among those in its prompt and inputs.
pub(super) type ReferencePosition = (SpecIndex, usize);

/// Only each reference's last result is kept.
#[derive(Default)]
pub(in crate::runtime) struct SharedParts(Mutex<HashMap<ReferencePosition, Picked>>);

struct Picked {
    from: Subject<Json>,
    part: Option<Json>,
}

impl SharedParts {
    /// Gives what `Reference::value_in` gives.
    pub(super) fn value_in(
        &self,
        position: ReferencePosition,
        reference: &Reference,
        subject: Subject<Json>,
    ) -> Result<Option<Json>, String> {
        if subject.content().is_none_or(|content| content.raw().len() < LEAST_BYTES) {
            return reference.value_in(&subject);
        }
        if let Some(picked) = crate::lock(&self.0).get(&position)
            && picked.from == subject
        {
            return Ok(picked.part.clone());
        }
        let part = reference.value_in(&subject)?;
        crate::lock(&self.0).insert(position, Picked { from: subject, part: part.clone() });
        Ok(part)
    }
}
