"""BP on faces, regions and clusters, against enumeration, each other and the paper's grids."""

import itertools
import pickle
from contextlib import suppress

import loopfold as lf
import numpy as np
import pytest
from corpus import index, instance, needs_corpus
from truth import (
    Problem,
    Truth,
    assert_close,
    assert_log_close,
    lattice,
    random_problem,
    spin_glass,
)

pytestmark = pytest.mark.filterwarnings("ignore::loopfold.ConvergenceWarning")
TIGHT = {"tolerance": 1e-12}


def ask(problem, method):
    return lf.infer(
        problem.model(), problem.evidence, likelihoods=problem.likelihoods, method=method
    )


def assert_exact(found, problem, truth):
    assert_log_close(found.log_z, truth.log_z)
    for variable in range(len(problem.sizes)):
        assert_close(found[variable], truth.marginal([variable]))
    for at, (scope, *_) in enumerate(problem.factors):
        assert_close(found.factor_marginal(at), truth.marginal(scope))


def plaquettes(height, width):
    cells = np.arange(height * width).reshape(height, width)
    return [
        cells[y : y + 2, x : x + 2].ravel().tolist()
        for y in range(height - 1)
        for x in range(width - 1)
    ]


def on_edges(rng, edges, states, spread=1.0, zeros=0.0):
    sizes = rng.choice(states, np.max(edges) + 1).tolist()
    scopes = [[v] for v in range(len(sizes))] + np.asarray(edges).tolist()
    tables = [spread * rng.normal(size=[sizes[v] for v in scope]) for scope in scopes]
    tables = [np.where(rng.random(t.shape) < zeros, -np.inf, t) for t in tables]
    return Problem(sizes, [(scope, t, True) for scope, t in zip(scopes, tables, strict=True)])


@pytest.mark.parametrize("seed", range(150))
def test_one_region_or_a_large_join_graph_is_exact(seed):
    problem = random_problem(np.random.default_rng(seed))
    truth, everything = Truth(problem), [range(len(problem.sizes))]
    for method in lf.ClusterBP(), lf.ClusterBP(everything), lf.RegionBP(everything), "mini_bucket":
        if truth.log_z == -np.inf:
            with pytest.raises(lf.ImpossibleEvidenceError):
                ask(problem, method)
        else:
            found = ask(problem, method)
            assert found.exact
            assert_exact(found, problem, truth)


@pytest.mark.parametrize("seed", range(150))
def test_any_model_gets_distributions_that_keep_its_zeros_and_no_others(seed):
    rng = np.random.default_rng(seed)
    pairs = [pair for pair in itertools.combinations(range(7), 2) if rng.random() < 0.7]
    cold = on_edges(rng, pairs, [2, 2, 3], rng.choice([1, 10, 1000]), rng.choice([0, 0.15]))
    for problem in cold, random_problem(rng, most_arity=2):
        truth = Truth(problem)
        for method in "face_bp", lf.FaceBP(0), "region_bp", lf.ClusterBP(max_table_size=4):
            if truth.log_z == -np.inf:
                with suppress(lf.ImpossibleEvidenceError):
                    assert not ask(problem, method).exact
                continue
            found = ask(problem, method)
            assert np.isfinite(found.log_z)
            assert_close(found.marginals.sum(axis=1), 1)
            for at, (_, table, is_log) in enumerate(problem.factors):
                assert_close(found.factor_marginal(at).sum(), 1)
                assert not found.factor_marginal(at)[table == (-np.inf if is_log else 0)].any()


@pytest.mark.parametrize("spread", [1, 500])
def test_a_ladder_is_exact(spread):
    problem = on_edges(np.random.default_rng(0), lattice(2, 5), [2, 3], spread)
    for method in "face_bp", "region_bp", lf.ClusterBP(plaquettes(2, 5)):
        found = ask(problem, method)
        assert found.exact
        assert_exact(found, problem, Truth(problem))


@pytest.mark.parametrize(("states", "zeros"), [([2], 0), ([2, 3, 5], 0), ([3, 4], 0.1)])
def test_faces_and_plaquettes_reach_the_same_beliefs(states, zeros):
    problem = on_edges(np.random.default_rng(1), lattice(4, 5), states, 0.8, zeros)
    face, exact = ask(problem, lf.FaceBP(0, **TIGHT)), ask(problem, "exact")
    for regions in None, plaquettes(4, 5):
        region = ask(problem, lf.RegionBP(regions, **TIGHT))
        assert_close(face.marginals, region.marginals)
        assert_close(face.edge_marginals, region.edge_marginals)
        assert_log_close(face.log_z, region.log_z)
    assert 1e-9 < abs(face.marginals - exact.marginals).max() < 0.01


