//! Markov networks by gradient ascent: on the likelihood, or on the pseudo-likelihood.
//!
//! The derivative of the log-likelihood by a log entry is its count less its expected count. Each
//! log entry is a parameter times a constant, so that of a tied parameter is a sum of those.

use ndarray::ArrayViewD;

use super::data::{Data, Wanted};
use super::lbfgs::{Lbfgs, Point};
use super::partition::Partition;
use super::{Learner, Problem, Run, Start, Statistics, statistics};
use crate::approx::{Control, Outcome};
use crate::model::{Kind, Model, quoted};
use crate::query::Method;
use crate::runtime::{Job, Result, invalid_argument};
use crate::table::Scale;
use crate::table::math::expectation;

const ZERO: f64 = f64::NEG_INFINITY;
/// Weights that differ by e^this are a sign that the likelihood has no maximum.
const RUNAWAY: f64 = 14.0;

/// The log-likelihood of some data, and its gradient.
#[derive(Clone, Debug)]
pub struct Gradient {
    /// Of all the data, by weight.
    pub log_likelihood: f64,
    /// With respect to [`Model::parameters`].
    pub parameters: Vec<f64>,
    pub(crate) by_entry: Statistics,
}

impl Gradient {
    /// With respect to each factor's log table, as if no parameter were tied.
    pub fn tables(&self) -> Vec<ArrayViewD<'_, f64>> {
        self.by_entry.tables()
    }
}

/// The log-likelihood of the data under a model, taken as a Markov network, and its gradient.
pub fn log_likelihood_gradient(
    model: &Model,
    data: &mut dyn Data,
    inference: &dyn Method,
) -> Result<Gradient> {
    let mut partition = match inference.as_exact() {
        Some(exact) => Partition::exact(model, exact, f64::INFINITY)?,
        None => Partition::approximate(inference),
    };
    let ((log_z, marginals), mut found) =
        (partition.evaluate(model)?, statistics(model, data, inference)?);
    found
        .counts
        .iter_mut()
        .zip(marginals)
        .for_each(|(count, marginal)| *count -= found.weight * marginal);
    let parameters = by_parameter(model, &found.counts, |constant| constant);
    Ok(Gradient {
        log_likelihood: found.log_weight - found.weight * log_z,
        parameters,
        by_entry: found,
    })
}

/// For each parameter, the sum over its entries of their values, each times a function of the
/// constant that the parameter is multiplied by there.
fn by_parameter(model: &Model, mut values: &[f64], of_constant: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut sums = Vec::new();
    for (_, group) in model.groups() {
        let (start, constants) =
            (sums.len(), Vec::from_iter(group.constants().into_iter().map(&of_constant)));
        let each = if group.kind == Kind::Dense { group.entries } else { 1 };
        sums.resize(start + group.parameters.len(), 0.0);
        for index in 0..group.len() {
            let table = values.split_off(..group.entries).expect("a value for each entry");
            let own = &mut sums[start + if group.shared { 0 } else { index * each }..][..each];
            match group.kind {
                Kind::Dense => own.iter_mut().zip(table).for_each(|(sum, value)| *sum += value),
                _ => {
                    own[0] += table
                        .iter()
                        .zip(&constants)
                        .map(|(value, constant)| value * constant)
                        .sum::<f64>()
                }
            }
        }
    }
    sums
}

