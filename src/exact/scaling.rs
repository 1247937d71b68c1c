//! Changes the factors one after another, each given its marginal after all earlier changes.
//!
//! A walk round the circuit keeps that up to date. Going down a step finds the derivative with
//! respect to one input, and coming back up computes the step again. So the whole walk costs about
//! as much as one inference.

use super::plan::Plan;
use super::tape::Tape;
use crate::runtime::{Job, Result};
use crate::table::weight::{from_logs, softmax};
use crate::table::{Halt, Linear, Scale, Weight, Wide};

/// Given a factor's position and the logs of its marginal, may change its log table. If so it
/// returns a residual; an infinite one ends the walk.
pub(crate) type Change<'a> = dyn Fn(usize, &[f64], &mut [f64]) -> Option<f64> + Sync + 'a;

impl Plan {
    /// Returns all the log tables, end to end, and each factor's residual.
    ///
    /// The plan was made [for the structure](Self::for_structure).
    pub(crate) fn scale_in_turn(&self, change: &Change) -> Result<(Vec<f64>, Vec<f64>)> {
        let walk = |job: Job| match self.walk_round::<Linear>(change, job) {
            Err(Halt::OutOfRange) => self.walk_round::<Wide>(change, job),
            outcome => outcome,
        };
        Job::run(|job| job.parallel_if(self.circuit().operations() > 2e7, walk))
            .map_err(Halt::into_error)
    }

    fn walk_round<T: Weight>(
        &self,
        change: &Change,
        job: Job,
    ) -> Result<(Vec<f64>, Vec<f64>), Halt> {
        let (model, circuit) = (self.model(), self.circuit());
        let mut tape = Tape::<T>::new(circuit, self.options(), 1)?;
        let (mut logs, starts, mut residuals) =
            (model.flat_tables(Scale::Log), model.table_starts(), vec![0.0; model.factor_count()]);
        let mut factor_of = vec![None; circuit.leaves()];
        (0..circuit.variables).for_each(|node| tape.value_mut(node).fill(T::ONE));
        for (position, factor) in model.factors().enumerate() {
            let table = circuit.holder(position, factor);
            factor_of[table] = Some(position);
            from_logs(
                &mut logs[starts[position]..starts[position + 1]].to_vec(),
                tape.value_mut(table),
            )?;
        }
        (0..circuit.steps.len()).try_for_each(|step| tape.compute(step, job).map(drop))?;
        tape.seed();

        // Each table on the way down, with how many of its inputs have been visited.
        let mut path: Vec<(usize, usize)> =
            circuit.roots.iter().map(|&root| (root as usize, 0)).collect();
        while let Some((table, visited)) = path.pop() {
            match (table.checked_sub(circuit.leaves()), visited) {
                (Some(step), 2) => drop(tape.compute(step, job)?),
                (Some(step), side) => {
                    tape.derive(step, side, job)?;
                    path.extend([(table, side + 1), (tape.operands(step)[side], 0)]);
                }
                (None, _) => {
                    let Some(position) = factor_of[table] else { continue };
                    let own = &mut logs[starts[position]..starts[position + 1]];
                    let mut marginal = Vec::from_iter(
                        own.iter()
                            .zip(tape.derivative(table))
                            .map(|(log, slope)| log + slope.log()),
                    );
                    let log_total = softmax(&mut marginal.clone()).max(f64::MIN);
                    marginal.iter_mut().for_each(|log| *log -= log_total);
                    let Some(residual) = change(position, &marginal, own) else { continue };
                    residuals[position] = residual;
                    if residual.is_infinite() {
                        break;
                    }
                    marginal.copy_from_slice(own);
                    from_logs(&mut marginal, tape.value_mut(table))?;
                }
            }
        }
        Ok((logs, residuals))
    }
}
