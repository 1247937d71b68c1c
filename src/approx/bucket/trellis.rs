//! Importance sampling against the order of elimination, with the buckets' messages as a look-ahead.
//!
//! Each node of a layer is a joint state of the variables that still matter. Every state of the
//! next variable is tried from every node, and paths that reach the same node merge, as in exact
//! elimination. Only then is the layer cut to its width: heavy nodes stay, and light ones are
//! sampled and reweighted, which keeps Z unbiased. So a cold model is solved almost exactly.

use rand::prelude::*;
use rustc_hash::FxHashMap;

use super::circuit::Bucket;
use super::passes::Passes;
use crate::graph::{NONE, Random};
use crate::runtime::{Job, Result};
use crate::table::Weight;
use crate::table::weight::{argmax, softmax};

/// Finds entries of a table from a node's row.
struct Lookup {
    table: usize,
    /// The power of the table's entries in a path's weight.
    power: f64,
    /// The stride of the layer's variable, and the slot and the stride of each other one.
    own: usize,
    others: Vec<(u32, u32)>,
}

impl Lookup {
    #[inline(always)]
    fn base(&self, row: &[u32]) -> usize {
        self.others
            .iter()
            .map(|&(slot, stride)| row[slot as usize] as usize * stride as usize)
            .sum()
    }
}

struct Layer {
    variable: usize,
    /// Where rows keep its state.
    slot: usize,
    /// Two tables whose product is the variable's conditional, if its bucket is whole. Otherwise
    /// the parts' products, and their results to divide by.
    weights: Vec<Lookup>,
    is_split: bool,
    factors: Vec<Lookup>,
    /// The slots of the variables that matter no longer after it.
    spent: Vec<usize>,
}

/// A step from a node of one layer to a node of the next.
#[derive(Clone, Copy)]
struct Arc {
    from: u32,
    to: u32,
    state: u32,
    /// Its weight; then its share of the weight of `to`; and at last its posterior.
    weight: f64,
}

/// A node's weight, the part of that which is not made up by reweighting, and a hash of its row.
#[derive(Clone, Copy)]
struct Node {
    weight: f64,
    certain: f64,
    key: u64,
}

/// What one trellis says.
pub(crate) struct Sample {
    pub log_z: f64,
    /// The log of the weight of its paths alone.
    pub lower_bound: f64,
    /// The beliefs of the factors, end to end.
    pub tables: Vec<f64>,
}

pub(super) struct Trellis<'a, T> {
    passes: &'a Passes<'a, T>,
    layers: Vec<Layer>,
    slots: usize,
}

