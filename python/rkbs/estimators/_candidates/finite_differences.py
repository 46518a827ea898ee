"""Fitting a network to known derivatives, as central differences of its values."""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from ..._base.checks import Array
from ..._solver.posing import posed
from ..._solver.problem import Problem
from .._data.study import Study
from .._data.table import Subset

# This is the step of a central difference, in standard deviations of a base. Its bias is near 1e-4,
# which is below a network's error. A shorter step would force the search into double precision.
_STEP = 0.02


def with_derivatives(
    problem: Problem, inputs_of: Callable[[Array], Array], study: Study, rows: Subset
) -> Problem:
    """Returns the problem with one more observation for each known derivative of these rows.

    A derivative is measured as the change of the scaled target over one standard deviation of the
    base, and has the weight of its row. `problem` is the problem of the rows' values alone, and
    `inputs_of` maps rows of bases to the network's inputs.
    """
    if study.usable_gradients is None:
        return problem
    G, deviations = study.usable_gradients[rows.rows], np.zeros(study.table.X.shape[1])
    for base, axis in study.encoder.axes.items():
        deviations[base] = axis.values.std()
    row_indices, bases = np.nonzero(~np.isnan(G[:, :, 0]))
    if not len(row_indices):
        return problem
    points = [problem.X]
    for side in (1, -1):
        moved = study.table.X[rows.rows[row_indices]]
        moved[np.arange(len(row_indices)), bases] += side * _STEP * deviations[bases]
        points.append(inputs_of(moved))
    # The operator A maps the network's values at all the points to the observations: first the
    # values at the rows themselves, and then the difference quotients.
    quotients = scipy.sparse.kron([[1, -1]], scipy.sparse.eye_array(len(row_indices))) / (2 * _STEP)
    A = scipy.sparse.block_diag([scipy.sparse.eye_array(len(problem.X)), quotients])
    spread = np.where(study.targets.spread, study.targets.spread, 1.0)
    Y = np.vstack([problem.Y, G[row_indices, bases] * deviations[bases, None] / spread])
    weights = np.append(problem.weights, problem.weights[row_indices])
    return posed(
        problem.space, np.vstack(points), Y, problem.loss, problem.lam, True, weights, operator=A
    )
