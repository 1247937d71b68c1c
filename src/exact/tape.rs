//! A circuit with every table and every derivative kept, so that steps can be run in any order.

use super::circuit::Circuit;
use super::options::Exact;
use crate::runtime::memory::{describe_bytes, try_zeros};
use crate::runtime::{Error, Job};
use crate::table::{Halt, Input, Weight};

pub(super) struct Tape<'a, T> {
    pub circuit: &'a Circuit,
    starts: Vec<usize>,
    values: Vec<T>,
    /// Each is right up to a positive factor.
    derivatives: Vec<T>,
    spare: Vec<T>,
}

impl<'a, T: Weight> Tape<'a, T> {
    /// Refuses a circuit of which this many tapes do not fit in memory.
    pub fn new(circuit: &'a Circuit, options: &Exact, tapes: usize) -> Result<Self, Halt> {
        let mut starts = vec![0];
        (0..circuit.leaves() + circuit.steps.len())
            .for_each(|table| starts.push(starts[table] + circuit.len(table)));
        let len = starts[starts.len() - 1];
        let bytes = 2.0 * (tapes * size_of::<T>()) as f64 * len as f64;
        if !options.allows(bytes as u64) {
            return Err(Error::TooLarge(format!("this holds every table and its derivative, which takes {} and is past memory_limit", describe_bytes(bytes))).into());
        }
        Ok(Tape {
            circuit,
            starts,
            values: try_zeros(len)?,
            derivatives: try_zeros(len)?,
            spare: Vec::new(),
        })
    }

    /// Where a table lies among all of them.
    #[inline]
    pub fn range(&self, table: usize) -> std::ops::Range<usize> {
        self.starts[table]..self.starts[table + 1]
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub fn value(&self, table: usize) -> &[T] {
        &self.values[self.range(table)]
    }

    #[inline]
    pub fn value_mut(&mut self, table: usize) -> &mut [T] {
        let range = self.range(table);
        &mut self.values[range]
    }

    #[inline]
    pub fn derivative(&self, table: usize) -> &[T] {
        &self.derivatives[self.range(table)]
    }

    /// The two inputs of a step, and its result.
    #[inline]
    pub fn operands(&self, step: usize) -> [usize; 3] {
        let [left, right] = self.circuit.steps[step].inputs;
        [left as usize, right as usize, self.circuit.leaves() + step]
    }

    /// Computes a step's result, and returns the power of two that it was divided by.
    pub fn compute(&mut self, step: usize, job: Job) -> Result<f64, Halt> {
        job.check_at(step)?;
        let [left, right, out] = self.operands(step).map(|table| self.range(table));
        let (earlier, later) = self.values.split_at_mut(out.start);
        self.circuit.shape(step).forward(
            [&earlier[left], &earlier[right]],
            &mut later[..out.len()],
            job,
        )
    }

    /// Gives each root the derivative 1.
    pub fn seed(&mut self) {
        for &root in &self.circuit.roots {
            let range = self.range(root as usize);
            self.derivatives[range].fill(T::ONE);
        }
    }

    /// Finds the derivative with respect to one input of a step, from that of its result.
    pub fn derive(&mut self, step: usize, side: usize, job: Job) -> Result<(), Halt> {
        let ranges = self.operands(step).map(|table| self.range(table));
        let (earlier, later) = self.derivatives.split_at_mut(ranges[2].start);
        let (own, above) = (&mut earlier[ranges[side].clone()], &later[..ranges[2].len()]);
        let (own, other) =
            (Input::Replace(own), Input::Keep(&self.values[ranges[1 - side].clone()]));
        self.circuit.shape(step).reverse(
            if side == 0 { [own, other] } else { [other, own] },
            above,
            &mut self.spare,
            job,
        )
    }
}
