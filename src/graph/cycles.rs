//! The cycles that serve as regions: the faces of a planar block, and short ones in any other.
//!
//! Each cycle has an edge that no earlier one has, so they are independent, and there are never
//! more of them than the graph has loops.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::{Blocks, EdgeIndex, Embedding, Graph, Lists, NONE};
use crate::runtime::{Job, Result};

/// The search around one edge looks at about this many others.
const MOST_SCANNED: usize = 4000;
/// A short cycle avoids nodes with more edges than this: regions that share one hardly converge.
const HUB: usize = 64;
/// The most candidates that an edge puts forward.
const CANDIDATES: usize = 8;

/// Cycles of up to `longest` edges, as darts, in a graph without parallel edges.
///
/// `closeness` has the log of each edge's correlation. Among equals, the closer cycle is taken.
pub(crate) fn cycles(graph: &Graph, closeness: &[f64], longest: usize, job: Job) -> Result<Lists> {
    let (mut all, mut local) = (Lists::default(), vec![NONE; graph.nodes]);
    for edges in Blocks::new(graph, job)?.edges().filter(|edges| edges.len() > 2) {
        let (block, _) = graph.part(edges, &mut local);
        let original = |&dart: &u32| 2 * edges[dart as usize / 2] + dart % 2;
        if let Some(embedding) = Embedding::new(&block, job)? {
            let faces = embedding.faces();
            let inner = faces
                .darts
                .iter()
                .zip(&faces.outer)
                .filter(|(darts, outer)| !**outer && darts.len() <= longest);
            inner.for_each(|(darts, _)| all.push(darts.iter().map(original)));
        } else {
            let closeness: Vec<f64> = edges.iter().map(|&edge| closeness[edge as usize]).collect();
            let candidates = shortest(&block, &closeness, longest, job)?;
            for cycle in choose(&candidates, &closeness, job)? {
                all.push(candidates[cycle].iter().map(original));
            }
        }
    }
    Ok(all)
}

/// For each edge, the closest few of the shortest cycles through it.
fn shortest(graph: &Graph, closeness: &[f64], longest: usize, job: Job) -> Result<Lists> {
    let (darts, mut index) = (graph.darts_by_tail(), EdgeIndex::with_capacity(graph.edges.len()));
    graph.edges.iter().for_each(|&[u, v]| _ = index.insert(u, v));
    // For each node: the search that reached it, in how many steps, by which dart, and how closely.
    let mut reached = vec![(NONE, 0, NONE, 0.0); graph.nodes];
    let (mut found, mut known) = (Lists::default(), FxHashSet::default());
    let (mut level, mut next, mut ends, mut cycle) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let is_hub = |node: u32| darts[node as usize].len() > HUB;
    for (edge, &[u, v]) in (0..).zip(&graph.edges) {
        job.check_at(edge as usize * 63)?;
        if is_hub(u) || is_hub(v) {
            continue;
        }
        let back = 2 * edge + u32::from(darts[u as usize].len() <= darts[v as usize].len());
        let (start, goal) = (graph.tail(back ^ 1), graph.tail(back));
        reached[start as usize] = (edge, 0, back, 0.0);
        reached[goal as usize] = (edge, 0, NONE, 0.0);
        level.clear();
        level.push(start);
        ends.clear();
        let (mut scanned, mut steps) = (0, 1);
        while ends.is_empty() && !level.is_empty() && steps + 2 <= longest && scanned < MOST_SCANNED
        {
            next.clear();
            for &node in &level {
                let so_far = reached[node as usize].3;
                for &dart in darts[node as usize].iter().take(MOST_SCANNED.saturating_sub(scanned))
                {
                    let (head, total) =
                        (graph.tail(dart ^ 1), so_far + closeness[dart as usize / 2]);
                    let seen = &mut reached[head as usize];
                    next.extend((seen.0 != edge && !is_hub(head)).then_some(head));
                    if seen.0 != edge || (seen.1 == steps && total > seen.3) {
                        *seen = (edge, steps, dart, total);
                    }
                }
                scanned += darts[node as usize].len();
            }
            ends.extend(next.iter().filter_map(|&node| {
                let last = index.get(node, goal)?;
                let dart = 2 * last + u32::from(graph.tail(2 * last) != node);
                Some((reached[node as usize].3 + closeness[last as usize], dart))
            }));
            std::mem::swap(&mut level, &mut next);
            steps += 1;
        }
        ends.sort_by(|a, b| b.0.total_cmp(&a.0));
        for &(_, last) in ends.iter().take(CANDIDATES) {
            let earlier =
                |&dart: &u32| (dart != back).then(|| reached[graph.tail(dart) as usize].2);
            cycle.clear();
            cycle.extend(std::iter::successors(Some(last), earlier));
            let mut edges: Vec<u32> = cycle.iter().map(|dart| dart / 2).collect();
            edges.sort_unstable();
            if known.insert(edges) {
                found.push(cycle.iter().rev().copied());
            }
        }
    }
    Ok(found)
}

/// Takes cycles for as long as one has an uncovered edge: short ones first, then those that cover
/// the fewest new edges, then the closest.
fn choose(candidates: &Lists, closeness: &[f64], job: Job) -> Result<Vec<usize>> {
    let edges = |cycle: usize| candidates[cycle].iter().map(|&dart| dart as usize / 2);
    let pairs = (0..candidates.len())
        .flat_map(|cycle| edges(cycle).map(move |edge| (edge as u32, cycle as u32)));
    let through = Lists::grouped(closeness.len(), pairs);
    let mut uncovered: Vec<usize> = candidates.iter().map(<[u32]>::len).collect();
    let rank = |cycle: usize, uncovered: usize| {
        let distance: f64 = edges(cycle).map(|edge| -closeness[edge]).sum();
        Reverse((candidates[cycle].len(), uncovered, distance.abs().to_bits(), cycle))
    };
    let mut queue: BinaryHeap<_> =
        (0..candidates.len()).map(|cycle| rank(cycle, uncovered[cycle])).collect();
    let (mut covered, mut chosen) = (vec![false; closeness.len()], Vec::new());
    while let Some(Reverse((.., cycle))) = queue.pop() {
        job.check_at(queue.len())?;
        if uncovered[cycle] == 0 {
            continue;
        }
        chosen.push(cycle);
        for edge in edges(cycle).filter(|&edge| !std::mem::replace(&mut covered[edge], true)) {
            for other in through[edge].iter().map(|&other| other as usize) {
                uncovered[other] -= 1;
                queue.extend((uncovered[other] > 0).then(|| rank(other, uncovered[other])));
            }
        }
    }
    Ok(chosen)
}

/// The cycles, in their order, that leave no edge in more than `most`.
pub(crate) fn thinned(cycles: &Lists, edges: usize, most: u32) -> Lists {
    let (mut kept, mut uses) = (Lists::default(), vec![0; edges]);
    for darts in cycles.iter() {
        if darts.iter().all(|&dart| uses[dart as usize / 2] < most) {
            darts.iter().for_each(|&dart| uses[dart as usize / 2] += 1);
            kept.push(darts.iter().copied());
        }
    }
    kept
}
