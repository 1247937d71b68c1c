"""How iterations settled."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._display import brief
from ..errors import InvalidArgumentError
from ..learn import Fit
from ..results import Beliefs
from ._style import PLAIN, new_figure

Run = Beliefs | Fit


def convergence(runs: Run | Iterable[Run] | Mapping[str, Run]) -> Figure:
    """The residual of each iteration of some results of `infer`, or the objective of some fits.

    A mapping gives each its name in the legend.
    """
    given: Any = [runs] if isinstance(runs, Beliefs | Fit) else runs
    named = list(given.items()) if isinstance(given, Mapping) else [(r.method, r) for r in given]
    kinds = {type(run) for _, run in named}
    if kinds not in ({Beliefs}, {Fit}):
        raise InvalidArgumentError("give results of infer or results of fit, but not both")
    figure, lines = new_figure(6.5, 4), []
    axis = figure.subplots()
    for _, run in named:
        values = (
            run.history / run.weight if isinstance(run, Fit) else np.maximum(run.residuals, 1e-17)
        )
        turns = np.arange(len(values)) + isinstance(run, Beliefs)
        lines += axis.plot(turns, values, marker="." if len(values) < 60 else "")
    if kinds == {Fit}:
        axis.set(xlabel="iteration", ylabel="objective for each row")
    else:
        axis.set(xlabel="iteration", ylabel="residual", yscale="log")
    axis.xaxis.set_major_locator(MaxNLocator(integer=True))
    labels = [brief(str(name)) + " (not converged)" * (not run.converged) for name, run in named]
    for text in axis.legend(lines, labels).get_texts():
        text.set(**PLAIN)
    axis.grid(alpha=0.25)
    return figure
