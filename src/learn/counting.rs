//! Counts the entries of all factors in the complete rows.
//!
//! Small factors are counted together, in one table on all their variables, so that a row takes a
//! few increments and not one for each factor.

use std::ops::Range;

use ndarray::{ArrayView2, s};

use crate::exact::Rows;
use crate::model::Model;
use crate::runtime::memory::try_zeros;
use crate::runtime::{Job, Result};
use crate::table::Contraction;
use crate::table::simd::vectorized;

const BLOCK: usize = 128;
/// The most entries in a table of several factors.
const JOINT_ENTRIES: usize = 2048;
/// A thread takes at least this many cells.
const PIECE_CELLS: usize = 1 << 18;

/// A table that is counted as one.
struct Joint {
    variables: Vec<u32>,
    entries: usize,
    factors: Vec<usize>,
}

fn joints(model: &Model, most: usize) -> Vec<Joint> {
    /// Only the latest tables take more factors.
    const OPEN: usize = 16;
    let mut joints: Vec<Joint> = Vec::new();
    for (position, factor) in model.factors().enumerate() {
        let new = |joint: &Joint| {
            Vec::from_iter(
                factor
                    .variables()
                    .iter()
                    .copied()
                    .filter(|variable| !joint.variables.contains(variable)),
            )
        };
        let growth = |joint: &Joint| {
            new(joint)
                .iter()
                .map(|&variable| model.state_count(variable as usize))
                .product::<usize>()
        };
        let open = joints.iter_mut().rev().take(OPEN).filter(|joint| {
            factor.group.entries <= most && joint.entries.saturating_mul(growth(joint)) <= most
        });
        match open.min_by_key(|joint| growth(joint)) {
            Some(joint) => {
                joint.entries *= growth(joint);
                joint.variables.extend(new(joint));
                joint.factors.push(position);
            }
            None => joints.push(Joint {
                variables: factor.variables().into(),
                entries: factor.group.entries,
                factors: vec![position],
            }),
        }
    }
    joints
}

/// Copies some rows into columns of [`BLOCK`] cells, and marks those with a cell that is no state.
#[inline(always)]
fn transpose(
    block: ArrayView2<i64>,
    sizes: &[u64],
    columns: &mut [[u32; BLOCK]],
    odd: &mut [bool; BLOCK],
) {
    if let Some(cells) = block.as_slice() {
        for (at, (row, odd)) in (0..BLOCK).zip(cells.chunks_exact(sizes.len().max(1)).zip(odd)) {
            *odd = row
                .iter()
                .zip(sizes)
                .fold(false, |odd, (&cell, &size)| odd | (cell as u64 >= size));
            for (column, &cell) in columns.iter_mut().zip(row) {
                column[at] = cell as u32;
            }
        }
        return;
    }
    odd.fill(false);
    for ((cells, column), &size) in block.columns().into_iter().zip(columns).zip(sizes) {
        let cells = cells.as_standard_layout();
        for ((&cell, out), odd) in
            cells.as_slice().expect("standard layout").iter().zip(column).zip(&mut *odd)
        {
            (*out, *odd) = (cell as u32, *odd | (cell as u64 >= size));
        }
    }
}

/// The counts of the complete rows, one table after another, and the positions of the others.
/// The rows have a column for every variable.
pub(super) fn count(
    model: &Model,
    rows: &Rows,
    weight: impl Fn(usize) -> f64 + Sync,
    job: Job,
) -> Result<(Vec<f64>, Vec<usize>)> {
    let count = rows.states.nrows();
    let joints = joints(model, JOINT_ENTRIES.min(count / 64));
    let sizes: Vec<u64> =
        rows.columns.iter().map(|&variable| model.state_count(variable) as u64).collect();
    let mut column_of = vec![0; sizes.len()];
    rows.columns.iter().enumerate().for_each(|(column, &variable)| column_of[variable] = column);
    let entries: usize = joints.iter().map(|joint| joint.entries).sum();
    let piece = |range: Range<usize>, job: Job| {
        let (mut tables, mut others) = (try_zeros::<f64>(entries)?, Vec::new());
        let (mut columns, mut odd, mut weights) =
            (vec![[0; BLOCK]; sizes.len()], [false; BLOCK], [0.0; BLOCK]);
        for first in range.clone().step_by(BLOCK) {
            job.check_at(first / BLOCK * 63)?;
            let len = BLOCK.min(range.end - first);
            vectorized!({
                transpose(
                    rows.states.slice(s![first..first + len, ..]),
                    &sizes,
                    &mut columns,
                    &mut odd,
                );
                for at in 0..len {
                    weights[at] = if odd[at] { 0.0 } else { weight(first + at) };
                    others.extend(odd[at].then_some(first + at));
                }
                let mut rest = &mut tables[..];
                for joint in &joints {
                    let (table, mut places) = (
                        rest.split_off_mut(..joint.entries).expect("room for each"),
                        [0u32; BLOCK],
                    );
                    for column in
                        joint.variables.iter().map(|&variable| column_of[variable as usize])
                    {
                        for (place, state) in places.iter_mut().zip(&columns[column]) {
                            *place = place.wrapping_mul(sizes[column] as u32).wrapping_add(*state);
                        }
                    }
                    // A row that is not counted may have any place.
                    for (&place, weight) in places.iter().zip(&weights[..len]) {
                        table[(place as usize).min(joint.entries - 1)] += weight;
                    }
                }
            });
        }
        Ok((tables, others))
    };
    let pieces = job.pieces(
        count,
        (PIECE_CELLS.max(8 * entries) / sizes.len().max(1)).max(BLOCK),
        entries,
        piece,
    )?;

    let (mut tables, mut others) = (vec![0.0; entries], Vec::new());
    for (own, positions) in pieces {
        tables.iter_mut().zip(own).for_each(|(sum, count)| *sum += count);
        others.extend(positions);
    }
    let (starts, mut counts, mut rest) =
        (model.table_starts(), try_zeros(model.table_entries())?, &tables[..]);
    for joint in &joints {
        let table = rest.split_off(..joint.entries).expect("a table for each");
        for &position in &joint.factors {
            let scopes =
                [&joint.variables, model.factor_at(position).variables(), &joint.variables];
            Contraction::new(scopes, |variable| model.state_count(variable as usize))
                .for_each_term(|[at, entry, _]| counts[starts[position] + entry] += table[at]);
        }
    }
    Ok((counts, others))
}