#[inline(always)]
fn key(slot: usize, state: u32) -> u64 {
    let mixed = ((slot as u64) << 32 | u64::from(state))
        .wrapping_add(1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29)
        .wrapping_mul(0xD6E8_FEB8_6659_FD93)
        .rotate_left(32)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl<'a, T: Weight> Trellis<'a, T> {
    /// `passes` has just run forward.
    pub fn new(passes: &'a Passes<'a, T>) -> Self {
        let (program, core) = (passes.program, passes.core);
        let mut buckets: Vec<&Bucket> = program.buckets.iter().collect();
        buckets.sort_by_key(|bucket| bucket.variable);
        let mut last_use = vec![0; buckets.len()];
        // The passes have raised some tables to a power.
        let mut raised = vec![1.0; program.scopes.len()];
        for bucket in &buckets {
            bucket.ends.clone().for_each(|step| {
                raised[program.circuit.steps[step].inputs[1] as usize] = passes.power(bucket)
            });
        }
        for (turn, &variable) in program.descent.iter().enumerate() {
            last_use[variable as usize] = turn;
            let steps = buckets[variable as usize].ends.clone();
            steps
                .flat_map(|step| &program.scopes[program.circuit.leaves() + step])
                .for_each(|&other| last_use[other as usize] = turn);
        }
        let (mut slot_of, mut free, mut slots) = (vec![0; buckets.len()], Vec::new(), 0);
        let mut layers: Vec<Layer> = Vec::new();
        let ends = crate::graph::Lists::grouped(
            buckets.len(),
            last_use.iter().map(|&turn| turn as u32).zip(0..),
        );
        for (&variable, ending) in program.descent.iter().zip(ends.iter()) {
            let bucket = buckets[variable as usize];
            slot_of[bucket.variable] = free.pop().unwrap_or(slots);
            slots = slots.max(slot_of[bucket.variable] + 1);
            let lookup = |table: usize, power: f64| {
                let (mut found, mut stride) =
                    (Lookup { table, power: power / raised[table], own: 0, others: Vec::new() }, 1);
                for &other in program.scopes[table].iter().rev() {
                    if other == variable {
                        found.own = stride
                    } else {
                        found.others.push((slot_of[other as usize] as u32, stride as u32))
                    }
                    stride *= core.state_count(other as usize);
                }
                found
            };
            let is_split = bucket.ends.len() > 1;
            let weights = bucket.ends.clone().flat_map(|step| {
                match program.circuit.steps[step].inputs.map(|table| table as usize) {
                    [_, product] if is_split => {
                        [lookup(product, 1.0), lookup(program.circuit.leaves() + step, -1.0)]
                    }
                    inputs => inputs.map(|table| lookup(table, 1.0)),
                }
            });
            let (weights, factors) = (
                weights.collect(),
                bucket
                    .factors
                    .iter()
                    .map(|&factor| lookup(program.factors.start + factor, 1.0))
                    .collect(),
            );
            let spent: Vec<usize> = ending.iter().map(|&other| slot_of[other as usize]).collect();
            free.extend(&spent);
            layers.push(Layer {
                variable: bucket.variable,
                slot: slot_of[bucket.variable],
                weights,
                is_split,
                factors,
                spent,
            });
        }
        Trellis { passes, layers, slots }
    }

    /// For each state of a layer's variable, the log of what it multiplies a path's weight by.
    fn logs(&self, layer: &Layer, row: &[u32], out: &mut [f64]) {
        out.fill(0.0);
        for lookup in &layer.weights {
            let table = &self.passes.table(lookup.table)[lookup.base(row)..];
            for (state, out) in out.iter_mut().enumerate() {
                let log = table[state * lookup.own].log();
                *out += if log > f64::NEG_INFINITY { lookup.power * log } else { log };
            }
        }
    }

    /// The best state of each variable in turn, given those before it.
    pub fn greedy(&self) -> Vec<usize> {
        let (mut row, mut states) = (vec![0; self.slots], vec![0; self.layers.len()]);
        for layer in &self.layers {
            let mut logs = vec![0.0; self.passes.core.state_count(layer.variable)];
            self.logs(layer, &row, &mut logs);
            states[layer.variable] = argmax(&logs);
            row[layer.slot] = states[layer.variable] as u32;
        }
        states
    }

    /// Fills `weights` with those of every state from every row. Returns the log of their scale.
    fn extend(&self, layer: &Layer, rows: &[u32], weights: &mut [f64]) -> f64 {
        let size = self.passes.core.state_count(layer.variable);
        let each = rows.chunks_exact(self.slots).zip(weights.chunks_exact_mut(size));
        if layer.is_split {
            each.for_each(|(row, out)| self.logs(layer, row, out));
            return softmax(weights);
        }
        let [a, b] =
            [0, 1].map(|at| (&layer.weights[at], self.passes.table(layer.weights[at].table)));
        let mut products = vec![T::ZERO; size];
        for (row, out) in each {
            let (left, right, mut total) = (&a.1[a.0.base(row)..], &b.1[b.0.base(row)..], T::ZERO);
            for (state, product) in products.iter_mut().enumerate() {
                *product = left[state * a.0.own].times(right[state * b.0.own]);
                total = total.plus(*product);
            }
            out.iter_mut()
                .zip(&products)
                .for_each(|(out, product)| *out = product.over(total).plain());
        }
        0.0
    }

    /// The rows of the next layer. The first arc into each node comes before those into later ones.
    fn advance(&self, layer: &Layer, arcs: &[Arc], rows: &[u32], next: &mut Vec<u32>) {
        next.clear();
        for arc in arcs {
            if arc.to as usize * self.slots == next.len() {
                next.extend_from_slice(&rows[arc.from as usize * self.slots..][..self.slots]);
                next[arc.to as usize * self.slots + layer.slot] = arc.state;
            }
        }
    }

    /// About how many bytes a trellis takes for each unit of its width.
    pub fn bytes_per_node(&self) -> f64 {
        let most_states = self
            .layers
            .iter()
            .map(|layer| self.passes.core.state_count(layer.variable))
            .max()
            .unwrap_or(0);
        (3 * size_of::<Arc>() * self.layers.len() + 8 * self.slots + 100 * most_states) as f64
    }

    /// One trellis with about this many nodes in a layer. `None` if all of its paths end in a zero.
    pub fn sample(&self, width: usize, seed: u64, job: Job) -> Result<Option<Sample>> {
        let random = &mut Random::seed_from_u64(seed);
        let (mut rows, mut next_rows) = (vec![0; self.slots], Vec::new());
        let mut nodes = vec![Node { weight: 1.0, certain: 1.0, key: 0 }];
        let (mut all_arcs, mut log_total, mut log_certain) = (Vec::<Vec<Arc>>::new(), 0.0, 0.0);
        let (mut weights, mut next, mut known, mut arcs) =
            (Vec::new(), Vec::<Node>::new(), FxHashMap::default(), Vec::new());
        let (mut kept, mut merits) = (Vec::new(), Vec::new());
        for layer in &self.layers {
            job.check()?;
            let size = self.passes.core.state_count(layer.variable);
            weights.resize(nodes.len() * size, 0.0);
            let log_scale = self.extend(layer, &rows, &mut weights);
            next.clear();
            known.clear();
            arcs.clear();
            let stays = !layer.spent.contains(&layer.slot);
            for (from, (node, row)) in nodes.iter().zip(rows.chunks_exact(self.slots)).enumerate() {
                let spent = layer.spent.iter().filter(|&&slot| slot != layer.slot);
                let rest = spent.fold(node.key, |rest, &slot| rest ^ key(slot, row[slot]));
                for (state, &step) in (0..)
                    .zip(&weights[from * size..][..size])
                    .filter(|&(_, step)| step * node.weight > 0.0)
                {
                    let key = if stays { rest ^ key(layer.slot, state) } else { rest };
                    let to = if layer.spent.is_empty() {
                        next.len() as u32
                    } else {
                        *known.entry(key).or_insert(next.len() as u32)
                    };
                    next.extend((to as usize == next.len()).then_some(Node {
                        weight: 0.0,
                        certain: 0.0,
                        key,
                    }));
                    next[to as usize].weight += step * node.weight;
                    next[to as usize].certain += step * node.certain;
                    arcs.push(Arc { from: from as u32, to, state, weight: step * node.weight });
                }
            }
            if next.is_empty() {
                return Ok(None);
            }
            // The root hedges against a look-ahead that is too sure.
            merits.clear();
            merits.extend(next.iter().map(|node| node.weight.sqrt()));
            let (threshold, mut credit) = (threshold(&merits, width), random.random::<f64>());
            nodes.clear();
            kept.clear();
            for (node, merit) in next.iter().zip(&merits) {
                let chance = (merit / threshold).min(1.0);
                credit += chance;
                kept.push(if credit >= 1.0 { nodes.len() as u32 } else { NONE });
                if credit >= 1.0 {
                    credit -= 1.0;
                    nodes.push(Node { weight: node.weight / chance, ..*node });
                }
            }
            let (total, certain) = nodes.iter().fold((0.0, f64::MIN_POSITIVE), |sums, node| {
                (sums.0 + node.weight, sums.1 + node.certain)
            });
            nodes.iter_mut().for_each(|node| {
                (node.weight, node.certain) = (node.weight / total, node.certain / certain)
            });
            (log_total, log_certain) =
                (log_total + log_scale + total.ln(), log_certain + log_scale + certain.ln());
            let alive = arcs.iter().filter(|arc| kept[arc.to as usize] != NONE);
            let alive: Vec<Arc> = alive
                .map(|&arc| Arc {
                    to: kept[arc.to as usize],
                    weight: arc.weight / next[arc.to as usize].weight,
                    ..arc
                })
                .collect();
            self.advance(layer, &alive, &rows, &mut next_rows);
            std::mem::swap(&mut rows, &mut next_rows);
            all_arcs.push(alive);
        }
        let offset = self.log_offset(&all_arcs);
        let tables = self.beliefs(all_arcs, job)?;
        Ok(Some(Sample {
            log_z: log_total + offset,
            lower_bound: log_certain + nodes[0].certain.ln() + offset,
            tables,
        }))
    }

    /// What the scales of the tables have taken from the log weight of every path, found from one.
    fn log_offset(&self, arcs: &[Vec<Arc>]) -> f64 {
        let (mut states, mut node) = (vec![0; self.layers.len()], 0);
        for (layer, arcs) in self.layers.iter().zip(arcs).rev() {
            let arc = arcs
                .iter()
                .filter(|arc| arc.to == node)
                .max_by(|a, b| a.weight.total_cmp(&b.weight))
                .expect("a node has an arc into it");
            (states[layer.variable], node) = (arc.state as usize, arc.from);
        }
        let (mut row, mut offset) = (vec![0; self.slots], self.passes.core.log_weight(&states));
        for layer in &self.layers {
            let mut weights = vec![0.0; self.passes.core.state_count(layer.variable)];
            offset -= self.extend(layer, &row, &mut weights) + weights[states[layer.variable]].ln();
            row[layer.slot] = states[layer.variable] as u32;
        }
        offset
    }

    /// Passes the posterior back along the arcs, and then adds it up for each factor.
    fn beliefs(&self, mut arcs: Vec<Vec<Arc>>, job: Job) -> Result<Vec<f64>> {
        let mut after = vec![1.0];
        for arcs in arcs.iter_mut().rev() {
            let mut before = Vec::new();
            for arc in arcs {
                arc.weight *= after.get(arc.to as usize).unwrap_or(&0.0);
                before.resize(before.len().max(arc.from as usize + 1), 0.0);
                before[arc.from as usize] += arc.weight;
            }
            after = before;
        }
        let (starts, first) = (self.passes.core.table_starts(), self.passes.program.factors.start);
        let (mut tables, mut rows, mut next) =
            (vec![0.0; starts[starts.len() - 1]], vec![0; self.slots], Vec::new());
        for (layer, arcs) in self.layers.iter().zip(&arcs) {
            job.check()?;
            for arc in arcs.iter().filter(|arc| arc.weight > 0.0) {
                let row = &rows[arc.from as usize * self.slots..][..self.slots];
                for factor in &layer.factors {
                    tables[starts[factor.table - first]
                        + factor.base(row)
                        + arc.state as usize * factor.own] += arc.weight;
                }
            }
            self.advance(layer, arcs, &rows, &mut next);
            std::mem::swap(&mut rows, &mut next);
        }
        Ok(tables)
    }
}

/// The t at which Σ min(1, merit / t) is about `width`; 0 if all fit.
fn threshold(merits: &[f64], width: usize) -> f64 {
    let (mut threshold, mut heavy) = (if merits.len() > width { f64::INFINITY } else { 0.0 }, None);
    while threshold > 0.0 {
        let (count, light) = merits.iter().fold((0, 0.0), |(count, light), &merit| {
            if merit >= threshold { (count + 1, light) } else { (count, light + merit) }
        });
        if count >= width || heavy.is_some_and(|earlier| count <= earlier + width / 32) {
            break;
        }
        (threshold, heavy) = (light / (width - count) as f64, Some(count));
    }
    threshold
}
