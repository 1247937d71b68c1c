"""Fitting, beside pyAgrum and beside SciPy on a transfer matrix."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import loopfold as lf
import numpy as np
import pandas as pd
import pyagrum as gum
from scipy.optimize import minimize

from .exact import unzipped
from .harness import Row, best_time
from .models import lattice


def _learner(model: lf.Model, net: Any, rows: Any, folder: str) -> Any:
    """It has read the rows already."""
    frame = pd.DataFrame(model.decode(rows), columns=model.variables)
    frame.to_csv(f"{folder}/rows.csv", index=False, na_rep="?")
    learner = gum.BNLearner(f"{folder}/rows.csv", net, ["?"])
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(1)
    return learner


def _em_iteration(model: lf.Model, rows: Any) -> float:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.ConvergenceWarning)
        few, many = (
            best_time(lambda n=n: lf.fit(model, rows, max_iterations=n, tolerance=0))
            for n in (1, 6)
        )
    return (many - few) / 5 / len(rows)


def bayes_net_learning() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = unzipped("alarm", folder)
        model, net = lf.read(path), gum.loadBN(path)
        rows = lf.sample(model, 1_000_000, seed=0)
        learner = _learner(model, net, rows, folder)
        theirs = learner.learnParameters(net.dag())
        for factor in lf.fit(model, rows, prior=1).model.factors:
            table = theirs.cpt(factor.scope[-1]).reorganize(list(reversed(factor.scope)))
            assert abs(table.toarray() - factor.table).max() < 1e-9
        peer = best_time(lambda: learner.learnParameters(net.dag()))
        yield Row(
            "Counts, alarm, 1e6 rows",
            best_time(lambda: lf.fit(model, rows, prior=1)),
            "pyAgrum",
            peer,
            "10×",
        )
        columns = {
            v: pd.Categorical.from_codes(rows[:, at], model.states(v))
            for at, v in enumerate(model.variables)
        }
        frame = pd.DataFrame(columns)
        yield Row(
            "– from a frame of categories",
            best_time(lambda: lf.fit(model, frame)),
            "pyAgrum",
            peer,
            "2×",
        )

        rows = np.where(np.random.default_rng(0).random((100_000, 37)) < 0.2, -1, rows[:100_000])
        learner, times = _learner(model, net, rows[:300], folder), []
        for iterations in 1, 3:
            learner.useEM(1e-30)
            learner.EMsetMaxIter(iterations)
            times.append(best_time(lambda: learner.learnParameters(net.dag())))
            assert learner.EMnbrIterations() == iterations
        peer = (times[1] - times[0]) / 2 / 300
        yield Row(
            "An EM iteration, alarm, 20% blank, a row",
            _em_iteration(model, rows),
            "pyAgrum",
            peer,
            "2,000×",
        )


def _transfer_fit(spins: Any, side: int) -> float:
    """The best mean log-likelihood of an Ising grid, with the gradient by forward-backward."""
    row_states = np.array(list(np.ndindex(*[2] * side))) * 2.0 - 1
    pairs, grid = row_states[:, 1:] * row_states[:, :-1], spins.reshape(-1, side, side)
    moments = grid, grid[:, :, 1:] * grid[:, :, :-1], grid[:, 1:] * grid[:, :-1]
    target = np.concatenate([each.mean(axis=0).ravel() for each in moments])

    def loss(parameters: Any) -> tuple[float, Any]:
        fields, across, down = np.split(parameters, [side**2, side**2 + side * (side - 1)])
        weights = np.exp(
            fields.reshape(side, side) @ row_states.T + across.reshape(side, -1) @ pairs.T
        )
        links = [np.exp((row_states * own) @ row_states.T) for own in down.reshape(-1, side)]
        forward, backward = [weights[0]], [np.ones(2**side)]
        for row in range(1, side):
            forward.append(forward[-1] @ links[row - 1] * weights[row])
            backward.insert(0, links[-row] @ (backward[0] * weights[-row]))
        total = forward[-1].sum()
        rows = np.multiply(forward, backward) / total
        between = [
            (
                forward[row][:, None]
                * row_states
                * (links[row] @ ((weights[row + 1] * backward[row + 1])[:, None] * row_states))
            ).sum(0)
            / total
            for row in range(side - 1)
        ]
        expected = np.concatenate([(rows @ row_states).ravel(), (rows @ pairs).ravel(), *between])
        return np.log(total) - parameters @ target, expected - target

    options = {"gtol": 1e-6, "ftol": 0}
    return -float(
        minimize(loss, np.zeros(len(target)), jac=True, method="L-BFGS-B", options=options).fun
    )


def markov_learning() -> Iterator[Row]:
    rng, edges = np.random.default_rng(0), lattice(8, 8)
    truth = lf.ising(rng.uniform(-0.5, 0.5, 64), edges, rng.uniform(-1, 1, len(edges)))
    rows = lf.sample(truth, 10_000, seed=0)
    peer, best = (
        best_time(lambda: _transfer_fit(rows * 2.0 - 1, 8)),
        _transfer_fit(rows * 2.0 - 1, 8),
    )
    tables = lf.structure(rows, edges=edges)
    for work, model, method in [
        ("8×8 binary Markov net, 1e4 rows, L-BFGS", tables, "lbfgs"),
        ("– as an Ising model", truth, "lbfgs"),
        ("– by IPF", tables, "ipf"),
    ]:
        assert abs(lf.fit(model, rows, method).mean_log_likelihood - best) < 1e-8
        ours = best_time(lambda model=model, method=method: lf.fit(model, rows, method))
        yield Row(work, ours, "SciPy", peer, "3×")


COMPARISONS = [bayes_net_learning, markov_learning]
