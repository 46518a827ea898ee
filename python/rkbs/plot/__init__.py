"""Pictures of solves, paths and models. Each draws on `ax`, or on a new figure."""

from ._functions import effects, function
from ._solves import convergence, path

__all__ = ["convergence", "effects", "function", "path"]
