//! A pairwise model as a simple graph with a log table on each node and edge. Parallel factors are
//! merged, and the edges of variables with one possible state are folded into their neighbours.

use super::energy::product_table;
use super::factor_graph::FactorGraph;
use crate::graph::{EdgeIndex, Graph};
use crate::model::Factor;
use crate::runtime::memory::try_zeros;
use crate::runtime::{Job, Result};
use crate::table::math::{max, min};
use crate::table::weight::argmax;

pub(super) struct PairwiseView<'a> {
    pub source: &'a FactorGraph,
    pub graph: Graph,
    /// Finds an edge's position from its ends.
    pub index: EdgeIndex,
    /// For each state of each variable.
    pub unary: Vec<f64>,
    /// Each edge's row-major table, one after another, and where each starts.
    pub tables: Vec<f64>,
    pub starts: Vec<usize>,
}

impl<'a> PairwiseView<'a> {
    /// No factor of `source` may have more than two variables.
    pub fn new(source: &'a FactorGraph, job: Job) -> Result<Self> {
        let variables = source.variables();
        let (mut unary, count) = (source.log_unary(), variables.len());
        let only_state =
            |variable| source.is_fixed(variable).then(|| argmax(&unary[variables.range(variable)]));
        let fixed: Vec<Option<usize>> = (0..count).map(only_state).collect();
        let (mut graph, mut index, mut starts) = (
            Graph::with_capacity(count, 0),
            EdgeIndex::with_capacity(source.joint_factors().count()),
            vec![0],
        );
        for (_, factor) in source.joint_factors() {
            let (&[u, v], width) =
                (factor.variables().first_chunk().expect("a pair"), factor.shape()[1]);
            match [u, v].map(|end| fixed[end as usize]) {
                [Some(row), _] => unary[variables.range(v as usize)]
                    .iter_mut()
                    .zip(row * width..)
                    .for_each(|(log, entry)| *log += factor.log_entry(entry)),
                [_, Some(column)] => unary[variables.range(u as usize)]
                    .iter_mut()
                    .zip((column..).step_by(width))
                    .for_each(|(log, entry)| *log += factor.log_entry(entry)),
                _ if index.insert(u, v).1 => {
                    graph.add_clique(&[u, v]);
                    starts.push(starts[starts.len() - 1] + factor.group.entries);
                }
                _ => {}
            }
        }
        let mut view = PairwiseView {
            source,
            graph,
            index,
            unary,
            tables: try_zeros(starts[starts.len() - 1])?,
            starts,
        };
        for (position, factor) in source.joint_factors() {
            job.check_at(position)?;
            let Some(places) = view.places(factor) else { continue };
            places
                .enumerate()
                .for_each(|(entry, place)| view.tables[place] += factor.log_entry(entry));
        }
        Ok(view)
    }

    /// For each entry of a pair factor, its place among the edges' tables, unless it was folded away.
    pub fn places(&self, factor: Factor) -> Option<impl Iterator<Item = usize> + use<>> {
        let (&[u, v], &[height, width]) =
            (factor.variables().first_chunk()?, factor.shape().first_chunk()?);
        let edge = self.index.get(u, v)? as usize;
        let (start, strides) = (
            self.starts[edge],
            if self.graph.ends(edge)[0] == u { [width, 1] } else { [1, height] },
        );
        Some((0..height).flat_map(move |row| {
            (0..width).map(move |column| start + row * strides[0] + column * strides[1])
        }))
    }

    #[inline]
    pub fn range(&self, edge: usize) -> std::ops::Range<usize> {
        self.starts[edge]..self.starts[edge + 1]
    }

    /// The beliefs of all factors, end to end, given those of the nodes and the edges.
    pub fn factor_beliefs(&self, nodes: &[f64], edges: &[f64]) -> Vec<f64> {
        let (model, mut tables) = (&self.source.model, Vec::new());
        for factor in model.factors() {
            match self.places(factor) {
                Some(places) => tables.extend(places.map(|place| edges[place])),
                None => tables.extend(product_table(factor, |variable| {
                    nodes[model.variables().range(variable)].into()
                })),
            }
        }
        tables
    }

    /// How strongly an edge couples its ends: the largest entry of its doubly centred log table.
    pub fn strength(&self, edge: usize) -> f64 {
        let (table, width) = (
            &self.tables[self.range(edge)],
            self.source.variables().sizes[self.graph.ends(edge)[1] as usize] as usize,
        );
        // A zero counts as a strong coupling, but not an infinite one.
        let floor = table.iter().copied().filter(|log| log.is_finite()).fold(f64::MAX, min) - 10.0;
        let (mut columns, height) = (vec![0.0; width], (table.len() / width) as f64);
        table.chunks(width).for_each(|row| {
            columns.iter_mut().zip(row).for_each(|(mean, &log)| *mean += max(log, floor) / height)
        });
        let whole = columns.iter().sum::<f64>() / width as f64;
        let in_row = |row: &[f64]| {
            let mean = row.iter().map(|&log| max(log, floor)).sum::<f64>() / width as f64;
            row.iter()
                .zip(&columns)
                .map(|(&log, column)| (max(log, floor) - column - mean + whole).abs())
                .fold(0.0, f64::max)
        };
        table.chunks(width).map(in_row).fold(0.0, f64::max)
    }
}
