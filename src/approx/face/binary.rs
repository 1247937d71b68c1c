//! The update of an edge where every variable is binary, so that each table is one vector.

use std::ops::Range;

use fearless_simd::{Simd, f64x4, prelude::*};

use super::edges::Edges;
use super::layout::Place;
use crate::approx::descent::{Step, Swept};
use crate::table::math::{exp, ln};
use crate::table::{Halt, Linear, Number, Scale, Shared};

/// The entries at these places.
#[inline(always)]
fn pick<S: Simd>(table: f64x4<S>, [a, b, c, d]: [usize; 4]) -> f64x4<S> {
    let entries = table.to_array();
    f64x4::load_array(table.simd, [entries[a], entries[b], entries[c], entries[d]])
}

#[inline(always)]
fn each<S: Simd>(table: f64x4<S>, change: impl Fn(f64) -> f64) -> f64x4<S> {
    let mut entries = table.to_array();
    for entry in &mut entries {
        *entry = change(*entry);
    }
    f64x4::load_array(table.simd, entries)
}

/// The sum of the entries, in each of them.
#[inline(always)]
fn total<S: Simd>(table: f64x4<S>) -> f64x4<S> {
    let pairs = table + pick(table, [1, 0, 3, 2]);
    pairs + pick(pairs, [2, 3, 0, 1])
}

#[inline(always)]
fn transposed_if<S: Simd>(table: f64x4<S>, transpose: bool) -> f64x4<S> {
    if transpose { pick(table, [0, 2, 1, 3]) } else { table }
}

/// [`Number::settle`], with a quick test for a table that is plainly settled.
#[inline(always)]
fn settled<S: Simd>(table: f64x4<S>) -> Result<f64x4<S>, Halt> {
    if !(table.simd_gt(1e140) | (table.simd_lt(1e-140) & table.simd_gt(0.0))).any_true() {
        return Ok(table);
    }
    let mut entries = table.to_array();
    Linear::settle(bytemuck::cast_slice_mut(&mut entries))?;
    Ok(f64x4::load_array(table.simd, entries))
}

#[inline(always)]
fn product<S: Simd>(left: f64x4<S>, right: f64x4<S>) -> Result<f64x4<S>, Halt> {
    settled(
        pick(left, [0, 0, 2, 2]) * pick(right, [0, 1, 0, 1])
            + pick(left, [1, 1, 3, 3]) * pick(right, [2, 3, 2, 3]),
    )
}

/// # Safety
/// No other thread uses the table at this position.
#[inline(always)]
unsafe fn load<S: Simd, T: bytemuck::Pod>(simd: S, tables: Shared<T>, position: usize) -> f64x4<S> {
    // SAFETY: passed on from the caller.
    f64x4::from_slice(simd, bytemuck::cast_slice(unsafe { tables.part(4 * position, 4) }))
}

/// # Safety
/// As for [`load`].
#[inline(always)]
unsafe fn store<S: Simd, T: bytemuck::Pod>(table: f64x4<S>, tables: Shared<T>, position: usize) {
    // SAFETY: passed on from the caller.
    bytemuck::cast_slice_mut(unsafe { tables.part(4 * position, 4) })
        .copy_from_slice(&table.to_array());
}

