//! Generalized BP between the outer and the inner regions (Heskes, Albers and Kappen).
//!
//! With c the counting numbers, λ the log of what an inner region has multiplied an outer one by,
//! and a the inertia times the inner region's −c if that is positive:
//!
//! ```text
//! outer to inner  ln m = ln (the outer belief's marginal) − λ
//! inner           (Σ c_outer + c + a) ln b = Σ c_outer ln m + a ln b_held
//! inner to outer  λ = ln b − ln m, after which the outer belief's marginal is b
//! ```
//!
//! On a cluster graph with no inertia this is the usual BP between clusters.

use std::ops::Range;

use crate::approx::descent::{Kikuchi, Step, Sweeper, Swept};
use crate::approx::energy::entropy;
use crate::approx::factor_graph::FactorGraph;
use crate::exact::{Builder, Exact};
use crate::graph::{Regions, Sets};
use crate::runtime::memory::{describe_bytes, filled};
use crate::runtime::{Error, Job, Result};
use crate::table::math::survey;
use crate::table::math::{compensated_sum, expectation, max};
use crate::table::weight::{from_logs, softmax, total};
use crate::table::{Contraction, Halt, Weight};

const ZERO: f64 = f64::NEG_INFINITY;

/// An inner region's tie to an outer one.
struct Link {
    outer: usize,
    /// The shapes that sum the outer table to the inner one, and that multiply it by one.
    sum: usize,
    product: usize,
    /// Where its λ starts.
    start: usize,
}

/// Regions with the model's log tables shared out among the outer ones.
pub(super) struct Layout<'a> {
    regions: &'a Regions,
    pub order: Vec<u32>,
    pub is_forest: bool,
    /// Where each region's entries start, and then their total.
    pub starts: Vec<usize>,
    shapes: Vec<Contraction>,
    links: Vec<Link>,
    link_entries: usize,
    theta: Vec<f64>,
    /// For each variable and then each factor with variables: its outer region, and the shape that
    /// multiplies that by it.
    homes: Vec<(usize, usize)>,
    floor: f64,
}

impl<'a> Layout<'a> {
    /// Every variable and every factor lies in some outer region.
    pub fn new(regions: &'a Regions, graph: &FactorGraph, job: Job) -> Result<Self> {
        /// The log table, the belief in the widest numbers, its scratch copies and the result.
        const BYTES_AN_ENTRY: f64 = 96.0;
        let (model, variables) = (&graph.model, graph.variables());
        let entries = |scope: &[u32]| {
            scope
                .iter()
                .map(|&variable| f64::from(variables.sizes[variable as usize]))
                .product::<f64>()
        };
        let bytes = BYTES_AN_ENTRY * regions.scopes.iter().map(entries).sum::<f64>();
        if !Exact::default().allows(bytes as u64) {
            return Err(Error::TooLarge(format!(
                "the tables of these regions would take {}; choose smaller ones",
                describe_bytes(bytes)
            )));
        }
        let mut starts = vec![0];
        regions
            .scopes
            .iter()
            .for_each(|scope| starts.push(starts[starts.len() - 1] + entries(scope) as usize));
        let (mut builder, mut links, mut link_entries) =
            (Builder::new(&variables.sizes, 0, false), Vec::new(), 0);
        for (inner, outers) in regions.scopes.iter().skip(regions.outer).zip(regions.links.iter()) {
            job.check_at(links.len())?;
            for outer in outers.iter().map(|&outer| outer as usize) {
                let whole = &regions.scopes[outer];
                let rest: Vec<u32> =
                    whole.iter().copied().filter(|variable| !inner.contains(variable)).collect();
                let [sum, product] = [[whole, &rest, inner], [whole, inner, whole]]
                    .map(|scopes| builder.shape(scopes) as usize);
                links.push(Link { outer, sum, product, start: link_entries });
                link_entries += entries(inner) as usize;
            }
        }

        let (index, unary) = (Sets::new(&regions.scopes, variables.len()), graph.log_unary());
        let (mut theta, mut homes, mut floor) =
            (filled(0.0, starts[regions.outer]), Vec::new(), -40.0);
        let mut place = |scope: &[u32], log: &dyn Fn(usize) -> f64| {
            let outer = index.holding(scope).next().expect("a region holds it");
            let shape =
                builder.shape([&regions.scopes[outer], scope, &regions.scopes[outer]]) as usize;
            builder.circuit.shapes[shape]
                .for_each_term(|[at, entry, _]| theta[starts[outer] + at] += log(entry));
            homes.push((outer, shape));
            job.check_at(homes.len())
        };
        for variable in 0..variables.len() {
            place(&[variable as u32], &|state| unary[variables.offsets[variable] + state])?;
        }
        for factor in model.factors().filter(|factor| !factor.shape().is_empty()) {
            // Unary factors are in the variables' tables already.
            place(factor.variables(), &|entry| {
                if factor.shape().len() > 1 { factor.log_entry(entry) } else { 0.0 }
            })?;
        }
        for range in starts[..=regions.outer].windows(2) {
            let ([least, greatest], ..) = survey(&theta[range[0]..range[1]], ZERO);
            floor -= max(greatest - least, 0.0) + ((range[1] - range[0]) as f64).ln();
        }
        let (order, is_forest) = regions.sweep_order();
        let shapes = builder.circuit.shapes;
        Ok(Layout {
            regions,
            order,
            is_forest,
            starts,
            shapes,
            links,
            link_entries,
            theta,
            homes,
            floor,
        })
    }

