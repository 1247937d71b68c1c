//! The search for a cheap contraction tree, with effort in proportion to the cost of running it.
//!
//! Effort is counted in work, never in seconds, so the result is the same on every run
//! that has no deadline.

use rand::prelude::*;

use super::anneal::{MOVE_WORK, anneal};
use super::greedy::{Eliminator, Ordering, Rule};
use super::tree::follow;
use super::{Hypergraph, Lists, Random, Tree, sample, sweep};
use crate::runtime::{Job, Result};

/// The time of one operation, roughly in nanoseconds.
const OPERATION_WORK: f64 = 0.07;
/// The search may take this share of the time that its result will take to run.
const SHARE: f64 = 0.35;
/// Under a deadline, it may take this share of the time that is left.
const DEADLINE_SHARE: f64 = 0.15;
const SECOND: f64 = 1e9;
/// An order whose cliques hold more entries than this is not worth improving.
const HOPELESS: f64 = 1e24;
/// Rounds with at least this much work run their two halves side by side.
const PARALLEL_WORK: f64 = 1e6;

/// What the tree is wanted for.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    /// How many passes over the tree are expected.
    pub passes: f64,
    /// Whether that is expected many times over.
    pub reused: bool,
    /// A pass that costs more than this will be refused.
    pub max_operations: f64,
}

impl Demand {
    /// Cliques with more entries than this are too far past the limit for any search to help.
    fn out_of_reach(self) -> f64 {
        (1e6 * self.max_operations).clamp(1e18, HOPELESS)
    }

    /// Whether to abandon an order. A small graph's is finished anyway, to report its cost.
    fn gives_up(self, entries: f64, work: f64) -> bool {
        entries > self.out_of_reach() && work > 0.3 * SECOND
    }

    /// The work that is worth spending while the best tree costs `operations`.
    fn effort(self, operations: f64) -> f64 {
        let patience = match operations / self.max_operations {
            ..=1.0 => 8.0 * SECOND,
            ..=1e3 => 4.0 * SECOND,
            ..=1e6 => 1.5 * SECOND,
            _ => 0.2 * SECOND,
        };
        let once = SHARE * self.passes * operations.min(4.0 * self.max_operations) * OPERATION_WORK;
        patience.min(if self.reused { once + (10.0 * once).min(0.2 * SECOND) } else { once })
    }
}

/// The best that the search found.
#[derive(Clone)]
pub(crate) struct Found {
    /// `None` where no order came near to being usable.
    pub tree: Option<Tree>,
    /// The narrowest order seen; incomplete if every one was given up.
    pub order: Vec<u32>,
    pub width: usize,
    /// The cost of one pass.
    pub operations: f64,
}

impl Found {
    /// Takes over the other's tree if it is cheaper, and its order if that is narrower.
    fn keep_best_of(&mut self, other: Found) {
        let narrowness = |found: &Found| (std::cmp::Reverse(found.order.len()), found.width);
        let more_complete = other.order.len() > self.order.len();
        if narrowness(&other) < narrowness(self) {
            (self.order, self.width) = (other.order, other.width);
        }
        if other.operations < self.operations || more_complete {
            (self.tree, self.operations) = (other.tree, other.operations);
        }
    }

    /// The tree of a given order.
    pub fn along(tables: &Hypergraph, order: Vec<u32>, job: Job) -> Result<Self> {
        Found::new(tables, follow(tables, order, HOPELESS), job)
    }

    fn new(
        tables: &Hypergraph,
        Ordering { order, width, entries }: Ordering,
        job: Job,
    ) -> Result<Self> {
        let usable = order.len() == tables.sizes.len() && entries < HOPELESS;
        let tree = usable.then(|| Tree::from_order(tables, &order, job)).transpose()?;
        let operations = tree
            .as_ref()
            .map_or(crate::table::operations(entries, 2.0 * entries), Tree::operations);
        Ok(Found { tree, order, width, operations })
    }
}

