//! The pseudo-likelihood: the product of each variable's probability given all the others.
//!
//! That depends only on the variable's neighbours, so rows that agree on those are taken together.
//! A variable counts in each row that observes it and its neighbours.

use std::hash::Hash;
use std::ops::Range;

use super::cases::distinct;
use super::statistics::Statistics;
use crate::exact::Rows;
use crate::graph::Lists;
use crate::model::Model;
use crate::runtime::{Job, Result};
use crate::table::Scale;
use crate::table::math::compensated_sum;
use crate::table::weight::softmax;

/// A thread takes at least about this many table entries.
const PIECE_ENTRIES: usize = 1 << 16;

pub(super) struct Contexts {
    /// For each variable: its factors; its column; and a row for each distinct state of it and its
    /// neighbours, with the weight of all such rows.
    factors: Lists,
    columns: Vec<Option<usize>>,
    rows: Vec<Vec<(usize, f64)>>,
    /// The fewest variables that are worth a thread.
    piece: usize,
}

/// A factor as one of its variables sees it.
struct Slice {
    /// Where its table starts among those of the model, and among those of the piece.
    start: usize,
    own_start: usize,
    stride: usize,
    /// The column and the stride of each other variable.
    others: smallvec::SmallVec<[(usize, usize); 2]>,
}

impl Contexts {
    pub fn new(model: &Model, rows: &Rows, weighted: &[(usize, f64)], job: Job) -> Result<Self> {
        let count = model.variable_count();
        let pairs = (0..).zip(model.factors()).flat_map(|(at, factor)| {
            factor.variables().iter().map(move |&variable| (variable, at))
        });
        let (factors, mut columns) = (Lists::grouped(count, pairs), vec![None; count]);
        rows.columns
            .iter()
            .enumerate()
            .for_each(|(column, &variable)| columns[variable] = Some(column));
        let around = |variable: usize| {
            factors[variable]
                .iter()
                .flat_map(|&at| model.factor_at(at as usize).variables())
                .copied()
        };
        let neighbors = Lists::distinct_others(count, around, job)?;
        let of = |variable: usize, job: Job| {
            let blanket = neighbors[variable].iter().map(|&other| other as usize).chain([variable]);
            let Some(blanket) = blanket.map(|other| columns[other]).collect::<Option<Vec<usize>>>()
            else {
                return Ok(Vec::new());
            };
            let cells = |row: usize| blanket.iter().map(move |&column| rows.states[[row, column]]);
            let whole =
                weighted.iter().copied().filter(|&(row, _)| cells(row).all(|cell| cell >= 0));
            distinct(
                whole,
                |row, hasher| cells(row).for_each(|cell| cell.hash(hasher)),
                |a, b| cells(a).eq(cells(b)),
                job,
            )
        };
        let each = |range: Range<usize>, job: Job| {
            range.map(|variable| of(variable, job)).collect::<Result<Vec<_>>>()
        };
        let found: Vec<_> = job
            .pieces(count, PIECE_ENTRIES / weighted.len().max(1), 0, each)?
            .into_iter()
            .flatten()
            .collect();
        let work: usize = (0..count)
            .map(|variable| {
                found[variable].len() * (1 + factors[variable].len()) * model.state_count(variable)
            })
            .sum();
        Ok(Contexts { piece: PIECE_ENTRIES * count / work.max(1), factors, columns, rows: found })
    }

    /// Overwrites `found` with the log pseudo-likelihood, its gradient, and which variables count.
    pub fn evaluate(
        &self,
        model: &Model,
        rows: &Rows,
        found: &mut Statistics,
        job: Job,
    ) -> Result<()> {
        let (starts, logs) = (model.table_starts(), model.flat_tables(Scale::Log));
        // The gradients of each variable's factors come one after another.
        let piece = |range: Range<usize>, job: Job| {
            let (mut gradients, mut total, mut bases, mut scores) =
                (Vec::<f64>::new(), 0.0, Vec::new(), Vec::new());
            for variable in range {
                job.check_at(variable * 63)?;
                let slices = self.slices(model, variable, &starts, &mut gradients);
                for &(row, weight) in &self.rows[variable] {
                    let cells = rows.states.row(row);
                    bases.clear();
                    bases.extend(slices.iter().map(|slice| {
                        slice
                            .others
                            .iter()
                            .map(|&(column, stride)| cells[column] as usize * stride)
                            .sum::<usize>()
                    }));
                    scores.clear();
                    scores.extend((0..model.state_count(variable)).map(|state| {
                        slices
                            .iter()
                            .zip(&bases)
                            .map(|(slice, base)| logs[slice.start + base + state * slice.stride])
                            .sum::<f64>()
                    }));
                    let own = cells[self.columns[variable].unwrap_or(0)] as usize;
                    let (score, log_total) = (scores[own], softmax(&mut scores));
                    total +=
                        weight * if score > f64::NEG_INFINITY { score - log_total } else { score };
                    scores[own] -= 1.0;
                    for (state, excess) in scores.iter().enumerate() {
                        slices.iter().zip(&bases).for_each(|(slice, base)| {
                            gradients[slice.own_start + base + state * slice.stride] -=
                                weight * excess
                        });
                    }
                }
            }
            Ok((gradients, total))
        };
        let pieces = job.pieces(model.variable_count(), self.piece, 0, piece)?;
        found.counts.fill(0.0);
        let entries = self
            .factors
            .items()
            .iter()
            .flat_map(|&factor| starts[factor as usize]..starts[factor as usize + 1]);
        entries
            .zip(pieces.iter().flat_map(|(gradients, _)| gradients))
            .for_each(|(entry, part)| found.counts[entry] += part);
        found.log_weight = compensated_sum(pieces.iter().map(|(_, total)| *total));
        found.observed = self.rows.iter().map(|rows| !rows.is_empty()).collect();
        Ok(())
    }

    /// The factors of a variable, with room for their gradients.
    fn slices(
        &self,
        model: &Model,
        variable: usize,
        starts: &[usize],
        gradients: &mut Vec<f64>,
    ) -> Vec<Slice> {
        let slice = |&at: &u32| {
            let factor = model.factor_at(at as usize);
            let (mut slice, mut stride) = (
                Slice {
                    start: starts[at as usize],
                    own_start: gradients.len(),
                    stride: 0,
                    others: Default::default(),
                },
                1,
            );
            for (other, size) in factor.scope().zip(factor.shape()).rev() {
                if other == variable {
                    slice.stride = stride
                } else {
                    slice.others.push((self.columns[other].unwrap_or(0), stride))
                }
                stride *= size;
            }
            gradients.resize(gradients.len() + factor.group.entries, 0.0);
            slice
        };
        self.factors[variable].iter().map(slice).collect()
    }
}
