"""How a fitted function's values are interpreted: their link, offset and class labels."""

from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base import checks
from .._base.checks import Array
from .._base.matrices import per_entry
from .._formats import npz
from .._losses import Loss, Quantiles, SmoothLoss

# The largest size of an offset under a log link. A larger offset is almost surely a raw exposure
# that was passed in place of its logarithm.
_LARGEST_LOG_OFFSET = 100.0


class Output(NamedTuple):
    """How to interpret a function's outputs.

    Attributes:
        link: The scale on which an offset is added. It is None for a `SmoothLoss`, and for a
            function from a file before version 3.
        ordered: Whether the outputs are quantiles, which are sorted in each row so as not to cross.
        labels: A classifier's classes, whose scores the outputs are. It is empty for a regressor.
    """

    link: Literal["identity", "log"] | None = None
    ordered: bool = False
    labels: tuple[Any, ...] = ()

    @classmethod
    def of(cls, loss: Loss, labels: tuple[Any, ...] = ()) -> Self:
        """The output of a function that was fitted under this loss."""
        if isinstance(loss, SmoothLoss):
            return cls()
        return cls("log" if loss.logarithmic else "identity", isinstance(loss, Quantiles), labels)

    def checked_offset(self, offset: ArrayLike, shape: tuple[int, int]) -> Array:
        """The offset as a table with a row for each row of X, and a column for each output."""
        if self.link is None:
            raise ValueError(
                "offset is on the scale of the link, which this model does not know: it has a "
                "SmoothLoss, or comes from a file of release 0.2.0. Apply the offset yourself."
            )
        if self.link == "log" and np.isneginf(checks.real_array("offset", offset, np.inf)).any():
            raise ValueError("offset has the logarithm of an exposure of 0. Drop such rows.")
        offset = checks.real_array("offset", offset)
        if self.ordered:  # The quantiles are of one target, and must move together.
            return np.broadcast_to(per_entry("offset", offset, (shape[0], 1)), shape)
        if len(self.labels) > 2 and offset.shape[-1:] != shape[1:] and offset.any():
            raise ValueError(
                f"offset must have shape {shape}, with a column for each class, got "
                f"{offset.shape}. The same offset for all classes would change no probability."
            )
        offset = per_entry("offset", offset, shape)
        if self.link == "log" and np.abs(offset).max() > _LARGEST_LOG_OFFSET:
            raise ValueError(
                f"offset reaches {np.abs(offset).max():.3g}, but under a log link it is a "
                "logarithm. Pass np.log(exposure)."
            )
        return offset

    def exposures_and_shifts(
        self, offset: ArrayLike | None, shape: tuple[int, int]
    ) -> tuple[Array, Array]:
        """Converts the user's offset to a factor on the predictions and a term added to them.

        A log link gives the factor exp(offset) and the term 0. The identity link gives the factor 1
        and the offset itself as the term.
        """
        ones, zeros = np.broadcast_to(1.0, shape), np.broadcast_to(0.0, shape)
        if offset is None:
            return ones, zeros
        offset = self.checked_offset(offset, shape)
        return (np.exp(offset), zeros) if self.link == "log" else (ones, offset)

    def with_offset(self, values: Array, offset: ArrayLike | None) -> Array:
        """Predictions of shape (m, t), with the user's offset applied on the scale of the link."""
        if offset is None:
            return values
        exposures, shifts = self.exposures_and_shifts(offset, (len(values), values.shape[1]))
        return values * exposures + shifts

    @property
    def classes(self) -> NDArray[Any]:
        if not self.labels:
            raise AttributeError(
                "This function has no classes. It is not a classifier's, or release 0.2.0 saved it."
            )
        return np.array(self.labels)

    def probabilities(self, scores: Array, vector: bool) -> Array:
        """The softmax of a classifier's scores. With `vector`, the scores have no class axis."""
        if len(self.classes) == 2 and vector:
            # A single score is the log odds of the second class, so the first class scores 0.
            scores = np.stack([np.zeros_like(scores), scores], axis=-1)
        weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return weights / weights.sum(axis=-1, keepdims=True)

    def store(self) -> npz.Header:
        return self._asdict()

    @classmethod
    def restored(cls, header: npz.Header, outputs: int) -> Self:
        if (link := header.get("link")) not in ("identity", "log", None):
            raise ValueError(f"it has the link {link!r}")
        labels = tuple(header.get("labels", ()))
        plain = all(isinstance(label, str | int | float) for label in labels)
        if labels and not (plain and len(labels) == max(2, outputs)):
            raise ValueError("its labels do not match its outputs")
        return cls(link, checks.flag("ordered", header.get("ordered", False)), labels)
