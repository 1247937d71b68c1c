//! Changes the factors one after another, each given its marginal after all earlier changes.
//!
//! A walk round the circuit keeps that up to date. Going down a step finds the derivative with
//! respect to one input, and coming back up computes the step again. So the whole walk costs about
//! as much as one inference.

use super::circuit::Circuit;
use super::plan::Plan;
use crate::model::Model;
use crate::runtime::memory::{describe_bytes, try_zeros};
use crate::runtime::{Error, Job, Result};
use crate::table::Scale;
use crate::table::weight::{from_logs, softmax};
use crate::table::{Halt, Input, Linear, Shared, Weight, Wide};

/// Given a factor's position and the logs of its marginal, may change its log table. If so it
/// returns a residual; an infinite one ends the walk.
pub(crate) type Change<'a> = dyn Fn(usize, &[f64], &mut [f64]) -> Option<f64> + Sync + 'a;

impl Plan {
    /// Returns all the log tables, end to end, and each factor's residual.
    ///
    /// The plan was made [for the structure](Self::for_structure).
    pub(crate) fn scale_in_turn(&self, change: &Change) -> Result<(Vec<f64>, Vec<f64>)> {
        let (_, circuit) = self.blueprint().steps.as_ref().expect("a compiled plan has steps");
        let mut starts = vec![0];
        (0..circuit.leaves() + circuit.steps.len())
            .for_each(|table| starts.push(starts[table] + circuit.len(table)));
        let walk =
            |entry_bytes: usize,
             walk: fn(&Circuit, &Model, &[usize], &Change, Job) -> Result<_, Halt>| {
                let bytes = (2 * starts[starts.len() - 1] * entry_bytes) as u64;
                if !self.options().allows(bytes) {
                    return Err(Error::TooLarge(format!(
                        "IPF holds every table twice, which takes {}; use method=\"lbfgs\"",
                        describe_bytes(bytes as f64)
                    ))
                    .into());
                }
                Job::run(|job| {
                    job.parallel_if(circuit.operations() > 2e7, |job| {
                        walk(circuit, self.model(), &starts, change, job)
                    })
                })
            };
        match walk(size_of::<Linear>(), walk_round::<Linear>) {
            Err(Halt::OutOfRange) => walk(size_of::<Wide>(), walk_round::<Wide>),
            outcome => outcome,
        }
        .map_err(Halt::into_error)
    }
}

fn walk_round<T: Weight>(
    circuit: &Circuit,
    model: &Model,
    starts: &[usize],
    change: &Change,
    job: Job,
) -> Result<(Vec<f64>, Vec<f64>), Halt> {
    let [mut values, mut derivatives] =
        [try_zeros::<T>(starts[starts.len() - 1])?, try_zeros(starts[starts.len() - 1])?];
    let (values, derivatives) = (Shared::new(&mut values), Shared::new(&mut derivatives));
    // SAFETY: each statement below uses different tables, and keeps none.
    let [value, derivative] = [values, derivatives].map(|tables| {
        move |table: usize| unsafe { tables.part(starts[table], circuit.len(table)) }
    });
    let (mut logs, places, mut residuals) =
        (model.flat_tables(Scale::Log), model.table_starts(), vec![0.0; model.factor_count()]);
    let (mut factor_of, mut spare, mut scratch) =
        (vec![None; circuit.leaves()], Vec::new(), Vec::new());
    let load = |table: usize, logs: &[f64], scratch: &mut Vec<f64>| {
        logs.clone_into(scratch);
        from_logs(scratch, value(table))
    };
    (0..circuit.variables).for_each(|node| value(node).fill(T::ONE));
    for (position, factor) in model.factors().enumerate() {
        let own = circuit.variables + position;
        let table = if circuit.len(own) == 0 { factor.variables()[0] as usize } else { own };
        factor_of[table] = Some(position);
        load(table, &logs[places[position]..places[position + 1]], &mut scratch)?;
    }
    let compute = |step: usize| {
        let [left, right] = circuit.steps[step].inputs.map(|table| &*value(table as usize));
        job.check_at(step)?;
        circuit.shape(step).forward([left, right], value(circuit.leaves() + step), job)
    };
    (0..circuit.steps.len()).try_for_each(|step| compute(step).map(drop))?;

    // Each table on the way down, with how many of its inputs have been visited.
    let mut path: Vec<(usize, usize)> =
        circuit.roots.iter().map(|&root| (root as usize, 0)).collect();
    path.iter().for_each(|&(root, _)| derivative(root).fill(T::ONE));
    while let Some((table, visited)) = path.pop() {
        match (table.checked_sub(circuit.leaves()), visited) {
            (Some(step), 2) => drop(compute(step)?),
            (Some(step), side) => {
                let [own, other] =
                    [side, 1 - side].map(|side| circuit.steps[step].inputs[side] as usize);
                let mut inputs = [Input::Replace(derivative(own)), Input::Keep(&*value(other))];
                inputs.rotate_left(side);
                circuit.shape(step).reverse(inputs, derivative(table), &mut spare, job)?;
                path.extend([(table, side + 1), (own, 0)]);
            }
            (None, _) => {
                let Some(position) = factor_of[table] else { continue };
                let own = &mut logs[places[position]..places[position + 1]];
                let mut marginal = Vec::from_iter(
                    own.iter().zip(&*derivative(table)).map(|(log, slope)| log + slope.log()),
                );
                marginal.clone_into(&mut scratch);
                let log_total = softmax(&mut scratch).max(f64::MIN);
                marginal.iter_mut().for_each(|log| *log -= log_total);
                match change(position, &marginal, own) {
                    Some(f64::INFINITY) => {
                        (residuals[position], path) = (f64::INFINITY, Vec::new())
                    }
                    Some(residual) => {
                        residuals[position] = load(table, own, &mut scratch).map(|_| residual)?
                    }
                    None => {}
                }
            }
        }
    }
    Ok((logs, residuals))
}
