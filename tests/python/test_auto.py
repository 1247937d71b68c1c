"""Mini-bucket bounds, and `auto`."""

import itertools

import loopfold as lf
import numpy as np
import pytest
from corpus import index, instance
from truth import Truth, assert_close, assert_log_close, random_net, random_problem, spin_glass

pytestmark = pytest.mark.filterwarnings("ignore::loopfold.ConvergenceWarning")


def dense_problem(rng):
    """A problem whose core is not empty."""
    while True:
        problem = random_problem(rng)
        if len(problem.factors) > 12 and len(problem.sizes) > 5:
            return problem


@pytest.mark.parametrize("seed", range(200))
def test_mini_bucket_bounds_hold(seed):
    rng = np.random.default_rng(seed)
    problem = dense_problem(rng)
    model, truth = problem.model(), Truth(problem)
    if truth.log_z == -np.inf:
        return
    method = lf.MiniBucket(int(rng.choice([1, 8, 30])), max_iterations=int(rng.choice([1, 2, 30])))
    given = {"evidence": problem.evidence, "likelihoods": problem.likelihoods, "method": method}
    found, best = lf.infer(model, **given), lf.map(model, **given)
    slack = 1e-9 * max(1, abs(truth.log_z))
    assert found.log_z == found.log_z_bounds[1] >= truth.log_z - slack
    assert_close(found.marginals.sum(axis=1), 1)
    assert_log_close(best.log_score, truth.log_joint[tuple(best.states)])
    assert -np.inf < best.log_score <= truth.best + slack
    assert best.upper_bound >= truth.best - slack
    assert not best.optimal or best.log_score >= truth.best - slack


def test_matching_and_larger_tables_tighten_the_bound():
    model = spin_glass(10, 10, coupling=2)
    methods = lf.MiniBucket(8, max_iterations=1), lf.MiniBucket(8), lf.MiniBucket(256), "exact"
    bounds = [lf.log_z(model, method=method) for method in methods]
    assert np.all(np.diff(bounds) < -0.5)
    assert lf.map(model, method=lf.MiniBucket(2**14)).optimal


def test_the_beliefs_of_mini_buckets_are_the_gradient_of_their_bound():
    rng, edges = np.random.default_rng(0), list(itertools.combinations(range(6), 2))
    fields, couplings = rng.normal(size=6), rng.normal(size=15)
    method = lf.MiniBucket(8, tolerance=0, max_iterations=300)
    step = 1e-5 * (np.arange(6) == 2)
    low, mid, high = (
        lf.infer(lf.ising(fields + k * step, edges, couplings), method=method) for k in (-1, 0, 1)
    )
    assert not mid.exact
    assert_close((high.log_z - low.log_z) / 2e-5, mid[2] @ [-1, 1], 1e-6)


def test_auto_is_exact_where_that_fits():
    net = random_net(np.random.default_rng(1))
    for model in net.model(), spin_glass(8, 8):
        found, exact = lf.infer(model, method="auto"), lf.infer(model)
        assert (found.method, found.exact) == ("exact", True)
        assert_close(found.marginals, exact.marginals)
        assert_close(found.factor_marginal(1), exact.factor_marginal(1))
        assert lf.map(model, method="auto").optimal


def wide_model(strength, arity=2, seed=0):
    """Exact inference takes about a second on it."""
    rng, model = np.random.default_rng(seed), lf.Model([2] * 26)
    scopes = np.array([rng.choice(26, arity, replace=False) for _ in range(1200 // arity**2)])
    scopes = np.array(list(itertools.combinations(range(26), 2))) if arity == 2 else scopes
    model.add_factors(scopes, strength * rng.normal(size=(len(scopes), *[2] * arity)), log=True)
    return model


@pytest.mark.parametrize(("strength", "arity"), [(0.4, 2), (2, 2), (500, 2), (1.5, 3)])
def test_auto_keeps_its_bounds_and_beats_loopy_bp(strength, arity):
    model = wide_model(strength, arity)
    exact, loopy = lf.infer(model), lf.infer(model, method="lbp")
    # So little memory rules exact inference out, however fast the machine is.
    found = lf.infer(model, method=lf.Auto(0.5, memory_limit=2e7))
    lower, upper = found.log_z_bounds
    slack = 1e-9 * abs(exact.log_z)
    assert -np.inf < lower - slack <= exact.log_z <= upper + slack < np.inf
    assert lower <= found.log_z <= upper
    errors = [
        abs(each.edge_marginals - exact.edge_marginals).sum()
        + abs(each.marginals - exact.marginals).sum()
        for each in (found, loopy)
    ]
    assert errors[0] <= errors[1] + 1e-6
    best, truth = lf.map(model, method=lf.Auto(0.3)), lf.map(model)
    assert best.log_score - slack <= truth.log_score <= best.upper_bound + slack


def test_with_no_time_it_still_answers():
    model = spin_glass(60, 60)
    with pytest.warns(lf.ConvergenceWarning, match="time_limit"):
        found = lf.infer(model, method=lf.Auto(1e-7))
    assert found.method == "lbp"
    assert_close(found.marginals.sum(axis=1), 1)
    assert np.isfinite(lf.map(model, method=lf.Auto(1e-7)).log_score)
    with pytest.raises(lf.InvalidArgumentError, match="time_limit"):
        lf.Auto(0)


def test_a_refusal_points_to_auto():
    with pytest.raises(lf.TooLargeError, match='method="auto"'):
        lf.infer(spin_glass(60, 60))


@pytest.mark.slow
@pytest.mark.parametrize(
    "row", [row for row in index() if row["log_z"] != "zero"], ids=lambda row: row["file"]
)
def test_auto_answers_the_whole_corpus(row):
    model, evidence, expected = instance(row["file"])
    found = lf.infer(model, evidence, method="auto")
    assert_close(found.marginals.sum(axis=1), 1)
    lower, upper = found.log_z_bounds
    assert lower <= found.log_z <= upper
    assert np.isfinite(found.log_z)
    if row["log_z"] in ("confirmed", "two_solvers", "one_solver"):
        assert lower - expected["tolerance"] <= expected["log_z"] <= upper + expected["tolerance"]
    assert np.isfinite(lf.map(model, evidence, method="auto").log_score)
