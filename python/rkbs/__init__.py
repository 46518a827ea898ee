"""Minimum-norm neural networks by convex optimisation, with their optimality gap."""

import importlib
from types import ModuleType

from ._native import build_info
from ._storage import load
from .dual import DualFunction, Peaks
from .expansion import Expansion
from .losses import Huber, Quantile, SmoothLoss
from .proof import prove
from .solution import ConvergenceWarning, InterpolationError, Progress, Round, Solution
from .solvers import interpolate, path, regularize
from .space import LeakyReLU, Space
from .steps import solve_dual, solve_primal
from .training import train
from .weights import Gaussian, Polynomial

__all__ = [
    "ConvergenceWarning",
    "DualFunction",
    "Expansion",
    "Gaussian",
    "Huber",
    "InterpolationError",
    "LeakyReLU",
    "Peaks",
    "Polynomial",
    "Progress",
    "Quantile",
    "Round",
    "SmoothLoss",
    "Solution",
    "Space",
    "build_info",
    "interpolate",
    "load",
    "path",
    "prove",
    "regularize",
    "solve_dual",
    "solve_primal",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that need extras are imported when first used."""
    if name in ("estimators", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
