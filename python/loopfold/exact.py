"""One-off queries that only exact inference answers. `method` may be an `Exact` with limits.

`rows` is a pandas, Polars or Arrow frame of labels with nulls for blanks, or an integer array of
state positions with -1. A column that is no variable must be listed in `ignore`. A row that is
impossible or has an unknown label is an error, unless `errors` is "mark". A Dask frame gives a lazy
Dask frame or series.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ._arrays import Floats, Integers
from ._evidence import Evidence, Likelihoods
from ._frames import Errors
from .methods import Method, exact_options
from .model import Model, Scope, core_of
from .predictions import Predictions
from .results import Assignment
from .solver import Solver


def _solver(model: Model, method: Method) -> Solver:
    return Solver(core_of(model), exact_options(method))


def joint(
    model: Model,
    scope: Scope,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    method: Method = "exact",
) -> Floats:
    """The joint distribution of any variables given the evidence, with an axis for each."""
    return _solver(model, method).joint(scope, evidence, likelihoods=likelihoods)


def marginal_map(
    model: Model,
    scope: Scope,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    method: Method = "exact",
) -> Assignment:
    """The most probable joint state of some variables, with all others summed out."""
    return _solver(model, method).marginal_map(scope, evidence, likelihoods=likelihoods)


def sample(
    model: Model,
    n: int,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    seed: int | np.random.Generator | None = None,
    method: Method = "exact",
) -> Integers:
    """Independent, exact samples given the evidence, as state positions: (n, variables)."""
    return _solver(model, method).sample(n, evidence, likelihoods=likelihoods, seed=seed)


def predict(
    model: Model,
    rows: Any,
    targets: Scope | None = None,
    *,
    errors: Errors = "raise",
    ignore: Iterable[str] = (),
    method: Method = "exact",
) -> Predictions:
    """The posteriors of all variables, or of `targets`, in each row."""
    return _solver(model, method).predict(rows, targets, errors=errors, ignore=ignore)


def log_likelihood(
    model: Model,
    rows: Any,
    *,
    errors: Errors = "raise",
    ignore: Iterable[str] = (),
    method: Method = "exact",
) -> Floats:
    """The log probability of each row; -inf for an impossible one."""
    return _solver(model, method).log_likelihood(rows, errors=errors, ignore=ignore)


def impute(
    model: Model,
    rows: Any,
    *,
    errors: Errors = "raise",
    ignore: Iterable[str] = (),
    method: Method = "exact",
) -> Any:
    """A copy of the rows, each with its blanks filled by their most probable joint state.

    A frame comes back with a column of labels for every variable. A marked row keeps its blanks.
    """
    return _solver(model, method).impute(rows, errors=errors, ignore=ignore)
