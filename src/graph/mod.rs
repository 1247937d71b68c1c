//! Structure without tables: the A/B reduction, elimination orders, planarity, faces and covers.

mod anneal;
mod boundaries;
mod buckets;
mod components;
mod cover;
mod cycles;
mod depth_first;
mod edge_index;
mod greedy;
mod growth;
mod left_right;
mod lists;
mod planar;
mod reduction;
mod regions;
mod sample;
pub(crate) mod search;
mod sweep;
mod tournament;
mod tree;
mod witness;

pub use boundaries::{FaceElimination, face_elimination};
pub(crate) use buckets::{Buckets, candidate_orders};
pub(crate) use components::Components;
pub use cover::{Cover, covering_graph};
pub(crate) use cycles::{cycles, thinned};
pub use depth_first::{Blocks, blocks};
pub(crate) use edge_index::EdgeIndex;
pub(crate) use growth::grow_gop;
pub(crate) use lists::Lists;
pub use planar::{Embedding, Face, Faces, embedding, faces, is_outerplanar, is_planar};
pub(crate) use reduction::{HoldBack, NONE};
pub use reduction::{Operation, Reduction, is_gop, reduction};
pub(crate) use regions::{Fault, Regions, Sets, intersection, separators};
pub(crate) use tournament::Tournament;
pub(crate) use tree::{Hypergraph, Tree};
pub use witness::{K4Subdivision, k4_subdivision};

use crate::runtime::{Result, invalid_argument};

/// The generator behind every seeded search.
pub(crate) type Random = rand::rngs::Xoshiro256PlusPlus;

/// Nodes and edges are numbered with 32 bits, with room to spare for the edges of a reduction.
pub(crate) const MAX_COUNT: usize = 1 << 30;

/// An undirected graph on the nodes `0..n`. Parallel edges are allowed; loops are not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Graph {
    nodes: usize,
    edges: Vec<[u32; 2]>,
}

impl Graph {
    /// The graph with these edges.
    pub fn new(nodes: usize, edges: impl IntoIterator<Item = [usize; 2]>) -> Result<Self> {
        let checked = |(i, [u, v]): (usize, [usize; 2])| {
            if u.max(v) >= nodes {
                Err(invalid_argument!("edge {i} is ({u}, {v}), but there are only {nodes} nodes"))
            } else if u == v {
                Err(invalid_argument!("edge {i} joins node {u} to itself"))
            } else {
                Ok([u as u32, v as u32])
            }
        };
        let edges: Vec<_> = edges.into_iter().enumerate().map(checked).collect::<Result<_>>()?;
        if nodes.max(edges.len()) > MAX_COUNT {
            return Err(invalid_argument!(
                "a graph has at most {MAX_COUNT} nodes and as many edges"
            ));
        }
        Ok(Graph { nodes, edges })
    }

    /// A graph without edges, with room for some.
    pub(crate) fn with_capacity(nodes: usize, edges: usize) -> Self {
        Graph { nodes, edges: crate::runtime::memory::reserved(edges) }
    }

    /// Joins every two of these distinct nodes.
    #[inline]
    pub(crate) fn add_clique(&mut self, nodes: &[u32]) {
        for (i, &v) in nodes.iter().enumerate() {
            self.edges.extend(nodes[..i].iter().map(|&u| [u, v]));
        }
    }

    /// Adds a node, and returns its number.
    pub(crate) fn add_node(&mut self) -> u32 {
        self.nodes += 1;
        self.nodes as u32 - 1
    }

    #[inline]
    pub(crate) fn ends(&self, edge: usize) -> [u32; 2] {
        self.edges[edge]
    }

    pub(crate) fn edge_list(&self) -> &[[u32; 2]] {
        &self.edges
    }

    /// Where a dart starts. Dart `2e` runs along edge `e`, and `2e + 1` against it.
    #[inline]
    pub(crate) fn tail(&self, dart: u32) -> u32 {
        self.edges.as_flattened()[dart as usize]
    }

    /// The darts from each node.
    pub(crate) fn darts_by_tail(&self) -> Lists {
        Lists::grouped(self.nodes, self.edges.as_flattened().iter().copied().zip(0..))
    }

    /// For each node, the other end of each of its edges.
    fn neighbors(&self) -> Lists {
        Lists::grouped(self.nodes, self.edges.iter().flat_map(|&[u, v]| [(u, v), (v, u)]))
    }

    /// The same graph without parallel edges.
    pub(crate) fn simplified(mut self) -> Self {
        let mut index = EdgeIndex::with_capacity(self.edges.len());
        self.edges.retain(|&[u, v]| index.insert(u, v).1);
        self
    }

    /// The graph of some edges, on their ends alone, and the original of each of its nodes.
    ///
    /// `local` is scratch space: `NONE` for every node, before and after.
    pub(crate) fn part(&self, edges: &[u32], local: &mut [u32]) -> (Graph, Vec<u32>) {
        let mut originals = Vec::new();
        let mut number = |node: u32| {
            if local[node as usize] == NONE {
                local[node as usize] = originals.len() as u32;
                originals.push(node);
            }
            local[node as usize]
        };
        let edges = edges.iter().map(|&edge| self.ends(edge as usize).map(&mut number)).collect();
        originals.iter().for_each(|&node| local[node as usize] = NONE);
        (Graph { nodes: originals.len(), edges }, originals)
    }

    /// The edges of each connected component that has any, in a sweep across it from its rim.
    pub(crate) fn swept_components(&self) -> Lists {
        if self.edges.is_empty() {
            return Lists::default();
        }
        let distance = sweep::from_point(&self.neighbors(), sweep::far_node(&self.neighbors(), 0));
        let mut components = Components::new(self.nodes);
        self.edges.iter().for_each(|&[u, v]| _ = components.join(u, v));
        let roots: Vec<u32> = self.edges.iter().map(|&[u, _]| components.root(u)).collect();
        let mut order = Vec::from_iter(0..self.edges.len() as u32);
        order.sort_by_cached_key(|&edge| {
            let [u, v] = self.ends(edge as usize).map(|node| (distance[node as usize], node));
            (roots[edge as usize], u.max(v), u.min(v))
        });
        let mut lists = Lists::default();
        order
            .chunk_by(|&a, &b| roots[a as usize] == roots[b as usize])
            .for_each(|edges| lists.push(edges.iter().copied()));
        lists
    }

    /// The position of the first edge between two nodes.
    fn find_edge(&self, [u, v]: [usize; 2]) -> Result<usize> {
        let found = self.edges().position(|ends| ends == [u, v] || ends == [v, u]);
        found.ok_or_else(|| {
            invalid_argument!("there is no edge between the nodes at positions {u} and {v}")
        })
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.nodes
    }

    /// The edges, as they were given.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = [usize; 2]> {
        self.edges.iter().map(|edge| edge.map(|node| node as usize))
    }
}