struct Search<'a> {
    tables: &'a Hypergraph,
    neighbors: Lists,
    /// Ready to eliminate: with state counts as weights, and, if they differ, without.
    starts: Vec<Eliminator>,
    demand: Demand,
}

/// Finds a tree for `tables`.
pub(crate) fn search(tables: &Hypergraph, demand: Demand, job: Job) -> Result<Found> {
    let neighbors = tables.neighbors(job)?;
    if let Some(bound) = hopeless(&neighbors, demand, job)? {
        return Found::new(tables, Ordering { order: Vec::new(), ..bound }, job);
    }
    let start = Eliminator::new(&tables.sizes, &neighbors, true, job)?;
    let mut first = start.clone();
    let mut search = Search { tables, neighbors, starts: vec![start], demand };
    let most = DEADLINE_SHARE * SECOND * job.seconds_left();
    let give_up = |entries, work| {
        demand.gives_up(entries, work) || (work > most && entries > demand.max_operations)
    };
    let mut best = Found::new(tables, first.min_fill(give_up, job)?, job)?;

    let mut spent = first.work;
    let mut tries = 1;
    for round in 0.. {
        let left = demand.effort(best.operations).min(most) - spent;
        if left < 0.3 * first.work
            && (tries > 1 || best.operations <= demand.max_operations || spent > most)
        {
            break;
        }
        if round == 0 && tables.sizes.iter().any(|&size| size != tables.sizes[0]) {
            search.starts.push(Eliminator::new(&tables.sizes, &search.neighbors, false, job)?);
        }
        // Half of a round starts afresh, and half goes on from the best so far.
        let budget = left.min(2.0 * spent.max(3.0 * first.work)) / 2.0;
        let halves = job.parallel_if(budget > PARALLEL_WORK, |job| {
            job.map(2, |half| {
                let random = &mut Random::seed_from_u64(2 * round + half as u64);
                if half == 0 {
                    search.restart(&best, tries, budget, random, job)
                } else {
                    search.refine(best.clone(), budget, random, job).map(|found| (found, 0, budget))
                }
            })
        })?;
        for (found, tried, work) in halves {
            tries += tried;
            spent += work;
            best.keep_best_of(found);
        }
    }
    if let Some(tree) = best.tree.as_ref().filter(|_| tries > 1) {
        let Ordering { order, width, .. } = follow(tables, tree.order(), f64::INFINITY);
        if width < best.width {
            (best.order, best.width) = (order, width);
        }
    }
    Ok(best)
}

/// A bound on the cost of a graph that is plainly too wide, found much sooner than an order.
fn hopeless(neighbors: &Lists, demand: Demand, job: Job) -> Result<Option<Ordering>> {
    const SAMPLE_NODES: usize = 8000;
    let dense = |graph: &Lists| {
        let width = degeneracy(graph);
        (width > 200).then(|| Ordering {
            order: Vec::new(),
            width,
            entries: 2f64.powi(width.min(1000) as i32),
        })
    };
    if neighbors.len() > 4 * SAMPLE_NODES {
        for minor in sample::minors(neighbors, SAMPLE_NODES, job) {
            let minor = minor?;
            let mut bound = dense(&minor);
            if bound.is_none() {
                let mut graph = Eliminator::new(&vec![2; minor.len()], &minor, false, job)?;
                bound = Some(graph.min_fill(|entries, _| entries > demand.out_of_reach(), job)?);
            }
            if bound.as_ref().is_some_and(|bound| bound.entries > demand.out_of_reach()) {
                return Ok(bound);
            }
        }
    }
    Ok((neighbors.len() > 200).then(|| dense(neighbors)).flatten())
}

