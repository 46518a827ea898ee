"""Sparse matrices, which the models can only use in their dense form."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.checks import Array
from . import frames

# The approximate number of copies of its dense table that a fit holds at its peak.
_COPIES = 6
# The most entries, zeros included, of a sparse matrix that a fit accepts. The dense copies of such
# a matrix take 0.8 GB, which any machine can spare.
_MOST_FITTED_ENTRIES = 2**24
# The number of entries that a prediction makes dense at a time. They take 16 MB.
_BATCH_ENTRIES = 2**21


def dense_for_fit(X: Any) -> NDArray[Any]:
    """Converts a sparse matrix to a dense array, or raises ValueError if it is too large to fit."""
    if (entries := math.prod(X.shape)) > _MOST_FITTED_ENTRIES:
        raise ValueError(
            f"X is a sparse matrix of shape {X.shape}, and a fit takes at most "
            f"{_MOST_FITTED_ENTRIES:,} entries of one, zeros included. It makes them dense, and "
            f"would need about {_COPIES * 8 * entries / 1e9:,.1f} GB. Keep fewer columns, as with "
            "TruncatedSVD or SelectKBest, or pass categories as they are in place of one-hot "
            "columns. If you have that much memory, pass X.toarray()."
        )
    return X.toarray()


def batches(X: Any) -> Iterator[Array]:
    """A sparse matrix as dense batches of rows."""
    if X.ndim != 2 or 0 in X.shape:
        yield X.toarray()
        return
    X, size = X.tocsr(), max(1, _BATCH_ENTRIES // X.shape[1])
    for start in range(0, X.shape[0], size):
        batch = X[start : start + size].toarray()
        frames.check_finite(batch, None, first_row=start)
        yield batch


def in_batches(function: Callable[[Any], Array], X: Any) -> Array:
    """Applies a function of rows to a sparse matrix, in dense batches of rows."""
    results = [function(batch) for batch in batches(X)]
    return np.concatenate(results) if len(results) > 1 else results[0]
