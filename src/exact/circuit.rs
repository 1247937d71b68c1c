//! The steps of a plan: each multiplies two tables, and each table is used once.
//!
//! Tables are numbered: first a *node table* for each variable, which holds its first unary factor
//! and its likelihoods; then the factors; then the result of each step. A variable's marginal is
//! its node table times the derivative of Z with respect to that table.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::graph::{Hypergraph, Tree};
use crate::model::Factor;
use crate::runtime::memory::reserved;
use crate::runtime::{Job, Result};
use crate::table::Contraction;

#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub inputs: [u32; 2],
    pub shape: u32,
}

pub(crate) struct Circuit {
    pub variables: usize,
    /// The entries of each node table and factor; 0 for a factor that a node table holds.
    pub leaf_lens: Vec<u32>,
    pub steps: Vec<Step>,
    pub shapes: Vec<Contraction>,
    /// Tables that no step uses. Z is the product of their sums.
    pub roots: Vec<u32>,
}

impl Circuit {
    /// How many tables come before the first result.
    #[inline]
    pub fn leaves(&self) -> usize {
        self.leaf_lens.len()
    }

    #[inline]
    pub fn shape(&self, step: usize) -> &Contraction {
        &self.shapes[self.steps[step].shape as usize]
    }

    /// The steps whose results a step uses.
    #[inline]
    pub fn children(&self, step: usize) -> impl Iterator<Item = usize> {
        self.steps[step]
            .inputs
            .into_iter()
            .filter_map(|table| (table as usize).checked_sub(self.leaves()))
    }

    /// The entries of any table.
    #[inline]
    pub fn len(&self, table: usize) -> usize {
        self.leaf_lens
            .get(table)
            .map_or_else(|| self.shape(table - self.leaves()).lens[2], |&len| len as usize)
    }

    /// The table that holds the factor at a position: its own, or a node table.
    #[inline]
    pub fn holder(&self, position: usize, factor: Factor) -> usize {
        let own = self.variables + position;
        if self.leaf_lens[own] == 0 { factor.variables()[0] as usize } else { own }
    }

    /// The cost of one pass.
    pub fn operations(&self) -> f64 {
        self.shapes.iter().map(|shape| shape.operations() * shape.uses as f64).sum()
    }
}

/// A table that waits to be used.
pub(crate) struct Table {
    pub id: u32,
    /// Slowest axis first.
    pub scope: SmallVec<[u32; 6]>,
}

/// How much of a circuit each variable takes part in.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    /// The squared sizes of its tables, since the largest decide the peak.
    pub bulk: f64,
    pub operations: f64,
}

/// A circuit under construction.
pub(crate) struct Builder<'a> {
    pub circuit: Circuit,
    /// State counts, with 1 for a variable that is conditioned on.
    pub sizes: &'a [u32],
    known: FxHashMap<u64, u32>,
    /// If wanted: the share of each variable, and last that of the whole circuit.
    pub shares: Option<Vec<Share>>,
}

impl<'a> Builder<'a> {
    pub fn new(sizes: &'a [u32], factors: usize, with_shares: bool) -> Self {
        let mut leaf_lens = reserved(sizes.len() + factors);
        leaf_lens.extend_from_slice(sizes);
        let steps = reserved(sizes.len() + factors);
        Builder {
            circuit: Circuit {
                variables: sizes.len(),
                leaf_lens,
                steps,
                shapes: Vec::new(),
                roots: Vec::new(),
            },
            sizes,
            known: FxHashMap::default(),
            shares: with_shares.then(|| vec![Share::default(); sizes.len() + 1]),
        }
    }

    /// The number of the shape with these scopes for its inputs and result.
    pub fn shape(&mut self, scopes: [&[u32]; 3]) -> u32 {
        use std::hash::BuildHasher;
        let shape = Contraction::new(scopes, |variable| self.sizes[variable as usize] as usize);
        let shapes = &mut self.circuit.shapes;
        // Two shapes with one hash are merely not shared.
        let known =
            self.known.entry(rustc_hash::FxBuildHasher.hash_one(shape.axes())).or_insert(u32::MAX);
        if shapes.get(*known as usize).is_none_or(|known| known.axes() != shape.axes()) {
            *known = shapes.len() as u32;
            shapes.push(shape);
        }
        *known
    }

