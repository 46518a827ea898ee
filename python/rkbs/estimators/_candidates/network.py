"""The sparse network: a sum of atoms, fitted by sliding Frank-Wolfe on an encoding of the bases."""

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

# This maps the name of each encoding to a description of the network's inputs, for the summary.
ENCODINGS = {
    "plain": "the standardised columns",
    "pieces": "each column cut into four ranges",
    "screened": "the columns that boosted trees found useful, with their skew evened out",
    "steps": "the columns and the thresholds that boosted trees found useful",
    "metric": "learned combinations of the columns",
    "straight": "the standardised columns",
    "straight screened": "the columns that boosted trees found useful",
}

# `_ROUNDS` lists the effort of each round that a stage runs. One loose round is enough for a step
# of a path, since the next lam moves every atom again. The final model gets a few rounds with
# longer slides, to learn from the rows that its fold held out.
_LOOSE = Effort(rough=True, accuracy=4e-3, newton_steps=2, slide=50)
_ROUNDS = {
    Stage.COMPARING: [_LOOSE],
    Stage.FINISHING: [replace(_LOOSE, slide=120)] * 3,
    Stage.UPDATING: [_LOOSE],
}


@dataclass(frozen=True)
class _Settings:
    # Each step of a path multiplies lam by this factor, a change that one round can follow.
    fall: float = 0.5
    # A path has at most this many steps, which reach a lam small enough for noise-free data.
    most_steps: int = 32
    # With `narrowing`, an atom's first layer is cut to about this many weights. With many inputs, a
    # narrower layer does as well as a wide one.
    first_weights: int = 220
    # The encoding "pieces" is tried only if it has over this many times as many inputs as "plain".
    # Flags cannot be cut into pieces, so on a table of flags the two encodings are alike.
    more_pieces: float = 1.05
    # The learned metric scales each direction by the model's mean squared slope along it, raised to
    # this power. A higher power overfits.
    power: float = 0.35
    # The metric drops a direction whose scale is below this fraction of the largest.
    least_scale: float = 0.05


_SETTINGS = _Settings()


