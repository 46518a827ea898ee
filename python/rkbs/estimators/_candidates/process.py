"""The Gaussian process as a candidate.

Each group of outputs has its own kernel, and is modelled either directly or by its logarithm.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import joblib
import numpy as np

from ..._base.budget import Budget
from ..._base.checks import Array
from ..._function.expansion import among_outputs, replaced
from ..._losses import Squared
from ..._tabular import parts
from ..._tabular.encoding import Ramps
from .._data.encodings import limited, select_features
from .._data.scaling import target_scaling
from .._data.study import Study
from .._data.table import AnyTable, GradientTable, Indices, Subset, Table
from .._data.targets import Targets
from .._gaussian import gradients
from .._gaussian.posterior import posterior_mean, trusted_range
from .._gaussian.prior import RADIAL_KERNELS, Prior
from .protocol import Candidate, Choice, MaskedPart, Stage
from .residuals import LEAST_SIZE, neglected_inputs


@dataclass(frozen=True)
class _Settings:
    # A prior is learned on a sample of this many rows, on which one evaluation of the likelihood
    # takes milliseconds.
    likelihood_rows: int = 320
    # With derivatives, a sample may hold this many times as many observations as it would hold rows
    # without them, since the derivatives of a single row say little about length scales. This
    # factor already triples the time.
    gradient_allowance: float = 1.5
    # A sample keeps at least this many rows, however many derivatives each has. Fewer rows would
    # show no length scale.
    least_rows: int = 4
    # The optimiser may evaluate the likelihood about this often: `cold_steps` times from a default
    # start or for a new kernel "factors", and `warm_steps` times from an already learned prior.
    cold_steps: int = 100
    warm_steps: int = 25
    # A fold learns its prior from scratch if it has at most `independent_rows` observations, or at
    # most `rows_for_each_input` for each input. On so few, length scales that had seen the held-out
    # rows would make the held-out loss too optimistic.
    independent_rows: int = 150
    rows_for_each_input: int = 5
    # Below this noise variance, the kernel "factors" is worth its time, and is tried too. The final
    # model is then also checked for wild swings beyond the data.
    low_noise: float = 0.04
    # Below this noise variance, the data count as noise-free. The best length scales then keep
    # shortening as rows are added, and the error halves if the final prior is learned on a larger
    # sample, of `sharpening_rows` rows.
    no_noise: float = 1e-5
    sharpening_rows: int = 1000
    # The targets' logarithm is modelled if that brings the leave-one-out error below this fraction
    # of the direct model's. It must show a clear gain, since it bends every linear trend.
    logarithm_gain: float = 0.9


_SETTINGS = _Settings()
# If the logarithm raises the log likelihood of each observation by `_FAR_LIKELIER`, it is chosen
# with up to `_CHANCE_RATIO` times the direct model's error. `_RadialFit.beats` gives the reason.
_FAR_LIKELIER, _CHANCE_RATIO = 1.0, 2.0
_KERNELS_IN_WORDS = {
    "gaussian": "a very smooth (Gaussian) kernel",
    "matern 5/2": "a smooth (Matérn 5/2) kernel",
    "matern 3/2": "a rough (Matérn 3/2) kernel",
    "factors": "a kernel that favours effects of few columns at a time",
}


class Form(NamedTuple):
    """The transformation and the prior of one group of outputs."""

    # If this is 0, the process models the targets directly. If it is 1 or -1, all the targets have
    # that sign, and the process models log(sign * target).
    sign: int
    prior: Prior

    def as_key(self) -> tuple[Any, ...]:
        """Returns the form as a hashable tuple, which is also how a recipe holds it."""
        scales, noise, shares, kernel, gradient_noise = self.prior
        listed = None if shares is None else tuple(shares.tolist())
        return self.sign, kernel, tuple(scales.tolist()), noise, listed, gradient_noise

    @classmethod
    def from_key(cls, key: tuple[Any, ...]) -> "Form":
        sign, kernel, scales, noise, shares, gradient_noise = key
        return cls(
            sign,
            Prior(np.array(scales), noise, shares and np.array(shares), kernel, gradient_noise),
        )


@dataclass(frozen=True)
class Process:
    """A Gaussian process for each group of outputs. It implements `Model`.

    Attributes:
        ramps: The ramps that turn the bases into the priors' inputs.
        forms: The transformation and the prior of each group.
        values_alone: Whether the process ignores any known derivatives.
        means: Each group's posterior mean, as a function of the inputs that are relevant under its
            prior. The tuple is empty before the first fit.
    """

    ramps: Ramps
    forms: tuple[Form, ...]
    values_alone: bool = False
    means: tuple[parts.Part, ...] = ()

    def fitted(
        self,
        study: Study,
        rows: Subset,
        lam: float,
        stage: Stage,
        stream: tuple[int, ...],
        budget: Budget,
    ) -> Self:
        """Fits each group's posterior mean. It ignores `lam`, since the noise regularises it."""
        if self.means and budget.expired:
            return self
        study = study.without_gradients() if self.values_alone else study
        groups = zip(self.forms, study.targets.output_groups, strict=True)
        fits = [self._fitted_group(study, rows, *each, stage, budget) for each in groups]
        forms, means = zip(*fits, strict=True)
        return replace(self, forms=forms, means=means)

    def predict(self, study: Study, rows: Subset, budget: Budget) -> Array:
        bases, targets = study.table.X[rows.rows], study.targets
        Z = np.empty((len(bases), len(targets.shift)))
        for (ramps, mean, sign), outputs in zip(self.means, targets.output_groups, strict=True):
            values = mean(parts.features(ramps, bases), budget.threads)
            Z[:, outputs] = _as_scaled_targets(values, sign, targets, outputs)
        return Z

    def terms(self, targets: Targets, weight: Array) -> list[MaskedPart]:
        terms = []
        for (ramps, mean, sign), outputs in zip(self.means, targets.output_groups, strict=True):
            mask = np.isin(np.arange(len(weight)), outputs).astype(float)
            f, share = among_outputs(mean, outputs, len(weight)), mask * weight
            if not share.any():
                continue
            if sign:
                # An exponential part is weighted by adding the weight's logarithm to its intercept.
                with np.errstate(divide="ignore"):
                    logs = np.maximum(np.log(share), parts.LOG_OF_ZERO)
                f = replaced(f, intercept=f.intercept + logs, vector=targets.vector)
            else:
                scaled = targets.unscaled(f, share)
                f = replaced(scaled, output_scale=scaled.output_scale * f.output_scale)
            terms.append(MaskedPart(parts.Part(ramps, f, sign), mask))
        return terms

    @property
    def atoms(self) -> int:
        return sum(len(mean.function.thetas) for mean in self.means)

    def _fitted_group(
        self, study: Study, rows: Subset, form: Form, outputs: Indices, stage: Stage, budget: Budget
    ) -> tuple[Form, parts.Part]:
        """Returns the updated form of one group of outputs, and its posterior mean."""
        table, shift, spread = _standardised(study, rows, self.ramps, outputs, form.sign)
        sample, prior = _sampled(study, rows, table, _SETTINGS.likelihood_rows), form.prior
        least = max(_SETTINGS.independent_rows, _SETTINGS.rows_for_each_input * len(prior.scales))
        if stage is Stage.COMPARING and table.observations <= least:
            prior = _learned_afresh(study, sample, prior.kernel, budget)
        elif stage is not Stage.FINISHING:
            # The final fit skips this, since the candidate's prior is from a sample of all rows.
            prior = prior.learned(sample, _SETTINGS.warm_steps, budget)
        sampled, least_noise = stage is not Stage.COMPARING and len(sample.X) < len(table.X), 0.0
        if prior.noise < _SETTINGS.no_noise and not budget.expired:
            larger_sample = _sampled(study, rows, table, _SETTINGS.sharpening_rows)
            sharpen = sampled and stage is Stage.FINISHING
            prior, least_noise = _validated(prior, larger_sample, sharpen, budget)
        f = posterior_mean(prior, table, study.seed, budget, least_noise)
        if sampled:
            # The prior has seen only a sample of the rows, so it may have missed a rare effect.
            C = (table.Y - f(table.X[:, prior.relevant], budget.threads)) * table.weights[:, None]
            gains = prior.slopes / LEAST_SIZE
            if neglected := neglected_inputs(study, rows, C, self.ramps, gains):
                of_neglected_bases = np.isin(self.ramps.source, neglected.source)
                prior = prior.with_least_slope(of_neglected_bases, LEAST_SIZE)
                f = posterior_mean(prior, table, study.seed, budget, least_noise)
        ramps = select_features(self.ramps, prior.relevant)
        if stage is not Stage.COMPARING and prior.noise < _SETTINGS.low_noise:
            ramps = limited(ramps, *trusted_range(f, table.X[:, prior.relevant], budget))
        f = replaced(f, intercept=shift, output_scale=spread)
        return form._replace(prior=prior), parts.Part(ramps, f, form.sign)


