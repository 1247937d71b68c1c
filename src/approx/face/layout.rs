//! One connected component with its cycles, laid out for sweeping.
//!
//! A cycle's matrices are the leaves of a binary tree of products, so that the product of all but
//! one, and a change to one, each take a logarithmic number of steps. Node `i` has the children
//! `2i` and `2i + 1`. That reads the leaves in a rotated order, which a cycle does not mind.
//! The root is never needed, so a tree is stored from node 2 on.

use std::ops::Range;

use crate::approx::pairwise_view::PairwiseView;
use crate::graph::{Components, Graph, Lists, NONE};
use crate::table::math::survey;

/// Edges are swept in blocks of this many. Blocks that share no cycle may run side by side.
const BLOCK: usize = 4096;

/// A connected part of the core, on its own numbers.
pub(super) struct Component<'a> {
    view: &'a PairwiseView<'a>,
    pub graph: Graph,
    /// The position in the view of each edge.
    pub originals: &'a [u32],
    /// And that of each node.
    pub nodes: Vec<u32>,
    /// Where each node's states start, and each edge's entries; and then their totals.
    pub node_starts: Vec<usize>,
    pub edge_starts: Vec<usize>,
    pub unary: Vec<f64>,
    pub tables: Vec<f64>,
    /// As [`PairwiseView::strength`].
    pub strengths: Vec<f64>,
}

fn starts(lens: impl Iterator<Item = usize>) -> Vec<usize> {
    std::iter::once(0)
        .chain(lens.scan(0, |total, len| {
            *total += len;
            Some(*total)
        }))
        .collect()
}

impl<'a> Component<'a> {
    pub fn new(view: &'a PairwiseView<'a>, edges: &'a [u32], local: &mut [u32]) -> Self {
        let (graph, nodes) = view.graph.part(edges, local);
        let states = || nodes.iter().map(|&node| view.source.variables().range(node as usize));
        let entries = || edges.iter().map(|&edge| view.range(edge as usize));
        Component {
            view,
            graph,
            originals: edges,
            node_starts: starts(states().map(|range| range.len())),
            edge_starts: starts(entries().map(|range| range.len())),
            unary: states().flat_map(|range| &view.unary[range]).copied().collect(),
            tables: entries().flat_map(|range| &view.tables[range]).copied().collect(),
            strengths: edges.iter().map(|&edge| view.strength(edge as usize)).collect(),
            nodes,
        }
    }

    #[inline]
    pub fn states(&self, node: usize) -> Range<usize> {
        self.node_starts[node]..self.node_starts[node + 1]
    }

    #[inline]
    pub fn entries(&self, edge: usize) -> Range<usize> {
        self.edge_starts[edge]..self.edge_starts[edge + 1]
    }

    /// The states of the node where a dart starts.
    #[inline]
    pub fn tail_states(&self, dart: u32) -> Range<usize> {
        self.states(self.graph.tail(dart) as usize)
    }

    /// The marginals of the nodes, as the mean of what the beliefs of their edges say.
    pub fn node_beliefs(&self, edges: &[f64]) -> Vec<f64> {
        let mut nodes = vec![0.0; self.unary.len()];
        for edge in 0..self.originals.len() {
            let [rows, columns] = [0, 1].map(|end| self.tail_states(2 * edge as u32 + end));
            for (row, beliefs) in rows.zip(edges[self.entries(edge)].chunks(columns.len())) {
                nodes[row] += beliefs.iter().sum::<f64>();
                nodes[columns.clone()]
                    .iter_mut()
                    .zip(beliefs)
                    .for_each(|(sum, belief)| *sum += belief);
            }
        }
        for node in 0..self.graph.node_count() {
            let total: f64 = nodes[self.states(node)].iter().sum();
            nodes[self.states(node)].iter_mut().for_each(|sum| *sum /= total);
        }
        nodes
    }

