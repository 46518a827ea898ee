"""What a solve returns, and what it says when it falls short."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ._checks import Array
from .dual import DualFunction
from .expansion import Expansion

if TYPE_CHECKING:
    from ._problem import Problem

Status = Literal["converged", "time_limit", "round_limit", "stalled", "stopped"]


class ConvergenceWarning(UserWarning):
    """A solve ended with a gap above `tol`, or before the gap had been checked."""


class InterpolationError(ValueError):
    """No interpolant was found. `function` is the closest function that was."""

    def __init__(self, message: str, function: Expansion) -> None:
        super().__init__(message)
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return InterpolationError, (str(self), self.function)


def relative_gap(objective: float, dual_objective: float) -> float:
    if objective == float("inf"):
        return objective
    return max(0.0, objective - dual_objective) / objective if objective > 0 else 0.0


@dataclass(frozen=True)
class Round:
    """The state of a solve after one round.

    `objective` is the best attained so far: infinite while interpolation has no interpolant.
    `dual_objective` is an estimate, and falls when a later search finds a higher peak.
    """

    number: int
    seconds: float
    objective: float
    dual_objective: float
    atoms: int
    starts: int  # of this round's searches

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.dual_objective)


@dataclass(frozen=True)
class Progress(Round):
    """What a callback is given: the round, and the best function so far."""

    function: Expansion


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A function, and a dual that says how far from optimal it is.

    `objective` is attained by `function`. `dual` is scaled so that the highest known peak of its
    dual function is at most `lam`, or 1 for interpolation. If `proved`, there is no higher peak,
    and `dual_objective` is a lower bound on the optimum; otherwise it is an estimate of one.
    `pool` holds the thetas of the peaks that the solve kept.
    """

    function: Expansion
    objective: float
    dual: Array
    dual_objective: float
    proved: bool
    status: Status
    pool: Array
    history: tuple[Round, ...]
    _problem: Problem = field(repr=False)

    @property
    def gap(self) -> float:
        """(objective - dual_objective) / objective, and 0 when the objective is 0."""
        return relative_gap(self.objective, self.dual_objective)

    @property
    def lam(self) -> float | None:
        """The weight of the norm, or None for interpolation."""
        return None if self._problem.interpolates else self._problem.lam

    @property
    def dual_function(self) -> DualFunction:
        return DualFunction(self._problem.space, self._problem.given_X, self.dual)

    @property
    def _certainty(self) -> str:
        return "proved" if self.proved else "estimated"

    def __repr__(self) -> str:
        return (
            f"Solution({self.status}, objective {self.objective:.6g}, "
            f"{self._certainty} gap {self.gap:.2g}, {len(self.function.thetas)} atoms)"
        )

    def __str__(self) -> str:
        problem, f, last = self._problem, self.function, self.history[-1]
        regularised = f"Regularised fit, {problem.loss.name} loss, lam {problem.lam:.4g}"
        title = "Minimum-norm interpolation" if problem.interpolates else regularised
        lines = {
            "status": f"{self.status} after {len(self.history)} rounds, {last.seconds:.2f} s",
            "space": f.space,
            "objective": f"{self.objective:.8g}",
            "dual objective": f"{self.dual_objective:.8g} ({self._certainty} lower bound)",
            "gap": f"{self.gap:.2g} ({self._certainty})",
            "function": f"{len(f.thetas)} atoms, total variation {f.total_variation:.8g}",
        }
        body = "".join(f"\n  {name:<15} {value}" for name, value in lines.items())
        return f"{title}, {len(problem.given_X)} rows{body}"
