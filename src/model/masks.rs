//! Log weights such as −1e30, which users write for a weight of zero.

use super::{Kind, Model};
use crate::runtime::{Error, Result};
use crate::table::Scale;

/// A mask lies this far below the greatest log weight of its table.
const DEPTH: f64 = 1e11;

impl Model {
    /// The same model with zeros for its masks. `None` if it has none, or if its other weights
    /// vary enough to make up for one.
    fn with_masks_as_zeros(&self) -> Result<Option<Model>> {
        if self.groups().all(|(_, group)| group.log_span <= DEPTH) {
            return Ok(None);
        }
        let mut spans = 0.0;
        let model = self.rebuilt(|group| {
            if group.kind != Kind::Dense || group.log_span <= DEPTH {
                spans += group.log_span * group.len() as f64;
                return Ok(group.clone());
            }
            let (mut logs, mut span) = (group.parameters.clone(), 0.0);
            for table in logs.chunks_mut(group.entries) {
                let top = table.iter().copied().fold(f64::MIN, f64::max);
                for log in table {
                    match top - *log {
                        depth if depth > DEPTH => *log = f64::NEG_INFINITY,
                        depth => span = depth.max(span),
                    }
                }
            }
            spans += span * group.len() as f64;
            group.with_parameters(&self.variables, Kind::Dense, Scale::Log, logs)
        })?;
        Ok((spans < DEPTH / 2.0).then_some(model))
    }

    /// Runs a query that divides weights, and so would lose every digit to a mask, with zeros in
    /// their place. That changes no answer unless every assignment meets a mask.
    pub(crate) fn unmasked<R>(&self, mut query: impl FnMut(&Model) -> Result<R>) -> Result<R> {
        match self.with_masks_as_zeros()?.map(|model| query(&model)) {
            None | Some(Err(Error::ImpossibleEvidence(_))) => query(self),
            Some(answer) => answer,
        }
    }
}
