//! Local improvement. It alternates two moves, neither of which can lower the score:
//!
//! - solve a patch around a variable exactly, with the rest fixed;
//! - anneal a copy of the assignment, and then choose exactly between the two at each variable.
//!
//! Its effort is counted in work, never in seconds, so the result is the same on every run.

use rand::prelude::*;

use super::Incumbent;
use super::annealing::Walker;
use super::landscape::Landscape;
use super::patches::{Patch, Patcher};
use crate::exact::{Exact, Plan, Task, satisfy};
use crate::graph::Random;
use crate::runtime::{Error, Job, Result};

const SECOND: f64 = 1e9;
/// A whole model that costs no more than this is simply solved.
const WHOLE_OPERATIONS: f64 = 2e9;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Best {
        effort: f64,
    },
    /// Any assignment of positive weight.
    Possible,
}

struct Search<'a> {
    landscape: &'a Landscape<'a>,
    patcher: Patcher<'a>,
    random: Random,
    states: Vec<usize>,
    /// Whether `states` is known to have positive weight.
    possible: bool,
    /// How many variables a patch has, for each limit on its states.
    patch_sizes: [f64; 3],
    /// The variables that no patch has been centred on, or near, in this round.
    pending: Vec<u32>,
    covered: Vec<bool>,
    in_patch: Vec<bool>,
}

pub(super) fn improve<'a>(
    landscape: &'a Landscape<'a>,
    best: &mut Incumbent,
    goal: Goal,
    job: Job,
) -> Result<()> {
    let graph = landscape.graph;
    let effort = if let Goal::Best { effort } = goal { effort } else { 0.3 };
    if graph.model.factor_count() < 200_000 {
        let options = Exact {
            max_operations: Some((effort * WHOLE_OPERATIONS).max(1.0)),
            ..Exact::default()
        };
        match Plan::one_off(&graph.model, &graph.evidence, &options, Task::Map)?
            .map(&graph.evidence)
        {
            Err(Error::TooLarge(_)) => {}
            solved => {
                let solved = solved?;
                best.bound = solved.log_score;
                best.offer(solved.states);
                return Ok(());
            }
        }
    }
    if best.score == f64::NEG_INFINITY
        && let Some(states) = satisfy(&graph.model, &graph.evidence, &best.states, job)?
    {
        best.offer(states);
    }
    let mut walker = Walker::new(landscape, best.states.clone());
    walker.climb(job)?;
    let count = walker.states.len();
    let mut search = Search {
        landscape,
        patcher: Patcher::new(landscape),
        random: Random::seed_from_u64(0),
        states: walker.states,
        possible: false,
        patch_sizes: [60.0, 30.0, 10.0],
        pending: Vec::new(),
        covered: vec![false; count],
        in_patch: vec![false; count],
    };
    let (mut spent, mut last_gain) = (0.0, 0.0);
    loop {
        let before = best.score;
        best.offer(search.states.clone());
        search.possible = best.score > f64::NEG_INFINITY;
        if best.score - 1e-9 > before {
            last_gain = spent;
        }
        let tired = spent > effort * (8.0 * SECOND).min(2.0 * SECOND + 2.0 * last_gain);
        if tired || best.is_optimal() || (goal == Goal::Possible && search.possible) {
            return Ok(());
        }
        // Moves grow as the cheap ones stop gaining.
        let slice = (0.02 * (spent - last_gain) + 0.01 * spent)
            .max(2e6 + 300.0 * graph.model.factor_count() as f64);
        spent += search.anneal_and_fuse(slice, job)?;
        let mut work = 0.0;
        while work < slice {
            job.check()?;
            work += search.solve_a_patch(slice.min(3e8))?;
        }
        spent += work;
    }
}

impl Search<'_> {
    /// Returns the work done.
    fn anneal_and_fuse(&mut self, budget: f64, job: Job) -> Result<f64> {
        let mut walker = Walker::new(self.landscape, self.states.clone());
        let temperature =
            walker.typical_loss(&mut self.random) * self.random.random_range(-2.5..1.0f64).exp2();
        let sweeps = (budget / walker.work.max(1.0) * 3.0).clamp(5.0, 1e5);
        walker.anneal(temperature, sweeps as usize, &mut self.random, job)?;
        let mut patch = Patch::default();
        for (variable, (&old, &new)) in
            (0..).zip(self.states.iter().zip(&walker.states)).filter(|(_, (old, new))| old != new)
        {
            patch.variables.push(variable);
            patch.choices.push([old as u32, new as u32]);
        }
        let fused = self.patcher.solve(&patch, &mut self.states, self.possible, 2.0 * budget)?;
        let graph = self.landscape.graph;
        if fused.operations.is_none() && graph.score(&walker.states) >= graph.score(&self.states) {
            self.states = walker.states;
        }
        Ok(walker.work + fused.work)
    }

    /// Returns the work done.
    fn solve_a_patch(&mut self, max_operations: f64) -> Result<f64> {
        let variables = self.landscape.graph.variables();
        let centre = loop {
            match self.pending.pop() {
                Some(variable) if self.covered[variable as usize] => {}
                Some(variable) => break variable as usize,
                None => {
                    self.pending.extend(0..variables.len() as u32);
                    self.pending.shuffle(&mut self.random);
                    self.covered.fill(false);
                }
            }
        };
        let kind = if variables.sizes[centre] > 2 { self.random.random_range(0..3) } else { 2 };
        let mut patch = Patch::default();
        self.landscape.spread(
            centre,
            self.patch_sizes[kind] as usize,
            &mut patch.variables,
            &mut self.in_patch,
        );
        for (place, &variable) in patch.variables.iter().enumerate() {
            self.in_patch[variable as usize] = false;
            self.covered[variable as usize] |= place <= patch.variables.len() / 3;
        }
        // With fewer states a patch can be larger. The same state is offered to all, as in an
        // expansion move, and then others at random.
        let common = self.random.random_range(0..variables.sizes[centre]);
        for &variable in &patch.variables {
            let (current, unary) = (
                self.states[variable as usize] as u32,
                &self.landscape.unary[variables.range(variable as usize)],
            );
            let mut choices: Vec<u32> = (0..unary.len() as u32)
                .filter(|&state| state == current || unary[state as usize] > f64::NEG_INFINITY)
                .collect();
            choices.shuffle(&mut self.random);
            choices.sort_by_key(|&state| (state != current, state != common));
            patch.choices.push(choices.into_iter().take([2, 4, usize::MAX][kind]));
        }
        let done = self.patcher.solve(&patch, &mut self.states, self.possible, max_operations)?;
        let growth = done
            .operations
            .map_or(0.8, |operations| if operations < max_operations / 5.0 { 1.1 } else { 1.0 });
        self.patch_sizes[kind] =
            (self.patch_sizes[kind] * growth).clamp(2.0, variables.len().clamp(2, 20_000) as f64);
        Ok(done.work)
    }
}
