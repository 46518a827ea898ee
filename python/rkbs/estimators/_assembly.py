"""Assembling a fit's members into the function that the user gets."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.budget import Budget
from .._function.expansion import Expansion, among_outputs, replaced
from .._tabular.blend import Blend, with_labels
from .._tabular.error_model import ErrorModel
from .._tabular.members import Members
from .._tabular.output import Output
from .._tabular.parts import native
from ._data.study import Study
from ._fitting import Member
from ._trends import trend_part

# A class with no weight in training gets this score, which is low enough for its probability to be
# 0 in double precision.
_ABSENT_CLASS_SCORE = -1e4


class Classes(NamedTuple):
    """A classifier's labels, and the positions of the classes that have weight in training."""

    labels: tuple[Any, ...]
    present: tuple[int, ...]

    @classmethod
    def of(cls, labels: NDArray[Any], present: NDArray[np.intp]) -> "Classes":
        """Converts labels to text if a saved file cannot hold their type, as with dates."""
        plain = labels.astype(str) if labels.dtype.kind in "mMSO" else labels
        return cls(tuple(plain.tolist()), tuple(present.tolist()))

    def applied_to(self, blend: Blend) -> Blend:
        """Returns the blend with its labels, and with an output added for each absent class."""
        if len(self.present) < len(self.labels):
            parts = (part._replace(function=self._padded(part.function)) for part in blend.parts)
            blend = replace(blend, parts=tuple(parts))
        return with_labels(blend, self.labels)

    def _padded(self, f: Expansion) -> Expansion:
        absent = ~np.isin(np.arange(len(self.labels)), self.present)
        f = among_outputs(f, self.present, len(absent))
        return replaced(f, intercept=np.where(absent, _ABSENT_CLASS_SCORE, f.intercept))


def assembled(members: list[Member], study: Study, error_model: ErrorModel | None = None) -> Blend:
    """Returns the members' weighted sum, as a function of the raw columns in the targets' units.

    The targets were shifted before the fit, and the shift must be added back. An exponential part
    includes it already. The share of the shift that belongs to all other parts is added in one
    piece, to the first of them, so that a constant target is reproduced exactly.
    """
    assert study.columns is not None
    targets, weights = study.targets, np.array([member.weight for member in members])
    owners, parts = [], []
    # The intervals need each member's own prediction, which is the sum of its parts, divided by its
    # weight, plus its entry in `member_shifts`.
    member_shifts = np.zeros(weights.shape)
    linear_weight = np.ones_like(targets.shift)
    for number, member in enumerate(members):
        for part, outputs in member.model.terms(targets, member.weight):
            owners.append(number)
            parts.append(part)
            if part.exponential:
                linear_weight -= outputs * member.weight
            else:
                member_shifts[number] += outputs * targets.shift
    if linear := [at for at, part in enumerate(parts) if not part.exponential]:
        first, shift = linear[0], linear_weight * targets.shift
        f, weight = parts[first].function, weights[owners[first]]
        parts[first] = parts[first]._replace(function=replaced(f, intercept=f.intercept + shift))
        member_shifts[owners[first]] -= shift / np.where(weight, weight, 1)
    member_layout = Members(np.array(owners), weights / weights.sum(axis=0), member_shifts)
    error_model = error_model.with_members(member_layout) if error_model else None
    return Blend(study.columns, tuple(parts), error_model, _output=Output.of(targets.loss))


def with_trends(blend: Blend, study: Study, budget: Budget) -> Blend:
    """Returns the blend with a further part that extrapolates its linear trends, if it has any.

    A classifier's scores and the means under a log link get no such part, and so level off beyond
    the data. The part is also left out if the time is up.
    """
    loss = study.targets.loss
    if loss.labels or loss.logarithmic or budget.expired:
        return blend
    core = native(blend.parts)
    part = trend_part(
        study, lambda bases: core.values(bases, budget.control()), study.targets.vector
    )
    return replace(blend, parts=(*blend.parts, part)) if part else blend
