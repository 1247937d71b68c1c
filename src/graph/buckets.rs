//! Mini-buckets: elimination that splits a variable's tables wherever their product is too large.
//!
//! With an edge for each message, and the parts of each bucket joined on its variable, they are a
//! join graph.

use smallvec::SmallVec;

use super::search::{Demand, search};
use super::tree::Scope;
use super::{Hypergraph, Lists, NONE, Tournament, sweep};
use crate::runtime::{Job, Result};

/// Graphs up to this many variables get a searched order among their candidates.
const SEARCHED_VARIABLES: usize = 3000;

/// Some of the tables that have a variable. Summing that out of their product gives a new table.
pub(crate) struct Part {
    pub variable: u32,
    /// A given table, or the result of an earlier part counted on from the last of those.
    pub inputs: SmallVec<[u32; 4]>,
}

pub(crate) struct Buckets {
    /// Those of one variable are together, and in the order of elimination.
    pub parts: Vec<Part>,
    /// How many parts there are beyond one for each variable.
    pub splits: usize,
    /// The entries of all products.
    pub entries: f64,
}

/// Orders that are worth trying, for a caller who will spend about `operations` on the result.
/// An empty one stands for the greedy choice of the smallest bucket.
pub(crate) fn candidate_orders(
    tables: &Hypergraph,
    operations: f64,
    job: Job,
) -> Result<Vec<Vec<u32>>> {
    let (count, mut orders) = (tables.sizes.len(), Vec::new());
    if count == 0 {
        return Ok(vec![Vec::new()]);
    }
    let neighbors = tables.neighbors(job)?;
    let rim = sweep::far_node(&neighbors, sweep::far_node(&neighbors, 0));
    for positions in [
        sweep::from_point(&neighbors, rim),
        sweep::from_side(&neighbors, rim),
        Vec::from_iter(0..count as u32),
    ] {
        let mut order = Vec::from_iter(0..count as u32);
        order.sort_by_key(|&variable| positions[variable as usize]);
        orders.push(order);
    }
    if count <= SEARCHED_VARIABLES && operations > 0.0 {
        let found =
            search(tables, Demand { passes: 1.0, reused: false, max_operations: operations }, job)?;
        orders.extend(found.tree.map(|tree| tree.order()));
        orders.push(found.order);
    }
    orders.retain(|order| order.len() == count);
    orders.reverse();
    orders.push(Vec::new());
    Ok(orders)
}

/// The tables that wait to be used.
struct Waiting<'a> {
    tables: &'a Hypergraph,
    /// `None` once used.
    scopes: Vec<Option<Scope>>,
    /// For each variable, the tables that have it; some may be used.
    holders: Vec<SmallVec<[u32; 6]>>,
    /// Scratch: for each variable, the last visit that saw it.
    seen: Vec<u32>,
    visit: u32,
}

impl Waiting<'_> {
    /// The log of the entries in a variable's whole bucket. A hub's is not worth working out.
    fn log_entries(&mut self, variable: usize) -> f64 {
        let Waiting { tables, scopes, holders, seen, visit } = self;
        if holders[variable].len() > 200 {
            let last = holders[variable].len() - 2;
            if scopes[holders[variable][last] as usize].is_some() {
                return 1e3 + last as f64;
            }
        }
        holders[variable].retain(|table| scopes[*table as usize].is_some());
        *visit += 1;
        let others =
            holders[variable].iter().flat_map(|&table| scopes[table as usize].iter().flatten());
        let new =
            others.filter(|&&other| std::mem::replace(&mut seen[other as usize], *visit) != *visit);
        tables.entries(&new.copied().collect::<SmallVec<[u32; 32]>>()).log2().min(1e3)
    }

    /// Shares out a variable's tables, the largest first, each to the part that it enlarges least.
    fn split(
        &mut self,
        variable: u32,
        most: f64,
        tie: impl Fn(&[u32]) -> i64,
    ) -> Vec<(Part, Scope)> {
        /// Only the latest parts are open, so that a hub costs linear time.
        const OPEN: usize = 16;
        let ids = std::mem::take(&mut self.holders[variable as usize]);
        let mut bucket: Vec<(u32, Scope)> =
            ids.into_iter().filter_map(|id| Some((id, self.scopes[id as usize].take()?))).collect();
        bucket.sort_by(|a, b| {
            self.tables
                .entries(&b.1)
                .total_cmp(&self.tables.entries(&a.1))
                .then_with(|| tie(&a.1).cmp(&tie(&b.1)))
        });
        let mut parts: Vec<(Part, Scope)> = Vec::new();
        for (id, scope) in bucket {
            let added = |own: &Scope| {
                scope.iter().copied().filter(|other| !own.contains(other)).collect::<Scope>()
            };
            let growth = |at: usize| (self.tables.entries(&added(&parts[at].1)), at);
            let fits = |&(growth, at): &(f64, usize)| {
                growth == 1.0 || growth * self.tables.entries(&parts[at].1) <= most
            };
            match (parts.len().saturating_sub(OPEN)..parts.len())
                .map(growth)
                .filter(fits)
                .min_by(|a, b| a.0.total_cmp(&b.0))
            {
                Some((_, at)) => {
                    let new = added(&parts[at].1);
                    parts[at].0.inputs.push(id);
                    parts[at].1.extend(new);
                }
                None => parts.push((Part { variable, inputs: smallvec::smallvec![id] }, scope)),
            }
        }
        parts
    }
}

