//! The result of a MAP query.

use super::{Key, Model, quoted};
use crate::runtime::{Error, Result};

/// A state for every variable, and how good that choice is.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub(crate) model: Model,
    /// The variables of a marginal MAP query, whose order `states` then has.
    pub scope: Option<Vec<usize>>,
    /// The position of each variable's state, observed variables included.
    pub states: Vec<usize>,
    /// The log of the product of all factors and likelihoods at `states`; not divided by Z.
    pub log_score: f64,
    /// No assignment that agrees with the evidence scores more.
    pub upper_bound: f64,
    /// Whether `states` is proved to be a best assignment.
    pub optimal: bool,
    /// The name of the method that found it.
    pub method: &'static str,
    /// Whether the method's iteration reached its tolerance, or the optimum.
    pub converged: bool,
    /// How many iterations ran; 0 for a method that does not iterate.
    pub iterations: usize,
}

/// Whether a bound proves a score best, up to rounding.
pub(crate) fn proves(bound: f64, score: f64) -> bool {
    score > f64::NEG_INFINITY && bound - score <= 1e-10 * score.abs().max(1.0)
}

impl Assignment {
    /// The label of a variable's state.
    pub fn label<'a>(&self, variable: impl Into<Key<'a>>) -> Result<std::borrow::Cow<'_, str>> {
        let variable = self.model.variable(variable)?;
        let at = self
            .scope
            .as_ref()
            .map_or(Some(variable), |scope| scope.iter().position(|&other| other == variable));
        let unknown = || {
            Error::UnknownVariable(format!("{} was summed out", quoted(&self.model.name(variable))))
        };
        Ok(self.model.label(variable, self.states[at.ok_or_else(unknown)?]))
    }

    /// The same assignment with an upper bound, which may prove it best up to rounding.
    pub(crate) fn bounded_by(self, bound: f64) -> Self {
        Assignment {
            upper_bound: bound.max(self.log_score),
            optimal: proves(bound, self.log_score),
            ..self
        }
    }

    /// The model as it was when it was queried.
    pub fn model(&self) -> &Model {
        &self.model
    }
}
