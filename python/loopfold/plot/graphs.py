"""A planar graph with its faces, beside what Operations A and B leave of it."""

from __future__ import annotations

from math import ceil, sqrt
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch

from .. import _core
from .._arrays import Floats
from .._display import brief
from ..graph._source import Source
from ._layout import uncrossed
from ._style import BLUE, INK, ORANGE, PLAIN, check_size, new_figure

_MOST_LABELS = 40


def embedding(graph: Any) -> Figure:
    """A planar model or graph without crossings and with its faces coloured; and beside it its
    core, in which the edges that Operation B made are orange.
    """
    source = Source(graph)
    check_size(count := len(source.names))
    edges = np.unique(np.sort(source.graph.edges(), axis=1), axis=0)
    simple = _core.Graph(count, edges.astype(np.uintp))
    places, inner = _drawing(simple.faces(), count)
    _, core, core_edges, _ = simple.reduction()
    figure = new_figure(10, 5.3)
    whole, reduced = figure.subplots(1, 2)
    colours = colormaps["Pastel1"](np.arange(len(inner)) % 8)
    whole.add_collection(PolyCollection([places[face] for face in inner], facecolors=colours))
    whole.add_collection(LineCollection(list(places[edges]), color=INK, lw=1.2))
    _nodes(whole, source, places, np.arange(count), "white")
    whole.set_title(f"{count} nodes, {len(edges)} edges, {len(inner)} inner faces")

    reduced.add_collection(LineCollection(list(places[edges]), color=INK, lw=1, alpha=0.15))
    reduced.scatter(*places.T, s=10, color="#cdd3d9", zorder=2)
    given = set(map(tuple, edges.tolist()))
    for u, v in np.sort(core_edges, axis=1).tolist():
        colour, bend = (INK, 0) if (u, v) in given else (ORANGE, 0.15)
        line = FancyArrowPatch(
            places[u],
            places[v],
            arrowstyle="-",
            connectionstyle=f"arc3,rad={bend}",
            shrinkA=0,
            shrinkB=0,
        )
        line.set(color=colour, linewidth=1.6)
        reduced.add_patch(line)
    _nodes(reduced, source, places, core, "#cfe5f6")
    reduced.set_title(
        f"Operations A and B leave {len(core)} nodes"
        if len(core)
        else "Operations A and B leave nothing: it is GOP"
    )
    low, high = places.min(axis=0, initial=-1) - 0.12, places.max(axis=0, initial=1) + 0.12
    for axis in whole, reduced:
        axis.set(aspect="equal", xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        axis.set_axis_off()
    return figure


def _drawing(faces: _core.Faces, count: int) -> tuple[Floats, list[list[int]]]:
    """The place of each node, with the components side by side; and the inner faces."""
    outer, places = faces.outer(), np.zeros((count, 2))
    walks = [faces.walk(at)[0] for at in range(len(outer))]
    around: list[list[int]] = [[] for _ in range(count)]
    for at, walk in enumerate(walks):
        for node in walk:
            around[node].append(at)
    columns = ceil(sqrt(outer.sum()))
    for turn, first in enumerate(np.flatnonzero(outer).tolist()):
        own = [first]
        for face in own:
            own += sorted({other for node in walks[face] for other in around[node]} - set(own))
        for node, place in uncrossed([walks[face] for face in own], 0).items():
            places[node] = place + 2.4 * np.array([turn % columns, -(turn // columns)])
    return places, [walk for walk, is_outer in zip(walks, outer, strict=True) if not is_outer]


def _nodes(axis: Axes, source: Source, places: Floats, nodes: Any, colour: str) -> None:
    if len(places) > _MOST_LABELS:
        axis.scatter(
            places[nodes, 0], places[nodes, 1], s=18, color=BLUE, edgecolor=INK, lw=0.6, zorder=3
        )
        return
    for node in nodes.tolist():
        box = {"boxstyle": "round,pad=0.3,rounding_size=0.7", "facecolor": colour, "edgecolor": INK}
        name, (x, y) = brief(str(source.names[node])), places[node]
        axis.text(x, y, name, ha="center", va="center", size=8, color=INK, bbox=box, **PLAIN)
