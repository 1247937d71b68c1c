//! Queries on many rows of evidence: in [`Lanes`] where they serve, and otherwise one by one.

use ndarray::{Array1, Array2, ArrayView2, ShapeBuilder, s};

use super::lanes::{Lanes, ROWS, Wanted};
use super::options::Exact;
use super::plan::{Plan, compile, normalizer};
use super::program::Task;
use super::relevance::{beliefs, reduced, relevant};
use super::rows::Rows;
use crate::model::{Evidence, Model};
use crate::runtime::memory::{prefetch, try_zeros};
use crate::runtime::{Error, Job, Result, invalid_argument, num_threads};
use crate::table::Shared;
use crate::table::simd::vectorized;

/// Rows that run one by one go to a thread this many at a time.
const PIECE: usize = 8;

/// The posteriors of some variables in each row.
#[derive(Clone, Debug)]
pub struct Predictions {
    /// A row for each case, and a column for each state of each target in turn. A marked row is NaN.
    pub probabilities: Array2<f64>,
    /// The log probability of each row: -inf if it is impossible, NaN if it has an unknown state.
    pub log_probability: Array1<f64>,
    /// Each target, with its first column.
    starts: Vec<(usize, usize)>,
}

impl Predictions {
    /// A target's posteriors, with a row for each case.
    pub fn marginal(&self, target: usize) -> Result<ArrayView2<'_, f64>> {
        let at = self.starts.iter().position(|&(variable, _)| variable == target);
        let at =
            at.ok_or_else(|| invalid_argument!("variable {target} is not among the targets"))?;
        let end = self.starts.get(at + 1).map_or(self.probabilities.ncols(), |&(_, start)| start);
        Ok(self.probabilities.slice(s![.., self.starts[at].1..end]))
    }
}

/// Rows, and what answers one of them.
struct Batch<'a> {
    model: &'a Model,
    rows: &'a Rows<'a>,
    options: &'a Exact,
    /// `None` if each row gets a plan of its own.
    plan: Option<Plan>,
    /// The bytes that a row needs at most, if that is known.
    memory: Option<u64>,
}

impl<'a> Batch<'a> {
    fn planned(plan: &'a Plan, rows: &'a Rows<'a>) -> Result<Self> {
        rows.check(plan.model())?;
        Ok(Batch {
            model: plan.model(),
            rows,
            options: plan.options(),
            plan: Some(plan.clone()),
            memory: Some(plan.memory()),
        })
    }

    /// Leaves all variables free if that is cheap, and otherwise fixes the columns without blanks.
    fn new(model: &'a Model, rows: &'a Rows<'a>, options: &'a Exact) -> Result<Self> {
        let cheap =
            Exact { max_operations: Some(options.operation_limit().min(1e7)), ..options.clone() };
        let within = |observed: &[usize], options| match compile(model, observed, options) {
            Err(Error::TooLarge(_)) => Ok(None),
            plan => plan.map(Some),
        };
        options.check()?;
        let plan = match within(&[], &cheap)? {
            Some(plan) => Some(plan.with_options(options)),
            None if rows.states.nrows() <= PIECE => None,
            None => within(&rows.observed(true), options)?,
        };
        // Where blanks differ, a row's own evidence saves more of a costly plan than planning costs.
        let memory = plan.as_ref().map(Plan::memory);
        let serves = |plan: &Plan| {
            plan.operations() < 5e7 || plan.observed().len() == rows.observed(false).len()
        };
        Ok(Batch { model, rows, options, plan: plan.filter(serves), memory })
    }

    fn log_z(&self, evidence: &Evidence) -> Result<f64> {
        self.plan
            .as_ref()
            .map_or_else(|| self.options.total(self.model, evidence), |plan| plan.log_z(evidence))
    }

    /// Runs `work` on every piece of `0..count`, on as many threads as memory allows.
    fn share(
        &self,
        count: usize,
        piece: usize,
        work: impl Fn(std::ops::Range<usize>, Job) -> Result<()> + Sync,
    ) -> Result<()> {
        let fits = |bytes: u64| self.options.allows(2 * bytes * num_threads() as u64);
        let shared = count > piece && self.memory.is_some_and(fits);
        let each = |job: Job| {
            job.map(count.div_ceil(piece), |at| {
                Ok::<_, Error>(
                    job.check().and_then(|()| work(at * piece..count.min((at + 1) * piece), job)),
                )
            })
        };
        // The first error by position, whichever thread met one first.
        Job::run(|job| job.parallel_if(shared, each))?.into_iter().collect()
    }

