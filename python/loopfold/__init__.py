"""Inference and learning for discrete graphical models: Markov networks and Bayes nets."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from . import graph
from ._core import VERSION as _VERSION
from ._core import num_threads, set_num_threads, set_simd_level, simd_levels
from .builders import grid, ising, pairwise
from .convert import from_networkx, from_pgmpy, from_pyagrum, to_networkx, to_pgmpy, to_pyagrum
from .errors import (
    ConvergenceWarning,
    ImpossibleEvidenceError,
    InvalidArgumentError,
    InvalidModelError,
    LoopfoldError,
    ParseError,
    TooLargeError,
    UnknownStateError,
    UnknownVariableError,
)
from .exact import impute, joint, log_likelihood, marginal_map, predict, sample
from .files import read, read_evidence, write
from .learn import (
    BDeu,
    Dirichlet,
    Fit,
    Gradient,
    Statistics,
    fit,
    fit_marginals,
    log_likelihood_gradient,
    statistics,
    structure,
)
from .methods import (
    RSP,
    Auto,
    ClusterBP,
    Exact,
    FaceBP,
    LoopyBP,
    MeanField,
    MiniBucket,
    RegionBP,
    TreeReweighted,
)
from .model import Factor, Model
from .plan import Plan, Survey, Sweep, survey
from .plan import compile as compile
from .predictions import Predictions
from .queries import infer, log_probability, log_z
from .queries import map as map
from .results import Assignment, Beliefs
from .tables import Potts, TruncatedLinear
from .variational import (
    RegionGraph,
    bethe_free_energy,
    energy_functional,
    kikuchi_free_energy,
    region_graph,
    to_pairwise,
)

if _TYPE_CHECKING:
    from . import jax as jax
    from . import plot as plot
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """The modules that need other libraries are imported on first use."""
        if name in ("jax", "plot", "torch"):
            return _import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__version__ = _VERSION

# `map` and `compile` stay out, so that `import *` does not hide the built-ins.
__all__ = [
    "RSP",
    "Assignment",
    "Auto",
    "BDeu",
    "Beliefs",
    "ClusterBP",
    "ConvergenceWarning",
    "Dirichlet",
    "Exact",
    "FaceBP",
    "Factor",
    "Fit",
    "Gradient",
    "ImpossibleEvidenceError",
    "InvalidArgumentError",
    "InvalidModelError",
    "LoopfoldError",
    "LoopyBP",
    "MeanField",
    "MiniBucket",
    "Model",
    "ParseError",
    "Plan",
    "Potts",
    "Predictions",
    "RegionBP",
    "RegionGraph",
    "Statistics",
    "Survey",
    "Sweep",
    "TooLargeError",
    "TreeReweighted",
    "TruncatedLinear",
    "UnknownStateError",
    "UnknownVariableError",
    "bethe_free_energy",
    "energy_functional",
    "fit",
    "fit_marginals",
    "from_networkx",
    "from_pgmpy",
    "from_pyagrum",
    "graph",
    "grid",
    "impute",
    "infer",
    "ising",
    "joint",
    "kikuchi_free_energy",
    "log_likelihood",
    "log_likelihood_gradient",
    "log_probability",
    "log_z",
    "marginal_map",
    "num_threads",
    "pairwise",
    "predict",
    "read",
    "read_evidence",
    "region_graph",
    "sample",
    "set_num_threads",
    "set_simd_level",
    "simd_levels",
    "statistics",
    "structure",
    "survey",
    "to_networkx",
    "to_pairwise",
    "to_pgmpy",
    "to_pyagrum",
    "write",
]
