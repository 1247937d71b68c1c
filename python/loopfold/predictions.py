"""The result of `predict`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import Floats
from ._display import SHOWN, brief, html
from ._evidence import Key
from ._optional import require
from .errors import UnknownVariableError

if TYPE_CHECKING:
    import pandas


class Predictions(Mapping[Key, Floats]):
    """Posteriors for many rows. `predictions[variable]` is shaped (rows, states).

    `probabilities` has them side by side, under the names in `columns`. `log_probability` has a
    value for each row: -inf if it is impossible, and NaN if it has an unknown label.
    """

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self, model: _core.Model, targets: list[int], found: tuple[Floats, Floats], index: Any
    ) -> None:
        self._model, self._index = model, index
        self.probabilities, self.log_probability = found
        ends = np.cumsum(model.state_counts()[targets]).tolist()
        self._spans = dict(zip(targets, map(slice, [0, *ends], ends), strict=True))

    def __getitem__(self, variable: Key) -> Floats:
        span = self._spans.get(self._model.variable(variable))
        if span is None:
            raise UnknownVariableError(f"{variable!r} is not among the targets of this query")
        return self.probabilities[:, span]

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.names(list(self._spans)))

    def __len__(self) -> int:
        return len(self._spans)

    @property
    def columns(self) -> list[str]:
        """The name of each column of `probabilities`, such as "P(rain=yes)"."""
        return [f"P({name}={label})" for name in self for label in self._model.labels(name)]

    @property
    def marked(self) -> NDArray[np.bool_]:
        """For each row, whether it was marked as bad. Such a row's probabilities are NaN."""
        return ~np.isfinite(self.log_probability)

    def to_frame(self) -> pandas.DataFrame:
        """A pandas frame of `columns` and `log_probability`, with a pandas input's index."""
        values = np.column_stack([self.probabilities, self.log_probability])
        names = [*self.columns, "log_probability"]
        frame = require("pandas", "pandas").DataFrame(values, self._index, names)
        return cast("pandas.DataFrame", frame)

    def __repr__(self) -> str:
        return f"<Predictions of {len(self):,} variables in {len(self.log_probability):,} rows>"

    def _repr_html_(self) -> str:
        labels = (
            brief(f"P({name}={label})") for name in self for label in self._model.labels(name)
        )
        rows = self.probabilities[:SHOWN, :SHOWN].tolist()
        return html(
            repr(self)[1:-1], list(islice(labels, SHOWN)), rows, len(self.probabilities) - SHOWN
        )
