"""The loop that every convex problem shares."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._base.budget import PHASES, Budget
from .._base.checks import Array
from .bound import Bound
from .certificate import Certificate, Proof, final_search, rounding, trivial_proof
from .continuation import Continuation, begin
from .effort import Pace
from .history import Round, Status, relative_gap
from .incumbent import Incumbent
from .iterate import Iterate, Surrogate
from .monitor import Monitor
from .pool import Pool
from .problem import Atoms, Problem
from .settings import Settings
from .steps import candidates, refit, slide


@dataclass(frozen=True)
class _Settings:
    # Shares of the time limit for the rounds. The rest tests the gap, and makes an interpolant.
    rounds: float = 0.9
    interpolating_rounds: float = 0.75


_SETTINGS = _Settings()


class State(NamedTuple):
    iterate: Iterate
    continuation: Continuation
    pool: Pool
    bound: Bound
    certificate: Certificate
    best: Incumbent


class Outcome(NamedTuple):
    problem: Problem
    status: Status
    best: Incumbent
    C: Array
    dual_objective: float
    proof: Proof | None
    pool: Pool
    history: tuple[Round, ...]
    timings: dict[str, float]


def rounds(state: State, monitor: Monitor, budget: Budget) -> tuple[State, Status]:
    """Goes on until the gap is within tol and has been certified, or to some limit."""
    iterate, continuation, pool, bound, certificate, best = state
    effort, pace = continuation.effort(iterate, 1.0, Pace()), Pace()
    while True:
        probe = bound.probe(iterate, blend=not continuation.far(iterate))
        peaks, highest, pool = pool.search(probe.C, iterate, effort, budget)
        bound = bound.updated(
            probe, highest, np.vstack([peaks.thetas, iterate.atoms.thetas]), budget
        )
        best = best.against(iterate)

        state = State(iterate, continuation, pool, bound, certificate, best)
        if _gap(state) <= certificate.aim:
            state = certify(state, budget)
        elif continuation.due(iterate, best, _gap(state)) and _is_milestone(monitor):
            state = state._replace(best=best.against(continuation.finish(iterate, pool, budget)))
        if status := _status(state, monitor, budget):
            return state, status
        _, continuation, pool, bound, certificate, best = state

        peak = iterate.problem.align(iterate.C, peaks.thetas, budget)[1].max(initial=0.0)
        continuation, iterate = continuation.next(iterate, peak, bound, pool, budget)
        effort = continuation.effort(iterate, _gap(state), pace)
        refitted = refit(iterate, candidates(iterate, pool.thetas, effort, budget), effort, budget)
        slid = slide(refitted, effort, budget)
        pace = pace.after(effort, iterate.value - refitted.value, refitted.value - slid.value)
        iterate = slid


def solve(pool: Pool, start: Atoms, settings: Settings) -> Outcome:
    """Solves the pool's problem from `start`."""
    monitor = Monitor(pool.problem, settings)
    with contextlib.closing(monitor.bar):
        share = _SETTINGS.interpolating_rounds if pool.problem.interpolates else _SETTINGS.rounds
        budget = monitor.watched.share(share)
        state, status = rounds(
            first_state(pool, start, settings.tol, monitor, budget), monitor, budget
        )
        if status != "converged":
            state = _salvaged(state, status, monitor)
    return outcome(state, status, monitor)


def first_state(pool: Pool, start: Atoms, tol: float, monitor: Monitor, budget: Budget) -> State:
    problem = pool.problem
    best = Incumbent.of(Surrogate.of(problem, 1.0 - problem.loss.smooth).at(start, budget))
    monitor.begin(best, pool.starts)
    certificate = Certificate.usual(problem, tol)
    continuation, iterate = begin(start, pool, certificate.aim, budget)
    bound = replace(Bound.zero(iterate), allowance=certificate.allowance(pool))
    return State(iterate, continuation, pool.including(start.thetas), bound, certificate, best)


