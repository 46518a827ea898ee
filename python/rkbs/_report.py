"""From the state of a finished loop to what the user gets: a solution, a warning or an error."""

import warnings

import numpy as np

from . import _checks as checks
from ._loop import Loop
from .solution import ConvergenceWarning, InterpolationError, Solution, Status

_ADVICE = {
    "time_limit": "Raise time_limit or tol, or go on with start=solution.function.",
    "round_limit": "Raise max_rounds or tol, or go on with start=solution.function.",
    "stalled": "Raise tol, which may be beyond double precision here, or standardise X.",
}


def report(loop: Loop, status: Status) -> Solution:
    problem = loop.problem
    function = problem.function(loop.atoms)
    if loop.objective == np.inf:
        raise InterpolationError(_no_interpolant(loop, status), function)
    solution = Solution(
        function,
        loop.objective,
        problem.given_shape(loop.bound.scaled(loop.dual)),
        min(loop.dual.value, loop.objective),
        loop.examiner.proved,
        status,
        checks.frozen(problem.space._widened(loop.descent.pool)),
        tuple(loop.history),
        problem,
    )
    if status in _ADVICE:
        warnings.warn(
            f"The solve ended with status {status!r}, before a gap within tol was confirmed. The "
            f"{solution._certainty} gap is {solution.gap:.2g}. {_ADVICE[status]}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return solution


def _no_interpolant(loop: Loop, status: Status) -> str:
    Y = loop.problem.Y
    miss = np.abs(loop.descent.Z - Y).max() / np.abs(Y).max()
    closest = f"The closest function, this error's `function`, misses by {miss:.1g} of max|Y|."
    if status == "stalled":
        return (
            f"This space cannot interpolate these data in double precision. {closest} Use "
            "rkbs.regularize, standardise X, or choose a richer space: a larger scale for the "
            "weight, or a hidden layer with the relu activation."
        )
    return (
        f"The solve ended with status {status!r} before it had an interpolant. {closest} "
        "Allow it more time or rounds, or pass that function as start."
    )
