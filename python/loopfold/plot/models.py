"""A model, with each variable's marginal as bars on its node."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle
from numpy.typing import ArrayLike

from .. import _core
from .._arrays import Floats
from .._display import brief
from .._evidence import Evidence
from ..methods import Method
from ..model import Model, core_of
from ..queries import infer
from ..results import Beliefs
from . import _layout
from ._style import BLUE, INK, ORANGE, PALE, PLAIN, check_size, new_figure

# In inches: a node's width, and the height of each of its lines.
_WIDTH, _LINE = 1.5, 0.19
_MOST_BARS = 6


def model(
    model: Model,
    evidence: Evidence | Beliefs = None,
    *,
    method: Method = "auto",
    positions: Mapping[str, ArrayLike] | None = None,
) -> Figure:
    """The graph of a model, with the marginals given the evidence; or with those of a result.

    Variables that are certain are orange. `positions` puts each node at an (x, y) of your own.
    """
    core = core_of(model)
    check_size(count := core.variable_count())
    beliefs = evidence if isinstance(evidence, Beliefs) else infer(model, evidence, method=method)
    edges = np.unique(_core.Graph.of(core).edges(), axis=0)
    if model.is_bayes_net:
        families = [core.positions(factor.scope) for factor in model.factors]
        edges = np.array(
            [(parent, child) for *parents, child in families for parent in parents], dtype=int
        ).reshape(-1, 2)
    bars = [
        _bars(model.states(name), beliefs[name]) if name in beliefs else []
        for name in model.variables
    ]
    heights = _LINE * np.array([1.1 + len(own) for own in bars])
    if positions is not None:
        places = np.array([positions[name] for name in model.variables], dtype=float)
    elif (shape := core.grid_shape()) is not None:
        places = (
            np.column_stack([np.arange(count) % shape[1], -(np.arange(count) // shape[1])]) * 1.0
        )
    else:
        places = (_layout.layered if model.is_bayes_net else _layout.by_distance)(count, edges)
    places = _in_inches(places.reshape(count, 2), heights.max(initial=_LINE))

    margin = np.array([_WIDTH, heights.max(initial=_LINE)]) / 2 + 0.1
    low, high = places.min(axis=0, initial=0) - margin, places.max(axis=0, initial=0) + margin
    figure = new_figure(*(high - low))
    axis = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    figure.set_layout_engine("none")
    axis.set_axis_off()
    boxes = [
        _node(axis, *each) for each in zip(model.variables, bars, places, heights, strict=True)
    ]
    style: dict[str, Any] = {
        "arrowstyle": "-|>" if model.is_bayes_net else "-",
        "mutation_scale": 11,
        "color": INK,
        "lw": 0.9,
    }
    for u, v in edges.tolist():
        axis.add_patch(
            FancyArrowPatch(
                places[u], places[v], patchA=boxes[u], patchB=boxes[v], zorder=0, **style
            )
        )
    return figure


def _bars(labels: tuple[str, ...], marginal: Floats) -> list[tuple[str, float]]:
    """Of many states, the likeliest, and then the rest together."""
    if len(labels) <= _MOST_BARS:
        return list(zip(labels, marginal.tolist(), strict=True))
    top = np.sort(np.argsort(-marginal, kind="stable")[: _MOST_BARS - 1])
    rest = f"{len(labels) - len(top)} others", float(np.delete(marginal, top).sum())
    return [*((labels[state], float(marginal[state])) for state in top), rest]


def _in_inches(places: Floats, height: float) -> Floats:
    """Stretched until no two nodes touch, as far as that leaves the picture a sensible size."""
    gaps = abs(places[:, None] - places).max(axis=2, initial=0)
    least = max(gaps[gaps > 0].min(initial=np.inf), gaps.max(initial=0) / 40)
    return np.asarray((places - places[:1]) / least * [_WIDTH + 0.25, height + 0.4])


def _node(
    axis: Axes, name: str, bars: list[tuple[str, float]], place: Floats, height: float
) -> Rectangle:
    left, top = place[0] - _WIDTH / 2, place[1] + height / 2
    colour = ORANGE if any(share == 1 for _, share in bars) else BLUE
    box = Rectangle((left, top - height), _WIDTH, height, facecolor=PALE, edgecolor=INK, lw=0.8)
    axis.add_patch(box)
    text: dict[str, Any] = {"va": "center", "color": INK, "size": 8, **PLAIN}
    axis.text(place[0], top - 0.55 * _LINE, _cut(name, 19), ha="center", weight="bold", **text)
    for line, (label, share) in enumerate(bars):
        y = top - (line + 1.5) * _LINE
        axis.add_patch(
            Rectangle(
                (left + 0.04, y - 0.42 * _LINE),
                share * (_WIDTH - 0.08),
                0.84 * _LINE,
                color=colour,
                alpha=0.6,
                lw=0,
            )
        )
        axis.text(left + 0.07, y, _cut(label, 15), **text)
        axis.text(left + _WIDTH - 0.07, y, f"{share:.1%}", ha="right", **text)
    return box


def _cut(text: str, most: int) -> str:
    return brief(text if len(text) <= most else text[: most - 1] + "…")