    /// Copies the beliefs of its edges, and those of its nodes, to their places in the view's order.
    pub fn scatter(&self, beliefs: &[f64], nodes: &mut [f64], edges: &mut [f64]) {
        let own = self.node_beliefs(beliefs);
        for (node, &original) in self.nodes.iter().enumerate() {
            nodes[self.view.source.variables().range(original as usize)]
                .copy_from_slice(&own[self.states(node)]);
        }
        for (edge, &original) in self.originals.iter().enumerate() {
            edges[self.view.range(original as usize)].copy_from_slice(&beliefs[self.entries(edge)]);
        }
    }

    /// For each edge, a log that no sound belief that is not zero falls below.
    fn floors(&self) -> Vec<f64> {
        let span = |logs: &[f64]| {
            let ([least, greatest], zeros, _) = survey(logs, f64::NEG_INFINITY);
            (greatest - least + (logs.len() as f64).ln(), zeros)
        };
        let mut around: Vec<f64> = (0..self.graph.node_count())
            .map(|node| span(&self.unary[self.states(node)]).0)
            .collect();
        let (mut whole, mut has_zeros) = (around.iter().sum::<f64>(), false);
        for (edge, ends) in self.graph.edges().enumerate() {
            let (span, zeros) = span(&self.tables[self.entries(edge)]);
            (whole, has_zeros) = (whole + span, has_zeros || zeros);
            ends.into_iter().for_each(|end| around[end] += span);
        }
        // Without zeros an edge's marginal is bounded by the factors next to it. Beliefs may overshoot.
        let floor = |[u, v]: [usize; 2]| {
            -40.0 - if has_zeros { whole } else { whole.min(2.0 * (around[u] + around[v])) }
        };
        self.graph.edges().map(floor).collect()
    }
}

/// A row-major matrix among the products of the cycles.
#[derive(Clone, Copy, Default)]
pub(super) struct Matrix {
    pub start: usize,
    pub rows: u32,
    pub columns: u32,
}

/// An edge's place in one cycle.
#[derive(Clone, Copy)]
pub(super) struct Place {
    /// Where the cycle's tree starts among the matrices, and the edge's leaf in it.
    pub tree: u32,
    pub leaf: u32,
    /// Whether the cycle runs against the edge.
    pub reversed: bool,
}

/// The edges at one node that cycles link together.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    pub node: u32,
    /// Where its states start among those of all sites.
    pub start: usize,
    /// One over the number of its edges.
    pub share: f64,
    pub counting_number: f64,
}

pub(super) struct Layout<'a> {
    pub component: &'a Component<'a>,
    pub cycles: Lists,
    /// Where each cycle's tree starts.
    pub trees: Vec<u32>,
    pub matrices: Vec<Matrix>,
    pub matrix_entries: usize,
    /// For each edge, its places are those from its start to the next.
    pub places: Vec<Place>,
    pub place_starts: Vec<usize>,
    pub sites: Vec<Site>,
    pub site_entries: usize,
    /// The site where each dart starts, and the sites of each node.
    pub site_of: Vec<u32>,
    pub sites_at: Lists,
    /// Where each dart's marginal on its tail starts, and then their total.
    pub dart_starts: Vec<usize>,
    /// For each site, those starts of its darts.
    pub site_darts: Lists,
    pub floors: Vec<f64>,
    /// Sets of blocks of edges. No two blocks of a set share a cycle.
    pub colours: Vec<Vec<Range<usize>>>,
    pub most_states: usize,
    /// The most cycles through one edge.
    pub most_cycles: usize,
}

