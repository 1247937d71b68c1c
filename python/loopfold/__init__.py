"""Inference and learning for discrete graphical models: Markov networks and Bayes nets."""

from . import graph
from ._core import VERSION as _VERSION
from ._core import num_threads, set_num_threads, set_simd_level, simd_levels
from .builders import grid, ising, pairwise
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
    "to_pairwise",
    "write",
]