@dataclass(frozen=True)
class ProcessCandidate:
    """The hyperparameters of a Gaussian process. It implements `Candidate`.

    Attributes:
        forms: The result of `Form.as_key` for each group of outputs. If this is empty, the forms
            are still to be chosen, which `variants` does.
        values_alone: Whether the process ignores any known derivatives.
    """

    forms: tuple[tuple[Any, ...], ...] = ()
    values_alone: bool = False

    kind: ClassVar[str] = "process"
    baseline: ClassVar[bool] = True

    def applies(self, study: Study) -> bool:
        targets = study.targets
        if not (isinstance(targets.loss, Squared) and targets.spread.all()):
            return False
        if not self.forms:
            return True
        forms, groups = [*map(Form.from_key, self.forms)], targets.output_groups
        return len(forms) == len(groups) and all(
            form.sign in _signs(study, outputs) for form, outputs in zip(forms, groups, strict=True)
        )

    def variants(self, study: Study, budget: Budget) -> list[Self]:
        """Returns a candidate with the best radial kernel and, at low noise, one with "factors".

        If there are derivatives, candidates that ignore them are added. Where derivatives
        contradict the values, a process tends to explain them by a wild function and not by noise.
        """
        choices = [_best_forms(study, outputs, budget) for outputs in study.targets.output_groups]
        radial, factored = (tuple(forms[at].as_key() for forms in choices) for at in (0, -1))
        found = [replace(self, forms=forms) for forms in dict.fromkeys([radial, factored])]
        if study.gradients is None:
            return found
        return found + replace(self, values_alone=True).variants(study.without_gradients(), budget)

    def lams(self, study: Study, rows: int | None, budget: Budget) -> tuple[float, ...]:
        return (1.0,)

    def unfitted(self, study: Study, fold: int | None, budget: Budget) -> Process:
        ramps, forms = study.encoder.sharp, []
        study = study.without_gradients() if self.values_alone else study
        for key, outputs in zip(self.forms, study.targets.output_groups, strict=True):
            sign, prior = Form.from_key(key)
            if len(prior.scales) != len(ramps.source):  # The recipe was made on another table.
                sample = _likelihood_table(study, outputs, sign)
                prior = _learned_afresh(study, sample, prior.kernel, budget)
            forms.append(Form(sign, prior))
        return Process(ramps, tuple(forms), self.values_alone)

    def successor(self, choice: Choice) -> Candidate | None:
        return None

    def description(self) -> dict[str, Any]:
        names = (f"{kernel} logarithm" if sign else kernel for sign, kernel, *_ in self.forms)
        encoding = "smooth " + ", ".join(dict.fromkeys(names))
        return {"encoding": encoding, "activation": "sin", "scale": np.nan}

    def in_words(self) -> str:
        phrases = (
            _KERNELS_IN_WORDS[kernel] + (", on the logarithm of the target" if sign else "")
            for sign, kernel, *_ in self.forms
        )
        text = "A Gaussian process with " + ", or with ".join(dict.fromkeys(phrases))
        return text + (", which ignores the gradients" if self.values_alone else "")

    def as_data(self) -> dict[str, Any]:
        return {"forms": self.forms, "values_alone": self.values_alone}