    /// Answers a row. If it is marked, the error is its log probability.
    fn answer<R>(
        &self,
        row: usize,
        may_be_impossible: bool,
        query: impl Fn(&Evidence) -> Result<R>,
    ) -> Result<Result<R, f64>> {
        let Batch { model, rows, .. } = *self;
        match rows.evidence(model, row, usize::MAX).and_then(|evidence| query(&evidence)) {
            Err(Error::UnknownState(_)) if rows.mark_errors => Ok(Err(f64::NAN)),
            Err(Error::ImpossibleEvidence(_)) if rows.mark_errors || may_be_impossible => {
                Ok(Err(f64::NEG_INFINITY))
            }
            Err(Error::ImpossibleEvidence(_)) => {
                Err(rows.impossible(model, row, |evidence| self.log_z(evidence)))
            }
            answer => answer.map(Ok),
        }
    }

    fn predict(&self, targets: &[usize], may_be_impossible: bool) -> Result<Predictions> {
        let Batch { model, rows, options, .. } = *self;
        model.check_distinct(targets)?;
        let (count, mut width) = (rows.states.nrows(), 0);
        let starts: Vec<_> = targets
            .iter()
            .map(|&target| {
                width += model.state_count(target);
                (target, width - model.state_count(target))
            })
            .collect();
        let prior = normalizer(model, |none| self.log_z(none))?;
        let (mut probabilities, mut logs) =
            (try_zeros::<f64>(count.saturating_mul(width))?, vec![f64::NAN; count]);
        let (out, out_logs) = (Shared::new(&mut probabilities), Shared::new(&mut logs));

        let free = self.plan.as_ref().filter(|plan| plan.observed().is_empty() && count >= 4);
        let lanes = free
            .map(|plan| {
                Job::run(|job| Lanes::new(plan.blueprint(), model, Wanted::Variables(targets), job))
            })
            .transpose()?
            .flatten();
        if let Some(lanes) = lanes.filter(|lanes| lanes.fits(options)) {
            self.share(count, 128 * ROWS, |piece, job| {
                let mut slots = lanes.slots.clone();
                for first in piece.clone().step_by(ROWS) {
                    let (len, mut unknown) = (ROWS.min(piece.end - first), [false; ROWS]);
                    let block = rows.states.slice(s![first..first + len, ..]);
                    vectorized!(
                        for (&variable, column) in rows.columns.iter().zip(block.columns()) {
                            let (states, size) = (
                                std::array::from_fn(|row| column[row.min(len - 1)]),
                                model.state_count(variable) as u64,
                            );
                            lanes.observe(&mut slots, variable, states);
                            (0..ROWS).for_each(|row| {
                                unknown[row] |= states[row].wrapping_add(1) as u64 > size
                            });
                        }
                    );
                    let log_z = lanes.forward(&mut slots);
                    lanes.reverse(&mut slots);
                    // SAFETY: this piece alone has these rows, in each column.
                    unsafe {
                        (0..len)
                            .filter(|&row| !unknown[row])
                            .for_each(|row| out_logs.part(first, len)[row] = log_z[row]);
                        vectorized!(for &(target, start) in &starts {
                            lanes.marginal(
                                &slots,
                                target,
                                #[inline(always)]
                                |state, lane| match out.part((start + state) * count + first, len) {
                                    whole if len == ROWS => {
                                        // There are too many columns for the CPU to see ahead in each.
                                        (2..4).for_each(|line| {
                                            prefetch(
                                                whole.as_ptr().wrapping_add(line * ROWS / 2 + 7),
                                            )
                                        });
                                        whole[..ROWS].copy_from_slice(&lane.0)
                                    }
                                    part => part.copy_from_slice(&lane.0[..len]),
                                },
                            );
                        });
                    }
                    job.check_at(first)?;
                }
                Ok(())
            })?;
        }

        let left: Vec<usize> = (0..count).filter(|&row| logs[row].is_nan()).collect();
        let out_logs = Shared::new(&mut logs);
        let query = |evidence: &Evidence| match &self.plan {
            _ if targets.is_empty() && may_be_impossible => Ok((self.log_z(evidence)?, Vec::new())),
            Some(plan) => {
                plan.marginals(evidence, false).map(|found| (found.total.ln(), found.nodes))
            }
            None => beliefs(model, evidence, Some(targets), options)
                .map(|found| (found.log_z_bounds()[0], found.nodes)),
        };
        self.share(left.len(), PIECE, |piece, _| {
            for &row in &left[piece] {
                let answer = self.answer(row, may_be_impossible, query)?;
                let states = targets.iter().flat_map(|&target| model.variables().range(target));
                // SAFETY: this piece alone has this row, in each column.
                unsafe {
                    out_logs.part(row, 1)[0] =
                        answer.as_ref().map_or_else(|&mark| mark, |(log_z, _)| *log_z);
                    for (column, state) in states.enumerate() {
                        out.part(column * count + row, 1)[0] =
                            answer.as_ref().map_or(f64::NAN, |(_, nodes)| nodes[state]);
                    }
                }
            }
            Ok(())
        })?;
        let probabilities = Array2::from_shape_vec((count, width).f(), probabilities)
            .expect("a column for each state");
        Ok(Predictions { probabilities, log_probability: Array1::from(logs) - prior, starts })
    }