def outcome(state: State, status: Status, monitor: Monitor) -> Outcome:
    """Raises if the bound is above the objective, which only a broken assumption could cause."""
    iterate, _, pool, bound, certificate, best = state
    problem, budget, proof = iterate.problem, monitor.budget, certificate.proof
    best = best.thinned(iterate, budget)
    if proof is None and (certificate.insists or (best.objective == 0 and problem.loss.conjugate)):
        proof = trivial_proof(iterate)
    if proof and not certificate.insists:
        proof = proof if relative_gap(best.objective, proof.value) <= certificate.tol else None
    bound = bound.revised(best.atoms.thetas, budget)
    C, lower = proof or ((bound.C, bound.value) if bound.value > 0 else trivial_proof(iterate))
    # An interpolant misses its targets a little, and is that much cheaper for it.
    slack = problem.interpolates * abs(float((C * (problem.Y - best.Z)).sum()))
    if not lower <= best.objective + slack + rounding(C, iterate):
        raise _contradiction(problem, lower, best.objective)
    timings: dict[str, float] = {phase: budget.timings.get(phase, 0.0) for phase in PHASES}
    lower, history = min(lower, best.objective), tuple(monitor.history)
    return Outcome(problem, status, best, C, lower, proof, pool, history, timings)


def _gap(state: State) -> float:
    """The gap that finishing now should give."""
    attained = relative_gap(state.best.objective, state.bound.value)
    return min(state.continuation.gap(state.iterate, state.bound.value), attained, 1.0)


def certify(state: State, budget: Budget) -> State:
    """Checks the dual and, if it passes, puts the function in its final form."""
    iterate, continuation, pool, bound, certificate, best = state
    if best.objective == 0:
        return state
    objective = min(best.objective, continuation.estimate(iterate))
    certificate, bound, pool = certificate.check(bound, pool, iterate, objective, budget)
    if certificate.covers(bound):
        good_enough = certificate.value / (1 - certificate.tol)
        best = best.against(continuation.finish(iterate, pool, budget), good_enough)
        continuation = continuation.disappointed()  # if the solve goes on at all
    return State(iterate, continuation, pool, bound, certificate, best)


def _status(state: State, monitor: Monitor, budget: Budget) -> Status | None:
    """Records the round, and says why the solve ends, if it does."""
    iterate, continuation, pool, bound, certificate, best = state
    certified, gap = certificate.covers(bound), _gap(state)
    lower = certificate.value if certified else bound.value
    monitor.record(best, lower, pool.starts, gap)
    if best.objective == 0 or (
        certified and relative_gap(best.objective, lower) <= certificate.tol
    ):
        return "converged"
    limit = monitor.limit(iterate, continuation.estimate(iterate), gap, budget.expired)
    return limit or ("stalled" if continuation.exhausted else None)


def _is_milestone(monitor: Monitor) -> bool:
    """True of three rounds in each doubling of their number, or of each of the first few."""
    number = len(monitor.history) + 1
    return math.floor(3 * math.log2(number + 1)) > math.floor(3 * math.log2(number))


def _salvaged(state: State, status: Status, monitor: Monitor) -> State:
    """The most that a solve cut short can still do: make an interpolant, and test its gap."""
    iterate, continuation, pool, bound, _, best = state
    budget = monitor.budget if status == "stopped" else monitor.watched
    if iterate.problem.interpolates and not continuation.far(iterate):
        best = best.against(continuation.finish(iterate, pool, budget))
        monitor.improve(best)
    if best.objective < math.inf and status != "stopped" and not budget.expired:
        bound, pool = final_search(bound, pool, iterate, 1.0, math.inf, budget)
    return state._replace(pool=pool, bound=bound, best=best)


def _contradiction(problem: Problem, lower: float, objective: float) -> Exception:
    fact = f"The lower bound {lower:.12g} is above the attained objective {objective:.12g}."
    if not problem.loss.conjugate:
        return ValueError(f"{fact} So the loss is not convex, or `gradient` is not its gradient.")
    return RuntimeError(f"{fact} This is a fault in rkbs: please report it with the data.")
