"""The distribution of standardised errors, as a table of its quantiles."""

import numpy as np

from .._base.checks import Array

# The log odds of the probabilities at which quantiles are tabulated. They reach about one in a
# million in each tail.
LOG_ODDS = np.linspace(-14, 14, 141)


def central_range(quantiles: Array, coverage: float) -> Array:
    """The ends of the central range that holds this share of each output's errors: (t, 2)."""
    log_odds = np.log((1 + coverage) / (1 - coverage))
    return np.array([np.interp([-log_odds, log_odds], LOG_ODDS, each) for each in quantiles.T])