class _RadialFit(NamedTuple):
    """The radial kernel with the highest likelihood, for one transformation of the targets.

    Attributes:
        form: The transformation, and the best prior with any radial kernel.
        gaussian: The best prior with the Gaussian kernel, from which "factors" starts.
        table: The sample that both priors were learned on.
        error: The root mean square leave-one-out error, with the transformation undone.
        negative_log_likelihood: The value for each observation, up to a constant. It includes the
            Jacobian of the transformation, so that different transformations can be compared.
    """

    form: Form
    gaussian: Prior
    table: AnyTable
    error: float
    negative_log_likelihood: float

    def beats(self, raw: "_RadialFit") -> bool:
        """Returns whether this fit of the logarithm is better than `raw`, the direct fit.

        If the targets span orders of magnitude, a few rows decide the error, which is then partly
        chance. So a far higher likelihood outweighs a somewhat larger error.
        """
        far_likelier = self.negative_log_likelihood < raw.negative_log_likelihood - _FAR_LIKELIER
        allowed_ratio = _CHANCE_RATIO if far_likelier else _SETTINGS.logarithm_gain
        return self.error < raw.error * allowed_ratio


def _radial_fit(study: Study, outputs: Indices, sign: int, budget: Budget) -> _RadialFit:
    """Learns each radial kernel in turn, starting from the one before, and returns the best."""
    rows = _likelihood_rows(study)
    table, shift, spread = _standardised(study, rows, study.encoder.sharp, outputs, sign)
    priors = [Prior.maximum_likelihood(table, _SETTINGS.cold_steps, budget)]
    for kernel in (RADIAL_KERNELS if study.gradients is None else gradients.KERNELS)[1:]:
        priors.append(priors[-1].with_kernel(kernel).learned(table, _SETTINGS.warm_steps, budget))
    values = [prior.negative_log_likelihood(table) for prior in priors]
    prior, targets = priors[int(np.argmin(values))], study.targets

    # This is the log Jacobian: the mean log derivative of a raw target in the standardised target.
    log_jacobian = np.log(spread.clip(min=1e-300)) + (
        shift if sign else np.log(targets.spread[outputs])
    )
    with np.errstate(over="ignore"):
        Z = shift + spread * prior.left_out_predictions(table)
        misses = (
            _as_scaled_targets(Z, sign, targets, outputs) - study.table.Y[rows.rows][:, outputs]
        )
        error = float(np.sqrt(np.average(np.square(misses).mean(axis=1), weights=rows.weights)))
    return _RadialFit(Form(sign, prior), priors[0], table, error, min(values) + log_jacobian.mean())


