"""Turning an estimated gap into a proved one."""

from ._loop import Loop
from ._options import Options
from ._report import report
from .solution import Solution, relative_gap

# Multiples of the highest known peak to prove first, so that there is a bound when time runs out.
_LADDER = (4096.0, 256.0, 64.0, 16.0, 8.0, 4.0, 2.5, 1.7, 1.25)
_SOLVE_SHARE = 0.25  # of tol; the rest is the margin that the proof has to work in


def prove(
    solution: Solution,
    tol: float = 1e-3,
    time_limit: float | None = 60.0,
    *,
    seed: int = 0,
    threads: int | None = None,
    progress: bool | None = None,
) -> Solution:
    """Solves the same problem on, until branch and bound has proved a gap of at most `tol`.

    The result always has `proved` set. If time runs out, its status is "time_limit" and its gap
    is the larger one that was proved, at worst 1. The cost grows exponentially with the number of
    hidden parameters in an atom, and more than 8 raise ValueError.
    """
    if not isinstance(solution, Solution):
        raise ValueError(f"solution must be what a solver returned, got {type(solution)}.")
    options = Options(tol, time_limit, seed=seed, threads=threads, progress=progress)
    problem, resources = solution._problem, options.resources()
    space = problem.narrow
    if not space._core.provable:
        raise ValueError(
            f"A proof for {problem.space} would have to cover {space._core.proof_dimension} "
            "dimensions, which is out of reach. It needs at most 8 hidden parameters, such as one "
            "hidden layer of rectifiers with up to 7 inputs. Rely on the estimated gap instead."
        )
    if solution.proved and solution.gap <= tol:
        return solution
    start, pool = problem.atoms(solution.function), problem.space._unpadded(solution.pool)
    assert pool is not None
    loop = Loop(problem, start, pool, options, resources.share(0.3))
    loop.run(_SOLVE_SHARE * tol)
    loop.resources = loop.descent.resources = resources
    bound, examiner = loop.bound, loop.examiner

    def unproved() -> bool:
        return relative_gap(loop.objective, bound.proven.value) > tol

    def check(objective: float, _: float) -> bool:
        return bool(examiner.prove(bound.margin(objective, 0.97 * tol)))

    for multiple in _LADDER:
        if unproved() and multiple > 1 + 3 * tol:
            examiner.prove(multiple - 1)
    status = loop.run(tol, check, 2 * _SOLVE_SHARE) if unproved() else "converged"
    examiner.proved = True
    return report(loop, status)
