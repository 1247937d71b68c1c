//! Bayes nets: each table from its counts, and EM where those must be inferred.

use rand::prelude::*;

use super::{Learner, Problem, Run, Start, Statistics};
use crate::approx::{Control, Outcome};
use crate::model::Model;
use crate::runtime::{Job, Result, invalid_argument};
use crate::table::Scale;
use crate::table::math::expectation;

const TOLERANCE: f64 = 1e-8;

/// The net whose rows are these counts, normalised; uniform where there are none.
fn normalized(structure: &Model, mut counts: Vec<f64>) -> Result<Model> {
    let mut rest = &mut counts[..];
    for (_, group) in structure.groups() {
        let tables =
            rest.split_off_mut(..group.len() * group.entries).expect("a count for each entry");
        for row in tables.chunks_exact_mut(group.shape[group.shape.len() - 1]) {
            if row.iter().all(|&count| count == 0.0) {
                row.fill(1.0);
            }
            let total: f64 = row.iter().sum();
            row.iter_mut().for_each(|count| *count /= total);
        }
    }
    structure.with_probabilities(&counts)
}

impl Problem<'_> {
    /// The M-step.
    fn maximize(&self, found: &Statistics) -> Result<Model> {
        let mut counts = found.counts.clone();
        counts.iter_mut().zip(&self.pseudo_counts).for_each(|(count, added)| *count += added);
        normalized(self.structure, counts)
    }

    /// The log-likelihood, and the log of the prior.
    fn posterior(&self, model: &Model, found: &Statistics) -> f64 {
        let logs =
            if self.pseudo_counts.is_empty() { Vec::new() } else { model.flat_tables(Scale::Log) };
        found.log_weight + expectation(self.pseudo_counts.iter().copied().zip(logs))
    }
}

pub(super) fn run(
    problem: &mut Problem,
    method: Learner,
    start: Start,
    control: &mut Control,
) -> Result<Run> {
    let first = &problem.first;
    if !problem.is_complete() && method == Learner::Counts {
        return Err(invalid_argument!(
            "counts needs complete rows, but a weight of {} in {} has a blank or a hidden variable; use method=\"em\"",
            first.incomplete,
            first.weight
        ));
    }
    let mut model = match start {
        _ if problem.is_complete() => problem.maximize(first)?,
        Start::Model => problem.structure.clone(),
        // No entry may start at zero, or it would stay there.
        Start::Plain => {
            let mean_weight = (first.weight - first.incomplete).max(first.weight / 1e3) / 1e3;
            normalized(
                problem.structure,
                first.counts.iter().map(|count| count + mean_weight).collect(),
            )?
        }
        Start::Random(mut random) => normalized(
            problem.structure,
            first.counts.iter().map(|_| random.random_range(0.2..1.0)).collect(),
        )?,
    };
    let mut found = problem.expect(&model)?;
    if found.log_weight == f64::NEG_INFINITY {
        return Err(super::ruled_out());
    }
    let (mut history, mut converged) = (vec![problem.posterior(&model, &found)], true);
    if !problem.is_complete() {
        let limits = problem.limits(TOLERANCE)?;
        converged = Job::run(|job| {
            limits.run(control, false, job, &mut |turn, _| {
                model = problem.maximize(&found)?;
                found = problem.expect(&model)?;
                history.push(problem.posterior(&model, &found));
                Ok(Outcome::Complete(
                    ((history[turn.number + 1] - history[turn.number]) / found.weight)
                        .abs()
                        .min(1.0),
                ))
            })
        })?
        .converged;
    }
    Ok(Run {
        notes: Vec::from_iter(unseen(problem, &found)),
        model,
        log_likelihood: Some(found.log_weight),
        history,
        converged,
    })
}

/// A note on the rows of the tables that nothing was learned of.
fn unseen(problem: &Problem, found: &Statistics) -> Option<String> {
    let tables = found.tables();
    let empty = |table: &ndarray::ArrayViewD<f64>| {
        table.rows().into_iter().filter(|row| row.sum() == 0.0).count()
    };
    let count: usize = tables.iter().map(empty).sum();
    (count > 0 && problem.pseudo_counts.is_empty())
        .then(|| format!("{count} parent states were never seen, and have uniform rows"))
}