@pytest.mark.parametrize("states", [[2], [2, 3]])
def test_long_faces_match_written_out_regions(states):
    ring = np.arange(7)
    cap = np.c_[ring, np.roll(ring, 1)]
    prism = on_edges(np.random.default_rng(2), np.r_[cap, cap + 7, np.c_[ring, ring + 7]], states)
    sides, face = np.c_[cap, cap + 7].tolist(), ask(prism, lf.FaceBP(0, **TIGHT))
    # Either cap may be the outer face. Written out, its variables could interact in any way, but
    # at a fixed point they do so only along its edges.
    twins = [ask(prism, lf.RegionBP([*sides, v.tolist()], **TIGHT)) for v in (ring, ring + 7)]
    assert min(abs(face.marginals - twin.marginals).max() for twin in twins) < 1e-9


@pytest.mark.parametrize("states", [[2], [2, 3]])
def test_cut_vertices_and_bridges_match_written_out_regions(states):
    wheels = [[0, 1, 2, 3, 4], [5, 1, 6, 7, 8], [1, 9, 10, 11, 12], [13, 14, 15, 16, 17]]
    triangles = [[hub, rim[at - 1], rim[at]] for hub, *rim in wheels for at in range(4)]
    edges = [pair for hub, a, b in triangles for pair in ([hub, a], [a, b])] + [[7, 14]]
    problem = on_edges(np.random.default_rng(2), edges, states)
    face, twin = ask(problem, lf.FaceBP(0, **TIGHT)), ask(problem, lf.RegionBP(triangles, **TIGHT))
    assert_close(face.marginals, twin.marginals)
    assert_log_close(face.log_z, twin.log_z)


def test_clamping_all_but_a_cycle_is_exact():
    problem = on_edges(
        np.random.default_rng(3), list(itertools.combinations(range(5), 2)), [2, 3], 2
    )
    assert_exact(ask(problem, lf.FaceBP(5, **TIGHT)), problem, Truth(problem))


def test_components_are_clamped_apart():
    rng, edges = np.random.default_rng(4), lattice(4, 4)
    fields, couplings = rng.uniform(-1, 1, (2, 16)), rng.uniform(-2, 2, (2, 24))
    method = lf.FaceBP(**TIGHT)
    parts = [
        lf.infer(lf.ising(h, edges, j), method=method)
        for h, j in zip(fields, couplings, strict=True)
    ]
    both = lf.infer(
        lf.ising(fields.ravel(), np.r_[edges, edges + 16], couplings.ravel()), method=method
    )
    assert_close(both.marginals, np.concatenate([part.marginals for part in parts]))
    assert_log_close(both.log_z, parts[0].log_z + parts[1].log_z)


def test_threads_and_instruction_sets_change_nothing():
    for model, clamp in (spin_glass(100, 100), 0), (spin_glass(12, 12), None):
        method = lf.FaceBP(clamp, max_iterations=12)
        lf.set_num_threads(1)
        serial = lf.infer(model, method=method)
        lf.set_num_threads(3)
        for level in lf.simd_levels():
            lf.set_simd_level(level)
            assert np.array_equal(lf.infer(model, method=method).marginals, serial.marginals)


def test_face_bp_on_the_papers_grids(papers_grids):
    assert papers_grids("face_bp") < 5e-5


def test_a_dense_frustrated_model_converges_and_says_what_is_wrong():
    rng, edges = np.random.default_rng(0), list(itertools.combinations(range(20), 2))
    model = lf.ising(rng.uniform(-0.5, 0.5, 20), edges, rng.uniform(-1.5, 1.5, len(edges)))
    found = lf.infer(model, method="face_bp")
    assert found.converged
    assert "frustrated" in found.notes[0]
    exact, loopy = lf.infer(model).marginals, lf.infer(model, method="lbp").marginals
    assert abs(found.marginals - exact).mean() < abs(loopy - exact).mean()
    assert pickle.loads(pickle.dumps(found)).notes == found.notes


