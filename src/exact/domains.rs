//! The states that each variable keeps, and the entries of each table that they select.

use crate::graph::Graph;
use crate::model::{Factor, Model, Variables};

/// The kept states of every variable. A variable with one is *fixed*, and in no table's scope.
#[derive(Clone, Debug)]
pub(super) struct Domains {
    /// How many states each variable keeps.
    pub sizes: Vec<u32>,
    /// The kept states of a variable that has lost some, at the start of its range. Empty while
    /// no variable has.
    kept: Vec<u32>,
}

impl Domains {
    pub fn full(variables: &Variables) -> Self {
        Domains { sizes: variables.sizes.clone(), kept: Vec::new() }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.kept.is_empty()
    }

    /// A variable's kept state at a position.
    #[inline]
    pub fn state(&self, variables: &Variables, variable: usize, position: usize) -> usize {
        self.listed(variables, variable).map_or(position, |kept| kept[position] as usize)
    }

    #[inline]
    pub fn states(
        &self,
        variables: &Variables,
        variable: usize,
    ) -> impl ExactSizeIterator<Item = usize> {
        let listed = self.listed(variables, variable);
        (0..self.sizes[variable] as usize)
            .map(move |position| listed.map_or(position, |kept| kept[position] as usize))
    }

    /// The kept states of a variable that has lost some.
    #[inline]
    fn listed(&self, variables: &Variables, variable: usize) -> Option<&[u32]> {
        let size = self.sizes[variable];
        (size != variables.sizes[variable])
            .then(|| &self.kept[variables.offsets[variable]..][..size as usize])
    }

    /// Drops the states that fail `keep`, and tells whether there were any.
    pub fn retain(
        &mut self,
        variables: &Variables,
        variable: usize,
        keep: impl Fn(usize) -> bool,
    ) -> bool {
        if self.states(variables, variable).all(&keep) {
            return false;
        }
        self.kept.resize(variables.state_total(), 0);
        let mut len = 0;
        for position in 0..self.sizes[variable] as usize {
            let state = self.state(variables, variable, position);
            if keep(state) {
                self.kept[variables.offsets[variable] + len] = state as u32;
                len += 1;
            }
        }
        self.sizes[variable] = len as u32;
        true
    }

    /// Undoes [`retain`](Self::retain), given the states that were kept before it.
    pub fn restore(&mut self, variables: &Variables, variable: usize, states: &[u32]) {
        self.kept[variables.offsets[variable]..][..states.len()].copy_from_slice(states);
        self.sizes[variable] = states.len() as u32;
    }

    /// Keeps just this state, whether or not it was kept before.
    pub fn fix(&mut self, variables: &Variables, variable: usize, state: usize) {
        self.kept.resize(variables.state_total(), 0);
        self.kept[variables.offsets[variable]] = state as u32;
        self.sizes[variable] = 1;
    }

    /// The variables of a factor that are not fixed.
    #[inline]
    pub fn free(&self, factor: Factor) -> impl Iterator<Item = u32> {
        factor.variables().iter().copied().filter(|&variable| self.sizes[variable as usize] > 1)
    }

    /// The graph with an edge for every two variables in a factor that are not fixed.
    pub fn free_graph(&self, model: &Model) -> Graph {
        let mut graph = Graph::with_capacity(model.variable_count(), model.factor_count());
        let mut scope = Vec::new();
        for factor in model.factors() {
            scope.clear();
            scope.extend(self.free(factor));
            graph.add_clique(&scope);
        }
        graph
    }

    /// The last axis of a factor that has lost states.
    #[inline]
    pub fn last_cut_axis(&self, factor: Factor) -> Option<usize> {
        if self.is_full() {
            return None;
        }
        factor
            .scope()
            .zip(factor.shape())
            .rposition(|(variable, &size)| self.sizes[variable] as usize != size)
    }

    /// The kept entries of a factor's table, in row-major order, are runs of neighbours. Lists
    /// where they start, and returns their length.
    pub fn runs(&self, variables: &Variables, factor: Factor, starts: &mut Vec<u32>) -> usize {
        let cut = self.last_cut_axis(factor).map_or(0, |last| last + 1);
        let run: usize = factor.shape()[cut..].iter().product();
        starts.clear();
        starts.push(0);
        let mut stride = run;
        for (variable, size) in factor.scope().zip(factor.shape()).take(cut).rev() {
            let (inner, mut at) = (starts.len(), 0);
            for state in self.states(variables, variable).skip(1) {
                starts.extend_from_within(..inner);
                at += inner;
                starts[at..].iter_mut().for_each(|start| *start += (state * stride) as u32);
            }
            let first = (self.state(variables, variable, 0) * stride) as u32;
            starts[..inner].iter_mut().for_each(|start| *start += first);
            stride *= size;
        }
        run
    }
}
