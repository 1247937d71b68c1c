"""pyAgrum's Bayes nets and Markov random fields. Its arrays have their first variable last."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._arrays import Floats
from .._optional import require
from ..model import Model, core_of
from ._tables import plain_factors


def from_pyagrum(source: Any) -> Model:
    """A `BayesNet` or a `MarkovRandomField`."""
    gum = require("pyagrum", "pyagrum")
    if not isinstance(source, gum.BayesNet | gum.MarkovRandomField):
        raise TypeError(f"expected a BayesNet or a MarkovRandomField, not {type(source).__name__}")
    variables = [source.variable(node) for node in sorted(source.nodes())]
    model = Model({variable.name(): variable.labels() for variable in variables})
    if isinstance(source, gum.BayesNet):
        for tensor in (source.cpt(variable.name()) for variable in variables):
            child, *parents = tensor.names
            model.add_cpt(child, parents, np.moveaxis(tensor.toarray().T, 0, -1))
    else:
        for tensor in map(source.factor, sorted(source.factors(), key=sorted)):
            model.add_factor(tensor.names, tensor.toarray().T)
    return model


def to_pyagrum(model: Model) -> Any:
    """A `BayesNet`, or else a `MarkovRandomField` with the same Z."""
    core, gum = core_of(model), require("pyagrum", "pyagrum")
    target = gum.BayesNet() if core.is_bayes_net() else gum.MarkovRandomField()
    for name in model.variables:
        target.add(gum.LabelizedVariable(name, name, core.labels(name)))
    if core.is_bayes_net():
        for factor in model.factors:
            for parent in factor.scope[:-1]:
                target.addArc(parent, factor.scope[-1])
            _fill(target.cpt(factor.scope[-1]), factor.scope, factor.table)
        return target
    target.beginTopologyTransformation()
    for scope, table in plain_factors(model):
        _fill(target.addFactor(list(scope)), scope, table)
    target.endTopologyTransformation()
    return target


def _fill(tensor: Any, scope: tuple[str, ...], table: Floats) -> None:
    tensor.fillWith(
        table.transpose([scope.index(name) for name in tensor.names]).ravel("F").tolist()
    )
