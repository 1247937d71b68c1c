//! Region graphs and cluster graphs: sets of variables, each with a counting number.
//!
//! Both are kept on two levels. Each inner region is linked to outer regions that must agree on it.

use rustc_hash::FxHashSet;

use super::{Components, Lists, NONE};
use crate::runtime::{Job, Result};

pub(crate) struct Regions {
    /// The variables of each region, in increasing order. The outer regions come first.
    pub scopes: Lists,
    pub outer: usize,
    pub counting_numbers: Vec<f64>,
    /// For each inner region, its outer ones.
    pub links: Lists,
}

/// Why regions do not count a variable once.
pub(crate) enum Fault {
    /// No path of links with the variable joins these two outer regions.
    Apart([usize; 2]),
    /// The counting numbers of its regions have this sum.
    Miscounted(f64),
}

/// Sorted sets, indexed by their members.
pub(crate) struct Sets<'a> {
    sets: &'a Lists,
    holders: Lists,
}

fn is_subset(small: &[u32], large: &[u32]) -> bool {
    small.iter().all(|variable| large.binary_search(variable).is_ok())
}

pub(crate) fn intersection(a: &[u32], b: &[u32]) -> Vec<u32> {
    a.iter().copied().filter(|variable| b.binary_search(variable).is_ok()).collect()
}

impl<'a> Sets<'a> {
    pub fn new(sets: &'a Lists, variables: usize) -> Self {
        Sets { sets, holders: sets.transposed(variables) }
    }

    /// The sets that hold all of these variables, of which there is at least one.
    pub fn holding(&self, scope: &[u32]) -> impl Iterator<Item = usize> {
        let rarest = scope
            .iter()
            .map(|&variable| &self.holders[variable as usize])
            .min_by_key(|sets| sets.len());
        rarest
            .unwrap_or_default()
            .iter()
            .map(|&set| set as usize)
            .filter(move |&set| is_subset(scope, &self.sets[set]))
    }

    /// The sets that share two or more variables with `scope`, and those variables.
    fn overlapping(&self, scope: &[u32]) -> impl Iterator<Item = (usize, Vec<u32>)> {
        // One of the two is not the commonest, so a hub's many sets are never listed.
        let commonest = scope.iter().max_by_key(|&&variable| self.holders[variable as usize].len());
        let others = scope.iter().filter(|&variable| Some(variable) != commonest);
        let mut near: Vec<u32> =
            others.flat_map(|&variable| &self.holders[variable as usize]).copied().collect();
        near.sort_unstable();
        near.dedup();
        let shared = move |set: u32| (set as usize, intersection(scope, &self.sets[set as usize]));
        near.into_iter().map(shared).filter(|(_, shared)| shared.len() > 1)
    }

    /// Pairs of sets with what they share, the most first: all that share two variables or more,
    /// and then a chain through the sets of each variable.
    pub fn overlaps(&self, job: Job) -> Result<Vec<([usize; 2], Vec<u32>)>> {
        let mut pairs = Vec::new();
        for (set, scope) in self.sets.iter().enumerate() {
            job.check_at(set * 63)?;
            pairs.extend(
                self.overlapping(scope)
                    .filter(|&(other, _)| other < set)
                    .map(|(other, shared)| ([other, set], shared)),
            );
        }
        pairs.sort_by_key(|(_, shared)| std::cmp::Reverse(shared.len()));
        for (variable, holders) in (0..).zip(self.holders.iter()) {
            pairs.extend(
                holders
                    .windows(2)
                    .map(|pair| ([pair[0] as usize, pair[1] as usize], vec![variable])),
            );
        }
        Ok(pairs)
    }

    /// Whether no other set holds this one; of equal sets, the first.
    fn is_maximal(&self, set: usize) -> bool {
        let own = &self.sets[set];
        self.holding(own).all(|other| other >= set && self.sets[other].len() == own.len())
    }
}

/// A set of components for each variable, on the sets that hold it.
struct Paths<'a> {
    sets: &'a Lists,
    components: Components,
}

impl<'a> Paths<'a> {
    fn new(sets: &'a Lists) -> Self {
        Paths { sets, components: Components::new(sets.items().len()) }
    }

    /// Joins two sets on a variable that both have. Tells whether they were apart.
    fn join(&mut self, pair: [usize; 2], variable: u32) -> bool {
        let [a, b] = pair.map(|set| {
            (self.sets.start(set) + self.sets[set].partition_point(|&other| other < variable))
                as u32
        });
        self.components.join(a, b)
    }
}

impl Regions {
    /// Kikuchi's regions: the maximal ones among `sets`, and all their intersections. Each counts
    /// for 1 less the regions that hold it.
    pub fn closure(sets: &Lists, variables: usize, job: Job) -> Result<Self> {
        let (given, mut outer) = (Sets::new(sets, variables), Lists::default());
        for set in 0..sets.len() {
            job.check_at(set)?;
            if given.is_maximal(set) {
                outer.push(sets[set].iter().copied());
            }
        }
        let index = Sets::new(&outer, variables);
        let mut all: Vec<Vec<u32>> = outer.iter().map(Vec::from).collect();
        let (mut known, mut next) = (FxHashSet::from_iter(all.iter().cloned()), 0);
        while let Some(region) = all.get(next).cloned() {
            job.check_at(next * 63)?;
            all.extend(
                index
                    .overlapping(&region)
                    .map(|(_, shared)| shared)
                    .filter(|shared| known.insert(shared.clone())),
            );
            next += 1;
        }
        for (variable, holders) in
            (0..).zip(index.holders.iter()).filter(|(_, holders)| holders.len() > 1)
        {
            let shared =
                holders.iter().fold(outer[holders[0] as usize].to_vec(), |shared, &set| {
                    intersection(&shared, &outer[set as usize])
                });
            all.extend((shared == [variable]).then_some(shared));
        }
        all[outer.len()..].sort_by_key(|region| std::cmp::Reverse(region.len()));
        let mut scopes = Lists::default();
        all.into_iter().for_each(|region| scopes.push(region));
        let (every, mut counting_numbers) =
            (Sets::new(&scopes, variables), vec![0.0; scopes.len()]);
        for region in 0..scopes.len() {
            job.check_at(region)?;
            counting_numbers[region] = 1.0
                - every.holding(&scopes[region]).map(|other| counting_numbers[other]).sum::<f64>();
        }
        Ok(Regions::linked(scopes, &index, counting_numbers))
    }

