"""Turning an estimated gap into a proved one."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ._solver import loop
from ._solver.certificate import Certificate, Proof
from ._solver.conversions import atoms_of
from ._solver.history import Status, relative_gap
from ._solver.monitor import Monitor
from ._solver.pool import Pool
from ._solver.problem import Problem
from ._solver.settings import Settings
from ._solver.state import State
from ._space.activations import Activation
from ._space.weights import Radial
from .solution import Solution, announced, solution_of


@dataclass(frozen=True)
class _Settings:
    # The gap that the solve aims for before the proof begins, as a share of tol. The rest of tol is
    # the margin that the proof has to work in.
    solve_tol: float = 0.25
    # The share of the time limit for solving before the proof. It is small because the proof is
    # what takes long.
    solve_time: float = 0.3
    # The loose margins that are proved first, so that there is a bound when time ends. A margin is
    # the share by which a peak may exceed the highest known one. Each costs several times as much
    # to prove as the one before.
    ladder: tuple[float, ...] = (4095, 255, 63, 15, 7, 3, 1.5, 0.7, 0.25)
    # A margin of the ladder is skipped unless it exceeds this multiple of tol, since a tighter one
    # would cost as much as the final proof.
    least_rung: float = 3


_SETTINGS = _Settings()


def prove(
    solution: Solution,
    tol: float = 1e-3,
    time_limit: float | None = 60.0,
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Goes on with a solve until branch and bound has proved its gap.

    An estimated gap rests on a search for the highest peak of the dual function, and a search can
    miss a peak. A proof bounds the dual function everywhere, allowing for rounding. Higher peaks
    that it finds go back into the solve, so the function may improve too. It takes any convex loss,
    and every built-in activation and weight. Its cost grows exponentially with the number of hidden
    parameters in an atom.

    If time runs out, the result has the status `"time_limit"`, and the least gap that this call or
    an earlier proof has proved, at worst 1. A result that has not converged comes with a
    `ConvergenceWarning`.

    Args:
        solution: What `interpolate`, `separate`, `regularize` or `prove` returned, or one of the
            solutions of `path`.
        tol: The relative gap to prove, between 0 and 1.
        time_limit: The seconds after which to give up, or `None` for no limit.
        seed: The seed of the random search, an integer from 0.
        threads: The number of threads. The default is as many as the CPU affinity, the CPU quota
            and OpenMP's limits allow.
        progress: Whether to show a progress bar. By default one appears after two seconds, in a
            terminal or a notebook only.

    Returns:
        A `Solution` of the same problem, whose `proved` is always true. It is `solution` itself if
        that is already proved to within `tol`.

    Raises:
        ValueError: If an argument is invalid, the loss has `convex=False`, or the space has a
            `Radial` weight, or an `Activation` that is not a rectifier (a ReLU or leaky ReLU). Also
            if an atom has more than 8 hidden parameters, where a rectifier's last hidden layer
            counts as one unit.

    Examples:
        >>> solution = rkbs.interpolate(rkbs.Space(1), [-1, 0, 1, 2], [1, 0, 1, 0])
        >>> proved = rkbs.prove(solution, tol=1e-4)
        >>> proved.proved, bool(proved.gap <= 1e-4)
        (True, True)
    """
    if not isinstance(solution, Solution):
        raise ValueError(f"solution must be what a solver returned, got {type(solution)}.")
    settings = Settings(
        {
            "tol": tol,
            "time_limit": time_limit,
            "seed": seed,
            "threads": threads,
            "progress": progress,
        }
    )
    problem = solution._problem.detached()
    _check_reach(problem)
    if solution.proved and solution._strict_gap <= tol:
        return solution

    def tighten_and_prove(pool: Pool, monitor: Monitor) -> tuple[State, Status]:
        earlier = solution._proof if pool.problem is problem else None
        return _proved(_tightened(earlier, pool, monitor), monitor)

    pool = Pool.of(problem, settings.seed, thetas=solution._pool)
    start = atoms_of(problem, solution.function)
    return announced(solution_of(loop.following_outliers(tighten_and_prove, pool, start, settings)))


def _check_reach(problem: Problem) -> None:
    """Raises ValueError, with the reason, if branch and bound cannot handle the problem."""
    space = problem.narrow
    if not problem.loss.convex:
        raise ValueError("A SmoothLoss with convex=False has no lower bound to prove.")
    if space.core_space.provable:
        return
    for piece in (space.weight, space.activation):
        if isinstance(piece, Radial | Activation):
            raise ValueError(
                f"A proof needs bounds on the derivatives of each piece, and a user's "
                f"{type(piece).__name__} has none. Use a built-in one, or the estimated gap."
            )
    raise ValueError(
        f"A proof for {problem.space} would have to cover {space.core_space.proof_dimension} "
        "dimensions, which is out of reach. It needs at most 8 hidden parameters, such as one "
        "hidden layer of rectifiers with up to 7 inputs. Rely on the estimated gap instead."
    )


def _tightened(earlier: Proof | None, pool: Pool, monitor: Monitor) -> State:
    """Solves to a fraction of tol, and returns a state whose certificate accepts only a proof.

    The certificate keeps the better of the `earlier` proof and any proof that this solve made.
    """
    tol, budget = monitor.tol, monitor.budget.share(_SETTINGS.solve_time)
    state = loop.first_state(pool, _SETTINGS.solve_tol * tol, monitor, budget)
    state, _ = loop.rounds(state, monitor, budget)
    proofs = filter(None, (earlier, state.certificate.proof))
    proof = max(proofs, key=lambda each: each.value, default=None)
    certificate = Certificate(tol, math.inf, proof)
    return state._replace(certificate=certificate, bound=replace(state.bound, allowance=0.0))


def _proved(state: State, monitor: Monitor) -> tuple[State, Status]:
    """Proves ever tighter margins, and then runs rounds until the gap is proved within tol."""
    iterate, _, pool, bound, certificate, best = state
    for margin in (*_SETTINGS.ladder, 0):
        lower = certificate.proof.value if certificate.proof else 0.0
        if relative_gap(best.objective, lower, iterate.gap_scale) <= certificate.tol:
            return state, "converged"
        if margin > _SETTINGS.least_rung * certificate.tol:
            certificate, bound, pool = certificate.prove(
                bound, pool, iterate, margin, monitor.budget
            )
            certificate = replace(certificate, passed=None)
            state = state._replace(certificate=certificate, bound=bound, pool=pool)
    return loop.rounds(state, monitor, monitor.budget)
