//! Chooses the variables to condition on: strongly coupled ones that are still uncertain.

use super::layout::Component;

/// A variable's states are split into at most this many sets, and by default so are all runs.
const WAYS: usize = 4;
const MOST_RUNS: usize = 4096;

/// For each run, the states that it rules out. The runs cover every assignment once.
///
/// `count` variables are split, or by default as many as make [`WAYS`] runs.
pub(super) fn branches(
    component: &Component,
    beliefs: &[f64],
    count: Option<usize>,
) -> Vec<Vec<usize>> {
    let nodes = component.graph.node_count();
    let doubt = |node: usize| {
        1.0 - beliefs[component.states(node)].iter().map(|belief| belief * belief).sum::<f64>()
    };
    let doubts: Vec<f64> = (0..nodes).map(|node| doubt(node).max(0.0) + 1e-12).collect();
    let (mut taken, mut runs) = (vec![false; nodes], vec![Vec::new()]);
    for _ in 0..count.unwrap_or(WAYS).min(nodes) {
        let mut scores = vec![0.0; nodes];
        for ([u, v], strength) in component
            .graph
            .edges()
            .zip(&component.strengths)
            .filter(|([u, v], _)| !taken[*u] && !taken[*v])
        {
            [u, v].into_iter().for_each(|end| scores[end] += strength * doubts[u] * doubts[v]);
        }
        let node = crate::table::weight::argmax(&scores);
        let room = if count.is_some() { MOST_RUNS } else { WAYS } / runs.len();
        if room < 2 || scores[node] == 0.0 {
            break;
        }
        taken[node] = true;
        // The likeliest states stand alone, and the last set has all the others.
        let mut states = Vec::from_iter(component.states(node));
        states.sort_by(|&a, &b| beliefs[b].total_cmp(&beliefs[a]));
        let ways = states.len().min(WAYS).min(room);
        let outside = |way: usize| {
            (0..states.len())
                .filter(move |&rank| rank.min(ways - 1) != way)
                .map(|rank| states[rank])
        };
        runs = runs
            .iter()
            .flat_map(|earlier| {
                (0..ways).map(|way| earlier.iter().copied().chain(outside(way)).collect())
            })
            .collect();
    }
    runs
}
