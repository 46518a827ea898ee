"""The sparse network: a sum of atoms, fitted by rounds of the solver on one encoding."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._function.expansion import Expansion
from ..._solver.conversions import affine_terms, atoms_of
from ..._solver.effort import Effort
from ..._solver.pool import Pool
from ..._solver.problem import Atoms, Problem
from ..._solver.rough import debiased, largest_lam, rough_round, rough_start
from ..._space.space import Space, kernel_of
from ..._space.weights import Gaussian
from ..._tabular import parts
from ..._tabular.encoding import Ramps
from .._data.encodings import input_directions, joined
from .._data.samples import PROBE_ROWS, SAMPLE_ROWS
from .._data.scaling import LEAST_FLAG_SPREAD
from .._data.study import Study
from .._data.table import Subset
from .._data.targets import Targets
from .finite_differences import with_derivatives
from .guide import Guide, boosted, guided, relevance_scaled
from .protocol import Candidate, Choice, MaskedPart, Stage
from .residuals import neglected_inputs, with_main_effects

# The name of each encoding, and what it gives the network as inputs.
ENCODINGS = {
    "plain": "the standardised columns",
    "pieces": "each column cut into four ranges",
    "screened": "the columns that boosted trees found useful, with their skew evened out",
    "steps": "the columns and the thresholds that boosted trees found useful",
    "metric": "learned combinations of the columns",
    "straight": "the standardised columns",
    "straight screened": "the columns that boosted trees found useful",
}

# The next lam moves every atom again, so one loose round is enough to compare by. The final model
# gets a few, with longer slides, to learn the rows that were held out.
_LOOSE = Effort(rough=True, accuracy=4e-3, newton_steps=2, slide=50)
_ROUNDS = {
    Stage.COMPARING: [_LOOSE],
    Stage.FINISHING: [replace(_LOOSE, slide=120)] * 3,
    Stage.UPDATING: [_LOOSE],
}


@dataclass(frozen=True)
class _Settings:
    # At each step of a path lam falls by this factor, which one round can follow.
    fall: float = 0.5
    most_steps: int = 32  # A path of this length reaches noise-free data.
    # An atom's first layer has about this many weights at most, since a narrower one does as well.
    first_weights: int = 220
    # The encoding "pieces" is tried if it has this many times the plain inputs, as flags do not.
    more_pieces: float = 1.05
    # A direction's scale in the metric is this power of its mean squared slope. More overfits.
    power: float = 0.35
    least_scale: float = 0.05  # A direction below this share of the largest scale is dropped.


_SETTINGS = _Settings()


@dataclass(frozen=True)
class Network:
    """Atoms of the features that `ramps` make, first mixed by a matrix if there is one."""

    ramps: Ramps
    space: Space
    mixing: Array | None = None
    state: Atoms | None = None
    late_inputs: int = 0  # how many of the last inputs were taken up after lam had been chosen
    directions: Array | None = None  # of the bases, if the space is monotone

    def fitted(
        self,
        study: Study,
        rows: Subset,
        lam: float,
        stage: Stage,
        stream: tuple[int, ...],
        budget: Budget,
    ) -> Self:
        if self.state and budget.expired:
            return self
        model, problem = self, self.rough_problem(study, rows, lam, budget)
        iterate = rough_start(problem, self.start(problem), budget)
        if stage is not Stage.COMPARING and self.state and not self.ramps.straight:
            gains = 1.0 if self.mixing is None else np.linalg.norm(self.mixing, axis=1)
            if neglected := neglected_inputs(
                study, rows, iterate.C[: len(rows.rows)], self.ramps, gains
            ):
                model = self._with_inputs(neglected)
                problem = model.rough_problem(study, rows, lam, budget)
                iterate = rough_start(problem, model.start(problem), budget)
        pool = Pool.of(problem, study.seed, *stream)
        for effort in _ROUNDS[stage]:
            iterate, pool = rough_round(iterate, pool, effort, budget)
            iterate = debiased(iterate, effort, budget)
        # Main effects are fitted to values alone, so they would spoil a fit to derivatives.
        late = model.late_inputs if study.gradients is None else 0
        return model.with_atoms(problem, with_main_effects(iterate, late, budget))

    def with_atoms(self, problem: Problem, atoms: Atoms) -> Self:
        """The model whose function is this point of one of its problems."""
        return replace(self, state=atoms._replace(intercept=affine_terms(problem, atoms)[0]))

    def predict(self, study: Study, rows: Subset, budget: Budget) -> Array:
        Z = self.function(self._inputs(study, rows), budget.threads)
        if study.offsets is not None:
            Z += study.offsets[rows.rows]
        return parts.exponential(Z) if study.targets.loss.logarithmic else Z

    def terms(self, targets: Targets, weight: Array) -> list[MaskedPart]:
        f = self.function
        if self.mixing is not None:
            space = _space_on(f.space, self.ramps, None, self.directions)
            (W, b), *rest = f.space.unpack(f.thetas)
            thetas = space.pack([(W @ self.mixing.T, b), *rest])
            factors = np.exp(
                kernel_of(f.space).log_rho(f.thetas) - kernel_of(space).log_rho(thetas)
            )
            f = Expansion(space, thetas, f.coefficients * factors, f.intercept)
        part = parts.Part(self.ramps, targets.unscaled(f, weight), int(targets.loss.logarithmic))
        return [MaskedPart(part, np.ones_like(weight))]

    @property
    def atoms(self) -> int:
        return len(self.state.thetas) if self.state else 0

    @property
    def function(self) -> Expansion:
        """The fitted function of the mixed features."""
        assert self.state
        thetas, *rest = self.state
        whole = thetas.shape[1] == self.space.n_parameters  # as after being cut down
        return Expansion(
            self.space, thetas if whole else kernel_of(self.space).widened(thetas), *rest
        )

    def problem(self, study: Study, rows: Subset, lam: float) -> Problem:
        """The solver's problem, with the targets as they are."""
        problem = study.problem(self.space, self._inputs(study, rows), rows, lam)
        return with_derivatives(problem, self._inputs_of, study, rows)

    def rough_problem(self, study: Study, rows: Subset, lam: float, budget: Budget) -> Problem:
        """The problem for a rough round, which sees no target far beyond the model's reach."""
        problem = self.problem(study, rows, lam)
        if not problem.loss.robust:
            return problem
        Z = self.function(problem.X, budget.threads) if self.state else 0.0
        return replace(problem, Y=study.targets.winsorised(problem.Y, Z))

    def start(self, problem: Problem) -> Atoms:
        """Its atoms as a point of the problem, or a constant if it has not been fitted."""
        return atoms_of(problem, self.function if self.state else None)

    def with_atoms_of(self, other: "Network") -> Self:
        """With the atoms of a model of fewer inputs, whose units differ only a little."""
        same_base = other.ramps.source[:, None] == self.ramps.source
        # A base may have two inputs: its value, and a flag for its gaps, which has no ramp.
        same_kind = np.equal.outer(other.ramps.height.any(axis=1), self.ramps.height.any(axis=1))
        return self._with_first_layer(other, same_base & same_kind)

    def metric(self, study: Study, rows: Subset, budget: Budget) -> Array:
        """A mixing that shrinks the directions along which the model varies little.

        It comes from the average outer product of the gradients, as in a recursive feature machine.
        """
        X = self._inputs(study, rows := study.sample(rows, PROBE_ROWS))
        spread = np.maximum(X.std(axis=0), LEAST_FLAG_SPREAD)
        J = self.function.jacobian(X, budget.threads) * spread
        if study.targets.loss.labels and J.shape[1] > 1:  # A shift of all scores changes nothing.
            J -= J.mean(axis=1, keepdims=True)
        J = (J * np.sqrt(rows.weights)[:, None, None]).reshape(-1, X.shape[1])
        # An input that has a direction would lose it by being mixed with others.
        oriented = np.array(self.space.monotone or [0] * X.shape[1], bool)
        _, sizes, free_axes = np.linalg.svd(J[:, ~oriented], full_matrices=False)
        axes = np.zeros((len(sizes) + oriented.sum(), len(oriented)))
        axes[: len(sizes), ~oriented] = free_axes
        axes[len(sizes) :, oriented] = np.eye(oriented.sum())
        sizes = np.append(sizes, np.linalg.norm(J[:, oriented], axis=0))
        top = sizes.max()
        scales = (sizes / top) ** (2 * _SETTINGS.power) if top else np.ones_like(sizes)
        return (axes.T * scales)[:, scales > _SETTINGS.least_scale] / spread[:, None]

    def _inputs(self, study: Study, rows: Subset) -> Array:
        return self._inputs_of(study.table.X[rows.rows])

    def _inputs_of(self, bases: Array) -> Array:
        X = parts.features(self.ramps, bases)
        return X if self.mixing is None else X @ self.mixing

    def _with_inputs(self, more: Ramps) -> Self:
        """The same function, with further inputs whose weights are all 0."""
        old, new, mixing = self.space.inputs, len(more.source), self.mixing
        if mixing is not None:
            mixing = np.pad(mixing, (0, new))
            mixing[-new:, -new:] = np.eye(new)
        ramps, late = joined(self.ramps, more), self.late_inputs + new
        space = _space_on(self.space, ramps, mixing, self.directions)
        wider = replace(self, ramps=ramps, space=space, mixing=mixing, late_inputs=late)
        return wider._with_first_layer(self, np.eye(old, old + new))

    def _with_first_layer(self, other: "Network", mapping: Array) -> Self:
        """With the other's atoms, whose first layer is multiplied by this matrix."""
        assert other.state
        (W, b), *rest = kernel_of(other.space).narrow.unpack(other.state.thetas)
        thetas = kernel_of(self.space).narrow.pack([(W @ mapping, b), *rest])
        return replace(self, state=other.state._replace(thetas=thetas))


