//! A contraction tree: which two tables are multiplied at each step, and what the product keeps.

use smallvec::SmallVec;

use super::Lists;
use super::greedy::Ordering;
use crate::runtime::{Job, Result};
use crate::table::operations;

/// The variables of a table.
pub(crate) type Scope = SmallVec<[u32; 6]>;

/// The scopes of some tables. Every variable is in at least two of them.
pub(crate) struct Hypergraph {
    /// The state count of each variable.
    pub sizes: Vec<u32>,
    pub scopes: Lists,
}

impl Hypergraph {
    /// For each variable, the others that share a table with it.
    pub(super) fn neighbors(&self, job: Job) -> Result<Lists> {
        let tables = self.scopes.transposed(self.sizes.len());
        Lists::distinct_others(
            tables.len(),
            |variable| {
                tables[variable].iter().flat_map(|&table| &self.scopes[table as usize]).copied()
            },
            job,
        )
    }

    pub fn entries(&self, scope: &[u32]) -> f64 {
        scope.iter().map(|&v| f64::from(self.sizes[v as usize])).product()
    }
}

/// Measures a given order, or as much of it as has at most `most_entries` in its cliques.
pub(super) fn follow(tables: &Hypergraph, mut order: Vec<u32>, most_entries: f64) -> Ordering {
    let position = positions(&order);
    let mut buckets = vec![Vec::new(); order.len()];
    let file = |buckets: &mut [Vec<u32>], scope: &[u32]| {
        if let Some(&first) = scope.iter().min_by_key(|&&v| position[v as usize]) {
            buckets[first as usize].extend(scope.iter().filter(|&&v| v != first));
        }
    };
    tables.scopes.iter().for_each(|scope| file(&mut buckets, scope));
    let (mut width, mut entries, mut done) = (0, 0.0, 0);
    while done < order.len() && entries <= most_entries {
        let mut separator = std::mem::take(&mut buckets[order[done] as usize]);
        separator.sort_unstable();
        separator.dedup();
        width = width.max(separator.len());
        entries += tables.entries(&separator) * tables.entries(&order[done..=done]);
        file(&mut buckets, &separator);
        done += 1;
    }
    order.truncate(done);
    Ordering { order, width, entries }
}

fn positions(order: &[u32]) -> Vec<u32> {
    let mut position = vec![0; order.len()];
    (0..).zip(order).for_each(|(turn, &variable)| position[variable as usize] = turn);
    position
}

#[derive(Clone)]
pub(crate) struct Node {
    /// Meaningless for a leaf.
    pub children: [u32; 2],
    pub scope: Scope,
    pub entries: f64,
    /// The multiply-adds that make this table from its children.
    pub terms: f64,
}

/// A binary forest over the tables of a [`Hypergraph`], which are its first nodes. A variable is
/// summed out at the lowest node that has all of its tables below it.
#[derive(Clone)]
pub(crate) struct Tree {
    pub leaves: usize,
    pub nodes: Vec<Node>,
    roots: Vec<u32>,
}

impl Tree {
    /// Bucket elimination along `order`, with each bucket multiplied from its smallest table up.
    pub fn from_order(tables: &Hypergraph, order: &[u32], job: Job) -> Result<Self> {
        let position = positions(order);
        let mut holders = vec![0u32; order.len()];
        tables.scopes.items().iter().for_each(|&v| holders[v as usize] += 1);
        let leaves = tables.scopes.len();
        let mut tree = Tree { leaves, nodes: Vec::with_capacity(2 * leaves), roots: Vec::new() };
        let mut buckets = vec![Scope::new(); order.len()];
        let file = |tree: &mut Tree, buckets: &mut [Scope], node: u32| match tree.nodes
            [node as usize]
            .scope
            .iter()
            .map(|&v| position[v as usize])
            .min()
        {
            Some(turn) => buckets[turn as usize].push(node),
            None => tree.roots.push(node),
        };
        for (leaf, scope) in (0..).zip(tables.scopes.iter()) {
            tree.nodes.push(Node {
                children: [0; 2],
                scope: scope.into(),
                entries: tables.entries(scope),
                terms: 0.0,
            });
            file(&mut tree, &mut buckets, leaf);
        }
        for turn in 0..order.len() {
            job.check_at(turn)?;
            let mut bucket = std::mem::take(&mut buckets[turn]);
            // Tables on the same variables come together, so that they meet before anything grows.
            let key = |&node: &u32| {
                let Node { entries, scope, .. } = &tree.nodes[node as usize];
                (
                    entries.to_bits(),
                    scope
                        .iter()
                        .fold(0u64, |sum, &variable| sum.wrapping_add(u64::from(variable).pow(2))),
                )
            };
            bucket.sort_by_key(key);
            if let Some(product) =
                bucket.into_iter().reduce(|a, b| tree.multiply([a, b], tables, &mut holders))
            {
                file(&mut tree, &mut buckets, product);
            }
        }
        Ok(tree)
    }

    fn multiply(&mut self, children: [u32; 2], tables: &Hypergraph, holders: &mut [u32]) -> u32 {
        let [small, large] = children.map(|child| &self.nodes[child as usize].scope);
        let mut scope = large.clone();
        for &variable in small {
            if large.contains(&variable) {
                holders[variable as usize] -= 1;
            } else {
                scope.push(variable);
            }
        }
        let terms = tables.entries(&scope);
        scope.retain(|variable| holders[*variable as usize] > 1);
        self.nodes.push(Node { children, entries: tables.entries(&scope), scope, terms });
        self.nodes.len() as u32 - 1
    }

    /// The cost of one pass.
    pub fn operations(&self) -> f64 {
        let entries = |node: u32| self.nodes[node as usize].entries;
        let cost = |node: &Node| {
            operations(
                node.terms,
                node.entries + entries(node.children[0]) + entries(node.children[1]),
            )
        };
        self.nodes[self.leaves..].iter().map(cost).sum()
    }

    pub fn roots(&self) -> &[u32] {
        &self.roots
    }

    /// The inner nodes, each after its children. The child with more below it goes first, so that
    /// few tables wait at any time.
    pub fn steps(&self) -> Vec<u32> {
        let walk = |first_child: &dyn Fn([u32; 2]) -> usize| {
            let (mut order, mut stack) = (Vec::with_capacity(self.leaves), self.roots.clone());
            while let Some(node) = stack.pop() {
                if node as usize >= self.leaves {
                    order.push(node);
                    let children = self.nodes[node as usize].children;
                    let first = first_child(children);
                    stack.extend([children[first], children[1 - first]]);
                }
            }
            order.reverse();
            order
        };
        let mut below = vec![0.0; self.nodes.len()];
        for node in walk(&|_| 0) {
            let Node { children: [a, b], entries, .. } = self.nodes[node as usize];
            below[node as usize] = entries + below[a as usize] + below[b as usize];
        }
        walk(&|[a, b]| usize::from(below[b as usize] > below[a as usize]))
    }

    /// The variables in the order in which they are summed out.
    pub fn order(&self) -> Vec<u32> {
        let summed = |node: u32| {
            let node = &self.nodes[node as usize];
            self.nodes[node.children[0] as usize]
                .scope
                .iter()
                .copied()
                .filter(|v| !node.scope.contains(v))
        };
        self.steps().into_iter().flat_map(summed).collect()
    }
}
