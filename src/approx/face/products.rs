//! The matrix products around the cycles: Operation B, again and again.

use super::layout::{Layout, Matrix, Place};
use crate::table::{Halt, Shared, Weight};

/// `out = left × right`, with `N` entries of a row in registers at a time. The last run may overlap.
#[inline(always)]
fn by_runs<T: Weight, const N: usize>(left: &[T], right: &[T], out: &mut [T], columns: usize) {
    for (out, left) in out.chunks_exact_mut(columns).zip(left.chunks_exact(right.len() / columns)) {
        for start in (0..columns).step_by(N).map(|start| start.min(columns - N)) {
            let mut sums = [T::ZERO; N];
            for (&weight, row) in left.iter().zip(right.chunks_exact(columns)) {
                for (sum, &entry) in sums.iter_mut().zip(&row[start..start + N]) {
                    *sum = weight.mul_add(entry, *sum);
                }
            }
            out[start..start + N].copy_from_slice(&sums);
        }
    }
}

/// Settles `out = left × right`, and returns the power of two that it was divided by.
#[inline(always)]
fn multiply<T: Weight>(
    left: &[T],
    right: &[T],
    out: &mut [T],
    columns: usize,
) -> Result<f64, Halt> {
    match columns {
        16.. => by_runs::<T, 16>(left, right, out, columns),
        8.. => by_runs::<T, 8>(left, right, out, columns),
        4.. => by_runs::<T, 4>(left, right, out, columns),
        _ => by_runs::<T, 1>(left, right, out, columns),
    }
    T::settle(out)
}

/// The trees of all cycles. A thread uses only those of the cycles through its own edges.
#[derive(Clone, Copy)]
pub(super) struct Products<'a, T> {
    pub layout: &'a Layout<'a>,
    pub entries: Shared<'a, T>,
}

impl<'a, T: Weight> Products<'a, T> {
    /// A node of a tree, and its columns.
    ///
    /// # Safety
    /// No other thread uses this tree, and no other reference to this node is live.
    #[inline(always)]
    pub unsafe fn node(self, tree: u32, node: u32) -> (&'a mut [T], usize) {
        let Matrix { start, rows, columns } = self.layout.matrices[(tree + node - 2) as usize];
        let columns = columns as usize;
        // SAFETY: passed on from the caller.
        (unsafe { self.entries.part(start, rows as usize * columns) }, columns)
    }

    /// Makes a node the product of its children, and returns the power of two that it was divided by.
    ///
    /// # Safety
    /// No other thread uses this tree.
    #[inline(always)]
    pub unsafe fn refresh(self, tree: u32, node: u32) -> Result<f64, Halt> {
        // SAFETY: these are three different nodes.
        let ((left, _), (right, _), (out, columns)) = unsafe {
            (self.node(tree, 2 * node), self.node(tree, 2 * node + 1), self.node(tree, node))
        };
        multiply(left, right, out, columns)
    }

    /// The cycle's message to an edge: the product along the rest of it, laid out as the edge's table.
    ///
    /// # Safety
    /// No other thread uses this tree.
    #[inline(always)]
    pub unsafe fn message(
        self,
        place: Place,
        out: &mut [T],
        [mut rest, mut spare]: [&mut [T]; 2],
    ) -> Result<(), Halt> {
        let depth = place.leaf.ilog2() - 1;
        // SAFETY: nodes are only read here.
        let (first, mut columns) = unsafe { self.node(place.tree, place.leaf >> depth ^ 1) };
        let mut rows = first.len() / columns;
        rest[..first.len()].copy_from_slice(first);
        for node in (0..depth).rev().map(|up| place.leaf >> up) {
            // SAFETY: as above.
            let (sibling, width) = unsafe { self.node(place.tree, node ^ 1) };
            let so_far = &rest[..rows * columns];
            let (left, right) = if node % 2 == 0 {
                rows = sibling.len() / width;
                (&*sibling, so_far)
            } else {
                columns = width;
                (so_far, &*sibling)
            };
            multiply(left, right, &mut spare[..rows * columns], columns)?;
            std::mem::swap(&mut rest, &mut spare);
        }
        orient(&rest[..rows * columns], columns, !place.reversed, out);
        Ok(())
    }

    /// Stores an edge's message to a cycle, a table with this many columns.
    ///
    /// # Safety
    /// No other thread uses this tree.
    #[inline(always)]
    pub unsafe fn store(self, place: Place, table: &[T], columns: usize) -> Result<(), Halt> {
        // SAFETY: passed on from the caller.
        unsafe {
            orient(table, columns, place.reversed, self.node(place.tree, place.leaf).0);
            for up in 1..place.leaf.ilog2() {
                self.refresh(place.tree, place.leaf >> up)?;
            }
        }
        Ok(())
    }

    /// Reads back what [`store`](Self::store) stored.
    ///
    /// # Safety
    /// No other thread uses this tree.
    #[inline(always)]
    pub unsafe fn stored(self, place: Place, out: &mut [T]) {
        // SAFETY: passed on from the caller.
        let (leaf, columns) = unsafe { self.node(place.tree, place.leaf) };
        orient(leaf, columns, place.reversed, out);
    }
}

/// Copies a matrix, or its transpose.
#[inline(always)]
fn orient<T: Copy>(matrix: &[T], columns: usize, transpose: bool, out: &mut [T]) {
    if !transpose {
        return out.copy_from_slice(matrix);
    }
    for (column, out) in out.chunks_exact_mut(matrix.len() / columns).enumerate() {
        out.iter_mut()
            .zip(matrix[column..].iter().step_by(columns))
            .for_each(|(out, &entry)| *out = entry);
    }
}
