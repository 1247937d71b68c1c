//! Iterative proportional fitting: each table in turn is scaled so that its marginal is the target.

use super::gradient::runaway;
use super::partition::Partition;
use super::{Problem, Run, Start};
use crate::approx::{Control, Outcome};
use crate::model::Model;
use crate::runtime::{Job, Result};
use crate::table::Scale;
use crate::table::math::{expectation, ln, max};

const ZERO: f64 = f64::NEG_INFINITY;

/// A model on its way to some marginals.
pub(super) struct Fitter<'a, 'b> {
    partition: &'a mut Partition<'b>,
    pub model: Model,
    pub log_z: f64,
    /// With approximate inference: the model's marginals, and the share of a full step to take.
    marginals: Vec<f64>,
    pace: f64,
}

/// How far the marginals were from their targets.
pub(super) enum Sweep {
    Residual(f64),
    /// This factor's target has an entry that the zeros of the others rule out.
    RuledOut(usize),
}

impl<'a, 'b> Fitter<'a, 'b> {
    pub fn new(partition: &'a mut Partition<'b>, model: Model) -> Result<Self> {
        let (log_z, marginals) = partition.evaluate(&model)?;
        Ok(Fitter { partition, model, log_z, marginals, pace: 0.25 })
    }

    /// Updates every table once. `targets` has a marginal for each factor, end to end; NaN for one
    /// that must stay as it is.
    pub fn sweep(&mut self, targets: &[f64]) -> Result<Sweep> {
        let starts = self.model.table_starts();
        let target = |factor: usize| {
            Some(&targets[starts[factor]..starts[factor + 1]]).filter(|target| !target[0].is_nan())
        };
        let Partition::Exact(plan) = &*self.partition else { return self.step_together(targets) };
        let (logs, residuals) =
            plan.bound_to(self.model.clone()).scale_in_turn(&|factor, marginal, logs| {
                target(factor).map(|target| scale(logs, marginal, target, 1.0))
            })?;
        if let Some(factor) = residuals.iter().position(|residual| residual.is_infinite()) {
            return Ok(Sweep::RuledOut(factor));
        }
        self.model = self.model.with_log_tables(&logs)?;
        self.log_z = self.partition.log_z(&self.model)?;
        Ok(Sweep::Residual(residuals.into_iter().fold(0.0, max)))
    }

    /// An approximate method cannot update one marginal cheaply, so all tables take a part of their
    /// step at once: the largest part that does not lower the objective.
    fn step_together(&mut self, targets: &[f64]) -> Result<Sweep> {
        let (starts, before) = (self.model.table_starts(), self.model.flat_tables(Scale::Log));
        let objective = |logs: &[f64], log_z: f64| {
            expectation(targets.iter().copied().zip(logs.iter().copied())) - log_z
        };
        let log_marginals = Vec::from_iter(
            self.marginals.iter().map(|&marginal| ln(max(marginal, f64::MIN_POSITIVE))),
        );
        loop {
            let (mut logs, mut residual) = (before.clone(), 0.0);
            for range in starts
                .windows(2)
                .map(|ends| ends[0]..ends[1])
                .filter(|range| !targets[range.start].is_nan())
            {
                residual = max(
                    scale(
                        &mut logs[range.clone()],
                        &log_marginals[range.clone()],
                        &targets[range],
                        self.pace,
                    ),
                    residual,
                );
            }
            let model = self.model.with_log_tables(&logs)?;
            let (log_z, marginals) = self.partition.evaluate(&model)?;
            if objective(&logs, log_z) >= objective(&before, self.log_z) - 1e-12 * log_z.abs()
                || self.pace < 1e-3
            {
                (self.model, self.log_z, self.marginals, self.pace) =
                    (model, log_z, marginals, (1.1 * self.pace).min(1.0));
                return Ok(Sweep::Residual(residual));
            }
            self.pace *= 0.5;
        }
    }
}

/// Multiplies a log table by its target over its marginal, to a power. Returns how far apart those
/// were: infinitely, if the marginal has a zero that the target has not.
fn scale(logs: &mut [f64], log_marginal: &[f64], target: &[f64], power: f64) -> f64 {
    let mut residual = 0.0;
    for ((log, &own), &target) in logs.iter_mut().zip(log_marginal).zip(target) {
        if own == ZERO && target > 0.0 {
            return f64::INFINITY;
        }
        residual = max((own.exp() - target).abs(), residual);
        *log = if target > 0.0 { *log + power * (target.ln() - own) } else { ZERO };
    }
    let top = logs.iter().copied().fold(ZERO, max);
    logs.iter_mut().for_each(|log| *log -= top);
    residual
}

/// With blanks, each sweep aims at the expected counts under the model before it, as in EM.
pub(super) fn run(
    problem: &mut Problem,
    partition: &mut Partition,
    start: Start,
    control: &mut Control,
) -> Result<Run> {
    let (limits, rows) =
        (problem.matching_limits()?, problem.first.weight + problem.options.prior.rows());
    let mut fitter = Fitter::new(
        partition,
        problem.structure.with_parameters(&start.parameters(problem.structure))?,
    )?;
    let (mut history, mut log_likelihood) = (Vec::new(), 0.0);
    let mut aim = |fitter: &Fitter| {
        let mut found = problem.expect(&fitter.model)?;
        log_likelihood = found.log_weight - found.weight * fitter.log_z;
        history.push(
            found.log_weight + problem.add_prior(&fitter.model, &mut found.counts)
                - rows * fitter.log_z,
        );
        found.counts.iter_mut().for_each(|count| *count /= rows);
        if history[history.len() - 1] > ZERO { Ok(found.counts) } else { Err(super::ruled_out()) }
    };
    let mut targets = aim(&fitter)?;
    let converged = Job::run(|job| {
        limits.run(control, false, job, &mut |_, _| {
            let Sweep::Residual(residual) = fitter.sweep(&targets)? else {
                return Err(super::ruled_out());
            };
            targets = aim(&fitter)?;
            Ok(Outcome::Complete(residual))
        })
    })?
    .converged;
    let slow = || {
        "IPF slows down without end where the data lets no finite weights be best; lbfgs does not, and a prior keeps them finite".into()
    };
    let notes = Vec::from_iter(
        if converged { runaway(&fitter.model) } else { Some(slow()) }
            .filter(|_| problem.pseudo_counts.is_empty()),
    );
    Ok(Run { model: fitter.model, log_likelihood: Some(log_likelihood), history, converged, notes })
}
