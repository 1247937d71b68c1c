"""What learning returns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from .. import _core
from .._arrays import Floats, frozen
from ..model import Model


def split_tables(model: Model, entries: Floats) -> list[Floats]:
    """Tables that lie end to end, each with the shape of its factor."""
    shapes = [factor.shape for factor in model.factors]
    parts = np.split(frozen(entries), np.cumsum([prod(shape) for shape in shapes], dtype=int))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A fitted model, and how the fit went.

    model: it has the variables and the scopes of the model that was given.
    method: the learner that was used.
    log_likelihood: of all the data, by weight, without any prior or penalty; None if out of reach.
    exact: whether that is exact, and not the estimate of an approximate method.
    weight: the total weight of the rows.
    history: what the learner maximises, at the start and after each iteration.
    notes: what you should know of the result, in words.
    """

    model: Model
    method: str
    log_likelihood: float | None
    exact: bool
    weight: float
    history: Floats
    converged: bool
    notes: tuple[str, ...]

    @property
    def iterations(self) -> int:
        """How many iterations ran; 0 for counts."""
        return len(self.history) - 1

    @property
    def mean_log_likelihood(self) -> float | None:
        """The log-likelihood for each row."""
        return None if self.log_likelihood is None else self.log_likelihood / self.weight

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "not converged"
        lines = [
            f"Fit by {self.method}"
            + f", {ending} after {self.iterations} iterations" * (self.method != "counts")
        ]
        if self.log_likelihood is not None:
            label = "log-likelihood" if self.exact else "estimated log-likelihood"
            lines.append(f"{label} = {self.log_likelihood:.10g} on {self.weight:.10g} rows")
        return "\n  ".join([*lines, *self.notes])


class Statistics:
    """The counts of each factor's entries in some rows. Those of different rows add up with `+`."""

    def __init__(self, core: _core.Statistics) -> None:
        self._core = core

    @cached_property
    def counts(self) -> list[Floats]:
        """A table for each factor. A row with blanks adds its expected counts."""
        return split_tables(Model._wrap(self._core.model()), self._core.counts())

    @property
    def weight(self) -> float:
        """The total weight of the rows."""
        return self._core.totals()[0]

    @property
    def expected(self) -> bool:
        """Whether some row had a blank, so that the counts depend on the model's numbers."""
        return self._core.totals()[2]

    @property
    def log_weight(self) -> float:
        """The rows' log Z, summed by weight. For a Bayes net that is their log-likelihood."""
        return self._core.totals()[3]

    def __add__(self, other: Statistics) -> Statistics:
        if not isinstance(other, Statistics):
            return NotImplemented
        return Statistics(self._core.plus(other._core))

    def __radd__(self, other: int) -> Statistics:
        # `sum` starts from 0.
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __reduce__(self) -> tuple[object, ...]:
        return Statistics, (self._core,)

    def __repr__(self) -> str:
        return f"<{'Expected counts' if self.expected else 'Counts'} of {self.weight:.10g} rows>"


class Gradient(NamedTuple):
    """A log-likelihood, and its gradient by `Model.parameters` and by each factor's log table."""

    log_likelihood: float
    parameters: Floats
    tables: list[Floats]