def _best_forms(study: Study, outputs: Indices, budget: Budget) -> list[Form]:
    """Returns the outputs' best form with a radial kernel and, at low noise, one with "factors"."""
    raw, *logarithmic = (
        _radial_fit(study, outputs, sign, budget) for sign in _signs(study, outputs)
    )
    form, gaussian, sample, *_ = next((each for each in logarithmic if each.beats(raw)), raw)
    if form.prior.noise > _SETTINGS.low_noise or budget.expired:
        return [form]
    factored = gaussian.with_kernel("factors").learned(sample, _SETTINGS.cold_steps, budget)
    return [form, form._replace(prior=factored)]


def _validated(prior: Prior, table: AnyTable, sharpen: bool, budget: Budget) -> tuple[Prior, float]:
    """Returns a prior and a lower bound on its noise, chosen by leave-one-out error on the table.

    With `sharpen`, the prior is also learned further on the table, and the better of the two is
    returned. The bound is 0 unless more noise clearly lowers the error.
    """
    priors = [prior]
    if sharpen:
        priors.append(prior.learned(table, _SETTINGS.warm_steps, budget))
    errors, noises = zip(*(each.cross_validated(table) for each in priors), strict=True)
    best = int(np.argmin(errors))
    return priors[best], noises[best]


def _learned_afresh(study: Study, table: AnyTable, kernel: str, budget: Budget) -> Prior:
    """Returns a prior that is learned on the table from the default starts.

    The kernel "factors" starts from the Gaussian prior. Radial priors are cached, so that the
    Gaussian one is learned only once for both kernels.
    """
    if kernel == "factors":
        gaussian = _learned_afresh(study, table, "gaussian", budget)
        return gaussian.with_kernel(kernel).learned(table, _SETTINGS.cold_steps, budget)
    key = "prior", kernel, joblib.hash(table)
    return study.cached(
        key, lambda: Prior.maximum_likelihood(table, _SETTINGS.cold_steps, budget, kernel)
    )