    fn impute(&self) -> Result<Array2<i64>> {
        let (count, width) = (self.rows.states.nrows(), self.model.variable_count());
        let mut states = try_zeros::<i64>(count.saturating_mul(width))?;
        let out = Shared::new(&mut states);
        let query = |evidence: &Evidence| match &self.plan {
            Some(plan) => plan.map(evidence),
            None => Plan::one_off(self.model, evidence, self.options, Task::Map)?.map(evidence),
        };
        self.share(count, PIECE, |piece, _| {
            for row in piece {
                // SAFETY: this piece alone has this row.
                let out = unsafe { out.part(row * width, width) };
                match self.answer(row, false, query)? {
                    Ok(best) => {
                        out.iter_mut().zip(best.states).for_each(|(out, state)| *out = state as i64)
                    }
                    Err(_) => {
                        out.fill(-1);
                        self.rows
                            .columns
                            .iter()
                            .zip(self.rows.states.row(row))
                            .for_each(|(&variable, &state)| out[variable] = state);
                    }
                }
            }
            Ok(())
        })?;
        Ok(Array2::from_shape_vec((count, width), states).expect("a state for each variable"))
    }
}

fn predict_relevant(
    model: &Model,
    rows: &Rows,
    targets: &[usize],
    may_be_impossible: bool,
    options: &Exact,
) -> Result<Predictions> {
    rows.check(model)?;
    model.check_distinct(targets)?;
    let model = reduced(
        model,
        &relevant(model, rows.observed(false).into_iter().chain(targets.iter().copied())),
    )?;
    Batch::new(&model, &rows.reborrow(), options)?.predict(targets, may_be_impossible)
}

/// The posteriors of the targets in each row, and each row's log probability.
pub fn predict(
    model: &Model,
    rows: &Rows,
    targets: &[usize],
    options: &Exact,
) -> Result<Predictions> {
    predict_relevant(model, rows, targets, false, options)
}

/// The log probability of each row; -inf for an impossible one.
pub fn log_likelihood(model: &Model, rows: &Rows, options: &Exact) -> Result<Array1<f64>> {
    Ok(predict_relevant(model, rows, &[], true, options)?.log_probability)
}

/// Each row with its blanks filled by their most probable joint state, and a column for each
/// variable. A marked row keeps its blanks.
pub fn impute(model: &Model, rows: &Rows, options: &Exact) -> Result<Array2<i64>> {
    rows.check(model)?;
    Batch::new(model, &rows.reborrow(), options)?.impute()
}

impl Plan {
    /// See [`predict`].
    pub fn predict(&self, rows: &Rows, targets: &[usize]) -> Result<Predictions> {
        Batch::planned(self, &rows.reborrow())?.predict(targets, false)
    }

    /// See [`log_likelihood`].
    pub fn log_likelihood(&self, rows: &Rows) -> Result<Array1<f64>> {
        Ok(Batch::planned(self, &rows.reborrow())?.predict(&[], true)?.log_probability)
    }

    /// See [`impute`].
    pub fn impute(&self, rows: &Rows) -> Result<Array2<i64>> {
        Batch::planned(self, &rows.reborrow())?.impute()
    }
}
