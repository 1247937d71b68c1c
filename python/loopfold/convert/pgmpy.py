"""pgmpy's Bayes nets, Markov networks and factor graphs."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from .._optional import require
from ..errors import InvalidModelError
from ..model import Model, core_of
from ._tables import plain_factors


def from_pgmpy(source: Any) -> Model:
    """A `DiscreteBayesianNetwork`, `DiscreteMarkovNetwork` or `FactorGraph` with all its tables."""
    is_net = hasattr(source, "get_cpds")
    if not (is_net or hasattr(source, "get_factors")):
        raise TypeError(f"expected a model of pgmpy, not {type(source).__name__}")
    factors = source.get_cpds() if is_net else source.get_factors()
    if odd := [factor for factor in factors if not hasattr(factor, "state_names")]:
        raise InvalidModelError(f"a {type(odd[0]).__name__} is no table on discrete variables")
    # A child's own table gives the order of its states.
    states = {name: own for factor in reversed(factors) for name, own in factor.state_names.items()}
    states |= {cpd.variable: cpd.state_names[cpd.variable] for cpd in factors if is_net}
    has_table = {cpd.variable for cpd in factors} if is_net else states
    model = Model()
    for node in (node for node in source.nodes if not hasattr(node, "state_names")):
        if node not in has_table:
            raise InvalidModelError(
                f"{node!r} has no table; for a model that is yet to be fitted, use structure()"
            )
        model.add_variable(str(node), states[node])
    for factor in factors:
        table, scope = np.asarray(factor.values), [str(name) for name in factor.variables]
        for axis, name in enumerate(factor.variables):
            own = list(factor.state_names[name])
            if set(own) != set(states[name]):
                raise InvalidModelError(
                    f"{name!r} has the states {own} in one table and {states[name]} in another"
                )
            table = table.take([own.index(state) for state in states[name]], axis)
        if is_net:
            model.add_cpt(scope[0], scope[1:], np.moveaxis(table, 0, -1))
        else:
            model.add_factor(scope, table)
    return model


def to_pgmpy(model: Model) -> Any:
    """A `DiscreteBayesianNetwork`, or else a `DiscreteMarkovNetwork` with the same Z."""
    core, models = core_of(model), require("pgmpy.models", "pgmpy")
    tables = require("pgmpy.factors.discrete", "pgmpy")
    target = (
        models.DiscreteBayesianNetwork() if core.is_bayes_net() else models.DiscreteMarkovNetwork()
    )
    target.add_nodes_from(model.variables)
    if not core.is_bayes_net():
        for scope, table in plain_factors(model):
            target.add_edges_from(list(combinations(scope, 2)))
            states = {name: core.labels(name) for name in scope}
            target.add_factors(tables.DiscreteFactor(list(scope), table.shape, table, states))
        return target
    for factor in model.factors:
        (*parents, child), (*counts, count) = factor.scope, factor.shape
        target.add_edges_from([(parent, child) for parent in parents])
        columns, states = (
            factor.table.reshape(-1, count).T.copy(),
            {name: core.labels(name) for name in factor.scope},
        )
        target.add_cpds(
            tables.TabularCPD(child, count, columns, parents or None, counts or None, states)
        )
    return target
