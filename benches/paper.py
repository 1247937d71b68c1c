"""Reruns section 7 of the paper on recursive sum-product, prints its tables and draws its figures.

python -m benches.paper [FOLDER]    # by default docs/images
"""

from __future__ import annotations

import itertools
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import loopfold as lf
import matplotlib.pyplot as plt
import numpy as np

from .peers.harness import best_time, seconds
from .peers.models import lattice, partial_two_tree

STRENGTHS, TRIALS = np.arange(1, 21) / 5, 30
PANELS = list(itertools.product([0.05, 1.0], ["mixed", "attractive"]))
METHODS: dict[str, Any] = {
    "loopy BP": lf.LoopyBP(0.5, "parallel", tolerance=1e-6),
    "TRW": lf.TreeReweighted(None, 0.5, "parallel", tolerance=1e-6),
    "RSP subgraph": lf.RSP("subgraph"),
    "RSP cover": lf.RSP("cover"),
    "RSP faces": lf.RSP("faces", 5),
    "face BP": lf.FaceBP(),
    "bethe": lf.RSP("subgraph", node_marginals="bethe"),
    "trw": lf.RSP("subgraph", node_marginals="trw"),
}
COMPARED = [name for name in METHODS if name not in ("bethe", "trw")]


def on_a_gop_graph() -> None:
    rng = np.random.default_rng(0)
    edges = partial_two_tree(12, rng)
    print("| States | RSP | Junction tree | Loopy BP | TRW |\n" + "| --- " * 5 + "|")
    for states in (2, 8, 32, 128):
        tables = rng.normal(size=(len(edges), states, states)) * 2
        model = lf.pairwise(rng.normal(size=(12, states)), edges, tables, log=True)
        operands = [x for f in model.factors for x in (f.table, [int(name) for name in f.scope])]
        truth = np.array([np.einsum(*operands, [v], optimize=("greedy", 2**26)) for v in range(12)])
        cells = []
        # A given order turns the A/B stage off, which leaves a plain junction tree.
        for method in ("rsp", lf.Exact(order=lf.compile(model).order), "lbp", "trw"):
            error = abs(lf.infer(model, method=method).marginals - truth / truth[0].sum()).max()
            time = best_time(lambda model=model, method=method: lf.infer(model, method=method), 0.1)
            cells.append(f"{error:.0e} in {seconds(time)}")
        print(f"| {states} |", " | ".join(cells), "|")


def errors(setting: tuple[int, int]) -> Any:
    """For each method, the mean node error and the mean pair error over the trials."""
    (field, kind), strength = PANELS[setting[0]], STRENGTHS[setting[1]]
    rng, edges = np.random.default_rng(setting), lattice(10, 10)
    sums = np.zeros((len(METHODS), 2))
    for _ in range(TRIALS):
        couplings = rng.uniform(-strength * (kind == "mixed"), strength, len(edges))
        model = lf.ising(rng.uniform(-field, field, 100), edges, couplings)
        truth = lf.infer(model)
        for row, method in zip(sums, METHODS.values(), strict=True):
            found = lf.infer(model, method=method)
            row += [
                abs(found.marginals - truth.marginals).mean(),
                abs(found.edge_marginals - truth.edge_marginals).mean(),
            ]
    return sums / TRIALS


def figure(path: Path, table: Any, labels: dict[str, str], what: str) -> None:
    drawing, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
    for panel, axis in enumerate(axes.flat):
        for (name, label), marker in zip(labels.items(), "os^vD*", strict=False):
            values = table[panel, :, list(METHODS).index(name)]
            axis.plot(STRENGTHS, values, marker=marker, markersize=3, linewidth=1, label=label)
        axis.set_yscale("log" if "face BP" in labels else "linear")
        axis.set_title("{1} couplings, fields within ±{0:g}".format(*PANELS[panel]), fontsize=10)
    axes[0, 0].legend(fontsize=9)
    drawing.supxlabel("coupling strength d", fontsize=10)
    drawing.supylabel(f"mean error of {what} marginals", fontsize=10)
    drawing.savefig(path, dpi=80)


def draw_a_cover(path: Path) -> None:
    edges, target = lattice(7, 8), (27, 28)
    cover, places = (
        lf.graph.covering_graph(edges, target),
        np.c_[np.arange(56) % 8, np.arange(56) // 8],
    )
    drawing, axis = plt.subplots(figsize=(5, 4.3), layout="constrained")
    for original, ends in zip(edges, cover.edges, strict=True):
        line, copied = places[original].astype(float), ends != original
        line[copied] += 0.3 * (line[~copied][:1] - line[copied])
        is_target = tuple(original) == target
        colour = "tab:red" if is_target else "tab:orange" if copied.any() else "tab:blue"
        axis.plot(*line.T, color=colour, linewidth=4 if is_target else 1.5)
        axis.plot(*line[copied].T, "o", color=colour, markerfacecolor="white", markersize=5)
    axis.plot(*places.T, "o", color="black", markersize=6)
    axis.set_axis_off()
    drawing.savefig(path, dpi=80)


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", lf.ConvergenceWarning)
    workers = lf.num_threads()
    lf.set_num_threads(1)
    on_a_gop_graph()
    settings = itertools.product(range(len(PANELS)), range(len(STRENGTHS)))
    with ThreadPoolExecutor(workers) as pool:
        table = np.reshape(list(pool.map(errors, settings)), (4, len(STRENGTHS), len(METHODS), 2))
    plain = {name: name for name in COMPARED}
    rules = {"RSP subgraph": "average", "bethe": "bethe", "trw": "trw"}
    figure(folder / "pair_errors.png", table[..., 1], plain, "pair")
    figure(folder / "node_rules.png", table[..., 0], rules, "node")
    figure(folder / "node_errors.png", table[..., 0], plain, "node")
    draw_a_cover(folder / "cover.png")

    print("\n| Method | Nodes | Pairs |\n| --- | --- | --- |")
    for name, (nodes, pairs) in zip(METHODS, np.exp(np.log(table).mean(axis=(0, 1))), strict=True):
        print(f"| {name} | {nodes:.3g} | {pairs:.3g} |")
    print("\n| `subgraph` beats |", " | ".join(f"{kind}, f = {f:g}" for f, kind in PANELS), "|")
    print("| --- " * 5 + "|")
    for (rival, name), (column, what) in itertools.product(
        enumerate(COMPARED[:2]), enumerate(["nodes", "pairs"])
    ):
        wins = (table[:, :, 2, column] < table[:, :, rival, column]).sum(axis=1)
        print(f"| {name} on {what} |", " | ".join(map(str, wins)), "|")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "docs/images"))
