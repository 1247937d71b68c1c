"""networkx graphs, whose attributes hold the states and the tables."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np

from .._optional import require
from ..errors import InvalidModelError
from ..model import Model, States, core_of
from ._tables import merged


def from_networkx(graph: Any, states: States = 2) -> Model:
    """A Bayes net from a directed graph, and otherwise a Markov network. A node 7 is named "7".

    A node may have `states`. A node or an edge may have a `table` or a `log_table`, and is uniform
    without one. Its axes are those of its `scope`: by default an edge's ends as `graph.edges` gives
    them, or a node's predecessors and then itself.
    """
    if not hasattr(graph, "is_directed"):
        raise TypeError(f"expected a networkx graph, not {type(graph).__name__}")
    model, default = Model(), states if isinstance(states, int | np.integer) else list(states)
    for node, own in graph.nodes(data="states", default=default):
        model.add_variable(str(node), own)
    counts = dict(zip(model.variables, model.state_counts.tolist(), strict=True))

    def read(nodes: Any, given: Mapping[str, Any]) -> tuple[list[str], Any, bool]:
        scope = [str(node) for node in given.get("scope", nodes)]
        if sorted(scope) != sorted(map(str, nodes)):
            raise InvalidModelError(f"the scope {scope} does not have the nodes {list(nodes)}")
        table = given.get("log_table", given.get("table"))
        return (
            scope,
            np.ones([counts[name] for name in scope]) if table is None else table,
            "log_table" in given,
        )

    if graph.is_directed():
        for node, given in graph.nodes(data=True):
            scope, table, is_log = read([*graph.predecessors(node), node], given)
            table = (
                np.exp(table)
                if is_log
                else table
                if "table" in given
                else table / counts[scope[-1]]
            )
            model.add_cpt(scope[-1], scope[:-1], table)
        return model
    # What `to_networkx` could not put on nodes and edges is here, and then nothing is filled in.
    others = graph.graph.get("factors")
    parts = [([node], given) for node, given in graph.nodes(data=True)]
    for nodes, given in parts + [([u, v], given) for u, v, given in graph.edges(data=True)]:
        if others is None or given.keys() & {"table", "log_table"}:
            model.add_factor(*read(nodes, given))
    for given in others or ():
        model.add_factor(*read(given["scope"], given))
    return model


def to_networkx(model: Model) -> Any:
    """A `DiGraph` for a Bayes net, and otherwise a `Graph`, as `from_networkx` reads them.

    Factors on more than two variables join each two of them, and are in `graph.graph["factors"]`.
    """
    core, networkx = core_of(model), require("networkx", "networkx")
    graph = networkx.DiGraph() if core.is_bayes_net() else networkx.Graph(factors=[])
    graph.add_nodes_from((name, {"states": model.states(name)}) for name in model.variables)
    if core.is_bayes_net():
        for factor in model.factors:
            graph.add_node(factor.scope[-1], scope=factor.scope, table=factor.table)
            graph.add_edges_from((parent, factor.scope[-1]) for parent in factor.scope[:-1])
        return graph
    for scope, logs in merged(model):
        graph.add_edges_from(combinations(scope, 2))
        if len(scope) in (1, 2):
            holder = graph.nodes[scope[0]] if len(scope) == 1 else graph.edges[scope]
            holder.update(scope=scope, log_table=logs)
        else:
            graph.graph["factors"].append({"scope": scope, "log_table": logs})
    return graph