    pub fn entries(&self, region: usize) -> Range<usize> {
        self.starts[region]..self.starts[region + 1]
    }

    /// The marginals of all variables and then of all factors with variables, end to end.
    pub fn marginals(&self, beliefs: &[f64]) -> Vec<f64> {
        let mut tables = Vec::new();
        for &(outer, shape) in &self.homes {
            let (start, shape) = (tables.len(), &self.shapes[shape]);
            tables.resize(start + shape.lens[1], 0.0);
            shape.for_each_term(|[at, entry, _]| {
                tables[start + entry] += beliefs[self.starts[outer] + at]
            });
        }
        tables
    }
}

pub(super) struct Run<'a, T> {
    layout: &'a Layout<'a>,
    /// The beliefs of the outer regions, each up to a factor.
    outer: Vec<T>,
    /// Laid out as all regions, but used for the inner ones: their beliefs, and the held logs.
    beliefs: Vec<f64>,
    held: Vec<f64>,
    lambdas: Vec<f64>,
    ones: Vec<T>,
    /// Scratch: an outer and an inner table; the logs of the marginals, and of the new belief.
    large: Vec<T>,
    small: Vec<T>,
    marginals: Vec<f64>,
    logs: Vec<f64>,
}

impl<'a, T: Weight> Run<'a, T> {
    pub fn new(layout: &'a Layout<'a>) -> Result<Self, Halt> {
        let regions = layout.regions;
        let largest =
            (0..regions.outer).map(|region| layout.entries(region).len()).max().unwrap_or(0);
        let mut outer = filled(T::ZERO, layout.theta.len());
        for region in 0..regions.outer {
            let mut logs = Vec::from_iter(
                layout.theta[layout.entries(region)]
                    .iter()
                    .map(|log| log / regions.counting_numbers[region]),
            );
            from_logs(&mut logs, &mut outer[layout.entries(region)])?;
        }
        let all = layout.starts[regions.scopes.len()];
        Ok(Run {
            layout,
            outer,
            beliefs: filled(0.0, all),
            held: filled(0.0, all),
            lambdas: filled(0.0, layout.link_entries),
            ones: filled(T::ONE, largest),
            large: filled(T::ZERO, largest),
            small: filled(T::ZERO, largest),
            marginals: Vec::new(),
            logs: Vec::new(),
        })
    }

