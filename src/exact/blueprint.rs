//! The structure of a plan, before any limit is applied: the reduction, the tree and their steps.

use std::sync::Arc;

use super::circuit::{Builder, Circuit, Core, Share};
use super::domains::Domains;
use super::front::reduce;
use super::options::Exact;
use super::program::Task;
use crate::graph::search::{Demand, Found, search};
use crate::graph::{HoldBack, NONE, Reduction, Tree};
use crate::model::{Model, quoted};
use crate::runtime::{Job, Result, invalid_argument};

pub(super) struct Blueprint {
    pub model: Model,
    pub domains: Domains,
    pub reduction: Reduction,
    /// The elimination order of the variables that the reduction leaves.
    core_order: Vec<u32>,
    pub width: usize,
    /// Whether the search gave up, so that `width` and `operations` are only those seen so far.
    pub gave_up: bool,
    /// The cost of one pass.
    pub operations: f64,
    /// `None` if even one pass is past the limit on operations.
    pub steps: Option<(Tree, Arc<Circuit>)>,
}

impl Blueprint {
    pub fn new(
        model: &Model,
        domains: Domains,
        options: &Exact,
        task: Task,
        reused: bool,
        job: Job,
    ) -> Result<Self> {
        let hold_back = if options.order.is_some() {
            HoldBack::Everything
        } else {
            HoldBack::Growth(&domains.sizes)
        };
        let reduction = Reduction::new(&domains.free_graph(model), hold_back, job)?;
        let mut builder = Builder::new(&domains.sizes, model.factor_count(), false);
        let core = reduce(&mut builder, model, &domains, &reduction, job)?;
        let found = match &options.order {
            Some(order) => follow(model, &domains, &core, order, job)?,
            None if core.variables.is_empty() => Found::along(&core.hypergraph, Vec::new(), job)?,
            None => {
                let demand = Demand {
                    passes: task.passes(),
                    reused,
                    max_operations: options.operation_limit() / task.passes(),
                };
                search(&core.hypergraph, demand, job)?
            }
        };
        let front_width = reduction
            .removals
            .iter()
            .map(|removal| removal.neighbors.iter().filter(|&&v| v != NONE).count());
        let width = front_width.fold(found.width.max(core.summed.1), usize::max);
        let gave_up = found.order.len() < core.variables.len();
        let searched = found.order.iter().map(|&local| core.variables[local as usize]);
        let core_order = core.summed.0.iter().copied().chain(searched).collect();
        let mut operations = builder.circuit.operations() + found.operations;
        let mut steps = None;
        if let Some(tree) = found.tree.filter(|_| operations <= options.operation_limit()) {
            builder.finish(core, &tree, job)?;
            operations = builder.circuit.operations();
            steps = Some((tree, Arc::new(builder.circuit)));
        }
        Ok(Blueprint {
            model: model.clone(),
            domains,
            reduction,
            core_order,
            width,
            gave_up,
            operations,
            steps,
        })
    }

    /// The same tree's steps, for when some variables are conditioned on and so have size 1.
    pub fn circuit_for(
        &self,
        tree: &Tree,
        sizes: &[u32],
        job: Job,
    ) -> Result<(Circuit, Vec<Share>)> {
        let mut builder = Builder::new(sizes, self.model.factor_count(), true);
        let core = reduce(&mut builder, &self.model, &self.domains, &self.reduction, job)?;
        builder.finish(core, tree, job)?;
        Ok((builder.circuit, builder.shares.unwrap_or_default()))
    }

    /// Every variable, in an elimination order of this width.
    pub fn order(&self) -> impl Iterator<Item = usize> {
        let removed = self.reduction.removals.iter().map(|removal| &removal.node);
        removed.chain(&self.core_order).map(|&variable| variable as usize)
    }

    /// Whether the graph of the variables that are not fixed is GOP.
    pub fn is_gop(&self) -> Result<bool> {
        Ok(self.reduction.is_gop() || crate::graph::is_gop(&self.reduction.core_graph())?)
    }
}

/// The tree of an order that the user gave.
fn follow(
    model: &Model,
    domains: &Domains,
    core: &Core,
    order: &[usize],
    job: Job,
) -> Result<Found> {
    let mut listed = vec![false; model.variable_count()];
    for &variable in order {
        if std::mem::replace(&mut listed[model.variable(variable)?], true) {
            return Err(invalid_argument!(
                "the order lists {} twice",
                quoted(&model.name(variable))
            ));
        }
    }
    if let Some(missing) =
        (0..listed.len()).find(|&variable| !listed[variable] && domains.sizes[variable] > 1)
    {
        return Err(invalid_argument!("the order leaves out {}", quoted(&model.name(missing))));
    }
    let local = |&variable: &usize| {
        core.variables.binary_search(&(variable as u32)).ok().map(|local| local as u32)
    };
    Found::along(&core.hypergraph, order.iter().filter_map(local).collect(), job)
}