impl<'a> Layout<'a> {
    pub fn new(component: &'a Component<'a>, cycles: Lists) -> Self {
        let (graph, edge_count) = (&component.graph, component.originals.len());
        let size = |dart: u32| component.tail_states(dart).len() as u32;
        let (mut trees, mut matrices, mut matrix_entries) = (Vec::new(), Vec::new(), 0);
        let (mut places, mut linked) = (Vec::new(), Components::new(2 * edge_count));
        for darts in cycles.iter() {
            let (tree, len) = (matrices.len(), darts.len());
            trees.push(tree as u32);
            matrices.resize(tree + 2 * len - 2, Matrix::default());
            for node in (2..2 * len).rev() {
                let (rows, columns) = match node.checked_sub(len) {
                    Some(at) => (size(darts[at]), size(darts[at] ^ 1)),
                    None => {
                        (matrices[tree + 2 * node - 2].rows, matrices[tree + 2 * node - 1].columns)
                    }
                };
                matrices[tree + node - 2] = Matrix { start: 0, rows, columns };
            }
            for matrix in &mut matrices[tree..] {
                matrix.start = matrix_entries;
                matrix_entries += matrix.rows as usize * matrix.columns as usize;
            }
            for (at, &dart) in darts.iter().enumerate() {
                places.push((
                    dart / 2,
                    Place { tree: tree as u32, leaf: (len + at) as u32, reversed: dart % 2 == 1 },
                ));
                linked.join(dart ^ 1, darts[(at + 1) % len]);
            }
        }
        let by_edge = Lists::grouped(edge_count, places.iter().map(|&(edge, _)| edge).zip(0..));

        let (mut sites, mut site_of, mut site_entries) =
            (Vec::<Site>::new(), vec![NONE; 2 * edge_count], 0);
        for dart in 0..2 * edge_count as u32 {
            let first = linked.root(dart) as usize;
            if site_of[first] == NONE {
                site_of[first] = sites.len() as u32;
                sites.push(Site {
                    node: graph.tail(dart),
                    start: site_entries,
                    share: 0.0,
                    counting_number: 1.0,
                });
                site_entries += size(dart) as usize;
            }
            site_of[dart as usize] = site_of[first];
            let site = &mut sites[site_of[first] as usize];
            // Each cycle through a site has two of its edges.
            site.counting_number += by_edge[dart as usize / 2].len() as f64 / 2.0 - 1.0;
        }
        let dart_starts = starts((0..2 * edge_count as u32).map(|dart| size(dart) as usize));
        let site_darts = Lists::grouped(
            sites.len(),
            site_of.iter().zip(&dart_starts).map(|(&site, &start)| (site, start as u32)),
        );
        sites
            .iter_mut()
            .zip(site_darts.iter())
            .for_each(|(site, darts)| site.share = 1.0 / darts.len() as f64);
        Layout {
            component,
            most_cycles: by_edge.iter().map(<[u32]>::len).max().unwrap_or(0),
            trees,
            matrices,
            matrix_entries,
            places: by_edge.items().iter().map(|&at| places[at as usize].1).collect(),
            place_starts: (0..=edge_count).map(|edge| by_edge.start(edge)).collect(),
            sites_at: Lists::grouped(
                graph.node_count(),
                sites.iter().map(|site| site.node).zip(0..),
            ),
            sites,
            site_entries,
            site_of,
            dart_starts,
            site_darts,
            floors: component.floors(),
            colours: colours(edge_count, &cycles),
            most_states: (0..graph.node_count())
                .map(|node| component.states(node).len())
                .max()
                .unwrap_or(0),
            cycles,
        }
    }

    #[inline]
    pub fn places(&self, edge: usize) -> &[Place] {
        &self.places[self.place_starts[edge]..self.place_starts[edge + 1]]
    }
}

/// Colours the blocks of edges greedily.
fn colours(edges: usize, cycles: &Lists) -> Vec<Vec<Range<usize>>> {
    let block_of = |dart: u32| dart / 2 / BLOCK as u32;
    let pairs = (0..)
        .zip(cycles.iter())
        .flat_map(|(cycle, darts)| darts.iter().map(move |&dart| (block_of(dart), cycle)));
    let touched = Lists::grouped(edges.div_ceil(BLOCK), pairs);
    // For each colour: its blocks, and whether they touch each cycle.
    let mut colours: Vec<(Vec<Range<usize>>, Vec<bool>)> = Vec::new();
    for (block, own) in touched.iter().enumerate() {
        let free =
            colours.iter().position(|(_, taken)| own.iter().all(|&cycle| !taken[cycle as usize]));
        let colour = free.unwrap_or_else(|| {
            colours.push((Vec::new(), vec![false; cycles.len()]));
            colours.len() - 1
        });
        colours[colour].0.push(block * BLOCK..edges.min((block + 1) * BLOCK));
        own.iter().for_each(|&cycle| colours[colour].1[cycle as usize] = true);
    }
    colours.into_iter().map(|(blocks, _)| blocks).collect()
}
