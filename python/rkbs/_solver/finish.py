"""The final form of a function.

For a piecewise-linear problem, that is usually a vertex of the linear program over the atoms at
hand. Any other function has its coinciding atoms merged.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._base.budget import Budget
from .._base.native import core
from .._function.convert import unsigned
from .._losses import Maximum, Squared, has_ceiling, has_floor
from .._lp import highs
from .._lp.program import Prices, Program, Vertex
from .effort import Effort
from .history import relative_gap
from .iterate import Iterate, Surrogate
from .pool import Pool
from .problem import Atoms, Problem
from .steps import candidates, merged, moved, refit


@dataclass(frozen=True)
class _Settings:
    # HiGHS takes a fraction of a second on a program with up to this many equations.
    quick_equations: int = 1000
    # A larger program is skipped if it has more than this many equations for each atom, since it
    # would take far longer than the rounds. An interpolation is exempt.
    tall: int = 4
    # The program has a column for each atom in use. It also has as many of the pool's highest peaks
    # as there are atoms, and this many more.
    spare_columns: int = 200
    # The penalty on an interpolation's residual starts at this many times the largest |C|, which is
    # so high that missing a target does not pay.
    penalty: float = 1e3
    # The finishing steps work to this share of tol, which is what they may add to the gap.
    accuracy: float = 0.01
    # `sharpened` takes at most this many multiplier steps, as a guard against a dual that does not
    # settle.
    sharpenings: int = 8
    # Each multiplier step divides the proximal parameter by this factor, which is the most that one
    # refit can follow.
    sharpening: float = 8
    # After each multiplier step, candidates are drawn from the pool up to this many times, since a
    # refit raises other peaks.
    passes: int = 3
    # The multiplier steps end once the dual moves by less than this share of its largest entry.
    # HiGHS then needs only a few pivots.
    settled: float = 0.01
    # The multiplier steps also end once the rounding error of g exceeds this share of lam. With
    # more, a refit would be led by rounding.
    most_noise: float = 1e-5
    # An interpolant is patched only if it misses by less than this share of max|Y|. A larger miss
    # would cost too much norm.
    patchable: float = 1e-5
    # Each attempt at a patch draws this many random atoms for each equation, and offers the best of
    # them to a refit.
    patches: int = 4
    # A patch is given up after this many attempts.
    patchings: int = 30
    # A patch is fitted with this lam to the residual, scaled to a largest entry of 1. It then
    # leaves a far smaller miss than is allowed.
    patch_lam: float = 1e-7
    # A patch is kept only if it raises the norm by less than this share of tol.
    patch_cost: float = 0.3
    # `tidied` tries to merge atoms at each of these accuracies, from the coarsest to the finest.
    radii: tuple[float, ...] = (1e-2, 1e-3, 3e-5, 3e-8)
    # Merging at this accuracy changes the predictions by no more than rounding.
    exact_radius: float = 3e-11
    # After a merge, a slide of this many evaluations brings each merged atom to the common peak.
    merging_slide: int = 30


_SETTINGS = _Settings()


def is_linear(problem: Problem) -> bool:
    """Whether the problem over fixed atoms is a linear program within HiGHS's reach."""
    if problem.is_constrained and not problem.interpolates:
        return False  # The program has no hard constraints beside a loss.
    return problem.loss.slopes is not None and highs.fits(problem.Y.size)


def wants_vertex(iterate: Iterate) -> bool:
    """Returns whether to finish with the linear program.

    A large fit with far fewer atoms than equations is sparse enough without it.
    """
    problem, atoms = iterate.problem, len(iterate.atoms.thetas)
    tall = problem.Y.size > max(_SETTINGS.quick_equations, _SETTINGS.tall * atoms)
    return is_linear(problem) and (problem.interpolates or not tall)


def solve_program(
    problem: Problem, start: Atoms, penalty: float, accuracy: float, budget: Budget
) -> Vertex | None:
    """Solves the linear program over the atoms of `start`, or returns None if HiGHS fails.

    An interpolation may miss a target at the cost `penalty` per unit. `accuracy` is the share by
    which g may exceed lam on these atoms.
    """
    assert problem.loss.slopes is not None
    with budget.timing("program"):
        values = problem.observe_atoms(start.thetas, budget)
        slopes = (penalty, penalty) if problem.interpolates else problem.loss.slopes
        units = problem.weights[:, None] / problem.lam
        over = np.where(has_ceiling(problem.sides), slopes[0] * units, 0.0)
        under = np.where(has_floor(problem.sides), slopes[1] * units, 0.0)
        prices = Prices(over.ravel(), under.ravel())
        if isinstance(problem.loss, Maximum):
            prices = Prices(0 * prices.over, 0 * prices.under, 1 / problem.lam)
        program = Program(
            values, start.coefficients, problem.targets, problem.unpenalised, prices, budget
        )
        vertex = highs.solve(program, budget, accuracy)
    return vertex and vertex._replace(C=vertex.C * problem.lam)


def first_penalty(iterate: Iterate) -> float:
    return _SETTINGS.penalty * float(np.abs(iterate.C).max())


