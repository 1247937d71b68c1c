//! `auto`: exact inference if it fits the limits, and otherwise the best that they allow.

mod assignment;
mod marginals;
mod verdict;

use std::time::{Duration, Instant};

use super::LoopyBP;
use super::bucket::{Planner, Program};
use super::iteration::Limits;
use crate::exact::{Exact, Reduced};
use crate::model::Model;
use crate::runtime::{Error, Job, Result, invalid_argument, num_threads, until};

/// A cautious figure for the operations that the exact engine does in a second on one thread.
const OPERATIONS_A_SECOND: f64 = 6e9;
/// The least seconds that exact inference takes for each factor.
const PLANNING_SECONDS: f64 = 2e-7;
/// The seconds that the reduction takes for each entry of a table.
const REDUCTION_SECONDS: f64 = 4e-8;
/// The seconds and the bytes of a pass over mini-buckets, for each entry of their products.
const BUCKET_SECONDS: f64 = 6e-9;
const BUCKET_BYTES: f64 = 100.0;

/// Exact inference where its predicted cost fits the limits, and otherwise the approximate methods
/// that suit the model, for as long as the time lasts. The result names the one that gave it.
///
/// Unlike the other methods it goes by the clock, so two runs may differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Auto {
    /// In seconds. If nothing has finished by then, one iteration of loopy BP runs regardless.
    pub time_limit: f64,
    /// The most bytes of tables to hold at once; by default half of the machine's memory.
    pub memory_limit: Option<u64>,
}

impl Default for Auto {
    fn default() -> Self {
        Auto { time_limit: 10.0, memory_limit: None }
    }
}

/// What a query may still spend.
struct Budget {
    end: Instant,
    /// Has the limit on memory.
    limits: Exact,
}

impl Budget {
    fn new(options: &Auto) -> Result<Self> {
        /// The rest is for handing over the result.
        const USED: f64 = 0.95;
        let limits = Exact { memory_limit: options.memory_limit, ..Exact::default() };
        limits.check()?;
        if !(options.time_limit > 0.0 && options.time_limit <= 1e9) {
            return Err(invalid_argument!(
                "time_limit must be above 0 and at most 1e9 seconds, not {}",
                options.time_limit
            ));
        }
        Ok(Budget {
            end: Instant::now() + Duration::from_secs_f64(USED * options.time_limit),
            limits,
        })
    }

    fn seconds(&self) -> f64 {
        self.end.saturating_duration_since(Instant::now()).as_secs_f64()
    }

    /// Runs `work` for at most this share of the time that is left. `None` if it does not fit.
    fn spend<R>(&self, share: f64, work: impl FnOnce(Job) -> Result<R>) -> Result<Option<R>> {
        match until(Instant::now() + Duration::from_secs_f64(share * self.seconds()), || {
            Job::run(work)
        }) {
            Err(Error::TooLarge(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Tries an exact query, leaving some time in case its cost was misjudged.
    fn exact<R>(
        &self,
        model: &Model,
        query: impl FnOnce(&Exact) -> Result<R>,
    ) -> Result<Option<R>> {
        if model.factor_count() as f64 * PLANNING_SECONDS > self.seconds() {
            return Ok(None);
        }
        let operations = 0.7 * self.seconds() * OPERATIONS_A_SECOND * (num_threads() as f64).sqrt();
        self.spend(0.85, |_| {
            query(&Exact { max_operations: Some(operations.max(1e4)), ..self.limits.clone() })
        })
    }

    /// Whether there is time to write every table of a model out.
    fn allows_reduction(&self, model: &Model) -> bool {
        (model.table_entries() + 20 * model.factor_count()) as f64 * REDUCTION_SECONDS
            < 0.15 * self.seconds()
    }

    /// The largest mini-buckets over which a pass takes this share of the time that is left.
    fn buckets(&self, reduced: &Reduced, share: f64) -> Result<Option<Program>> {
        let seconds = self.seconds();
        let entries =
            (share * seconds / BUCKET_SECONDS).min(self.limits.byte_limit() as f64 / BUCKET_BYTES);
        self.spend(0.3, |job| {
            Planner::new(&reduced.core, 0.1 * seconds * OPERATIONS_A_SECOND, job)?.program_within(
                entries,
                &self.limits,
                job,
            )
        })
    }
}

/// Limits for a run that the clock will stop.
fn at_most(max_iterations: usize, tolerance: f64) -> Limits {
    Limits { max_iterations, tolerance }
}

/// What is left when there is no time for anything.
fn one_iteration() -> LoopyBP {
    LoopyBP { max_iterations: 1, ..LoopyBP::default() }
}