impl Problem<'_> {
    /// The objective for each row, with its gradient.
    fn evaluate(
        &mut self,
        parameters: Vec<f64>,
        partition: Option<&mut Partition>,
    ) -> Result<Point> {
        let model = self.structure.with_parameters(&parameters)?;
        let mut found = if partition.is_some() {
            self.expect(&model)?
        } else {
            self.gather(&model, Wanted::Pseudo)?
        };
        if let Some(partition) = partition {
            let ((log_z, marginals), rows) =
                (partition.evaluate(&model)?, found.weight + self.options.prior.rows());
            found.log_weight += self.add_prior(&model, &mut found.counts) - rows * log_z;
            found
                .counts
                .iter_mut()
                .zip(marginals)
                .for_each(|(count, marginal)| *count -= rows * marginal);
        }
        let (mut gradient, l2) =
            (by_parameter(&model, &found.counts, |constant| constant), self.options.l2);
        for (slope, &parameter) in gradient.iter_mut().zip(&parameters) {
            let own = if parameter > ZERO { parameter } else { 0.0 };
            found.log_weight -= 0.5 * l2 * own * own;
            *slope = if parameter > ZERO { (*slope - l2 * own) / found.weight } else { 0.0 };
        }
        Ok(Point { parameters, value: found.log_weight / found.weight, gradient })
    }

    /// Adds the prior's counts to the data's, and returns their log weight.
    pub(super) fn add_prior(&self, model: &Model, counts: &mut [f64]) -> f64 {
        if self.pseudo_counts.is_empty() {
            return 0.0;
        }
        counts.iter_mut().zip(&self.pseudo_counts).for_each(|(count, added)| *count += added);
        expectation(self.pseudo_counts.iter().copied().zip(model.flat_tables(Scale::Log)))
    }

    /// The parameters to start from. An entry that complete data never has is zero at the optimum.
    fn first_parameters(&self, start: Start) -> Vec<f64> {
        let mut parameters = start.parameters(self.structure);
        if self.is_complete() && self.options.l2 == 0.0 && self.pseudo_counts.is_empty() {
            let counts = by_parameter(self.structure, &self.first.counts, |_| 1.0);
            // The weight of any other kind has all the rows.
            parameters
                .iter_mut()
                .zip(counts)
                .filter(|(_, count)| *count == 0.0)
                .for_each(|(parameter, _)| *parameter = ZERO);
        }
        parameters
    }

    /// One over each parameter's curvature, if the entries of the tables were independent.
    fn scales(&mut self, parameters: &[f64], is_pseudo: bool) -> Result<Vec<f64>> {
        let model = self.structure.with_parameters(parameters)?;
        let Statistics { mut counts, log_weight, .. } =
            if is_pseudo { self.first.clone() } else { self.expect(&model)? };
        if log_weight == ZERO {
            return Err(super::ruled_out());
        }
        self.add_prior(&model, &mut counts);
        let (weight, floor) = (self.first.weight, if self.is_complete() { 1e-9 } else { 0.1 });
        let even = model.groups().flat_map(|(_, group)| {
            std::iter::repeat_n(floor / group.entries as f64, group.len() * group.entries)
        });
        let shares: Vec<f64> =
            counts.iter().zip(even).map(|(count, even)| count / weight + even).collect();
        let curvatures = by_parameter(&model, &shares, |constant| constant * constant);
        let scale = |(curvature, &parameter): (f64, &f64)| {
            if parameter > ZERO {
                1.0 / (curvature + self.options.l2 / weight).max(1e-12)
            } else {
                0.0
            }
        };
        Ok(curvatures.into_iter().zip(parameters).map(scale).collect())
    }

    /// Refuses data in which no variable of some factor is seen together with its neighbours.
    fn check_contexts(&mut self, parameters: &[f64]) -> Result<()> {
        let model = self.structure.with_parameters(parameters)?;
        let counted = self.gather(&model, Wanted::Pseudo)?.observed;
        let is_counted = |factor: crate::Factor| {
            factor.shape().is_empty() || factor.scope().any(|variable| counted[variable])
        };
        let mut lost = model
            .groups()
            .filter(|(_, group)| !(group.shared && group.factors().any(is_counted)))
            .flat_map(|(_, group)| group.factors());
        match lost.find(|&factor| !is_counted(factor)) {
            Some(factor) => Err(invalid_argument!(
                "pseudo-likelihood needs a row that has {} and all its neighbours, and there is none; use method=\"lbfgs\", with inference=\"lbp\" if the model is too wide",
                quoted(&model.name(factor.variables()[0] as usize))
            )),
            None => Ok(()),
        }
    }
}

/// A note on weights that have run away, if any have.
pub(super) fn runaway(model: &Model) -> Option<String> {
    let is_wide = |factor: crate::Factor| {
        let [least, greatest] = factor.log_range();
        greatest - least > RUNAWAY
    };
    model.factors().find(|&factor| is_wide(factor)).map(|factor| {
        let scope = model.variables().describe(factor.scope());
        format!("the weights on {scope} are far apart: the data may rule some states out, so that no finite weights are best; a prior or l2 keeps them moderate")
    })
}

pub(super) fn run(
    problem: &mut Problem,
    method: Learner,
    mut partition: Option<&mut Partition>,
    start: Start,
    control: &mut Control,
) -> Result<Run> {
    let (is_pseudo, structure) = (method == Learner::PseudoLikelihood, problem.structure);
    let (limits, parameters) = (
        if is_pseudo { problem.limits(1e-6) } else { problem.matching_limits() }?,
        problem.first_parameters(start),
    );
    if is_pseudo && !problem.is_complete() {
        problem.check_contexts(&parameters)?;
    }
    let (scales, weight) = (problem.scales(&parameters, is_pseudo)?, problem.first.weight);
    let mut objective =
        |parameters| problem.evaluate(parameters, partition.as_deref_mut().filter(|_| !is_pseudo));
    let mut search = Lbfgs::new(objective(parameters)?, scales);
    if search.point.value == ZERO {
        return Err(super::ruled_out());
    }
    // The slope of a tied parameter is the sum of those of its factors.
    let ties = structure.groups().flat_map(|(_, group)| {
        std::iter::repeat_n(
            if group.shared { group.len() as f64 } else { 1.0 },
            group.parameters.len(),
        )
    });
    let residual = |point: &Point| {
        point
            .gradient
            .iter()
            .zip(ties.clone())
            .fold(0.0, |most: f64, (slope, ties)| most.max(slope.abs() / ties))
    };
    let mut history = vec![weight * search.point.value];
    let converged = Job::run(|job| {
        limits.run(control, false, job, &mut |_, _| {
            if residual(&search.point) <= limits.tolerance {
                return Ok(Outcome::Last(residual(&search.point)));
            }
            if !search.advance(&mut objective)? {
                return Ok(Outcome::Stuck(residual(&search.point)));
            }
            history.push(weight * search.point.value);
            Ok(Outcome::Complete(residual(&search.point)))
        })
    })?
    .converged;
    let model = structure.with_parameters(&search.point.parameters)?;
    let mut notes = Vec::from_iter(
        runaway(&model).filter(|_| problem.options.l2 == 0.0 && problem.pseudo_counts.is_empty()),
    );
    let log_likelihood = match partition {
        Some(partition) => {
            Some(problem.expect(&model)?.log_weight - weight * partition.log_z(&model)?)
        }
        None => None,
    };
    notes.extend(log_likelihood.is_none().then(|| {
        "the model is too wide for its likelihood; the history has the pseudo-likelihood".into()
    }));
    Ok(Run { model, log_likelihood, history, converged, notes })
}
