//! Messages between binary variables and small factors: one number each, eight factors at a time.
//!
//! A message or belief is the *odds* of state 1, so the cavity `b / m` is the pair `(m, b)`.

mod batch;

use std::sync::Arc;

use batch::{Batch, Class, Mode, State, Sweeping};
use fearless_simd::dispatch;

use super::{Estimate, Messages, PLAIN_SPAN, Schedule, Sweep};
use crate::approx::factor_graph::FactorGraph;
use crate::approx::potentials::Powers;
use crate::graph::Lists;
use crate::model::Factor;
use crate::runtime::memory::{filled, reserved};
use crate::runtime::{Job, Result};
use crate::table::Shared;
use crate::table::math::{self, compensated_sum, max};
use crate::table::simd::{LANES, level, vectorized};

const MAX_ARITY: usize = 4;
/// Rows of eight factors in a block of work, and variables in one.
const BLOCK_ROWS: usize = 1024;
const BLOCK_VARIABLES: usize = 8192;
/// Unary log odds beyond this outweigh all messages by more than rounding can see.
const CERTAIN: f64 = PLAIN_SPAN + 50.0;

type Lanes = [f64; LANES];

/// Whether this layout can run the model, and is the better choice for it.
pub(super) fn suits(graph: &FactorGraph, schedule: Schedule) -> bool {
    let factors: usize = graph.joint_groups().map(|(_, group)| group.len()).sum();
    let fits = graph.variables().sizes.iter().all(|&size| size == 2)
        && graph.joint_groups().all(|(_, group)| group.shape.len() <= MAX_ARITY);
    // In sequence each lane takes its own stretch of the factors, which needs them to be many.
    fits && (schedule == Schedule::Parallel
        || (schedule != Schedule::Residual && factors >= 64 * LANES))
}

pub(super) struct Binary<const MAX: bool> {
    graph: Arc<FactorGraph>,
    powers: Arc<Powers>,
    batches: Vec<Batch>,
    /// For each joint group: its first factor, its batch, and its first place in that.
    placed: Vec<(usize, usize, usize)>,
    /// Whether consecutive factors lie down a lane rather than along a row.
    in_stretches: bool,
    /// For each row and each axis: the variables, and the messages to them.
    ends: Vec<[u32; LANES]>,
    messages: Vec<Lanes>,
    /// With reweighting, for the parallel schedule: each message's power times its log.
    weighted_logs: Vec<Lanes>,
    /// For each variable, the positions of its messages. Only for the parallel schedule.
    incoming: Option<Lists>,
    /// For each variable: the log odds of its unary weights, their odds within e^±CERTAIN, and its
    /// belief from those. The spare variable comes last.
    log_odds: Vec<f64>,
    unary: Vec<f64>,
    beliefs: Vec<f64>,
    /// The log of what the unary weights, with a largest of 1, and the tables were divided by.
    log_scale: f64,
}

