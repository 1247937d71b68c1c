"""Dask data frames: each partition is a pandas frame, and is treated as one."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from . import _core
from ._optional import require
from .errors import LoopfoldError

# How many statistics one task adds up.
_FAN_IN = 8


def is_frame(rows: Any) -> bool:
    return type(rows).__module__.startswith("dask") and hasattr(rows, "map_partitions")


def map_frame(work: Callable[[Any], Any], rows: Any) -> Any:
    """The lazy frame or series of what `work` gives for each partition."""
    return rows.map_partitions(_each, work, meta=work(rows._meta))


def _each(part: Any, work: Callable[[Any], Any], partition_info: Any = None) -> Any:
    try:
        return work(part)
    except LoopfoldError as error:
        raise type(error)(f"partition {partition_info['number']}, {error}") from None


def total(gather: Callable[[Any], _core.Statistics], rows: Any) -> _core.Statistics:
    """The sum of the statistics of all partitions. The workers add them up, in a fixed order."""
    delayed = require("dask", "dask").delayed
    work = delayed(gather, traverse=False)
    parts = [
        delayed(_each)(part, work, {"number": at}) for at, part in enumerate(rows.to_delayed())
    ]
    while len(parts) > 1:
        parts = [delayed(_sum)(parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    found: _core.Statistics = parts[0].compute()
    return found


def _sum(parts: list[_core.Statistics]) -> _core.Statistics:
    return reduce(_core.Statistics.plus, parts)
