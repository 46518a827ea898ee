"""Greedy ensemble selection: weights for a blend, from its members' held-out predictions."""

import numpy as np

from ..._base.checks import Array
from .._data.targets import Targets

# The selection takes this many steps, so the weights are multiples of one over this number. Finer
# weights would fit the noise of the held-out rows.
_GREEDY_STEPS = 12
# A member whose loss is at least this many times the least loss is left out, since it could improve
# the blend only by luck.
_OUTCLASSED = 3.0
# Choosing on held-out rows lowers their loss by chance alone, by a share of about _CHANCE divided
# by the number of rows. To offset this, a baseline's loss is discounted by the same share, but by
# no more than _MOST_CREDIT.
_CHANCE, _MOST_CREDIT = 8, 0.1
# A classifier's blended scores are multiplied by the best of these factors, which is temperature
# scaling. Averaged scores are less confident than their accuracy warrants.
_TEMPERATURES = np.geomspace(0.7, 1.4, 15)


def blend_weights(
    targets: Targets,
    predictions: Array,
    Y: Array,
    weights: Array,
    baselines: Array,
    fit_temperature: bool,
) -> Array:
    """Returns a weight for each member, by greedy selection with replacement.

    Each step adds the member that lowers the blend's held-out loss most, and a member's weight is
    the share of the steps that added it. The method needs only values of the loss, so it suits any
    loss.

    Args:
        targets: The targets' units and loss.
        predictions: Each member's held-out predictions, of shape (members, rows, outputs).
        Y: The scaled targets of the held-out rows.
        weights: The weights of the held-out rows.
        baselines: Whether each member is a baseline.
        fit_temperature: Whether to multiply all weights by the best common factor, after which they
            need not sum to 1. This is skipped if only one member is eligible.
    """
    scores = [targets.score(each, Y, weights) for each in predictions]
    leader = min(scores)
    # Each row of `eligible` is the unit vector of one member that may be added.
    eligible = np.eye(len(scores))[[score.ratio(leader) < _OUTCLASSED for score in scores]]
    if len(eligible) <= 1:
        return np.eye(len(scores))[scores.index(leader)]
    credit = min(_MOST_CREDIT, _CHANCE / len(Y))

    def loss(shares: Array) -> float:
        used = shares > 0
        score = targets.score(np.einsum("n,njk", shares[used], predictions[used]), Y, weights)
        return score.loss - score.winsorised * credit * float(shares @ baselines)

    counts = np.zeros(len(scores))
    for step in range(1, _GREEDY_STEPS + 1):
        counts = min(counts + eligible, key=lambda each: loss(each / step))
    shares = counts / _GREEDY_STEPS
    return min(np.outer(_TEMPERATURES, shares), key=loss) if fit_temperature else shares
