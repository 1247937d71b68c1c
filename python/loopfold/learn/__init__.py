"""Learning a model's parameters from data."""

from .fitting import fit, fit_marginals, log_likelihood_gradient, statistics
from .priors import BDeu, Dirichlet
from .results import Fit, Gradient, Statistics
from .structures import structure

__all__ = [
    "BDeu",
    "Dirichlet",
    "Fit",
    "Gradient",
    "Statistics",
    "fit",
    "fit_marginals",
    "log_likelihood_gradient",
    "statistics",
    "structure",
]
