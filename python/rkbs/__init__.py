"""Minimum-norm neural networks by convex optimisation, with their optimality gap."""

import importlib
from types import ModuleType

from ._base.info import __version__, build_info
from ._model.activations import Activation, LeakyReLU
from ._model.blend import Blend
from ._model.dual import DualFunction
from ._model.expansion import Expansion
from ._model.losses import Huber, Quantile, SmoothLoss
from ._model.search import Evidence, Peaks
from ._model.space import Space
from ._model.storage import load
from ._model.weights import Gaussian, Polynomial, Radial
from ._solver.history import Progress, Round
from .norms import norm
from .proof import prove
from .solution import ConvergenceWarning, InterpolationError, Solution
from .solvers import interpolate, path, regularize, separate
from .steps import solve_dual, solve_primal
from .training import train

__all__ = [
    "Activation",
    "Blend",
    "ConvergenceWarning",
    "DualFunction",
    "Evidence",
    "Expansion",
    "Gaussian",
    "Huber",
    "InterpolationError",
    "LeakyReLU",
    "Peaks",
    "Polynomial",
    "Progress",
    "Quantile",
    "Radial",
    "Round",
    "SmoothLoss",
    "Solution",
    "Space",
    "__version__",
    "build_info",
    "interpolate",
    "load",
    "norm",
    "path",
    "prove",
    "regularize",
    "separate",
    "solve_dual",
    "solve_primal",
    "train",
]


def __getattr__(name: str) -> ModuleType:
    """The modules that need extras are imported when first used."""
    if name in ("estimators", "plot"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