def _signs(study: Study, outputs: Indices) -> tuple[int, ...]:
    """Returns the possible values of `Form.sign`: 0, and the targets' sign if all share one."""
    signs = np.sign(study.raw_targets[:, outputs])
    return (0, int(signs[0, 0])) if signs[0, 0] and (signs == signs[0, 0]).all() else (0,)


def _standardised(
    study: Study, rows: Subset, ramps: Ramps, outputs: Indices, sign: int
) -> tuple[AnyTable, Array, Array]:
    """Returns the table that the process is fitted to, and the shift and spread of its targets.

    The table's inputs are the ramps' features. Its targets are transformed as `sign` says, and then
    standardised. Any known derivatives are converted to the same units.
    """
    bases, Y, weights = rows.within(study.table)
    Y = np.log(sign * study.raw_targets[rows.rows][:, outputs]) if sign else Y[:, outputs]
    shift, spread = target_scaling(Y, weights, robust=False)
    Y = (Y - shift) / np.where(spread, spread, 1)
    X = parts.features(ramps, bases)
    if (G := study.usable_gradients) is None:
        return Table(X, Y, weights), shift, spread

    spread = np.where(spread, spread, 1)  # Equal values can still have derivatives.
    # The chain rule goes through the targets' scaling, or through d log|y| = dy / y.
    units = (
        study.raw_targets[rows.rows][:, outputs] if sign else study.targets.spread[outputs][None]
    )
    # The first `count` features are linear in the bases that vary. The others are flags, which have
    # no derivatives.
    count = len(study.encoder.axes)
    rates = ramps.height[:count, 0] / ramps.width[:count, 0]
    slopes = np.full((*X.shape, len(outputs)), np.nan)
    raw = G[np.ix_(rows.rows, ramps.source[:count], outputs)]
    slopes[:, :count] = raw / rates[:, None] / (units * spread)[:, None]
    return GradientTable(X, Y, weights, slopes), shift, spread


def _as_scaled_targets(Z: Array, sign: int, targets: Targets, outputs: Indices) -> Array:
    """Converts a posterior mean's values to scaled targets, by undoing any logarithm."""
    if not sign:
        return Z
    return (sign * parts.exponential(Z) - targets.shift[outputs]) / targets.spread[outputs]


def _sampled(study: Study, rows: Subset, table: AnyTable, count: int) -> AnyTable:
    """Returns a random sample of at most `count` rows of `table`, which is the table of `rows`."""
    first_by_rank = np.argsort(study.sampling_ranks[rows.rows])[: _affordable_rows(study, count)]
    return table.take(np.sort(first_by_rank))


def _likelihood_table(study: Study, outputs: Indices, sign: int) -> AnyTable:
    return _standardised(study, _likelihood_rows(study), study.encoder.sharp, outputs, sign)[0]


def _likelihood_rows(study: Study) -> Subset:
    return study.sample(study.whole, _affordable_rows(study, _SETTINGS.likelihood_rows))


def _affordable_rows(study: Study, rows: int) -> int:
    """Returns how many rows to sample, where a table without derivatives would get `rows`.

    A derivative costs as much as a value, so a sample with derivatives may need to be smaller.
    """
    each = study.observations / len(study.table.X)
    fewer = max(_SETTINGS.least_rows, int(_SETTINGS.gradient_allowance * rows / each))
    return min(rows, fewer)