impl Edges<'_, Linear> {
    /// [`sweep`](super::edges::sweep) for binary variables.
    ///
    /// # Safety
    /// No other thread uses these edges or their cycles.
    #[inline(always)]
    pub(super) unsafe fn sweep_binary<S: Simd>(
        self,
        simd: S,
        edges: Range<usize>,
        step: Step,
    ) -> Result<Swept, Halt> {
        let (layout, products) = (self.products.layout, self.products.entries);
        let (zero, mut residual) = (f64x4::splat(simd, f64::NEG_INFINITY), f64x4::splat(simd, 0.0));
        let mut messages = vec![zero; layout.most_cycles];
        let node = |place: &Place, node: u32| (place.tree + node - 2) as usize;
        for turn in 0..edges.len() {
            let edge = if step.backward { edges.end - 1 - turn } else { edges.start + turn };
            let places = layout.places(edge);
            // SAFETY: each table is the edge's own, or belongs to one of its cycles.
            unsafe {
                let (old, held) = (load(simd, self.beliefs, edge), load(simd, self.held, edge));
                let mut incoming = f64x4::splat(simd, 1.0);
                for (place, message) in places.iter().zip(&mut messages) {
                    let depth = place.leaf.ilog2() - 1;
                    let mut rest = load(simd, products, node(place, place.leaf >> depth ^ 1));
                    for up in (0..depth).rev() {
                        let sibling = load(simd, products, node(place, place.leaf >> up ^ 1));
                        rest = if (place.leaf >> up).is_multiple_of(2) {
                            product(sibling, rest)?
                        } else {
                            product(rest, sibling)?
                        };
                    }
                    *message = transposed_if(rest, !place.reversed);
                    incoming = settled(incoming * *message)?;
                    if step.strict {
                        let own = *message
                            * transposed_if(
                                load(simd, products, node(place, place.leaf)),
                                place.reversed,
                            );
                        residual =
                            (own / total(own).max(f64::MIN_POSITIVE) - old).abs().max(residual);
                    }
                }

                let first = &self.terms[2 * layout.site_of[2 * edge] as usize..][..2];
                let second = &self.terms[2 * layout.site_of[2 * edge + 1] as usize..][..2];
                let given = f64x4::from_slice(simd, &layout.component.tables[4 * edge..][..4])
                    + f64x4::load_array(simd, [first[0], first[0], first[1], first[1]])
                    + f64x4::load_array(simd, [second[0], second[1], second[0], second[1]]);
                let inertia = step.inertia * places.len().saturating_sub(1) as f64;
                let given = held.simd_gt(zero).select(given + held * inertia, zero);
                let logs = (given + each(incoming, ln)) * (1.0 / (1.0 + inertia));
                let top = logs.max(pick(logs, [1, 0, 3, 2]));
                let top = top.max(pick(top, [2, 3, 0, 1]));
                if top.to_array()[0] == f64::NEG_INFINITY {
                    return Ok(Swept::Impossible);
                }
                let logs = logs - top;
                let least = logs.simd_gt(zero).select(logs, f64x4::splat(simd, 0.0)).reduce_min();
                if least < layout.floors[edge] {
                    return Ok(Swept::Diverged);
                }
                if !Linear::holds([least, 0.0], Scale::Log) {
                    return Err(Halt::OutOfRange);
                }
                let weights = each(logs, exp);
                for (place, &message) in places.iter().zip(&messages) {
                    let outgoing =
                        settled(weights * total(message) / message.max(f64::MIN_POSITIVE))?;
                    let mut table = transposed_if(outgoing, place.reversed);
                    store(table, products, node(place, place.leaf));
                    for up in 0..place.leaf.ilog2() - 1 {
                        let sibling = load(simd, products, node(place, place.leaf >> up ^ 1));
                        table = if (place.leaf >> up).is_multiple_of(2) {
                            product(table, sibling)?
                        } else {
                            product(sibling, table)?
                        };
                        store(table, products, node(place, place.leaf >> (up + 1)));
                    }
                }
                let belief = weights / total(weights);
                residual = (belief - old).abs().max(residual);
                store(belief, self.beliefs, edge);
                store(
                    pick(belief, [0, 2, 0, 1]) + pick(belief, [1, 3, 2, 3]),
                    self.marginals,
                    edge,
                );
                if step.ends_round {
                    store(logs, self.held, edge);
                }
            }
        }
        // SAFETY: they belong to these edges.
        for marginal in unsafe { self.marginals.part(4 * edges.start, 4 * edges.len()) } {
            *marginal = ln(*marginal);
        }
        Ok(Swept::Residual(residual.reduce_max()))
    }
}
