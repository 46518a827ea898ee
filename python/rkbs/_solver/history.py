"""What a solve records of each round."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from .._function.expansion import Expansion

Status = Literal["converged", "stationary", "time_limit", "round_limit", "stalled", "stopped"]
# A solve falls short if it ends with one of these statuses. It then warns, with this remedy.
REMEDIES: dict[Status, str] = {
    "time_limit": "Raise time_limit or tol",
    "round_limit": "Raise max_rounds or tol",
    "stalled": "Raise tol, which may be beyond double precision here, or standardise X",
}


def relative_gap(objective: float, dual_objective: float, scale: float = math.inf) -> float:
    """The duality gap as a share of the objective, or of `scale` if that is smaller and not 0."""
    if objective == math.inf:
        return objective
    if objective <= max(0.0, dual_objective):
        return 0.0
    return (objective - dual_objective) / min(objective, scale or objective)


@dataclass(frozen=True)
class Round:
    """The state of a solve after one round, as `Solution.history` records it.

    Attributes:
        number: The number of the round, from 1.
        seconds: The time since the solve began.
        objective: The best objective attained so far. It is infinite until some function
            interpolates the data or meets the constraints, where the problem asks for that.
        dual_objective: The estimated lower bound on the optimum. It falls when a later search finds
            a higher peak.
        atoms: The number of atoms in the best function so far.
        starts: The number of starts that this round's searches for peaks took.

    Examples:
        >>> solution = rkbs.interpolate(rkbs.Space(1), [-1, 0, 1], [1, 0, 1])
        >>> solution.history[0].number
        1
        >>> bool(solution.history[-1].gap <= 0.01)
        True
    """

    number: int
    seconds: float
    objective: float
    dual_objective: float
    atoms: int
    starts: int  # of this round's searches

    @property
    def gap(self) -> float:
        """The estimated relative gap, which is infinite as long as `objective` is."""
        return relative_gap(self.objective, self.dual_objective)


@dataclass(frozen=True)
class Progress(Round):
    """What a solver's `callback` is given: a `Round` with the best function so far.

    Attributes:
        number: The number of the last round that has ended, or 0 during the first.
        seconds: The time since the solve began.
        objective: The best objective attained so far. It is infinite until some function
            interpolates the data or meets the constraints, where the problem asks for that.
        dual_objective: The estimated lower bound on the optimum. It falls when a later search finds
            a higher peak.
        atoms: The number of atoms in `function`.
        starts: The number of starts that the last round's searches for peaks took.
        function: The best function so far. Save it as a checkpoint, and pass it as `start` to
            resume.

    Examples:
        >>> X = np.linspace(-1, 1, 9)
        >>> y = np.sin(3 * X)
        >>> def stop_early(progress):
        ...     return progress.number >= 2
        >>> rkbs.regularize(rkbs.Space(1), X, y, lam=1e-3, callback=stop_early).status
        'stopped'
    """

    function: Expansion