impl<const MAX: bool> Binary<MAX> {
    pub fn new(
        (graph, powers): (Arc<FactorGraph>, Arc<Powers>),
        schedule: Schedule,
        job: Job,
    ) -> Result<Self> {
        let (mut batches, mut placed) = (Vec::<Batch>::new(), Vec::new());
        for (first, group) in graph.joint_groups() {
            let class = Class::of(first, group, &powers);
            let known = class
                .shared
                .is_none()
                .then(|| batches.iter().position(|batch| batch.class == class))
                .flatten();
            let at = known.unwrap_or_else(|| {
                batches.push(Batch {
                    class,
                    len: 0,
                    start: 0,
                    tables: Vec::new(),
                    powers: Vec::new(),
                });
                batches.len() - 1
            });
            placed.push((first, at, batches[at].len));
            batches[at].len += group.len();
        }
        let mut vectors = 0;
        for batch in &mut batches {
            batch.start = vectors;
            vectors += batch.rows() * batch.class.arity;
            // Logs for now. Spare lanes weigh 1 in all, so that they add nothing to log Z.
            batch.tables = filled(
                [0.0; LANES],
                batch.class.entries * if batch.class.shared.is_some() { 2 } else { batch.rows() },
            );
            batch.powers = filled([0.0; LANES], if powers.0.is_empty() { 0 } else { batch.rows() });
        }
        let (count, logs) = (graph.variables().len(), graph.log_unary());
        let pairs = logs.as_chunks::<2>().0.iter();
        let mut log_odds = reserved(count + 1);
        log_odds.extend(pairs.clone().map(|[low, high]| high - low).chain([0.0]));
        let mut binary = Binary {
            graph: Arc::clone(&graph),
            powers: Arc::clone(&powers),
            batches,
            placed,
            in_stretches: schedule != Schedule::Parallel,
            ends: filled([count as u32; LANES], vectors),
            messages: filled([1.0; LANES], vectors),
            weighted_logs: Vec::new(),
            incoming: None,
            unary: vectorized!(
                log_odds
                    .iter()
                    .map(
                        #[inline(always)]
                        |log: &f64| math::exp(log.clamp(-CERTAIN, CERTAIN))
                    )
                    .collect()
            ),
            beliefs: Vec::new(),
            log_odds,
            log_scale: compensated_sum(pairs.map(|&[low, high]| max(low, high)))
                + graph.log_constant,
        };
        drop(logs);
        binary.beliefs = binary.unary.clone();
        binary.fill_batches(&powers, job)?;
        if schedule == Schedule::Parallel {
            let ends = (0..)
                .zip(binary.ends.as_flattened())
                .map(|(message, &variable)| (variable, message));
            binary.incoming = Some(Lists::grouped(count + 1, ends));
            binary.weighted_logs =
                filled([0.0; LANES], if powers.0.is_empty() { 0 } else { vectors });
        }
        Ok(binary)
    }

    fn fill_batches(&mut self, powers: &Powers, job: Job) -> Result<()> {
        let mut shifts = Vec::with_capacity(self.placed.len());
        for ((first, group), &(_, at, place)) in self.graph.joint_groups().zip(&self.placed) {
            let batch = &mut self.batches[at];
            let (Class { arity, entries, shared }, rows, mut shift) =
                (batch.class, batch.rows(), 0.0);
            let mut table = |factor: Factor,
                             power: f64,
                             vectors: &mut [Lanes],
                             lanes: std::ops::Range<usize>,
                             copies: usize| {
                let top = if entries == 1 { factor.entry(0) } else { factor.log_range()[1] };
                shift += top * copies as f64;
                for (entry, vector) in vectors[..entries].iter_mut().enumerate() {
                    vector[lanes.clone()].fill(
                        (factor.log_entry(if entries == 1 { 1 } else { entry }) - top) / power,
                    );
                }
            };
            if shared.is_some() {
                let (factor, in_last_row) =
                    (Factor { group, index: 0 }, (group.len() - 1) % LANES + 1);
                table(factor, 1.0, &mut batch.tables, 0..LANES, group.len());
                table(factor, 1.0, &mut batch.tables[entries..], 0..in_last_row, 0);
            }
            for (index, factor) in group.factors().enumerate() {
                job.check_at(index)?;
                let ((row, lane), power) =
                    (locate(place + index, rows, self.in_stretches), powers.of(first + index));
                for (axis, &variable) in factor.variables().iter().enumerate() {
                    self.ends[batch.start + row * arity + axis][lane] = variable;
                }
                if shared.is_none() {
                    table(factor, power, &mut batch.tables[row * entries..], lane..lane + 1, 1);
                }
                if let Some(powers) = batch.powers.get_mut(row) {
                    powers[lane] = power;
                }
            }
            shifts.push(shift);
        }
        self.log_scale += compensated_sum(shifts.into_iter());
        for batch in &mut self.batches {
            vectorized!(batch.tables.as_flattened_mut().iter_mut().for_each(
                #[inline(always)]
                |log| *log = math::exp(*log)
            ));
        }
        Ok(())
    }

    /// The positions, among all messages, of a factor's.
    fn slots(&self, position: usize) -> impl Iterator<Item = usize> + use<MAX> {
        let (first, at, place) =
            self.placed[self.placed.partition_point(|&(first, ..)| first <= position) - 1];
        let Batch { class: Class { arity, .. }, start, .. } = self.batches[at];
        let (row, lane) =
            locate(place + position - first, self.batches[at].rows(), self.in_stretches);
        (0..arity).map(move |axis| (start + row * arity + axis) * LANES + lane)
    }

