"""The scaling of the targets, and the loss of predictions of the scaled targets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.checks import Array
from ..._function.expansion import Expansion, replaced
from ..._losses import Absolute, Frobenius, Huber, Loss, Quantile, Squared
from ..._solver.outliers import within_reach
from .scaling import target_scaling
from .table import Indices, Subset, Table

# Up to this many outputs get a model each. More outputs share one model, since every separate model
# adds the time of a whole fit.
_MOST_SEPARATE_OUTPUTS = 8
# Under a robust loss, a model's targets are winsorised at this multiple of its largest prediction,
# or of the targets' spread if that is larger. This leaves room for the next step of a
# regularisation path, and keeps the size of an outlier out of every ratio of two losses.
_REACH = 8
# Extreme targets count as outliers if there are fewer than this many, since a model can neither
# learn from so few nor be judged on them.
_LEAST_LEARNABLE = 5
# Under a robust loss, scaled targets are clipped to this size, so that differences of losses keep 7
# digits.
_FURTHEST = 1e9
_TINY = 1e-300  # This stands in for a weight of 0, which has no logarithm.


class Score(NamedTuple):
    """A mean loss, on the targets as they are and on the targets after `Targets.winsorised`."""

    loss: float
    winsorised: float

    @classmethod
    def mean(cls, scores: Iterable["Score"]) -> "Score":
        return cls(*np.mean(list(scores), axis=0).tolist())

    def ratio(self, other: "Score") -> float:
        """Returns the ratio of this loss to the other, without what outliers add to both."""
        return 1 + (self.loss - other.loss) / other.winsorised if other.winsorised else 1.0


@dataclass(frozen=True, eq=False)
class Targets:
    """The loss and the scaling of the targets: a raw target is shift + spread * y.

    A *prediction* here is of the scaled target y. Under a log link it is the mean itself, and not
    its logarithm.
    """

    loss: Loss
    shift: Array
    spread: Array
    vector: bool  # Whether the user's predictions have no axis for the outputs.
    counted: bool = False  # Whether each weight is just the number of copies of its row.

    @classmethod
    def of(cls, loss: Loss, table: Table, vector: bool) -> "Targets":
        """Chooses the scaling that suits the loss.

        Under a log link, the targets are only divided by their mean. Class labels and the targets
        of a user-defined loss are not scaled.
        """
        _, Y, weights = table
        shift, spread = np.zeros(Y.shape[1]), np.ones(Y.shape[1])
        if loss.logarithmic:
            spread = np.einsum("j,jk", weights / weights.sum(), Y)
        elif loss.conjugate and not loss.labels:
            shift, spread = target_scaling(Y, weights, not isinstance(loss, Squared | Frobenius))
        return cls(loss, shift, spread, vector)

    def scaled(self, table: Table) -> Array:
        """Returns the scaled targets, with isolated outliers winsorised under a robust loss.

        A few targets that dwarf all others are clipped to about the size of the largest other one.
        They are kept if some input separates their rows from all others, since they are then an
        effect of that input.
        """
        Y = (table.Y - self.shift) / np.where(self.spread > 0, self.spread, 1.0)
        if not self.loss.robust:
            return Y
        sizes = np.abs(Y).max(axis=1)
        usual = max(1.0, np.sort(sizes)[-min(_LEAST_LEARNABLE, (len(Y) + 1) // 2)])
        outliers = sizes > _REACH * usual
        edge = sizes.max() if _set_apart(table.X, outliers) else sizes[~outliers].max()
        return self.winsorised(Y, min(edge, _FURTHEST), reach=1)

    def winsorised(self, Y: Array, predictions: Array | float, reach: float = _REACH) -> Array:
        """Returns the scaled targets Y, winsorised if the loss is robust.

        The limit is `reach` times the size of the largest prediction, and at least `reach`.
        """
        return within_reach(self.loss, Y, predictions, np.zeros(Y.shape[1]), 1.0, reach)

    def exposures(self, offsets: Array | None, shape: tuple[int, ...]) -> Array:
        """Returns the offsets' factors on the predictions: exp(offsets) for a log link, or 1."""
        return np.exp(offsets) if offsets is not None and self.loss.logarithmic else np.ones(shape)

    def raw(self, Y: Array) -> Array:
        return self.shift + self.spread * Y

    def with_copies(self, part: Subset) -> Subset:
        """Returns the rows with merged copies repeated again, if the loss is user-defined.

        Such a loss may return only its total, to which the rows' weights cannot be applied.
        """
        if self.loss.conjugate or not self.counted:
            return part
        rows = np.repeat(part.rows, part.weights.astype(np.intp))
        return Subset(rows, np.ones(len(rows)))

    def score(self, predictions: Array, Y: Array, weights: Array) -> Score:
        Z = np.log(predictions) if self.loss.logarithmic else predictions

        def mean(targets: Array) -> float:
            loss = self.loss.core_loss(targets, weights, self.vector, np.zeros_like(Y), 0.0)
            return loss.value(Z) / float(weights.sum())

        whole, near = mean(Y), self.winsorised(Y, Z)
        return Score(whole, whole if np.array_equal(near, Y) else mean(near))

    def raw_loss(self, predictions: Array, Y: Array, weights: Array) -> float:
        """The mean loss of scaled predictions and targets, in the units of the user's targets."""
        if isinstance(self.loss, Huber):  # Its threshold refers to the scaled targets.
            losses = (
                self.score(predictions[:, [k]], Y[:, [k]], weights) for k in range(Y.shape[1])
            )
            with np.errstate(over="ignore"):
                return float(np.square(self.spread) @ [each.loss for each in losses])
        Z = np.log(self.raw(predictions)) if self.loss.logarithmic else self.spread * predictions
        loss = self.loss.core_loss(self.spread * Y, weights, self.vector, np.zeros_like(Y), 0.0)
        return loss.value(Z) / float(weights.sum())

    @property
    def output_groups(self) -> list[Indices]:
        """The sets of outputs that each get a model of their own.

        Each output is alone if the loss is a sum over the outputs and they are few. A list of
        quantiles stays together, since quantiles that share one blend cross less often.
        """
        outputs = np.arange(len(self.shift))
        apart = (
            isinstance(self.loss, Squared | Huber | Absolute | Quantile) or self.loss.logarithmic
        )
        return (
            list(outputs[:, None])
            if apart and len(outputs) <= _MOST_SEPARATE_OUTPUTS
            else [outputs]
        )

    def unscaled(self, f: Expansion, weight: Array) -> Expansion:
        """Returns `weight * f` in the units of the raw targets, but without their shift.

        Under a log link, f is the logarithm of the mean, so the logarithm of the factor is added to
        its intercept instead.
        """
        size = weight * self.spread
        if self.loss.logarithmic:
            return replaced(
                f, intercept=f.intercept + np.log(size.clip(min=_TINY)), vector=self.vector
            )
        return replaced(f, intercept=size * f.intercept, output_scale=size, vector=self.vector)


def _set_apart(X: Array, chosen: NDArray[np.bool_]) -> bool:
    """Whether several rows are chosen, and their range in some column holds no other row."""
    if np.count_nonzero(chosen) < 2:
        return False
    X = np.nan_to_num(X, nan=np.inf)
    among = (X[chosen].min(axis=0) <= X) & (X[chosen].max(axis=0) >= X)
    return not among[~chosen].any(axis=0).all()