    /// These regions with these counting numbers. Also returns each one's position in `sets`.
    pub fn given(sets: &Lists, counting_numbers: &[f64], variables: usize) -> (Self, Vec<usize>) {
        let index = Sets::new(sets, variables);
        let (maximal, inner): (Vec<usize>, Vec<usize>) =
            (0..sets.len()).partition(|&set| index.is_maximal(set));
        let mut outer = Lists::default();
        maximal.iter().for_each(|&set| outer.push(sets[set].iter().copied()));
        let mut scopes = outer.clone();
        inner.iter().for_each(|&set| scopes.push(sets[set].iter().copied()));
        let positions = [maximal, inner].concat();
        let counting_numbers = positions.iter().map(|&set| counting_numbers[set]).collect();
        (Regions::linked(scopes, &Sets::new(&outer, variables), counting_numbers), positions)
    }

    fn linked(scopes: Lists, outer: &Sets, counting_numbers: Vec<f64>) -> Self {
        let mut links = Lists::default();
        scopes
            .iter()
            .skip(outer.sets.len())
            .for_each(|scope| links.push(outer.holding(scope).map(|region| region as u32)));
        Regions { scopes, outer: outer.sets.len(), counting_numbers, links }
    }

    /// A cluster graph: each separator joins two clusters, and counts for -1.
    pub fn of_clusters(mut scopes: Lists, separators: Vec<([usize; 2], Vec<u32>)>) -> Self {
        let (outer, mut links) = (scopes.len(), Lists::default());
        for (pair, variables) in
            separators.into_iter().filter(|(_, variables)| !variables.is_empty())
        {
            scopes.push(variables);
            links.push(pair.map(|cluster| cluster as u32));
        }
        let counting_numbers =
            (0..scopes.len()).map(|region| if region < outer { 1.0 } else { -1.0 }).collect();
        Regions { scopes, outer, counting_numbers, links }
    }

    /// The first variable whose regions are not linked together, or do not count it once.
    pub fn fault(&self, variables: usize) -> Option<(usize, Fault)> {
        let mut paths = Paths::new(&self.scopes);
        for (scope, outer) in self.scopes.iter().skip(self.outer).zip(self.links.iter()) {
            for pair in outer.windows(2) {
                scope.iter().for_each(|&variable| {
                    _ = paths.join([pair[0] as usize, pair[1] as usize], variable)
                });
            }
        }
        self.scopes.transposed(variables).iter().enumerate().find_map(|(variable, regions)| {
            let regions = regions.iter().map(|&region| region as usize);
            let mut pairs =
                regions.clone().zip(regions.clone().skip(1)).filter(|&(_, next)| next < self.outer);
            let sum: f64 = regions.map(|region| self.counting_numbers[region]).sum();
            let apart = pairs
                .find(|&pair| paths.join(pair.into(), variable as u32))
                .map(|pair| Fault::Apart(pair.into()));
            Some((
                variable,
                apart.or(((sum - 1.0).abs() > 1e-9).then_some(Fault::Miscounted(sum)))?,
            ))
        })
    }

    /// Whether the counting numbers are those of plain BP on the links.
    pub fn is_bethe(&self) -> bool {
        let (outer, inner) = self.counting_numbers.split_at(self.outer);
        outer.iter().all(|&number| number == 1.0)
            && inner
                .iter()
                .zip(self.links.iter())
                .all(|(&number, links)| number == 1.0 - links.len() as f64)
    }

    /// The inner regions, breadth first along the links; and whether those form a forest.
    pub fn sweep_order(&self) -> (Vec<u32>, bool) {
        let (around, mut order, mut is_forest) =
            (self.links.transposed(self.outer), Vec::new(), true);
        // For each outer region, the inner one that reached it.
        let (mut reached, mut listed, mut next) =
            (vec![NONE; self.outer], vec![false; self.links.len()], 0);
        for root in 0..self.links.len() {
            order.extend((!std::mem::replace(&mut listed[root], true)).then_some(root as u32));
            while let Some(&inner) = order.get(next) {
                next += 1;
                for &outer in &self.links[inner as usize] {
                    if reached[outer as usize] == NONE {
                        reached[outer as usize] = inner;
                        for &other in around[outer as usize].iter().filter(|&&other| other != inner)
                        {
                            let is_new = !std::mem::replace(&mut listed[other as usize], true);
                            order.extend(is_new.then_some(other));
                            is_forest &= is_new;
                        }
                    }
                }
            }
        }
        (order, is_forest)
    }
}

/// Separators that give these clusters the running intersection property, the largest first. They
/// make a junction tree if there is one.
pub(crate) fn separators(
    clusters: &Lists,
    variables: usize,
    job: Job,
) -> Result<Vec<([usize; 2], Vec<u32>)>> {
    let mut candidates = Sets::new(clusters, variables).overlaps(job)?;
    let mut paths = Paths::new(clusters);
    candidates
        .iter_mut()
        .for_each(|(pair, shared)| shared.retain(|&variable| paths.join(*pair, variable)));
    Ok(candidates)
}