    /// Runs every row, and returns what each block of them gave.
    fn run(&mut self, mode: Mode, job: Job) -> Result<Vec<[f64; 2]>> {
        let blocks = self.batches.iter().flat_map(|batch| {
            (0..batch.rows())
                .step_by(BLOCK_ROWS)
                .map(move |row| (batch, row..batch.rows().min(row + BLOCK_ROWS)))
        });
        let mut blocks: Vec<_> = blocks.collect();
        if matches!(mode, Mode::InTurn(Sweeping { backward: true, .. })) {
            blocks.reverse();
        } else if matches!(mode, Mode::Flood(_)) && job.is_parallel() {
            // So that a thread mostly works on the variables that it gathers, and keeps its cache.
            blocks.sort_by_key(|(batch, rows)| {
                self.ends.get(batch.start + batch.class.arity * rows.start).map(|ends| ends[0])
            });
        }
        let weighted_logs =
            (!self.weighted_logs.is_empty()).then(|| Shared::new(&mut self.weighted_logs));
        let state = State {
            messages: Shared::new(&mut self.messages),
            beliefs: Shared::new(&mut self.beliefs),
        };
        let plain = match mode {
            Mode::Flood(sweep) => !sweep.strict,
            Mode::InTurn(sweep) => !sweep.strict && self.powers.0.is_empty(),
            Mode::Measure => false,
        };
        let block = |at: usize| {
            job.check()?;
            let ((batch, rows), ends) = (blocks[at].clone(), &self.ends[..]);
            let vectors = batch.start + 2 * rows.start..batch.start + 2 * rows.end;
            let powers = batch.powers.get(rows.clone()).unwrap_or_default();
            // SAFETY: blocks have their own rows, and those run in turn stay on one thread.
            let result = unsafe {
                match batch.class.arity {
                    2 if plain => {
                        dispatch!(level(), simd => batch.run::<_, MAX, 2, true>(simd, rows, ends, state, mode))
                    }
                    2 => {
                        dispatch!(level(), simd => batch.run::<_, MAX, 2, false>(simd, rows, ends, state, mode))
                    }
                    3 => {
                        dispatch!(level(), simd => batch.run::<_, MAX, 3, false>(simd, rows, ends, state, mode))
                    }
                    _ => {
                        dispatch!(level(), simd => batch.run::<_, MAX, MAX_ARITY, false>(simd, rows, ends, state, mode))
                    }
                }
            };
            if let Some(logs) = weighted_logs {
                // SAFETY: as above. Reweighted factors are pairs.
                let (logs, messages) = unsafe {
                    (
                        logs.part(vectors.start, vectors.len()),
                        state.messages.part(vectors.start, vectors.len()),
                    )
                };
                let (logs, messages) = (logs.as_flattened_mut(), messages.as_flattened());
                vectorized!({
                    logs.iter_mut().zip(messages).for_each(
                        #[inline(always)]
                        |(log, &odds)| *log = math::ln_normal(odds),
                    );
                    for (pair, powers) in
                        logs.as_chunks_mut::<{ 2 * LANES }>().0.iter_mut().zip(powers)
                    {
                        (0..2 * LANES).for_each(|at| pair[at] *= powers[at % LANES]);
                    }
                });
            }
            Ok(result)
        };
        if let Mode::InTurn(_) = mode {
            (0..blocks.len()).map(block).collect()
        } else {
            job.map(blocks.len(), block)
        }
    }

    /// Computes every belief afresh from the messages to it.
    fn gather(&mut self, job: Job) -> Result<()> {
        let Some(incoming) = &self.incoming else { return Ok(()) };
        let (count, beliefs) = (self.graph.variables().len(), Shared::new(&mut self.beliefs));
        let (messages, logs) = (self.messages.as_flattened(), self.weighted_logs.as_flattened());
        let block = |block: usize| {
            let variables = block * BLOCK_VARIABLES..count.min((block + 1) * BLOCK_VARIABLES);
            // SAFETY: each variable belongs to one block.
            let beliefs = unsafe { beliefs.part(variables.start, variables.len()) };
            let unary = &self.unary[variables.clone()];
            if logs.is_empty() {
                incoming.fold_into(variables.start, beliefs, 1.0, |product, at| {
                    product * messages[at as usize]
                });
                beliefs.iter_mut().zip(unary).for_each(|(belief, unary)| *belief *= unary);
            } else {
                incoming
                    .fold_into(variables.start, beliefs, 0.0, |sum, at| sum + logs[at as usize]);
                vectorized!(beliefs.iter_mut().zip(unary).for_each(
                    #[inline(always)]
                    |(belief, unary)| *belief = math::exp(*belief) * unary
                ));
            }
            job.check()
        };
        job.map(count.div_ceil(BLOCK_VARIABLES), block).map(drop)
    }

