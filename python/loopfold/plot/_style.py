"""What the pictures share."""

from __future__ import annotations

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from ..errors import TooLargeError

INK, BLUE, ORANGE, PALE = "#33404d", "#4c9bd9", "#f0a23c", "#f1f4f7"
# Users' text is never read as mathematics or as TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MOST_NODES = 400


def new_figure(width: float, height: float) -> Figure:
    return plt.figure(figsize=(width, height), layout="constrained")


def check_size(nodes: int) -> None:
    if nodes > MOST_NODES:
        raise TooLargeError(f"a picture shows up to {MOST_NODES} nodes, not {nodes:,}")