    /// Adds a step, and returns the number of its result, counted from the first result.
    #[inline]
    pub fn push(&mut self, inputs: [u32; 2], shape: u32, leaves: usize) -> u32 {
        self.circuit.shapes[shape as usize].uses += 1;
        self.circuit.steps.push(Step { inputs, shape });
        (leaves + self.circuit.steps.len() - 1) as u32
    }

    pub fn note_shares(&mut self, shape: u32, scopes: [&[u32]; 3]) {
        let Some(shares) = &mut self.shares else { return };
        let (shape, whole) = (&self.circuit.shapes[shape as usize], [self.sizes.len() as u32]);
        for (scope, len) in scopes.into_iter().zip(shape.lens) {
            scope
                .iter()
                .chain(&whole)
                .for_each(|&v| shares[v as usize].bulk += (len as f64).powi(2));
        }
        let involved = scopes[0].iter().chain(scopes[1].iter().filter(|v| !scopes[0].contains(v)));
        involved.chain(&whole).for_each(|&v| shares[v as usize].operations += shape.operations());
    }

    /// Multiplies two tables and sums out the variables that fail `keep`.
    ///
    /// The axes that only the larger table has come last and stay in order, so that kernels find
    /// long runs of neighbouring entries in both that table and the result.
    pub fn contract(&mut self, a: &Table, b: &Table, keep: impl Fn(u32) -> bool) -> Table {
        let len = |table: &Table| self.circuit.len(table.id as usize);
        let (small, large) = if len(a) <= len(b) { (a, b) } else { (b, a) };
        let shared = |variable: &u32| small.scope.contains(variable);
        let mut scope: SmallVec<[u32; 6]> =
            small.scope.iter().copied().filter(|v| !large.scope.contains(v)).collect();
        if scope.is_empty() && large.scope.iter().all(|&variable| keep(variable)) {
            scope.extend_from_slice(&large.scope);
        } else {
            scope.extend(large.scope.iter().copied().filter(|v| shared(v) && keep(*v)));
            scope.extend(large.scope.iter().copied().filter(|v| !shared(v)));
        }
        let scopes = [&small.scope[..], &large.scope, &scope];
        let shape = self.shape(scopes);
        self.note_shares(shape, scopes);
        Table { id: self.push([small.id, large.id], shape, self.circuit.leaves()), scope }
    }

    /// Adds the steps of `tree`, whose leaves are the tables of `core`.
    pub fn finish(&mut self, core: Core, tree: &Tree, job: Job) -> Result<()> {
        let mut tables: Vec<Option<Table>> = core.tables.into_iter().map(Some).collect();
        tables.resize_with(tree.nodes.len(), || None);
        for (turn, step) in tree.steps().into_iter().enumerate() {
            job.check_at(turn)?;
            let node = &tree.nodes[step as usize];
            let [a, b] = node
                .children
                .map(|child| tables[child as usize].take().expect("children come first"));
            let keep = |variable| {
                node.scope.iter().any(|&local| core.variables[local as usize] == variable)
            };
            tables[step as usize] = Some(self.contract(&a, &b, keep));
        }
        self.circuit.roots.extend(
            tree.roots().iter().filter_map(|&root| Some(tables[root as usize].as_ref()?.id)),
        );
        Ok(())
    }
}

/// The tables that the reduction leaves.
pub(crate) struct Core {
    pub tables: Vec<Table>,
    /// Their scopes, on variables numbered from 0.
    pub hypergraph: Hypergraph,
    /// The model's position of each of those variables.
    pub variables: Vec<u32>,
    /// Variables that were in one table alone and are already summed out, and the most
    /// neighbours that one of them had.
    pub summed: (Vec<u32>, usize),
}
