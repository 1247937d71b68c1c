//! One factor of a model, read out of its group.

use ndarray::ArrayD;

use super::group::{Group, Kind};
use crate::table::Scale;
use crate::table::math::survey;

/// A view of one factor.
#[derive(Clone, Copy, Debug)]
pub struct Factor<'a> {
    pub(crate) group: &'a Group,
    pub(crate) index: usize,
}

impl<'a> Factor<'a> {
    /// The positions of its variables, one for each axis of its table.
    pub fn scope(
        &self,
    ) -> impl ExactSizeIterator<Item = usize> + DoubleEndedIterator + Clone + use<'a> {
        self.variables().iter().map(|&variable| variable as usize)
    }

    /// The state counts of its variables.
    pub fn shape(&self) -> &'a [usize] {
        &self.group.shape
    }

    /// Whether it was given as weights or as their logs.
    pub fn scale(&self) -> Scale {
        self.group.scale
    }

    /// Whether it is a checked conditional distribution of its last variable.
    pub fn is_cpt(&self) -> bool {
        self.group.is_cpt
    }

    /// Its table, as weights or as their logs.
    pub fn table(&self, scale: Scale) -> ArrayD<f64> {
        let mut values = Vec::with_capacity(self.group.entries);
        self.append_table(scale, &mut values);
        ArrayD::from_shape_vec(self.shape(), values).expect("one value for each entry")
    }

    /// Appends its row-major table to `values`.
    pub(crate) fn append_table(&self, scale: Scale, values: &mut Vec<f64>) {
        let start = values.len();
        self.extend(0..self.group.entries, values);
        match (self.scale(), scale) {
            (Scale::Linear, Scale::Log) => {
                values[start..].iter_mut().for_each(|value| *value = value.ln())
            }
            (Scale::Log, Scale::Linear) => {
                values[start..].iter_mut().for_each(|value| *value = value.exp())
            }
            _ => {}
        }
    }

    /// Its least and greatest finite log weights.
    #[inline]
    pub(crate) fn log_range(&self) -> [f64; 2] {
        match self.group.kind {
            Kind::Dense => {
                let (range, ..) = survey(self.parameters(), self.scale().zero());
                if self.scale() == Scale::Log { range } else { range.map(f64::ln) }
            }
            Kind::Ising => [-self.parameters()[0].abs(), self.parameters()[0].abs()],
            _ => {
                let farthest = self.at_distance(self.shape()[0].max(self.shape()[1]) - 1);
                [farthest.min(0.0), farthest.max(0.0)]
            }
        }
    }

    #[inline]
    pub(crate) fn variables(&self) -> &'a [u32] {
        self.group.scope(self.index)
    }

    /// The child and the parents of a conditional table.
    pub(crate) fn family(&self) -> (usize, &'a [u32]) {
        let (&child, parents) =
            self.variables().split_last().expect("a conditional table has a child");
        (child as usize, parents)
    }

    /// A dense factor's table, or the one weight of any other kind.
    #[inline]
    pub(crate) fn parameters(&self) -> &'a [f64] {
        let each = if self.group.kind == Kind::Dense { self.group.entries } else { 1 };
        &self.group.parameters[if self.group.shared { 0 } else { self.index * each }..][..each]
    }

    /// An entry of the row-major table, on the factor's own scale.
    #[inline]
    pub(crate) fn entry(&self, entry: usize) -> f64 {
        match self.group.kind {
            Kind::Dense => self.parameters()[entry],
            Kind::Ising => {
                let down_spins = self.shape().len() as u32 - entry.count_ones();
                if down_spins.is_multiple_of(2) {
                    self.parameters()[0]
                } else {
                    -self.parameters()[0]
                }
            }
            _ => self.at_distance((entry / self.shape()[1]).abs_diff(entry % self.shape()[1])),
        }
    }

    /// The log weight of a Potts or truncated-linear pair whose states are this far apart.
    #[inline]
    pub(crate) fn at_distance(&self, distance: usize) -> f64 {
        let cap = if let Kind::TruncatedLinear { cap } = self.group.kind { cap } else { 1.0 };
        0.0 - self.parameters()[0] * crate::table::math::min(distance as f64, cap)
    }

    /// Appends a run of entries to `values`.
    #[inline]
    pub(crate) fn extend(&self, entries: std::ops::Range<usize>, values: &mut Vec<f64>) {
        match self.group.kind {
            Kind::Dense => values.extend_from_slice(&self.parameters()[entries]),
            Kind::Ising => values.extend(entries.map(|entry| self.entry(entry))),
            Kind::Potts | Kind::TruncatedLinear { .. } => {
                let width = self.shape()[1];
                for row in entries.start / width..entries.end.div_ceil(width) {
                    let columns = entries.start.saturating_sub(row * width)
                        ..width.min(entries.end - row * width);
                    values.extend(columns.map(|column| self.at_distance(row.abs_diff(column))));
                }
            }
        }
    }

    /// Its log weight, given a state for every variable of the model.
    #[inline]
    pub(crate) fn log_weight(&self, states: &[usize]) -> f64 {
        self.log_entry(self.entry_at(states))
    }

    /// The position in its table of a state for every variable of the model.
    #[inline]
    pub(crate) fn entry_at(&self, states: &[usize]) -> usize {
        self.scope()
            .zip(self.shape())
            .fold(0, |entry, (variable, size)| entry * size + states[variable])
    }

    /// The log of an entry of the row-major table.
    #[inline]
    pub(crate) fn log_entry(&self, entry: usize) -> f64 {
        match self.scale() {
            Scale::Linear => crate::table::math::ln(self.entry(entry)),
            Scale::Log => self.entry(entry),
        }
    }
}