@dataclass(frozen=True)
class Network:
    """A sparse network on one encoding of the bases. It implements `Model`.

    Attributes:
        ramps: The ramps that turn the bases into features.
        space: The space of the atoms.
        mixing: A matrix that maps the features to the atoms' inputs, or None to use them directly.
        state: The atoms and the intercept, or None before the first fit.
        late_inputs: How many of the last inputs were added after lam had been chosen.
        directions: The monotonic constraint on each base (1, 0 or -1), or None if there are none.
    """

    ramps: Ramps
    space: Space
    mixing: Array | None = None
    state: Atoms | None = None
    late_inputs: int = 0
    directions: Array | None = None

    def fitted(
        self,
        study: Study,
        rows: Subset,
        lam: float,
        stage: Stage,
        stream: tuple[int, ...],
        budget: Budget,
    ) -> Self:
        """Runs the stage's rounds from the present atoms. See `Model.fitted`."""
        if self.state and budget.expired:
            return self
        model, problem = self, self.rough_problem(study, rows, lam, budget)
        iterate = rough_start(problem, self.start(problem), budget)
        if stage is not Stage.COMPARING and self.state and not self.ramps.straight:
            gains = 1.0 if self.mixing is None else np.linalg.norm(self.mixing, axis=1)
            value_residuals = iterate.C[: len(rows.rows)]  # Any further rows are of derivatives.
            if neglected := neglected_inputs(study, rows, value_residuals, self.ramps, gains):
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
        """Returns the model with these atoms, which were fitted to one of its problems."""
        return replace(self, state=atoms._replace(intercept=affine_terms(problem, atoms)[0]))

    def predict(self, study: Study, rows: Subset, budget: Budget) -> Array:
        Z = self.function(self._inputs(study, rows), budget.threads)
        if study.offsets is not None:
            Z += study.offsets[rows.rows]
        return parts.exponential(Z) if study.targets.loss.logarithmic else Z

    def terms(self, targets: Targets, weight: Array) -> list[MaskedPart]:
        f = self.function
        if self.mixing is not None:
            # The mixing is folded into each atom's first layer. That changes the atom's weight, so
            # its coefficient is rescaled to keep the function the same.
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
        """The fitted function, whose inputs are the features after any mixing."""
        assert self.state
        thetas, *rest = self.state
        # The atoms usually lie in the narrow space that the solver searches. After pruning to
        # `max_atoms`, they already have all the parameters of the full space.
        whole = thetas.shape[1] == self.space.n_parameters
        return Expansion(
            self.space, thetas if whole else kernel_of(self.space).widened(thetas), *rest
        )

    def problem(self, study: Study, rows: Subset, lam: float) -> Problem:
        """Returns the solver's problem on these rows, including any known derivatives."""
        problem = study.problem(self.space, self._inputs(study, rows), rows, lam)
        return with_derivatives(problem, self._inputs_of, study, rows)

    def rough_problem(self, study: Study, rows: Subset, lam: float, budget: Budget) -> Problem:
        """Like `problem`, but under a robust loss the targets are winsorised.

        Targets far beyond the present predictions are clipped, so that the size of an outlier does
        not affect a rough round.
        """
        problem = self.problem(study, rows, lam)
        if not problem.loss.robust:
            return problem
        Z = self.function(problem.X, budget.threads) if self.state else 0.0
        return replace(problem, Y=study.targets.winsorised(problem.Y, Z))

    def start(self, problem: Problem) -> Atoms:
        """Returns the model's atoms as a start for the problem, or a constant if it is unfitted."""
        return atoms_of(problem, self.function if self.state else None)

    def with_atoms_of(self, other: "Network") -> Self:
        """Returns this model with the atoms of `other`, as an approximate start.

        `other` may have fewer inputs, and may standardise them slightly differently. Inputs that it
        lacks get weights of 0.
        """
        same_base = other.ramps.source[:, None] == self.ramps.source
        # A base may have two inputs: its value, and a missing-value flag, whose heights are all 0.
        same_kind = np.equal.outer(other.ramps.height.any(axis=1), self.ramps.height.any(axis=1))
        return self._with_first_layer(other, same_base & same_kind)

    def metric(self, study: Study, rows: Subset, budget: Budget) -> Array:
        """Returns a mixing matrix that shrinks the directions along which the model varies little.

        It comes from the average outer product of the gradients, as in a recursive feature machine.
        """
        X = self._inputs(study, rows := study.sample(rows, PROBE_ROWS))
        spread = np.maximum(X.std(axis=0), LEAST_FLAG_SPREAD)
        J = self.function.jacobian(X, budget.threads) * spread
        # Adding one number to the scores of all classes changes no probability.
        if study.targets.loss.labels and J.shape[1] > 1:
            J -= J.mean(axis=1, keepdims=True)
        J = (J * np.sqrt(rows.weights)[:, None, None]).reshape(-1, X.shape[1])
        # An input with a monotonic constraint keeps its own axis, since mixing it with other inputs
        # would lose the constraint.
        constrained = np.array(self.space.monotone or [0] * X.shape[1], bool)
        _, sizes, free_axes = np.linalg.svd(J[:, ~constrained], full_matrices=False)
        axes = np.zeros((len(sizes) + constrained.sum(), len(constrained)))
        axes[: len(sizes), ~constrained] = free_axes
        axes[len(sizes) :, constrained] = np.eye(constrained.sum())
        sizes = np.append(sizes, np.linalg.norm(J[:, constrained], axis=0))
        top = sizes.max()
        scales = (sizes / top) ** (2 * _SETTINGS.power) if top else np.ones_like(sizes)
        return (axes.T * scales)[:, scales > _SETTINGS.least_scale] / spread[:, None]

    def _inputs(self, study: Study, rows: Subset) -> Array:
        return self._inputs_of(study.table.X[rows.rows])

    def _inputs_of(self, bases: Array) -> Array:
        X = parts.features(self.ramps, bases)
        return X if self.mixing is None else X @ self.mixing

    def _with_inputs(self, more: Ramps) -> Self:
        """Returns the same function with further inputs, whose first-layer weights are all 0."""
        old, new, mixing = self.space.inputs, len(more.source), self.mixing
        if mixing is not None:
            mixing = np.pad(mixing, (0, new))
            mixing[-new:, -new:] = np.eye(new)
        ramps, late = joined(self.ramps, more), self.late_inputs + new
        space = _space_on(self.space, ramps, mixing, self.directions)
        wider = replace(self, ramps=ramps, space=space, mixing=mixing, late_inputs=late)
        return wider._with_first_layer(self, np.eye(old, old + new))

    def _with_first_layer(self, other: "Network", mapping: Array) -> Self:
        """Returns this model with the atoms of `other`, their first layer times `mapping`."""
        assert other.state
        (W, b), *rest = kernel_of(other.space).narrow.unpack(other.state.thetas)
        thetas = kernel_of(self.space).narrow.pack([(W @ mapping, b), *rest])
        return replace(self, state=other.state._replace(thetas=thetas))


