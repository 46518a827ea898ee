"""The interface between model selection and the kinds of model that it compares.

A new kind of model implements two protocols. A `Candidate` holds the hyperparameters, and a `Model`
holds what has been learned from the data.
"""

import enum
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._tabular import parts
from .._data.study import Study
from .._data.table import Subset
from .._data.targets import Targets


class Stage(enum.Enum):
    """The purpose of a fit, which decides how much work the model spends on it."""

    COMPARING = enum.auto()  # The fit is one step of a regularisation path, on a fold.
    FINISHING = enum.auto()  # The fit gives the final model, on all rows.
    UPDATING = enum.auto()  # The fit is a warm start, on a table that has gained a few rows.


class MaskedPart(NamedTuple):
    """A part of the final blend, and the outputs that it predicts.

    Unless the part is exponential, it lacks the targets' shift, which the caller must add.
    """

    part: parts.Part
    outputs: Array  # This is 1 for each output that the part predicts, and 0 for the others.


class Model(Protocol):
    """An immutable model of the scaled targets."""

    def fitted(
        self,
        study: Study,
        rows: Subset,
        lam: float,
        stage: Stage,
        stream: tuple[int, ...],
        budget: Budget,
    ) -> Self:
        """Returns a new model that has continued from this one, by training on these rows.

        At any stage but `COMPARING`, the model may also add inputs that it has neglected so far.

        Args:
            study: The data.
            rows: The rows to train on, with their weights.
            lam: The regularisation parameter, as it would be for the whole table.
            stage: The purpose of the fit.
            stream: Numbers that select the fit's random stream, together with the study's seed.
            budget: The threads and the time that the fit may use.
        """

    def predict(self, study: Study, rows: Subset, budget: Budget) -> Array:
        """Returns the predictions of the scaled targets for these rows."""

    def terms(self, targets: Targets, weight: Array) -> list[MaskedPart]:
        """Returns the model as parts of a blend: in raw units, times a weight for each output."""

    @property
    def atoms(self) -> int:
        """The number of atoms in the model."""


class Candidate(Protocol):
    """A kind of model with all its hyperparameters but lam. It is immutable and hashable."""

    kind: ClassVar[str]  # This names the kind of model in a recipe.
    # A baseline has no regularisation path. It is scored first, so that paths that lag far behind
    # it can be stopped early, and ensemble selection slightly favours it. Its models of the folds
    # hardly differ, so the final blend holds only one model of it.
    baseline: ClassVar[bool]

    def applies(self, study: Study) -> bool:
        """Returns whether the candidate suits these data, and would differ from the others."""

    def __hash__(self) -> int: ...

    def variants(self, study: Study, budget: Budget) -> list[Self]:
        """Returns the candidates to compare in place of this one.

        A candidate can use this to settle hyperparameters on the data, such as its kernel.
        """

    def lams(self, study: Study, rows: int | None, budget: Budget) -> tuple[float, ...]:
        """Returns the lams of the regularisation path, from the largest down.

        The path is for training on at most `rows` rows, or on all of a fold's if that is None.
        """

    def unfitted(self, study: Study, fold: int | None, budget: Budget) -> Model:
        """Returns the model that training starts from.

        Its encoding may be learned from the targets of the fold's training rows, or from those of
        all rows if `fold` is None.
        """

    def successor(self, choice: "Choice") -> "Candidate | None":
        """Returns a further candidate that builds on `choice`, or None if there is none.

        `choice` is this candidate at the best lam of its path.
        """

    def description(self) -> dict[str, Any]:
        """Returns the candidate's encoding, activation and scale, for `cv_results_`."""

    def in_words(self) -> str:
        """Returns a phrase that describes the candidate, for the summary."""

    def as_data(self) -> dict[str, Any]:
        """Returns the hyperparameters for a recipe, in types that JSON can hold."""


class Choice(NamedTuple):
    """A candidate at one point of its regularisation path.

    The point is the last of `lams`. Its model is reached by fitting each of `lams` in turn, with
    every fit starting from the one before.
    """

    candidate: Candidate
    lams: tuple[float, ...]
    rows: int | None = None  # The model trains on at most this many rows.

    def until(self, step: int) -> "Choice":
        """Returns the choice whose path ends at `lams[step]`."""
        return self._replace(lams=self.lams[: step + 1])

    def model(self, study: Study, fold: int, budget: Budget) -> Model:
        """Returns the model that is trained on the fold. The study caches each step of the path."""

        def fit() -> Model:
            step, own = len(self.lams) - 1, study.for_fold(fold)
            if step:
                before = self.until(step - 1).model(study, fold, budget)
            else:
                before = self.candidate.unfitted(own, fold, budget)
            rows = study.fold(fold, self.rows).train
            return before.fitted(own, rows, self.lams[-1], Stage.COMPARING, (step, fold), budget)

        return study.cached((self, fold), fit)

    def as_data(self) -> dict[str, Any]:
        """Returns the choice as a recipe holds it. `catalogue.choice_from` is the inverse."""
        candidate = self.candidate
        return {"kind": candidate.kind, **candidate.as_data(), "lams": self.lams, "rows": self.rows}
