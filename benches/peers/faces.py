"""Face BP beside its targets. Its one peer, libDAI, has no package."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import partial

import loopfold as lf
import numpy as np

from .harness import Row, best_time
from .models import lattice


def _glass(side: int, seed: int) -> lf.Model:
    rng, edges = np.random.default_rng(seed), lattice(side, side)
    return lf.ising(rng.uniform(-1, 1, side * side), edges, rng.uniform(-2, 2, len(edges)))


def _sweep_time(side: int) -> float:
    """For one edge, without the set-up."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lf.ConvergenceWarning)
        methods = [lf.FaceBP(0, max_iterations=count, tolerance=0) for count in (10, 60)]
        few, many = (best_time(partial(lf.infer, _glass(side, 0), method=m)) for m in methods)
    return (many - few) / 50 / (2 * side * (side - 1))


def face_bp() -> Iterator[Row]:
    models = [_glass(10, seed) for seed in range(30)]
    time = best_time(lambda: [lf.infer(model, method="face_bp") for model in models]) / 30
    yield Row("Face BP, 10×10 Ising, d = 2", time, "the target", 0.01, "about 1×")
    yield Row(
        "– a sweep of 300×300, an edge", _sweep_time(300), "30×30:", _sweep_time(30), "about 1×"
    )


COMPARISONS = [face_bp]
