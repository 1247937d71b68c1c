"""Draws a Bayes net with its posteriors, a planar graph with its core, and convergence."""

from pathlib import Path

import loopfold as lf
import numpy as np

garden = lf.read(Path(__file__).with_name("garden.bif"))
lf.plot.model(garden, {"grass": "wet"}).savefig("posteriors.png", dpi=110)

rim = [(v, (v + 1) % 10) for v in range(10)]
inside = [
    (0, 10),
    (3, 11),
    (6, 12),
    (10, 11),
    (11, 13),
    (13, 12),
    (12, 10),
    (7, 9),
    (4, 14),
    (14, 5),
    (1, 15),
]
lf.plot.embedding(rim + inside).savefig("embedding.png", dpi=80)

rng = np.random.default_rng(0)
grid = lf.grid(rng.normal(size=(12, 12, 2)), rng.normal(size=(264, 2, 2)), log=True)
runs = [lf.infer(grid, method=name) for name in ("lbp", "trw", "mean_field", "face_bp")]
lf.plot.convergence(runs).savefig("convergence.png", dpi=90)
print("sweeps of face BP:", runs[-1].iterations)
