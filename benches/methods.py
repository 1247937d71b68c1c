"""Error against time for every approximate method, on the corpus and on the paper's grids.

python -m benches.methods [corpus] [auto] [grids]
"""

from __future__ import annotations

import itertools
import sys
import time
import warnings
from functools import cache
from typing import Any

import loopfold as lf
import matplotlib.pyplot as plt
import numpy as np

from .corpus import Instance, instances
from .peers.harness import seconds
from .peers.models import lattice

FLOOR = 1e-6
METHODS: dict[str, Any] = {
    "mean_field": "mean_field",
    "trw": "trw",
    "lbp": "lbp",
    "rsp": "rsp",
    "mini_bucket": "mini_bucket",
    "cluster_bp": "cluster_bp",
    "region_bp": "region_bp",
    "face_bp": "face_bp",
    "auto, 0.1 s": lf.Auto(0.1),
    "auto, 1 s": lf.Auto(1),
}


def timed(instance: Instance, method: Any) -> tuple[lf.Beliefs, float]:
    start = time.perf_counter()
    return lf.infer(instance.model, instance.evidence, method=method), time.perf_counter() - start


@cache
def solved() -> list[tuple[Instance, Any, float]]:
    """The instances with known marginals: those, padded, and the time of exact inference."""
    found = []
    for each in instances():
        if each.row["marginals"] not in ("none", "zero"):
            try:
                exact, spent = timed(each, "exact")
                found.append((each, exact.marginals, spent))
            except lf.TooLargeError:
                found.append((each, np.array(each.reference["marginals"]), np.inf))
    return found


def measure(instance: Instance, truth: Any, method: Any) -> tuple[float, float, lf.Beliefs]:
    found, spent = timed(instance, method)
    error = abs(found.marginals - truth).sum() / instance.model.state_counts.sum()
    return max(error, FLOOR), spent, found


def geometric_mean(values: Any) -> Any:
    return np.exp(np.log(values).mean(axis=0))


def corpus() -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.6), sharey=True, layout="constrained")
    for axis, pairwise in zip(axes, (True, False), strict=True):
        chosen = [each for each in solved() if (each[0].row["max_arity"] == "2") == pairwise]
        title = f"{len(chosen)} {'pairwise' if pairwise else 'other'} models"
        print(f"\n| {title} | Error | Worst | Time | Longest | Converged |\n" + "| --- " * 6 + "|")
        for at, (name, method) in enumerate(METHODS.items()):
            if pairwise or name not in ("trw", "rsp", "face_bp"):
                runs = [measure(instance, truth, method) for instance, truth, _ in chosen]
                points = np.array([run[:2] for run in runs])
                (error, spent), (worst, longest) = geometric_mean(points), points.max(axis=0)
                count = sum(run[2].converged for run in runs)
                cells = (
                    f"{error:.1e} | {worst:.2g} | {seconds(spent)} | {seconds(longest)} | {count}"
                )
                print(f"| {name} | {cells} |", flush=True)
                axis.scatter(points[:, 1], points[:, 0], s=8, color=f"C{at}", alpha=0.35, lw=0)
                axis.scatter(
                    spent, error, s=90, color=f"C{at}", edgecolor="black", label=name, zorder=3
                )
        axis.set(xscale="log", yscale="log", xlabel="seconds", title=title)
    axes[0].set_ylabel("mean error of the marginals")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig("docs/images/methods.png", dpi=90)


def auto() -> None:
    print("\n| Instance | Exact | `auto` | By | Its error | Loopy BP's |\n" + "| --- " * 6 + "|")
    for least in 1.0, 0.2:
        ratios = []
        for instance, truth, exact in (each for each in solved() if each[2] > least):
            error, spent, found = measure(instance, truth, lf.Auto(min(exact / 10, 10)))
            loopy = measure(instance, truth, "lbp")[0]
            ratios.append(error / loopy)
            if least == 1:
                cells = (
                    "refused" if exact == np.inf else seconds(exact),
                    seconds(spent),
                    found.method,
                )
                print(f"| {instance.name} |", " | ".join(cells), f"| {error:.1e} | {loopy:.1e} |")
        print(
            f"{len(ratios)} over {least} s: {geometric_mean(ratios):.2g}, worst {max(ratios):.2g}"
        )


def grids() -> None:
    rng, edges, errors, converged = np.random.default_rng(2027), lattice(10, 10), [], []
    for field, low, strength in itertools.product([0.05, 1], [-1, 0], [0.2, 0.6, 1, 2, 3, 4]):
        for _ in range(30):
            model = lf.ising(
                rng.uniform(-field, field, 100), edges, strength * rng.uniform(low, 1, 180)
            )
            found = lf.infer(model, method="face_bp")
            errors.append(abs(found.marginals - lf.infer(model).marginals).mean())
            converged.append(found.converged)
    means = np.reshape(errors, (24, 30)).mean(axis=1)
    print(
        f"\nface_bp: {geometric_mean(means):.1e}, at worst {means.max():.2g};",
        sum(converged),
        "of 720 converged",
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", lf.ConvergenceWarning)
    lf.set_num_threads(1)
    for part in sys.argv[1:] or ["corpus", "auto", "grids"]:
        {"corpus": corpus, "auto": auto, "grids": grids}[part]()
