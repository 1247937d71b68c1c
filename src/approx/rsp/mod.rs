//! Approximate recursive sum-product (the paper's section 6): each edge gets a GOP graph of its
//! own, which is solved exactly for that edge's marginal.

mod ball;
mod faces;
mod local;
mod options;

use std::sync::Arc;

pub use options::{NodeMarginals, RSP, RSPMode};

use self::ball::Balls;
use self::faces::FaceTrees;
use self::local::{Local, Solver, Tables};
use super::edge_weights::from_trees;
use super::energy::product_table;
use super::factor_graph::FactorGraph;
use super::pairwise_form::{kept_entries, to_pairwise};
use super::pairwise_view::PairwiseView;
use crate::exact::{Exact, Plan, Task};
use crate::graph::is_gop;
use crate::model::{Beliefs, Evidence, Model, Summary};
use crate::runtime::memory::try_zeros;
use crate::runtime::{Job, Result};
use crate::table::Shared;
use crate::table::math::max;
use crate::table::weight::softmax;

/// Edges in one piece of work for a thread.
const CHUNK: usize = 16;

/// Builds the GOP graph of each edge.
trait Neighborhoods: Sync {
    fn around(&self, edge: usize, job: Job) -> Result<Local>;
}

/// The log of each edge's marginal, laid out as the view's tables.
fn edge_marginals(view: &PairwiseView, options: &RSP, job: Job) -> Result<Vec<f64>> {
    let neighborhoods: Box<dyn Neighborhoods> = match options.mode {
        RSPMode::Faces => Box::new(FaceTrees::new(view, options, job)?),
        _ => Box::new(Balls::new(view, options)),
    };
    let (tables, edges) = (Tables::new(view), view.graph.edges().len());
    let mut logs = try_zeros(view.tables.len())?;
    let out = Shared::new(&mut logs);
    job.parallel_if(edges > 2 * CHUNK, |job| {
        job.map(edges.div_ceil(CHUNK), |chunk| {
            let mut solver = Solver::default();
            (chunk * CHUNK..edges.min((chunk + 1) * CHUNK)).try_for_each(|edge| {
                job.check()?;
                // SAFETY: each edge belongs to one chunk, and has its own range.
                let out = unsafe { out.part(view.starts[edge], view.range(edge).len()) };
                solver.solve(&tables, &neighborhoods.around(edge, job)?, out, job)
            })
        })
    })?;
    Ok(logs)
}

/// Each variable's marginal, from what its edges' marginals say of it.
fn node_marginals(
    view: &PairwiseView,
    edge_logs: &[f64],
    rule: NodeMarginals,
    job: Job,
) -> Result<Vec<f64>> {
    let (variables, edges) = (view.source.variables(), view.graph.edge_list());
    let weights = if rule == NodeMarginals::TreeReweighted {
        from_trees(variables.len(), edges, job)?
    } else {
        vec![1.0; edges.len()]
    };
    let (mut sums, mut totals, mut line) =
        (vec![0.0; variables.state_total()], vec![0.0; variables.len()], Vec::new());
    for (edge, (ends, weight)) in edges.iter().zip(weights).enumerate() {
        let (table, width) =
            (&edge_logs[view.range(edge)], variables.sizes[ends[1] as usize] as usize);
        for (side, &end) in ends.iter().enumerate() {
            totals[end as usize] += weight;
            for (state, sum) in sums[variables.range(end as usize)].iter_mut().enumerate() {
                line.clear();
                if side == 0 {
                    line.extend(&table[state * width..][..width])
                } else {
                    line.extend(table[state..].iter().step_by(width))
                }
                let log = softmax(&mut line);
                *sum += weight * if rule == NodeMarginals::Average { log.exp() } else { log };
            }
        }
    }
    for (variable, total) in totals.into_iter().enumerate() {
        let marginal = &mut sums[variables.range(variable)];
        marginal.iter_mut().for_each(|sum| *sum /= max(total, f64::MIN_POSITIVE));
        if total == 0.0 {
            marginal.copy_from_slice(&view.unary[variables.range(variable)]);
        }
        if (total == 0.0 || rule != NodeMarginals::Average)
            && softmax(marginal) == f64::NEG_INFINITY
        {
            return Err(view.source.contradiction());
        }
    }
    Ok(sums)
}

impl RSP {
    /// A plan for the exact answer, if the model is GOP once the evidence is taken out.
    pub(crate) fn exact_plan(
        model: &Model,
        evidence: &Evidence,
        task: Task,
    ) -> Result<Option<Plan>> {
        let gop = |model: &Model| {
            Job::run(|job| is_gop(&FactorGraph::new(model, evidence, job)?.free_graph()))
        };
        let reducible = gop(model)?
            || (model.groups().any(|(_, group)| group.shape.len() > 2)
                && gop(&to_pairwise(model)?)?);
        reducible.then(|| Plan::one_off(model, evidence, &Exact::default(), task)).transpose()
    }

    pub(crate) fn beliefs(&self, model: &Model, evidence: &Evidence) -> Result<Beliefs> {
        self.check()?;
        if let Some(plan) = RSP::exact_plan(model, evidence, Task::Marginals)? {
            let mut beliefs = plan.infer(evidence)?;
            beliefs.summary.method = "rsp";
            return Ok(beliefs);
        }
        Job::run(|job| {
            let graph = FactorGraph::new(&to_pairwise(model)?, evidence, job)?;
            let view = PairwiseView::new(&graph, job)?;
            let edge_logs = edge_marginals(&view, self, job)?;
            let mut nodes = node_marginals(&view, &edge_logs, self.node_marginals, job)?;

            let marginal =
                |variable: usize| ndarray::aview1(&nodes[graph.variables().range(variable)]);
            let (mut factors, mut stand_in) = (Vec::new(), model.variable_count());
            for factor in model.factors() {
                if factor.shape().len() > 2 {
                    let start = factors.len();
                    factors.resize(start + factor.group.entries, 0.0);
                    kept_entries(factor)
                        .into_iter()
                        .zip(marginal(stand_in))
                        .for_each(|(entry, &share)| factors[start + entry] = share);
                    stand_in += 1;
                } else if let Some(places) = view.places(factor) {
                    factors.extend(places.map(|place| edge_logs[place].exp()));
                } else {
                    factors.extend(product_table(factor, marginal));
                }
            }
            nodes.truncate(model.variables().state_total());
            let summary = Summary::estimate("rsp", None);
            Ok(Beliefs::new(
                model.clone(),
                summary,
                nodes,
                Arc::new(move |_: &Beliefs| Ok(factors.clone())),
            ))
        })
    }
}
