//! Finds an assignment of positive weight by backtracking, with the zeros propagated at each choice.

use super::domains::Domains;
use super::prune::{Propagator, impossible, prune};
use crate::model::{Evidence, Model};
use crate::runtime::{Job, Result};

/// It gives up after looking at this many factors, which takes some seconds.
const MOST_WORK: usize = 20_000_000;

/// An assignment of positive weight that is near `preferred`; `None` if the search gives up.
///
/// It starts again after more and more conflicts, with the variables of most conflicts first.
pub(crate) fn satisfy(
    model: &Model,
    evidence: &Evidence,
    preferred: &[usize],
    job: Job,
) -> Result<Option<Vec<usize>>> {
    let (variables, mut propagator) = (model.variables(), Propagator::new(model));
    let (mut domains, mut states) = (prune(model, evidence, job)?, preferred.to_vec());
    let (mut order, mut conflicts) =
        (Vec::from_iter(0..variables.len()), vec![0.0f64; variables.len()]);
    // The choices that stand: each with its turn in the order, and the length of the trail before it.
    let (mut choices, mut trail) = (Vec::<(usize, usize)>::new(), Vec::<(usize, Vec<u32>)>::new());
    let undo = |domains: &mut Domains, trail: &mut Vec<(usize, Vec<u32>)>, len: usize| {
        trail
            .drain(len..)
            .rev()
            .for_each(|(variable, kept)| domains.restore(variables, variable, &kept));
    };
    let (mut turn, mut patience, mut left) = (0, 20.0, 20.0);
    while let Some(&variable) = order.get(turn) {
        if !domains.states(variables, variable).any(|state| state == states[variable]) {
            states[variable] = domains.state(variables, variable, 0);
        }
        if domains.sizes[variable] == 1 {
            turn += 1;
            continue;
        }
        choices.push((turn, trail.len()));
        let (mut chosen, mut is_kept) = (variable, true);
        loop {
            let mut note = |domains: &Domains, variable: usize| {
                trail.push((
                    variable,
                    domains.states(variables, variable).map(|state| state as u32).collect(),
                ))
            };
            note(&domains, chosen);
            domains.retain(variables, chosen, |state| (state == states[chosen]) == is_kept);
            let Some(factor) = propagator.run(&mut domains, Some(chosen), &mut note, job)? else {
                break;
            };
            factor.scope().for_each(|variable| conflicts[variable] += patience);
            let (earlier, len) = choices.pop().ok_or_else(|| impossible(evidence, None))?;
            undo(&mut domains, &mut trail, len);
            (turn, chosen, is_kept, left) = (earlier, order[earlier], false, left - 1.0);
        }
        if propagator.work > MOST_WORK {
            return Ok(None);
        }
        if left <= 0.0 {
            let root = choices.drain(..).next().map_or(trail.len(), |(_, len)| len);
            undo(&mut domains, &mut trail, root);
            order.sort_by(|&a, &b| conflicts[b].total_cmp(&conflicts[a]));
            patience *= 1.2;
            (turn, left) = (0, patience);
        }
    }
    Ok(Some(states))
}
