"""Tables of cases: pandas, Polars and Arrow frames and integer arrays, as state positions."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from importlib import import_module
from numbers import Real
from typing import Any, Literal, TypeAlias
from unicodedata import normalize

import numpy as np

from . import _core
from ._arrays import Integers, integers
from .errors import InvalidArgumentError, UnknownStateError, UnknownVariableError

Errors: TypeAlias = Literal["raise", "mark"]
Cases: TypeAlias = tuple[Integers, list[int], bool]
BLANK, UNKNOWN = -1, -2


def folded(text: str) -> str:
    return normalize("NFKC", text).strip().casefold()


def number(value: object) -> float | None:
    try:
        # A comma is a decimal point, unless it could set off thousands.
        text = re.sub(r",(?!\d{3}\b)", ".", value) if isinstance(value, str) else value
        found = float(text) if isinstance(text, str | Real) else None
    except ValueError:
        return None
    return found if found is not None and np.isfinite(found) else None


class Matcher:
    """Finds names or labels: exactly, or else if just one has that number or spelling."""

    def __init__(self, labels: Iterable[str]) -> None:
        self._exact = {label: position for position, label in enumerate(labels)}
        self._loose: dict[str | float | None, int] = {}
        for label, position in self._exact.items():
            for key in {folded(label), number(label)} - {None}:
                self._loose[key] = UNKNOWN if key in self._loose else position

    def find(self, text: str) -> int:
        for known, key in (self._exact, text), (self._loose, folded(text)):
            if key in known:
                return known[key]
        return self._loose.get(number(text), UNKNOWN)

    def state(self, value: object) -> int:
        """The position for a cell. A number is a position only where no label is a number."""
        if isinstance(value, bool | np.bool_):
            found = self.find(str(value))
            return found if found != UNKNOWN else self.find(str(int(value)))
        if value is None or value != value:
            return BLANK
        found, amount = self.find(str(value)), number(value)
        if found != UNKNOWN or amount is None or isinstance(value, str):
            return BLANK if found == UNKNOWN and not str(value).strip() else found
        has_numbers = any(isinstance(key, float) for key in self._loose)
        is_position = not has_numbers and amount.is_integer() and 0 <= amount < len(self._exact)
        return int(amount) if is_position else UNKNOWN


def library_of(rows: Any) -> str | None:
    """The library of a frame, or None for an array."""
    homes = (kind.__module__.partition(".")[0] for kind in type(rows).__mro__)
    found = next((home for home in homes if home in ("pandas", "polars", "pyarrow")), None)
    if found is not None and len(getattr(rows, "shape", ())) != 2:
        raise TypeError(f"the rows must be a frame or an array, not {type(rows).__name__}")
    return found


def factorize(library: str, frame: Any, at: int) -> tuple[Any, list[Any]]:
    """A column as positions among its distinct values, with -1 for a null, and those values."""
    module = import_module(library)
    if library == "pandas":
        column = frame.iloc[:, at]
        if isinstance(column.dtype, module.CategoricalDtype):
            return column.array.codes, column.array.categories.tolist()
        codes, values = module.factorize(column)
        return codes, values.tolist()
    if library == "polars":
        column = frame.to_series(at)
        if column.dtype in (module.Categorical, module.Enum, module.Null):
            column = column.cast(module.String)
        values = column.drop_nulls().unique()
        codes = column.replace_strict(values, range(len(values)), default=-1, return_dtype=int)
        return codes.to_numpy(), values.to_list()
    column = frame.column(at)
    column = column.combine_chunks() if hasattr(column, "combine_chunks") else column
    column = column.dictionary_encode()
    return column.indices.cast("int64").fill_null(-1).to_numpy(), column.dictionary.to_pylist()


def categories(library: str, frame: Any, at: int) -> list[Any] | None:
    """The values that a column's type declares, in their order, if it does."""
    if library == "pandas":
        declared = getattr(frame.iloc[:, at].dtype, "categories", None)
    elif library == "polars":
        kind = frame.to_series(at).dtype
        declared = kind.categories if isinstance(kind, import_module(library).Enum) else None
    else:
        is_ordered = getattr(frame.column(at).type, "ordered", False)
        return factorize(library, frame, at)[1] if is_ordered else None
    return None if declared is None else list(declared)