def test_face_bp_needs_a_pairwise_core():
    model = lf.Model([2] * 5)
    model.add_factors(list(itertools.combinations(range(5), 3)), np.ones((2, 2, 2)))
    with pytest.raises(lf.InvalidArgumentError, match="region_bp"):
        lf.infer(model, method="face_bp")


def test_the_bethe_graphs_give_loopy_bp():
    model, edges = spin_glass(4, 4), lattice(4, 4).tolist()
    loopy, nodes = lf.infer(model, method=lf.LoopyBP(**TIGHT)), [[v] for v in range(16)]
    ties = {(at, len(edges) + v): [v] for at, edge in enumerate(edges) for v in edge}
    numbers = [1] * len(edges) + (1 - np.bincount(np.ravel(edges))).tolist()
    for method in (
        lf.ClusterBP(edges, **TIGHT),
        lf.ClusterBP(edges + nodes, separators=ties, **TIGHT),
        lf.ClusterBP(edges + nodes, separators=list(ties), **TIGHT),
        lf.RegionBP([], **TIGHT),
        lf.RegionBP(edges + nodes, numbers, **TIGHT),
    ):
        found = lf.infer(model, method=method)
        assert not found.exact
        assert_close(found.marginals, loopy.marginals)
        assert_log_close(found.log_z, loopy.log_z)


def test_a_join_graph_of_single_factors_gives_loopy_bp():
    problem = on_edges(
        np.random.default_rng(5), list(itertools.combinations(range(6), 2)), [2, 3], 0.5
    )
    found, loopy = ask(problem, lf.ClusterBP(None, 1, **TIGHT)), ask(problem, lf.LoopyBP(**TIGHT))
    assert_close(found.marginals, loopy.marginals)
    assert_log_close(found.log_z, loopy.log_z)


def test_fractional_counting_numbers_give_tree_reweighted_bp():
    model, edges = spin_glass(3, 4), lattice(3, 4).tolist()
    numbers = [0.5] * len(edges) + (1 - 0.5 * np.bincount(np.ravel(edges))).tolist()
    found = lf.infer(model, method=lf.RegionBP(edges + [[v] for v in range(12)], numbers, **TIGHT))
    assert_close(found.marginals, lf.infer(model, method=lf.TreeReweighted(0.5, **TIGHT)).marginals)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lf.ClusterBP([["a", "b"], ["b", "c"]]), "family preservation at .c"),
        (
            lf.ClusterBP([list("abc"), list("ab")], separators=[(0, 1, "a")]),
            "property at .b.*no path",
        ),
        (
            lf.ClusterBP([list("abc"), ["a"], ["a"]], separators=[(0, 1), (1, 2), (0, 2)]),
            "at .a.*cycle",
        ),
        (lf.ClusterBP([list("abc"), ["a"]], separators=[(0, 1, "b")]), "b.*not in both"),
        (lf.ClusterBP([list("abc")], separators=[(0, 4)]), "two of the 1 clusters"),
        (lf.ClusterBP([list("aab")]), "a.* twice"),
        (lf.RegionBP([list("ab"), list("bc")], [1, 1]), "no region holds"),
        (lf.RegionBP([list("abc"), ["c"]], [1, 1]), "have .c. sum to 2"),
        (lf.RegionBP([list("ab"), list("bc"), list("ac")], [0.5] * 3), "both have .a"),
        (lf.RegionBP([list("abc")], [1, 1]), "one finite counting number"),
    ],
)
def test_a_bad_graph_is_refused_with_the_variable_at_fault(method, message):
    model = lf.Model(dict.fromkeys("abc", 2))
    model.add_factors([["a", "b"], ["b", "c"], ["a", "c"]], np.eye(2) + 1)
    with pytest.raises(lf.InvalidArgumentError, match=message):
        lf.infer(model, method=method)


@pytest.mark.parametrize("seed", range(30))
def test_the_closure_has_every_intersection(seed):
    rng = np.random.default_rng(seed)
    given = [rng.choice(9, rng.integers(1, 6), replace=False).tolist() for _ in range(8)]
    sets = {frozenset(each) for each in given} | {frozenset([v]) for v in range(9)}
    closed = {each for each in sets if not any(each < other for other in sets)}
    while more := {a & b for a in closed for b in closed} - closed - {frozenset()}:
        closed |= more
    graph = lf.region_graph(lf.Model([2] * 9), given)
    found = {frozenset(map(int, each)): number for each, number in zip(*graph, strict=True)}
    assert set(found) == closed
    assert all(sum(c for other, c in found.items() if each <= other) == 1 for each in closed)