impl Buckets {
    /// Of these orders, the one that needs the fewest splits to keep every product within `most` entries.
    pub fn best(tables: &Hypergraph, orders: &[Vec<u32>], most: f64, job: Job) -> Result<Self> {
        let (mut best, seconds): (Option<Buckets>, _) = (None, job.seconds_left());
        for (order, far_first) in [true, false]
            .into_iter()
            .flat_map(|far_first| orders.iter().map(move |order| (order, far_first)))
        {
            let is_whole = best.as_ref().is_some_and(|best| best.splits == 0);
            if (is_whole && (!far_first || tables.sizes.len() > SEARCHED_VARIABLES))
                || (order.is_empty() && !far_first)
                || (best.is_some() && job.seconds_left() < 0.8 * seconds)
            {
                continue;
            }
            let most_splits = best.as_ref().map_or(usize::MAX, |best| best.splits);
            let found = Buckets::along(
                tables,
                (order, far_first),
                most.min(f64::from(u32::MAX)),
                most_splits,
                job,
            )?;
            best = best
                .into_iter()
                .chain(found)
                .min_by(|a, b| a.splits.cmp(&b.splits).then(a.entries.total_cmp(&b.entries)));
        }
        Ok(best.expect("the first order has no rival"))
    }

    /// Where a part has room for only some tables of one size, it takes those whose next variable
    /// comes last if `far_first`, and otherwise first.
    fn along(
        tables: &Hypergraph,
        (order, far_first): (&[u32], bool),
        most: f64,
        most_splits: usize,
        job: Job,
    ) -> Result<Option<Self>> {
        let count = tables.sizes.len();
        let mut waiting = Waiting {
            tables,
            scopes: tables.scopes.iter().map(|scope| Some(scope.into())).collect(),
            holders: tables.scopes.transposed(count).iter().map(SmallVec::from).collect(),
            seen: vec![0; count],
            visit: 0,
        };
        let mut turns = vec![0; count];
        (0..).zip(order).for_each(|(turn, &variable)| turns[variable as usize] = turn);
        let mut ranks = order
            .is_empty()
            .then(|| Tournament::new((0..count).map(|variable| waiting.log_entries(variable))));
        let (mut buckets, mut touched) =
            (Buckets { parts: Vec::new(), splits: 0, entries: 0.0 }, Vec::new());
        for turn in 0..count {
            job.check_at(turn * 15)?;
            let variable = ranks
                .as_ref()
                .map(Tournament::winner)
                .or(order.get(turn).copied())
                .expect("an order or ranks");
            let parts = waiting.split(variable, most, |scope| {
                let next = scope
                    .iter()
                    .filter(|&&other| other != variable)
                    .map(|&other| turns[other as usize])
                    .min()
                    .unwrap_or(0);
                if far_first { -next } else { next }
            });
            buckets.splits += parts.len() - 1;
            if buckets.splits > most_splits {
                return Ok(None);
            }
            for (part, mut scope) in parts {
                buckets.entries += tables.entries(&scope);
                scope.retain(|other| *other != variable);
                scope.iter().for_each(|&other| {
                    waiting.holders[other as usize].push(waiting.scopes.len() as u32)
                });
                touched.extend_from_slice(&scope);
                waiting.scopes.push(Some(scope));
                buckets.parts.push(part);
            }
            if let Some(ranks) = &mut ranks {
                ranks.set(variable, f64::INFINITY);
                touched
                    .iter()
                    .for_each(|&other| ranks.set(other, waiting.log_entries(other as usize)));
            }
            touched.clear();
        }
        Ok(Some(buckets))
    }

    /// The parts of each variable in turn.
    pub fn by_variable(&self) -> impl DoubleEndedIterator<Item = &[Part]> {
        self.parts.chunk_by(|a, b| a.variable == b.variable)
    }

    /// The variables against the order of elimination, depth first down the tree that exact
    /// elimination would have. Few of those that have come then matter to those that are left.
    pub fn descent(&self, tables: &Hypergraph) -> Vec<u32> {
        let (count, holders) = (tables.sizes.len(), tables.scopes.transposed(tables.sizes.len()));
        let (mut parents, mut below) = (vec![count as u32; count], vec![1u32; count + 1]);
        // For each table, its latest variable so far; and for each variable, a shortcut up its tree.
        let (mut latest, mut shortcuts) = (vec![NONE; tables.scopes.len()], vec![NONE; count]);
        for variable in self.by_variable().map(|parts| parts[0].variable) {
            for &table in &holders[variable as usize] {
                let mut node = std::mem::replace(&mut latest[table as usize], variable);
                while node != NONE && node != variable {
                    let next = std::mem::replace(&mut shortcuts[node as usize], variable);
                    if next == NONE {
                        parents[node as usize] = variable;
                        below[variable as usize] += below[node as usize];
                    }
                    node = next;
                }
            }
        }
        let mut children = Lists::grouped(count + 1, parents.iter().copied().zip(0..));
        children.sort_each_by_key(|child| std::cmp::Reverse(below[child as usize]));
        let (mut order, mut stack) = (Vec::new(), children[count].to_vec());
        while let Some(variable) = stack.pop() {
            order.push(variable);
            stack.extend_from_slice(&children[variable as usize]);
        }
        order
    }
}
