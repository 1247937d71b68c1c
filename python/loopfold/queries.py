"""One-off queries. Each plans for its own evidence; `compile` makes a plan to use many times.

`evidence` is a dict from variables to states, or an array of state positions with -1 for a blank.
`likelihoods` maps variables to a weight for each state. Methods that iterate also take `init`, an
earlier result to start from, and `progress`: True for a bar on stderr, or a function to call with
the number and the residual of each iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from . import _core
from ._evidence import Evidence, Likelihoods, given
from ._progress import Progress, reporting
from .methods import Exact, Iterative, Method, Options, options_of
from .model import Model, Scope, core_of
from .results import Assignment, Beliefs

_Answer = TypeVar("_Answer")


def _ask(
    query: Callable[[_core._Request], _Answer],
    model: Model,
    evidence: Evidence,
    likelihoods: Likelihoods,
    options: Options,
    init: Beliefs | None = None,
    progress: Progress = None,
) -> _Answer:
    if init is not None and not isinstance(init, Beliefs):
        raise TypeError(f"init must be a result of infer, not {type(init).__name__}")
    core = core_of(model)
    request = (
        core,
        given(core, evidence, likelihoods),
        options,
        None if init is None else init._core,
    )
    if not isinstance(options, Iterative) or not progress:
        return query((*request, None))
    with reporting(progress, options.name, options.max_iterations) as report:
        return query((*request, report))


def infer(
    model: Model,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    targets: Scope | None = None,
    method: Method = "exact",
    init: Beliefs | None = None,
    progress: Progress = None,
) -> Beliefs:
    """Log Z and the marginals of all variables, or of `targets`, given the evidence."""
    wanted = None if targets is None else core_of(model).positions(targets)
    options = options_of(method)
    if wanted is not None and isinstance(options, Exact):
        known = given(model._core, evidence, likelihoods)
        return Beliefs(_core.Solver(model._core, options, None).infer(wanted, known), wanted)
    return Beliefs(_ask(_core.infer, model, evidence, likelihoods, options, init, progress), wanted)


def log_z(
    model: Model,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    method: Method = "exact",
    init: Beliefs | None = None,
    progress: Progress = None,
) -> float:
    """The natural log of the total weight that agrees with the evidence; -inf if there is none."""
    return _ask(_core.log_z, model, evidence, likelihoods, options_of(method), init, progress)


def log_probability(
    model: Model,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    method: Method = "exact",
) -> float:
    """The log probability of the evidence: `log_z` less its value without any."""
    return _ask(_core.log_probability, model, evidence, likelihoods, options_of(method))


def map(
    model: Model,
    evidence: Evidence = None,
    *,
    likelihoods: Likelihoods = None,
    method: Method = "exact",
    init: Beliefs | None = None,
    progress: Progress = None,
) -> Assignment:
    """The most probable assignment of all variables, given the evidence."""
    options = options_of(method)
    return Assignment(_ask(_core.map, model, evidence, likelihoods, options, init, progress))
