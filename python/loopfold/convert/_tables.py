"""Tables in the form that other libraries can hold."""

from __future__ import annotations

import numpy as np

from .._arrays import Floats
from ..errors import InvalidModelError
from ..model import Model

Merged = tuple[tuple[str, ...], Floats]


def weights(scope: tuple[str, ...], logs: Floats) -> Floats:
    """Plain weights, unless they would overflow or underflow."""
    with np.errstate(over="ignore", under="ignore"):
        table = np.exp(logs)
    if (np.isinf(table) | ((table < np.finfo(float).tiny) & (logs > -np.inf))).any():
        raise InvalidModelError(f"the weights on {scope} are out of the range of plain numbers")
    return np.asarray(table)


def merged(model: Model) -> list[Merged]:
    """One log table for each set of variables that has any factor, in the order of the first."""
    found: dict[frozenset[str], Merged] = {}
    for factor in model.factors:
        scope, earlier = found.get(frozenset(factor.scope), (factor.scope, np.zeros(())))
        own = factor.log_table.transpose([factor.scope.index(name) for name in scope])
        found[frozenset(scope)] = scope, earlier + own
    return list(found.values())


def plain_factors(model: Model) -> list[Merged]:
    """The same product as plain weights: no set of variables twice or empty, and none left out."""
    tables = merged(model)
    covered = {name for scope, _ in tables for name in scope}
    tables += [
        ((name,), np.zeros(len(model.states(name))))
        for name in model.variables
        if name not in covered
    ]
    constant = sum(float(logs) for scope, logs in tables if not scope)
    kept = [(scope, logs) for scope, logs in tables if scope]
    return [
        (scope, weights(scope, logs + (0 if at else constant)))
        for at, (scope, logs) in enumerate(kept)
    ]
