"""An interpolant of several outputs, made by reoptimising the output layers of the atoms at hand.

The linear program fixes each atom's direction among the outputs, so it needs an atom for every
equation. If the output layers are free to change direction, an atom for every row is enough.
Minimising the sum of their norms is a group-sparse problem, which iteratively reweighted least
squares solves without a linear program.
"""

from dataclasses import dataclass

import numpy as np

from .._base.budget import Budget
from .._base.checks import Array
from .iterate import Iterate
from .problem import Atoms, Problem


@dataclass(frozen=True)
class _Settings:
    # The method is used only above this many equations. With fewer, the linear program is quick,
    # and its vertex is sparser.
    least_equations: int = 1000
    # The method needs at least this many atoms for each row. With fewer, its equations would be
    # nearly dependent.
    spare_atoms: float = 1.25
    # The weights are updated this many times. By then a step gains less than a ten-thousandth.
    reweightings: int = 15
    # Each least-squares problem is solved this many times. The second solve is a step of iterative
    # refinement, which corrects the rounding of the normal equations.
    solves: int = 2
    # The intercept's weight is this large relative to the atoms', so that it costs next to nothing.
    free: float = 1e4


_SETTINGS = _Settings()


def can_reoptimise(iterate: Iterate) -> bool:
    """Whether `reoptimised` applies. It needs a large, plain interpolation and many atoms."""
    problem, atoms = iterate.problem, len(iterate.atoms.thetas)
    large = problem.Y.size > _SETTINGS.least_equations and problem.space.outputs > 1
    plain = (
        problem.interpolates
        and problem.is_plain
        and not (problem.sides.any() or problem.space.monotone)
    )
    return plain and large and atoms >= _SETTINGS.spare_atoms * len(problem.Y)


def reoptimised(iterate: Iterate, budget: Budget) -> Iterate | None:
    """Reoptimises the atoms' output layers to interpolate, by iteratively reweighted least squares.

    Returns None if the equations are singular, or if the result misses the targets.
    """
    problem = iterate.problem
    thetas, sizes, intercept = iterate.atoms
    space, last = problem.narrow, problem.narrow.output_layer
    t, inputs = space.outputs, space.last_width
    lengths = np.linalg.norm(thetas[:, last] / space.parameter_scales[last], axis=1)
    with budget.timing("program"):
        F = _features(problem, thetas, lengths, budget)
        for _ in range(_SETTINGS.reweightings):
            try:
                B, shift = _least_squares(problem, F, np.repeat(sizes, inputs + 1), intercept)
            except np.linalg.LinAlgError:
                return None
            sizes = np.linalg.norm(B.reshape(len(thetas), -1), axis=1)
            if budget.expired:
                break
    layers = B.reshape(len(thetas), inputs + 1, t) * (lengths / (sizes + 1e-300))[:, None, None]
    matrices = layers[:, :-1].transpose(0, 2, 1).reshape(len(thetas), -1)
    flat = np.hstack([matrices, layers[:, -1]])
    thetas = np.hstack([thetas[:, : last.start], flat * space.parameter_scales[last]])
    result = iterate.surrogate.at(Atoms(thetas, sizes, intercept + shift), budget)
    return result if problem.fits(result.Z) else None


def _least_squares(
    problem: Problem, F: Array, weights: Array, intercept: Array
) -> tuple[Array, Array]:
    """Minimises sum(B**2 / weights) subject to F^T B + intercept + shift = Y.

    Returns B and the shift, which is 0 unless the problem has a free intercept.
    """
    weighted = F * weights[:, None]
    G = F.T @ weighted
    pull = _SETTINGS.free * np.trace(G) / len(G) ** 2 if problem.intercept else 0.0
    B, shift = np.zeros((len(F), len(intercept))), np.zeros_like(intercept)
    for _ in range(_SETTINGS.solves):
        C = np.linalg.solve(G + pull, problem.Y - intercept - shift - F.T @ B)
        B, shift = B + weighted @ C, shift + pull * C.sum(axis=0)
    return B, shift


def _features(problem: Problem, thetas: Array, lengths: Array, budget: Budget) -> Array:
    """Returns the features in which the function is linear in its output layers.

    There is a row for each atom and each input of its output layer, the bias included. The row has
    the atom's values on the data when the layer's whole norm, from `lengths`, is on that one input.
    """
    space, t, inputs = problem.narrow, problem.narrow.outputs, problem.narrow.last_width
    first = space.output_layer.start
    columns = []
    for place in (*range(first, first + inputs), space.n_parameters - t):
        single = np.hstack([thetas[:, :first], 0 * thetas[:, first:]])
        single[:, place] = lengths * space.parameter_scales[place]
        columns.append(space.values(problem.X, single, budget.control())[:, :, 0].copy())
    return np.stack(columns, axis=1).reshape(-1, len(problem.Y))
