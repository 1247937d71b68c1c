"""Two threads beside one."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator

import loopfold as lf
import numpy as np

from .harness import Row, best_time
from .models import lattice, partial_two_tree, random_tables


def _row(work: str, run: Callable[[], object]) -> Row:
    times = []
    for threads in (2, 1):
        lf.set_num_threads(threads)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", lf.ConvergenceWarning)
            times.append(best_time(run))
    return Row(f"{work}, two threads", times[0], "one thread", times[1], "1.6×")


def _ising(side: int) -> lf.Model:
    rng, edges = np.random.default_rng(0), lattice(side, side)
    return lf.ising(rng.uniform(-1, 1, side * side), edges, rng.uniform(-1, 1, len(edges)))


def two_threads() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    edges = partial_two_tree(300, rng)
    unary, tables = random_tables(300, edges, 128, rng)
    states, small, large = lf.pairwise(unary, edges, tables), _ising(23), _ising(300)
    potts = lf.grid(rng.random((200, 200, 16)), lf.Potts(1.0))
    flooding = lf.LoopyBP(0.5, "parallel", max_iterations=300, tolerance=0)
    yield _row("Exact, 23×23 Ising", lambda: lf.infer(small))
    yield _row("Exact, partial 2-tree, m = 128", lambda: lf.infer(states))
    yield _row("Parallel BP, 300×300 Ising", lambda: lf.infer(large, method=flooding))
    yield _row("Parallel BP, 200×200 Potts", lambda: lf.infer(potts, method=flooding))
    small, rows = _ising(6), rng.integers(-1, 2, (100_000, 36))
    yield _row("`predict`, 6×6 Ising", lambda: lf.predict(small, rows))
    yield _row("`sample`, 6×6 Ising", lambda: lf.sample(small, 200_000))
    yield _row("Expected counts, 6×6 Ising", lambda: lf.statistics(small, rows))
    rows = rng.integers(2, size=(1_000_000, 36))
    yield _row("Counts, 6×6 Ising", lambda: lf.statistics(small, rows))
    small = _ising(23)
    yield _row("RSP, 23×23 Ising", lambda: lf.infer(small, method="rsp"))
    yield _row("Face BP, 23×23 Ising", lambda: lf.infer(small, method="face_bp"))
    yield _row("Face BP, 300×300 Ising, unclamped", lambda: lf.infer(large, method=lf.FaceBP(0)))


COMPARISONS = [two_threads]
