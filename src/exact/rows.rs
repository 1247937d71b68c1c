//! A table of cases with blanks.

use ndarray::ArrayView2;

use crate::model::{Evidence, Model, quoted};
use crate::runtime::{Error, Result, invalid_argument};

/// Cases as rows of state positions, with -1 for a blank.
#[derive(Clone, Debug)]
pub struct Rows<'a> {
    /// A row for each case.
    pub states: ArrayView2<'a, i64>,
    /// The variable of each column.
    pub columns: Vec<usize>,
    /// Whether to mark a row that is impossible or holds an unknown state, and go on.
    pub mark_errors: bool,
}

impl<'a> Rows<'a> {
    /// Rows with a column for each variable of the model, in its order.
    pub fn new(model: &Model, states: ArrayView2<'a, i64>) -> Self {
        Rows { states, columns: (0..model.variable_count()).collect(), mark_errors: false }
    }

    /// The same rows for a shorter time, which an array view does not give by itself.
    pub(super) fn reborrow(&self) -> Rows<'_> {
        Rows {
            states: self.states.view(),
            columns: self.columns.clone(),
            mark_errors: self.mark_errors,
        }
    }

    pub(crate) fn check(&self, model: &Model) -> Result<()> {
        if self.states.ncols() != self.columns.len() {
            return Err(invalid_argument!(
                "the rows have {} columns, not {}",
                self.states.ncols(),
                self.columns.len()
            ));
        }
        model.check_distinct(&self.columns)
    }

    /// The variables that are observed in every row, or in any.
    pub(super) fn observed(&self, in_every_row: bool) -> Vec<usize> {
        let columns = self.columns.iter().zip(self.states.columns());
        let chosen = columns.filter(|(_, states)| {
            states.iter().any(|&state| (state == -1) == in_every_row) != in_every_row
        });
        chosen.map(|(&variable, _)| variable).collect()
    }

    /// The evidence in the first `columns` cells of a row.
    pub(crate) fn evidence(&self, model: &Model, row: usize, columns: usize) -> Result<Evidence> {
        let mut evidence = Evidence::new();
        for (&variable, &state) in self.columns.iter().zip(self.states.row(row)).take(columns) {
            match usize::try_from(state) {
                Ok(state) if state < model.state_count(variable) => {
                    evidence.observed.push((variable as u32, state as u32))
                }
                _ if state == -1 => {}
                _ => {
                    return Err(Error::UnknownState(format!(
                        "row {row}, column {}: {state} is not the position of one of its {} states, or -1 for a blank",
                        quoted(&model.name(variable)),
                        model.state_count(variable)
                    )));
                }
            }
        }
        Ok(evidence)
    }

    /// The error for an impossible row, which names the first column that makes it so.
    pub(super) fn impossible(
        &self,
        model: &Model,
        row: usize,
        log_z: impl Fn(&Evidence) -> Result<f64>,
    ) -> Error {
        let is_possible = |&columns: &usize| {
            self.evidence(model, row, columns)
                .and_then(|evidence| log_z(&evidence))
                .map_or(true, f64::is_finite)
        };
        let column = Vec::from_iter(1..self.columns.len()).partition_point(is_possible);
        let Some(&variable) = self.columns.get(column).filter(|_| self.states[[row, column]] >= 0)
        else {
            return super::prune::impossible(&Evidence::new(), None);
        };
        let (name, label) = (
            quoted(&model.name(variable)),
            quoted(&model.label(variable, self.states[[row, column]] as usize)),
        );
        Error::ImpossibleEvidence(format!(
            "row {row}, column {name}: {label} is impossible under the model, given the columns before it"
        ))
    }
}
