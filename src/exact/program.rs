//! Fits a blueprint into the limits on work and memory, or says why it cannot.

use std::sync::Arc;

use super::blueprint::Blueprint;
use super::branches::phases;
use super::circuit::{Circuit, Share};
use super::layout::{Layout, Schedule};
use super::options::Exact;
use crate::runtime::memory::describe_bytes;
use crate::runtime::{Error, Job, Result, num_threads};
use crate::table::{Contraction, SHARED_OPERATIONS};

/// What a run is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    LogZ,
    Marginals,
    Map,
}

impl Task {
    /// Its cost in forward passes, if no table is recomputed.
    pub(super) fn passes(self) -> f64 {
        if self == Task::Marginals { 3.0 } else { 1.0 }
    }
}

/// Everything that a run needs except the numbers.
pub(super) struct Program {
    pub circuit: Arc<Circuit>,
    pub layout: Layout,
    /// The circuit runs once for each joint state of these variables.
    pub conditioned: Vec<usize>,
    pub operations: f64,
    pub bytes: u64,
}

impl Program {
    /// Whether enough of the work can be shared to repay entering the thread pool.
    pub fn gains_from_threads(&self) -> bool {
        const LEAST_OPERATIONS: f64 = 2e7;
        let large = |shape: &Contraction| shape.operations() >= SHARED_OPERATIONS;
        let in_branches = matches!(self.layout.schedule, Schedule::Branches(_));
        match in_branches {
            true => self.operations > LEAST_OPERATIONS,
            false => {
                self.operations > 3.0 * LEAST_OPERATIONS && self.circuit.shapes.iter().any(large)
            }
        }
    }

    /// A program for numbers of `entry_bytes` each.
    pub fn fit(
        blueprint: &Blueprint,
        options: &Exact,
        task: Task,
        entry_bytes: usize,
        job: Job,
    ) -> Result<Self> {
        let mut operations = blueprint.operations * task.passes();
        let Some((tree, circuit)) =
            blueprint.steps.as_ref().filter(|_| operations <= options.operation_limit())
        else {
            return Err(too_slow(blueprint, options, operations, ""));
        };
        let bytes = |layout: &Layout| {
            let tables = (layout.entries(num_threads()) as u64).saturating_mul(entry_bytes as u64);
            // Up to 4 MiB for the plan itself, and for pages that large tables only partly fill.
            tables.saturating_add((tables >> 24).min(4) << 20)
        };
        let mut circuit = Arc::clone(circuit);
        let (mut sizes, mut conditioned, mut runs) = (Vec::new(), Vec::new(), 1.0);
        let mut shares = Vec::new();
        loop {
            let layout = lay_out(&circuit, task, options, &bytes, entry_bytes);
            let recomputing =
                f64::from(u8::from(matches!(layout.schedule, Schedule::Segments { .. })));
            operations = runs * circuit.operations() * (task.passes() + recomputing);
            if operations > options.operation_limit() {
                let limit = describe_bytes(options.byte_limit() as f64);
                return Err(too_slow(
                    blueprint,
                    options,
                    operations,
                    &format!(" to stay within memory_limit ({limit})"),
                ));
            }
            if options.allows(bytes(&layout)) {
                return Ok(Program {
                    bytes: bytes(&layout),
                    circuit,
                    layout,
                    conditioned,
                    operations,
                });
            }
            if conditioned.is_empty() {
                sizes = blueprint.domains.sizes.clone();
                shares = blueprint.circuit_for(tree, &sizes, job)?.1;
            }
            let Some(variable) = best_to_condition(&shares, &sizes) else {
                return Err(Error::TooLarge(format!(
                    "exact inference needs {} for a model of width {}, and neither recomputing nor conditioning brings that within memory_limit ({}); raise it with method=Exact(memory_limit={})",
                    describe_bytes(bytes(&layout) as f64),
                    blueprint.width,
                    describe_bytes(options.byte_limit() as f64),
                    bytes(&layout)
                )));
            };
            runs *= f64::from(std::mem::replace(&mut sizes[variable], 1));
            conditioned.push(variable);
            let smaller;
            (smaller, shares) = blueprint.circuit_for(tree, &sizes, job)?;
            circuit = Arc::new(smaller);
        }
    }
}

/// The fastest layout that fits, or else the smallest.
fn lay_out(
    circuit: &Circuit,
    task: Task,
    options: &Exact,
    bytes: &dyn Fn(&Layout) -> u64,
    entry_bytes: usize,
) -> Layout {
    let whole = if task == Task::LogZ { Layout::streamed } else { Layout::stored };
    let fits = |layout: &Layout| options.allows(bytes(layout));
    let branches = (num_threads() > 1).then(|| phases(circuit)).flatten();
    let mut best = branches
        .map(|phases| whole(circuit, Some(phases), false))
        .filter(fits)
        .unwrap_or_else(|| whole(circuit, None, false));
    if !fits(&best) {
        best = whole(circuit, None, true);
    }
    for attempt in 0..8 {
        if task == Task::LogZ || fits(&best) {
            break;
        }
        let budget = 0.9 * 0.7f64.powi(attempt) * options.byte_limit() as f64 / entry_bytes as f64;
        best = std::cmp::min_by_key(best, Layout::segmented(circuit, budget as usize), bytes);
    }
    best
}

/// The variable whose conditioning frees the most memory for the least added work.
fn best_to_condition(shares: &[Share], sizes: &[u32]) -> Option<usize> {
    /// Conditioning on a variable in less of the bulk than this would never get anywhere.
    const LEAST_SHARE: f64 = 0.02;
    let whole = shares[sizes.len()];
    let merit = |variable: usize| {
        let (size, share) = (f64::from(sizes[variable]), shares[variable]);
        let shrinks = 1.0 - share.bulk / whole.bulk * (1.0 - size.powi(-2));
        let slows = size - (size - 1.0) * share.operations / whole.operations;
        -shrinks.ln() / (slows.ln() + 0.05)
    };
    let candidates = (0..sizes.len()).filter(|&variable| {
        sizes[variable] > 1 && shares[variable].bulk > LEAST_SHARE * whole.bulk
    });
    candidates.max_by(|&a, &b| merit(a).total_cmp(&merit(b)))
}

fn too_slow(blueprint: &Blueprint, options: &Exact, operations: f64, purpose: &str) -> Error {
    let about = if blueprint.gave_up { "over" } else { "about" };
    let advice = if operations < 1e17 && !blueprint.gave_up {
        format!("allow it with method=Exact(max_operations={:.0e})", 2.0 * operations)
    } else {
        "observe more variables".into()
    };
    Error::TooLarge(format!(
        "exact inference would take {about} {operations:.1e} operations{purpose} on this model of width {}{}, and max_operations is {:.1e}; {advice}, or approximate with method=\"auto\"",
        blueprint.width,
        if blueprint.gave_up { " or more" } else { "" },
        options.operation_limit()
    ))
}