def vertex(
    iterate: Iterate, pool: Pool, penalty: float, tol: float, budget: Budget
) -> Iterate | None:
    """Solves the linear program over the atoms in use and the highest peaks of the pool.

    Returns the optimum with the program's own dual, or None if HiGHS finds none in time.
    """
    problem, offered = iterate.problem, iterate.atoms
    count = _SETTINGS.spare_columns + len(offered.thetas)
    choices = [problem.align(iterate.C, pool.thetas, budget)]
    if problem.space.outputs > 1:  # The output layers that suited past duals are needed too.
        choices.append((pool.thetas, problem.price(iterate.C, pool.thetas, budget)))
    for thetas, values in choices:
        offered = offered.offered(thetas[np.argsort(-values, kind="stable")[:count]])
    at_lam, accuracy = replace(problem, lam=iterate.lam), _SETTINGS.accuracy * tol
    found = solve_program(at_lam, offered, penalty, accuracy, budget)
    if found is None:
        return None
    # Rounding can leave a coefficient just below 0, which a monotone space does not allow.
    coefficients = found.coefficients.clip(min=0.0 if problem.space.monotone else -np.inf)
    atoms = Atoms(*unsigned(problem.narrow, offered.thetas, coefficients), found.intercept)
    centred = iterate.surrogate.at(atoms, budget).augmented(iterate.surrogate.proximal, found.C)
    # The program's dual is now the multiplier. So the surrogate's dual at the targets is the
    # program's, projected onto the domain of the loss's conjugate.
    _, C = centred.surrogate.loss.surrogate(problem.targets)
    return replace(centred, C=C)


def sharpened(iterate: Iterate, pool: Pool, tol: float, budget: Budget) -> tuple[Iterate, Pool]:
    """Nearly solves the linear program over the pool, by the method of multipliers.

    These steps are far cheaper than HiGHS's pivots, and leave it only a few to make.
    """
    problem, effort = iterate.problem, Effort(rough=True, accuracy=_SETTINGS.accuracy * tol)
    for _ in range(_SETTINGS.sharpenings):
        before = iterate.C
        if iterate.noise > _SETTINGS.most_noise * iterate.lam or budget.expired:
            break
        iterate = iterate.augmented(iterate.surrogate.proximal / _SETTINGS.sharpening, before)
        iterate = refit(iterate, None, effort, budget)
        if problem.interpolates and len(iterate.atoms.thetas) < problem.Y.size:
            # With fewer atoms than equations, the remaining residual needs new atoms.
            pool = pool.search(iterate.C, iterate, effort, budget)[2]
        iterate = _refitted_from(pool, iterate, effort, budget)
        if np.abs(iterate.C - before).max() < _SETTINGS.settled * np.abs(before).max():
            break
    return iterate, pool


def patched(iterate: Iterate, tol: float, budget: Budget) -> Iterate:
    """Removes an interpolant's last small residual with random atoms, if that costs little norm.

    Where a few atoms fit all the rows, the dual has few peaks. The positions of those atoms are
    slightly inexact, and no program over so few peaks can remove the residual that this leaves.
    """
    problem, R = iterate.problem, iterate.problem.residual(iterate.Z)
    nearly = np.abs(R).max() < _SETTINGS.patchable * np.abs(problem.residual(0.0)).max()
    # Random smooth atoms would not span the residual, so only rectifiers are suitable.
    suited = problem.interpolates and problem.narrow.rectified
    if not (suited and nearly) or problem.fits(iterate.Z) or budget.expired:
        return iterate
    size, space = np.abs(R).max(), problem.narrow
    rest = replace(problem, Y=R / size, loss=Squared(), lam=_SETTINGS.patch_lam, intercept=False)
    rest = replace(rest, offset=None, constraint_sides=None)
    zero = Atoms(space.no_atoms, np.zeros(0), 0 * iterate.atoms.intercept)
    patch = Surrogate.of(rest).at(zero, budget)
    count = _SETTINGS.patches * R.size
    for number in range(_SETTINGS.patchings):
        # Any generic atoms will do, so the attempt's number is their seed.
        thetas = core.sample(space.core_space, problem.X, number, count, budget.control())
        patch = refit(patch, candidates(patch, thetas, Effort(), budget), Effort(), budget)
        if problem.fits(iterate.Z + size * patch.Z) or budget.expired:
            break
    atoms = Atoms(
        np.vstack([iterate.atoms.thetas, patch.atoms.thetas]),
        np.concatenate([iterate.atoms.coefficients, size * patch.atoms.coefficients]),
        iterate.atoms.intercept,
    )
    after = iterate.surrogate.at(atoms, budget)
    cheap = atoms.norm < (1 + _SETTINGS.patch_cost * tol) * iterate.atoms.norm
    return replace(after, C=iterate.C) if cheap and problem.fits(after.Z) else iterate


def tidied(iterate: Iterate, tol: float, budget: Budget) -> Iterate:
    """Merges atoms that share a peak, as far as that hardly raises the objective."""
    effort = Effort(accuracy=_SETTINGS.accuracy * tol, slide=_SETTINGS.merging_slide, smoothing=0.0)
    at = iterate.surrogate.at
    if not iterate.problem.loss.conjugate:
        # The dual of such a loss is its gradient at these predictions, so they must not change.
        return at(merged(iterate, iterate.atoms, _SETTINGS.exact_radius, budget), budget)
    for radius in _SETTINGS.radii:
        atoms = merged(iterate, iterate.atoms, radius, budget)
        if len(atoms.thetas) == len(iterate.atoms.thetas):
            break
        slid = moved(at(atoms, budget), effort, budget)
        tidy = refit(at(slid, budget), None, effort, budget)
        if relative_gap(tidy.objective, iterate.objective, iterate.gap_scale) <= effort.accuracy:
            return tidy
    return iterate


def _refitted_from(pool: Pool, iterate: Iterate, effort: Effort, budget: Budget) -> Iterate:
    """Refits with candidates from the pool, a few times or until none is above lam."""
    for _ in range(_SETTINGS.passes):
        thetas = candidates(iterate, pool.thetas, effort, budget)
        if not len(thetas):
            break
        iterate = refit(iterate, thetas, effort, budget)
    return iterate