impl Search<'_> {
    /// The rule for the given try. Every kind comes early, and random restarts make up the rest.
    fn rule(&self, number: usize, random: &mut Random) -> Rule {
        let graph = &self.neighbors;
        let rim = |random: &mut Random| {
            let start = random.random_range(0..graph.len() as u32);
            sweep::far_node(graph, sweep::far_node(graph, start))
        };
        match if number < 32 { number % 8 } else { number % 32 } {
            1 => Rule::Sweep(sweep::from_point(graph, rim(random))),
            4 => Rule::Sweep(sweep::from_side(graph, rim(random))),
            6 => Rule::Front { start: rim(random) },
            3 | 19 => Rule::Size { noise: 0.1 * random.random::<f64>() },
            _ => Rule::Fill { noise: random.random::<f64>() },
        }
    }

    /// Tries new orders and refines the best. Returns it with the number of tries and the work.
    fn restart(
        &self,
        best: &Found,
        tries: usize,
        budget: f64,
        random: &mut Random,
        job: Job,
    ) -> Result<(Found, usize, f64)> {
        let share = if best.tree.is_some() { 0.35 } else { 1.0 };
        let (mut cheapest, mut narrowest) = (None::<Ordering>, None::<Ordering>);
        let (mut tried, mut work) = (0, 0.0);
        while tried == 0 || work < share * budget {
            let rule = self.rule(tries + tried, random);
            let mut graph = self.starts[random.random_range(0..self.starts.len())].clone();
            graph.work = 20.0 * self.neighbors.items().len() as f64;
            // A sweep is often the narrowest order without being the cheapest.
            let bound = match (&rule, &cheapest) {
                (Rule::Sweep(_), _) | (_, None) => 16.0 * best.operations,
                (_, Some(cheapest)) => cheapest.entries,
            };
            let give_up = |entries, work| entries > bound || self.demand.gives_up(entries, work);
            let ordering = graph.run(&rule, random, give_up, job)?;
            if ordering.order.len() == self.neighbors.len() {
                if narrowest.as_ref().is_none_or(|narrowest| ordering.width < narrowest.width) {
                    narrowest = Some(ordering.clone());
                }
                if cheapest.as_ref().is_none_or(|cheapest| ordering.entries < cheapest.entries) {
                    cheapest = Some(ordering);
                }
            }
            tried += 1;
            work += graph.work;
        }
        let mut found = cheapest
            .map_or_else(|| Ok(best.clone()), |order| Found::new(self.tables, order, job))?;
        if let Some(Ordering { order, width, .. }) = narrowest {
            (found.order, found.width) = (order, width);
        }
        let rest = (1.0 - share) * budget;
        Ok((self.refine(found, rest, random, job)?, tried, work + rest))
    }

    fn refine(
        &self,
        mut found: Found,
        budget: f64,
        random: &mut Random,
        job: Job,
    ) -> Result<Found> {
        if let Some(mut tree) = found.tree.clone() {
            let sweeps = (budget / MOVE_WORK) as usize / tree.leaves.max(1);

            // A short run has no time to settle from a high temperature.
            let temperature = 2.0 * (sweeps as f64 / 2000.0).min(1.0).powf(0.1);
            anneal(&mut tree, self.tables, sweeps, temperature, random, job)?;
            if tree.operations() < found.operations {
                found.operations = tree.operations();
                found.tree = Some(tree);
            }
        }
        Ok(found)
    }
}

/// The largest least degree of any subgraph: a lower bound on the width of every order.
fn degeneracy(neighbors: &Lists) -> usize {
    let mut degrees: Vec<usize> = neighbors.iter().map(<[u32]>::len).collect();
    let mut left: Vec<usize> = (0..neighbors.len()).collect();
    let mut level = 0;
    while let Some(least) = left.iter().map(|&node| degrees[node]).min() {
        level = least;
        let mut peeled: Vec<usize> =
            left.iter().copied().filter(|&node| degrees[node] == level).collect();
        while let Some(node) = peeled.pop() {
            for &neighbor in &neighbors[node] {
                let degree = &mut degrees[neighbor as usize];
                if *degree > level {
                    *degree -= 1;
                    peeled.extend((*degree == level).then_some(neighbor as usize));
                }
            }
        }
        left.retain(|&node| degrees[node] > level);
    }
    level
}