@dataclass(frozen=True)
class NetworkCandidate:
    """An encoding and a space. The encoding "metric" is learned from the model of `source`."""

    encoding: str
    activation: Any
    scale: float
    widths: tuple[int, ...] = (1,)
    narrowing: bool = False  # whether the first layer may be narrower, if there are many inputs
    source: Choice | None = None

    kind: ClassVar[str] = "network"
    baseline: ClassVar[bool] = False

    def applies(self, study: Study) -> bool:
        if self.encoding != "pieces":
            return True
        plain = len(study.encoder.plain.source)
        if plain >= len(study.table.X):  # The rows are too few even for one input of each column.
            return False
        return len(study.encoder.pieces.source) > _SETTINGS.more_pieces * plain

    def variants(self, study: Study, budget: Budget) -> list[Self]:
        return [self]

    def lams(self, study: Study, rows: int | None, budget: Budget) -> tuple[float, ...]:
        """They begin about where the function stops being constant."""
        study, train = study.seen_by(0), study.fold(0, rows).train
        problem = self.unfitted(study, 0, budget).rough_problem(study, train, 1.0, budget)
        top = largest_lam(Pool.of(problem, study.seed), _LOOSE, budget) / study.lam_factor(train)
        return (
            tuple(top * _SETTINGS.fall**n for n in range(_SETTINGS.most_steps)) if top else (1.0,)
        )

    def unfitted(self, study: Study, fold: int | None, budget: Budget) -> Network:
        return study.cached((self, fold), lambda: self._unfitted(study, fold, budget))

    def successor(self, choice: Choice) -> Candidate:
        """The same network again, under the metric that it has learned."""
        return replace(self, encoding="metric", source=choice)

    def description(self) -> dict[str, Any]:
        name = kernel_of(Space(1, activation=self.activation)).named_activation[0]
        return {"encoding": self.encoding, "activation": name, "scale": self.scale}

    def in_words(self) -> str:
        units = f"small {self.description()['activation']} networks" if self.widths else "lines"
        return f"A sparse sum of {units}, on {ENCODINGS[self.encoding]}"

    def as_data(self) -> dict[str, Any]:
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        return data | {"source": self.source and self.source.as_data()}

    def _unfitted(self, study: Study, fold: int | None, budget: Budget) -> Network:
        ramps, mixing = self._ramps(study, fold, budget), None
        if self.source:
            source = self.source.model(study, fold or 0, budget)
            assert isinstance(source, Network)
            ramps, mixing = source.ramps, source.metric(study, study.training(fold), budget)
        inputs, widths = len(ramps.source) if mixing is None else mixing.shape[1], self.widths
        if self.narrowing and widths:
            widths = (min(widths[0], max(1, round(_SETTINGS.first_weights / inputs))), *widths[1:])
        space = Space(inputs, study.table.Y.shape[1], widths, self.activation, Gaussian(self.scale))
        space = _space_on(space, ramps, mixing, study.directions)
        return Network(ramps, space, mixing, directions=study.directions)

    def _ramps(self, study: Study, fold: int | None, budget: Budget) -> Ramps:
        encoder = study.encoder
        match self.encoding:
            case "screened" | "steps":
                guide = _guide(study, encoder.plain, fold, budget)
                return guided(encoder, guide, with_steps=self.encoding == "steps")
            case "straight screened":
                return relevance_scaled(
                    encoder.straight, _guide(study, encoder.straight, fold, budget)
                )
            case "straight":
                return encoder.straight
            case "pieces":
                return encoder.pieces
        return encoder.plain


def _space_on(space: Space, ramps: Ramps, mixing: Array | None, directions: Array | None) -> Space:
    """A space of the same atoms, whose inputs are the ramps' features after the mixing."""
    inputs = len(ramps.source) if mixing is None else mixing.shape[1]
    if directions is None:
        return replace(space, inputs=inputs)
    signs = input_directions(ramps, directions)
    signs = signs if mixing is None else np.sign(signs @ mixing)
    return replace(space, inputs=inputs, monotone=signs.astype(int).tolist())


def _guide(study: Study, ramps: Ramps, fold: int | None, budget: Budget) -> Guide:
    """What the trees found on that fold's training rows, which two encodings share."""

    def boost() -> Guide:
        rows = study.sample(study.training(fold), SAMPLE_ROWS)
        linear = Network(ramps, Space(len(ramps.source), study.table.Y.shape[1], ()))
        problem = linear.rough_problem(study.without_gradients(), rows, 1.0, budget)
        return boosted(rough_start(problem, atoms_of(problem, None), budget), study.seed, budget)

    return study.cached(("guide", ramps.straight, fold), boost)