def test_the_kikuchi_free_energy():
    problem = on_edges(np.random.default_rng(6), lattice(3, 3), [2, 3])
    problem.factors.append(
        ([4, 0, 1], np.random.default_rng(0).random([problem.sizes[v] for v in (4, 0, 1)]), False)
    )
    problem.likelihoods[2] = np.arange(problem.sizes[2]) + 1.0
    model, truth, given = problem.model(), Truth(problem), {"likelihoods": problem.likelihoods}
    found = pickle.loads(pickle.dumps(ask(problem, lf.RegionBP(**TIGHT))))
    assert_log_close(lf.kikuchi_free_energy(model, found, **given), found.log_z)
    # On a junction tree, the true marginals give the true log Z.
    regions = [[5, 4, 3, 2, 1, 0], [3, 4, 5, 6, 7, 8], [3, 4, 5]]
    tables = [truth.marginal(region) for region in regions]
    energy = lf.kikuchi_free_energy(
        model, tables, regions=regions, counting_numbers=[1, 1, -1], **given
    )
    assert_log_close(energy, truth.log_z)


@needs_corpus
def test_the_pairwise_corpus():
    ratios = []
    for row in index():
        if (
            row["max_arity"] != "2"
            or row["marginals"] == "none"
            or "ObjectDetection" in row["file"]
        ):
            continue
        model, evidence, expected = instance(row["file"])
        truth = np.concatenate(expected["marginals"])
        face, region, loopy = (
            lf.infer(model, evidence, method=m) for m in ("face_bp", "region_bp", "lbp")
        )
        assert face.converged
        assert region.converged
        assert abs(face.log_z - expected["log_z"]) < 3
        errors = [abs(np.concatenate(list(each.values())) - truth).mean() for each in (face, loopy)]
        ratios.append(max(errors[0], 1e-6) / max(errors[1], 1e-6))
    assert np.exp(np.log(ratios).mean()) < 0.1
    assert max(ratios) <= 1.01


@pytest.mark.parametrize("method", ["face_bp", "region_bp"])
def test_hubs_do_not_stall_a_run(method):
    rng, edges = np.random.default_rng(0), np.array(list(np.ndindex(4, 300))) + np.array([0, 4])
    model = lf.ising(rng.normal(size=304), edges, 0.01 * rng.normal(size=len(edges)))
    found = lf.infer(model, method=method)
    assert found.converged
    # Every cycle passes a hub, so none is a region.
    assert abs(found.marginals - lf.infer(model, method="lbp").marginals).max() < 1e-5


def test_a_slow_hub_is_not_called_converged():
    rng = np.random.default_rng(0)
    edges = np.r_[
        np.array(list(np.ndindex(4, 300))) + np.array([0, 4]), np.array(lattice(3, 3)) + 4
    ]
    model = lf.ising(rng.normal(size=304), edges, 0.01 * rng.normal(size=len(edges)))
    found, settled = (lf.infer(model, method=lf.FaceBP(tolerance=t)) for t in (1e-6, 1e-9))
    assert abs(found.marginals - settled.marginals).max() < 2e-5


@pytest.mark.parametrize("mask", [-1e15, -1e30, np.finfo(float).min])
@pytest.mark.parametrize(
    "method",
    [lf.FaceBP(), lf.RegionBP(), lf.ClusterBP(max_table_size=27), lf.MiniBucket(max_table_size=27)],
    ids=lambda method: method.name,
)
def test_a_large_mask_acts_as_a_zero(method, mask):
    rng, edges = np.random.default_rng(5), lattice(5, 5)
    unary, tables = rng.normal(size=(25, 3)), rng.normal(size=(len(edges), 3, 3)) / 2
    unary[::3, 0], tables[rng.random(tables.shape) < 0.1] = -np.inf, -np.inf
    hard = lf.infer(lf.pairwise(unary, edges, tables, log=True), method=method)
    masked = lf.pairwise(unary.clip(mask), edges, tables.clip(mask), log=True)
    soft = lf.infer(masked, method=method)
    assert_close(soft.marginals, hard.marginals)
    assert soft.log_z == pytest.approx(hard.log_z, abs=1e-9)