def header(library: str, frame: Any) -> list[str]:
    return [str(name) for name in (frame.column_names if library == "pyarrow" else frame.columns)]


def names_of(columns: Iterable[str]) -> tuple[str, ...]:
    """One name, or several."""
    return (columns,) if isinstance(columns, str) else tuple(map(str, columns))


def match_columns(model: _core.Model, names: list[str], ignore: Iterable[str]) -> dict[int, int]:
    """The variable of each column that is not ignored."""
    skipped = set(names_of(ignore))
    matcher = Matcher(model.names(None))
    found = {at: matcher.find(name) for at, name in enumerate(names) if name not in skipped}
    loosely = set(map(folded, skipped))
    found = {at: v for at, v in found.items() if v != UNKNOWN or folded(names[at]) not in loosely}
    if unknown := [names[at] for at, variable in found.items() if variable == UNKNOWN]:
        raise UnknownVariableError(
            f"the column {unknown[0]!r} is no variable of the model; "
            f"if it is not meant to be, pass ignore={unknown[:8]!r}"
        )
    return found


def unknown_label(model: _core.Model, variable: int, value: object) -> str:
    labels = model.labels(variable)
    shown = ", ".join(map(repr, labels[:8])) + ", ..." * (len(labels) > 8)
    return f"column {model.names([variable])[0]!r}: {value!r} is not one of its states ({shown})"


def cases(model: _core.Model, rows: Any, errors: Errors, ignore: Iterable[str]) -> Cases:
    if errors not in ("raise", "mark"):
        raise InvalidArgumentError(f'errors must be "raise" or "mark", not {errors!r}')
    library = library_of(rows)
    if library is None:
        states = integers(rows, "an array of rows", InvalidArgumentError)
        if states.ndim != 2:
            raise InvalidArgumentError(f"the rows have shape {states.shape}, not (rows, variables)")
        return states, list(range(model.variable_count())), errors == "mark"
    columns = match_columns(model, header(library, rows), ignore)
    states = np.empty((len(columns), len(rows)), dtype=np.int64)
    for out, (at, variable) in zip(states, columns.items(), strict=True):
        codes, values = factorize(library, rows, at)
        found = [BLANK, *map(Matcher(model.labels(variable)).state, values)]
        if found == list(range(BLANK, len(values))):
            out[:] = codes
        else:
            np.take(found, np.add(codes, 1, dtype=np.intp), out=out, mode="clip")
        if errors == "raise" and UNKNOWN in found and (bad := np.flatnonzero(out == UNKNOWN)).size:
            cause = unknown_label(model, variable, values[codes[bad[0]]])
            raise UnknownStateError(f"row {bad[0]}, {cause}")
    return states.T, list(columns.values()), errors == "mark"


def labels_of(model: _core.Model, states: Integers) -> Any:
    """The labels of rows of states, as objects, with None for a blank."""
    counts = model.state_counts()
    if states.shape[-1:] != counts.shape:
        raise InvalidArgumentError(f"rows of shape {states.shape} lack one column a variable")
    if ((states < BLANK) | (states >= counts)).any():
        raise UnknownStateError("the rows hold a number that is neither a state's position nor -1")
    labels = np.empty(states.shape, dtype=object)
    for variable in range(len(counts)):
        known = np.array([*model.labels(variable), None], dtype=object)
        labels[..., variable] = known[states[..., variable]]
    return labels


def with_columns(library: str, frame: Any, columns: Mapping[str, Any]) -> Any:
    """A copy of a frame, with these columns of labels replaced or added."""
    module, names = import_module(library), header(library, frame)
    if library == "pandas":
        keys = dict(zip(names, frame.columns, strict=True))
        new = module.DataFrame({keys.get(k, k): v for k, v in columns.items()}, index=frame.index)
        whole = module.concat([frame.drop(columns=new.columns, errors="ignore"), new], axis=1)
        return whole[list(dict.fromkeys([*frame.columns, *new.columns]))]
    lists = {name: labels.tolist() for name, labels in columns.items()}
    if library == "polars":
        return frame.with_columns(module.DataFrame(lists))
    return module.table(dict(zip(names, frame.columns, strict=True)) | lists)