@dataclass(frozen=True)
class NetworkCandidate:
    """The hyperparameters of a sparse network. It implements `Candidate`.

    Attributes:
        encoding: A key of `ENCODINGS`.
        activation: The atoms' activation.
        scale: The scale of the space's Gaussian weight.
        widths: The widths of an atom's hidden layers.
        narrowing: Whether the first hidden layer may be made narrower if there are many inputs.
        source: For the encoding "metric", the choice whose model the metric is learned from.
    """

    encoding: str
    activation: Any
    scale: float
    widths: tuple[int, ...] = (1,)
    narrowing: bool = False
    source: Choice | None = None

    kind: ClassVar[str] = "network"
    baseline: ClassVar[bool] = False

    def applies(self, study: Study) -> bool:
        if self.encoding != "pieces":
            return True
        plain = len(study.encoder.plain.source)
        if plain >= len(study.table.X):  # There are too few rows even for the plain inputs.
            return False
        return len(study.encoder.pieces.source) > _SETTINGS.more_pieces * plain

    def variants(self, study: Study, budget: Budget) -> list[Self]:
        return [self]

    def lams(self, study: Study, rows: int | None, budget: Budget) -> tuple[float, ...]:
        """Returns a geometric path that starts near the largest lam at which an atom is used."""
        study, train = study.for_fold(0), study.fold(0, rows).train
        problem = self.unfitted(study, 0, budget).rough_problem(study, train, 1.0, budget)
        top = largest_lam(Pool.of(problem, study.seed), _LOOSE, budget) / study.lam_factor(train)
        return (
            tuple(top * _SETTINGS.fall**n for n in range(_SETTINGS.most_steps)) if top else (1.0,)
        )

    def unfitted(self, study: Study, fold: int | None, budget: Budget) -> Network:
        return study.cached((self, fold), lambda: self._unfitted(study, fold, budget))

    def successor(self, choice: Choice) -> Candidate:
        """Returns the same candidate, with a metric learned from the model of `choice`."""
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
    """Returns `space` with the ramps' features, after any mixing, as its inputs.

    The monotonic constraints on the bases, `directions`, are carried over to those inputs.
    """
    inputs = len(ramps.source) if mixing is None else mixing.shape[1]
    if directions is None:
        return replace(space, inputs=inputs)
    signs = input_directions(ramps, directions)
    signs = signs if mixing is None else np.sign(signs @ mixing)
    return replace(space, inputs=inputs, monotone=signs.astype(int).tolist())


def _guide(study: Study, ramps: Ramps, fold: int | None, budget: Budget) -> Guide:
    """Returns what boosted trees find on a sample of the fold's training rows.

    The result is cached, since the encodings "screened" and "steps" both use it.
    """

    def boost() -> Guide:
        rows = study.sample(study.training(fold), SAMPLE_ROWS)
        linear = Network(ramps, Space(len(ramps.source), study.table.Y.shape[1], ()))
        problem = linear.rough_problem(study.without_gradients(), rows, 1.0, budget)
        return boosted(rough_start(problem, atoms_of(problem, None), budget), study.seed, budget)

    return study.cached(("guide", ramps.straight, fold), boost)