    /// A variable's true log odds, which its belief caps.
    #[inline(always)]
    fn log_odds(&self, variable: usize) -> f64 {
        self.log_odds[variable] + math::ln(self.beliefs[variable] / self.unary[variable])
    }
}

/// The row and the lane of a place in a batch. Only the last row has spare lanes.
#[inline]
fn locate(place: usize, rows: usize, in_stretches: bool) -> (usize, usize) {
    if in_stretches && place < (rows - 1) * LANES {
        (place % (rows - 1), place / (rows - 1))
    } else {
        (place / LANES, place % LANES)
    }
}

impl<const MAX: bool> Messages for Binary<MAX> {
    fn sweep(&mut self, Sweep { schedule, damping, turn }: Sweep, job: Job) -> Result<f64> {
        let sweep = Sweeping { damping, strict: turn.strict, backward: turn.number % 2 == 1 };
        let changes = self.run(
            if schedule == Schedule::Parallel { Mode::Flood(sweep) } else { Mode::InTurn(sweep) },
            job,
        )?;
        self.gather(job)?;
        Ok(changes.into_iter().fold(0.0, |residual, [change, _]| max(change, residual)))
    }

    fn set(&mut self, fill: &dyn Fn(usize, &mut [f64]), job: Job) -> Result<()> {
        let mut logs = [0.0; 2 * MAX_ARITY];
        for (position, factor) in Arc::clone(&self.graph).joint_factors() {
            job.check_at(position)?;
            fill(position, &mut logs[..2 * factor.shape().len()]);
            for ((slot, variable), [low, high]) in
                self.slots(position).zip(factor.scope()).zip(logs.as_chunks().0)
            {
                self.messages.as_flattened_mut()[slot] = (high - low).exp();
                self.beliefs[variable] *= (self.powers.of(position) * (high - low)).exp();
            }
        }
        Ok(())
    }

    fn log_messages(&self, position: usize, out: &mut [f64]) {
        for (slot, pair) in self.slots(position).zip(out.as_chunks_mut().0) {
            *pair = [0.0, self.messages.as_flattened()[slot].ln()];
        }
    }

    fn log_belief(&self, variable: usize, out: &mut [f64]) {
        let odds = self.log_odds(variable);
        out.copy_from_slice(&[(-odds).min(0.0), odds.min(0.0)]);
    }

    fn refresh(&self, beliefs: &mut [f64]) -> f64 {
        let mut change = 0.0;
        for (variable, pair) in beliefs.as_chunks_mut().0.iter_mut().enumerate() {
            let odds = if self.log_odds[variable].abs() < CERTAIN {
                self.beliefs[variable]
            } else {
                math::exp(self.log_odds(variable).min(700.0))
            };
            let new = if odds < 1e300 {
                [1.0 / (1.0 + odds), odds / (1.0 + odds)]
            } else {
                [math::exp(-self.log_odds(variable)), 1.0]
            };
            change = max((std::mem::replace(pair, new)[0] - new[0]).abs(), change);
        }
        change
    }

    fn estimate(&mut self, job: Job) -> Result<Estimate> {
        let terms = self.run(Mode::Measure, job)?;
        // Each belief's total, with unary weights whose larger is 1 and messages (1, m).
        let log_total =
            |(belief, unary): (&f64, &f64)| math::ln_normal((1.0 + belief) / max(*unary, 1.0));
        let nodes = compensated_sum(
            self.beliefs.iter().zip(&self.unary).take(self.graph.variables().len()).map(log_total),
        );
        let [log_z, bound] = [0, 1].map(|which| {
            self.log_scale + nodes + compensated_sum(terms.iter().map(|sums| sums[which]))
        });
        Ok(Estimate { log_z, bound })
    }
}
