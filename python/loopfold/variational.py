"""Free energies of given beliefs, region graphs, and the pairwise form of a factor graph.

Free energies have the sign of log Z, which they bound or approximate.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from numpy.typing import ArrayLike

from ._arrays import Floats, floats
from ._evidence import Evidence, Key, Likelihoods, given
from .errors import InvalidArgumentError
from .methods import RegionBP
from .model import Model, core_of
from .results import Beliefs


def _rows(model: Model, beliefs: Beliefs | Iterable[ArrayLike]) -> list[Floats]:
    """One marginal for each variable, without any zero padding."""
    rows = beliefs.values() if isinstance(beliefs, Beliefs) else beliefs
    arrays = [floats(row, "a marginal", "m,") for row in rows]
    if len(arrays) != len(model.state_counts):
        return arrays
    return [
        row if row[m:].any() else row[:m] for row, m in zip(arrays, model.state_counts, strict=True)
    ]


def energy_functional(
    model: Model,
    beliefs: Beliefs | Iterable[ArrayLike],
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
) -> float:
    """Σ E[ln φ] + H under the product of the marginals: a lower bound on log Z.

    `beliefs` is a result, or a marginal for each variable.
    """
    core = core_of(model)
    return core.free_energy(given(core, evidence, likelihoods), _rows(model, beliefs), None)


def bethe_free_energy(
    model: Model,
    beliefs: Beliefs | Iterable[ArrayLike],
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    factor_marginals: Iterable[ArrayLike] | None = None,
) -> float:
    """Σ E[ln φ] + Σ H(factor) − Σ (degree − 1) H(variable). BP's fixed points make it stationary.

    `beliefs` is a result; or a marginal for each variable, with `factor_marginals` for each factor.
    """
    if factor_marginals is None:
        if not isinstance(beliefs, Beliefs):
            raise InvalidArgumentError("the Bethe free energy needs factor_marginals too")
        factor_marginals = map(beliefs.factor_marginal, range(len(model.factors)))
    core, tables = (
        core_of(model),
        [floats(table, "a factor marginal") for table in factor_marginals],
    )
    return core.free_energy(given(core, evidence, likelihoods), _rows(model, beliefs), tables)


class RegionGraph(NamedTuple):
    """Regions as tuples of names, the outer ones first, and how many times each one counts."""

    regions: list[tuple[str, ...]]
    counting_numbers: list[float]


def region_graph(model: Model, regions: Iterable[Iterable[Key]] | None = None) -> RegionGraph:
    """The regions that `RegionBP(regions)` uses: those, the factors and all intersections."""
    scopes, numbers = core_of(model).region_graph(RegionBP(regions))
    return RegionGraph([tuple(model._core.names(scope)) for scope in scopes], numbers)


def kikuchi_free_energy(
    model: Model,
    beliefs: Beliefs | Iterable[ArrayLike],
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    regions: Iterable[Iterable[Key]] | None = None,
    counting_numbers: ArrayLike | None = None,
) -> float:
    """Σ E[ln φ] + Σ c H(region). The fixed points of `region_bp` make it stationary.

    `regions` and `counting_numbers` are as in `RegionBP`. `beliefs` is a result, or a table for
    each region: in the order given if there are counting numbers, else in that of `region_graph`.
    """
    core, options = core_of(model), RegionBP(regions, counting_numbers)
    scopes, numbers = core.region_graph(options)
    if options.regions is not None and options.counting_numbers is not None:
        scopes = [core.positions(scope) for scope in options.regions]
        numbers = floats(options.counting_numbers, "counting_numbers").tolist()
    tables = map(beliefs.belief, scopes) if isinstance(beliefs, Beliefs) else beliefs
    arrays = [floats(table, "a region's belief") for table in tables]
    return core.kikuchi_free_energy(given(core, evidence, likelihoods), scopes, numbers, arrays)


def to_pairwise(model: Model) -> Model:
    """A model with the same Z and marginals in which no factor has more than two variables.

    The original variables come first. Each larger factor becomes a variable, named "factor 7"
    after its position, with a state for each non-zero entry of its table.
    """
    return Model._wrap(core_of(model).to_pairwise())
