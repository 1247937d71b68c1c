//! `auto` for MAP: mini-buckets for a bound, and then TRW-S with local search.

use super::{Auto, Budget, at_most, one_iteration};
use crate::approx::{Control, TreeReweighted, bucket};
use crate::exact::{Plan, Reduced, Task};
use crate::model::{Assignment, Evidence, Model};
use crate::runtime::Result;

/// The seconds that a unit of the local search's effort takes at most.
const EFFORT_SECONDS: f64 = 4.0;

fn by_buckets(model: &Model, evidence: &Evidence, budget: &Budget) -> Result<Option<Assignment>> {
    if !budget.allows_reduction(model) {
        return Ok(None);
    }
    let Some(reduced) =
        budget.spend(0.2, |job| Reduced::new(model, evidence, true, &budget.limits, job))?
    else {
        return Ok(None);
    };
    let Some(program) = budget.buckets(&reduced, 0.03)? else { return Ok(None) };
    budget.spend(0.25, |job| {
        bucket::best(&reduced, &program, at_most(100, 1e-4), &mut Control::default(), job)
    })
}

impl Auto {
    pub(crate) fn best(
        &self,
        model: &Model,
        evidence: &Evidence,
        control: &mut Control,
    ) -> Result<Assignment> {
        let budget = Budget::new(self)?;
        if let Some(best) = budget.exact(model, |limits| {
            Plan::one_off(model, evidence, limits, Task::Map)?.map(evidence)
        })? {
            return Ok(best);
        }
        let mut found = Vec::from_iter(by_buckets(model, evidence, &budget)?);
        if !found.iter().any(|best| best.optimal) {
            let method = TreeReweighted {
                effort: budget.seconds() / EFFORT_SECONDS,
                ..TreeReweighted::default()
            };
            found.extend(
                budget.spend(1.0, |_| method.best(model, evidence, &mut Control::default()))?,
            );
        }
        let bound = found.iter().map(|best| best.upper_bound).fold(f64::INFINITY, f64::min);
        match found.into_iter().max_by(|a, b| a.log_score.total_cmp(&b.log_score)) {
            Some(best) => Ok(Assignment { converged: true, ..best.bounded_by(bound) }),
            None => one_iteration().best(model, evidence, control),
        }
    }
}