    fn update(&mut self, inner: usize, step: Step, job: Job) -> Result<Swept, Halt> {
        let Run { layout, outer, beliefs, held, lambdas, ones, large, small, marginals, logs } =
            self;
        let (regions, range) = (layout.regions, layout.entries(layout.regions.outer + inner));
        let links = &layout.links[regions.links.start(inner)..regions.links.start(inner + 1)];
        let (len, counting_number) = (range.len(), regions.counting_numbers[regions.outer + inner]);
        let (belief, held, small) =
            (&mut beliefs[range.clone()], &mut held[range], &mut small[..len]);
        let inertia = step.inertia * max(-counting_number, 0.0);
        let (mut weight, mut residual) = (counting_number + inertia, 0.0);
        logs.clear();
        logs.extend(held.iter().map(|&log| if log > ZERO { inertia * log } else { ZERO }));
        marginals.clear();
        for link in links {
            let (shape, own) = (&layout.shapes[link.sum], regions.counting_numbers[link.outer]);
            shape.forward(
                [&outer[layout.entries(link.outer)], &ones[..shape.lens[1]]],
                small,
                job,
            )?;
            let whole = total::<T, false>(small);
            for (state, &part) in small.iter().enumerate() {
                let share = part.over(whole);
                residual = max((share.plain() - belief[state]).abs(), residual);
                marginals.push(share.log());
                logs[state] += own * (marginals[marginals.len() - 1] - lambdas[link.start + state]);
            }
            weight += own;
        }
        if weight <= 0.0 {
            return Ok(Swept::Diverged);
        }
        logs.iter_mut().for_each(|log| *log /= weight);
        if logs.iter().all(|&log| log == ZERO) {
            return Ok(Swept::Impossible);
        }
        marginals.extend_from_slice(logs);
        let (marginals, new) = marginals.split_at_mut(links.len() * len);
        let log_total = softmax(new);
        for state in 0..len {
            residual = max((new[state] - belief[state]).abs(), residual);
            logs[state] -= log_total;
            if logs[state] > ZERO && logs[state] < layout.floor && !layout.is_forest {
                return Ok(Swept::Diverged);
            }
        }
        belief.copy_from_slice(new);
        if step.ends_round {
            held.copy_from_slice(logs);
        }
        for (link, ratios) in links.iter().zip(marginals.chunks_exact_mut(len)) {
            for (state, ratio) in ratios.iter_mut().enumerate() {
                *ratio = if logs[state] > ZERO { logs[state] - *ratio } else { ZERO };
                lambdas[link.start + state] += if *ratio > ZERO { *ratio } else { 0.0 };
            }
            from_logs(ratios, small)?;
            let table = &mut outer[layout.entries(link.outer)];
            layout.shapes[link.product].forward([table, small], &mut large[..table.len()], job)?;
            table.copy_from_slice(&large[..table.len()]);
        }
        Ok(Swept::Residual(residual))
    }
}

impl<T: Weight> Sweeper for Run<'_, T> {
    fn sweep(&mut self, step: Step, job: Job) -> Result<Swept, Halt> {
        let (order, mut residual) = (&self.layout.order, 0.0);
        for turn in 0..order.len() {
            job.check_at(turn)?;
            // The first sweep runs towards the roots, so two of them solve a forest.
            match self.update(
                order[if step.backward { turn } else { order.len() - 1 - turn }] as usize,
                step,
                job,
            )? {
                Swept::Residual(own) => residual = max(own, residual),
                end => return Ok(end),
            }
        }
        let is_empty =
            |region| total::<T, true>(&self.outer[self.layout.entries(region)]).log() == ZERO;
        Ok(if (0..self.layout.regions.outer).any(is_empty) {
            Swept::Impossible
        } else {
            Swept::Residual(residual)
        })
    }

    fn estimate(&mut self, _: Job) -> Result<Kikuchi, Halt> {
        let (layout, mut beliefs) = (self.layout, std::mem::take(&mut self.beliefs));
        for range in (0..layout.regions.outer).map(|region| layout.entries(region)) {
            let whole = total::<T, false>(&self.outer[range.clone()]);
            range.for_each(|at| beliefs[at] = self.outer[at].over(whole).plain());
        }
        let energy = (0..layout.regions.outer).map(|region| {
            expectation(layout.entries(region).map(|at| (beliefs[at], layout.theta[at])))
        });
        let entropies = layout
            .regions
            .counting_numbers
            .iter()
            .enumerate()
            .map(|(region, number)| number * entropy(&beliefs[layout.entries(region)]));
        Ok(Kikuchi {
            energy: compensated_sum(energy),
            entropy: compensated_sum(entropies),
            beliefs,
        })
    }
}
