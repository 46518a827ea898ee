"""The prior of a Gaussian process: its kernel, its hyperparameters and its spectral density.

The hyperparameters are learned by maximising the marginal likelihood. Samples of the spectral
density are the frequencies of the random Fourier features that approximate the kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, logit, ndtri
from scipy.stats import qmc

from ..._base.budget import Budget
from ..._base.checks import Array
from .._data.table import AnyTable, GradientTable, Indices
from . import gradients, likelihood

# The radial kernels are listed from the smoothest to the roughest.
RADIAL_KERNELS = ("gaussian", "matern 5/2", "matern 3/2")
KERNELS = (*RADIAL_KERNELS, "factors")
_SMOOTHNESS = {"matern 5/2": 2.5, "matern 3/2": 1.5}  # This is each Matern kernel's parameter nu.


@dataclass(frozen=True)
class _Settings:
    # The optimiser starts from these inverse length scales, divided by the square root of the
    # number of inputs. The first suits a function with one bend, and the second one with many.
    first_scales: tuple[float, ...] = (0.5, 2.0)
    # The second start is tried only with at most this many observations. From the first alone, an
    # oscillating target would be mistaken for noise on a few rows, but not on more.
    restarted_rows: int = 80
    # The optimiser starts from this noise variance, which lies between that of a simulator and that
    # of a measurement.
    first_noise: float = 1e-3
    # The optimiser stops at a gradient of this size. The first value is for a radial kernel. The
    # second is for the kernel "factors", whose likelihood is flatter.
    gradient_tolerances: tuple[float, float] = (1e-3, 1e-4)
    # Each pass of backward elimination evaluates the likelihood about this often, which is enough
    # to identify the weakest inputs.
    elimination_steps: int = 15
    # The kernel "factors" uses at most this many inputs, since each of them costs as much time as a
    # whole radial kernel.
    most_factors: int = 16
    # The weakest inputs are dropped if together they cause less than this fraction of the noise
    # variance, since no fit could tell their effect from chance. In backward elimination, the
    # fraction is of the variance that all inputs cause.
    negligible: float = 0.01
    # Frequencies are importance-sampled from a wider distribution than the spectral density, since
    # the higher derivatives of a smooth target depend on rare, high frequencies. The first value is
    # the least relative increase of the variance in each input. The second caps the sum of the
    # increases over the inputs that a feature uses, and takes precedence.
    widening: tuple[float, float] = (1.25, 12.0)
    # Under the kernel "factors", a random Fourier feature uses only some of the inputs. It uses the
    # strongest with at least the first value as its probability. For any other input, that bound
    # is multiplied by its relative squared slope, raised to the power of the second value.
    inclusion: tuple[float, float] = (0.7, 0.15)
    # Each pair is a noise variance, and the number of frequencies that a Gaussian kernel gets up to
    # that noise. Noisier data get fewer, since the noise hides what more frequencies would add.
    frequencies: tuple[tuple[float, int], ...] = ((1e-6, 1024), (1e-4, 512), (np.inf, 256))


_SETTINGS = _Settings()

# The optimiser keeps each log inverse length scale within these bounds. They reach from an input
# with no effect to one whose effect is finer than the spacing of the rows.
_LOG_SCALES = (-12.0, 2.5)
# The logit of each share stays within these bounds, which allow shares from nearly 0 to nearly 1.
_LOGITS = (-25.0, 5.0)
# A noise variance stays within these bounds. With less, the Cholesky factorisation would fail.
_NOISES = (1e-13, 10.0)
# The noise is raised tenfold only if the squared leave-one-out error then falls below this fraction
# of its value. The gain must be clear, since more noise biases the prediction at a typical row.
_CLEAR_GAIN = 0.6
# The frequencies that are drawn for a Matern kernel reach up to about this many radians for each
# standard deviation of an input.
_HIGHEST_FREQUENCY = 100


class Prior(NamedTuple):
    """A stationary kernel with unit variance, and the noise variance relative to it.

    Let d be the difference of two rows. A radial kernel is a function of the length of scales * d.
    The kernel "factors" is instead the product over the inputs of

        1 - share + share * exp(-(scale * d)^2 / 2).

    It lets an input with a weak effect still have a short length scale, and it gives an interaction
    less variance the more inputs it involves.

    Attributes:
        scales: The inverse length scale of each input.
        noise: The noise variance of an observed value.
        shares: For the kernel "factors", each input's share, from 0 to 1. None for a radial kernel.
        kernel: One of `KERNELS`.
        gradient_noise: The noise variance of an observed derivative.
    """

    scales: Array
    noise: float
    shares: Array | None = None
    kernel: str = "gaussian"
    gradient_noise: float = _SETTINGS.first_noise

    @classmethod
    def maximum_likelihood(
        cls, table: AnyTable, evaluations: int, budget: Budget, kernel: str = "gaussian"
    ) -> "Prior":
        """Returns the prior with this radial kernel that maximises the marginal likelihood.

        The optimiser runs from one or two default starts, with about `evaluations` evaluations of
        the likelihood for each.
        """
        rows, inputs = table.observations, table.X.shape[1]
        starts = _SETTINGS.first_scales[: 1 if rows > _SETTINGS.restarted_rows else None]
        # An input that is constant on these rows starts at the least scale. The likelihood does not
        # depend on its scale, so the optimiser would leave any other value in place.
        varies, least = np.ptp(table.X, axis=0) > 0, np.exp(_LOG_SCALES[0])
        first_scales = [np.where(varies, scale / np.sqrt(inputs), least) for scale in starts]
        if isinstance(table, GradientTable):
            # Under the prior, the mean square of a derivative is the square of its scale.
            first_scales[0] = np.clip(table.typical_slopes, first_scales[0], np.exp(_LOG_SCALES[1]))
        priors = (cls(scales, _SETTINGS.first_noise, None, kernel) for scales in first_scales)
        found = [prior.learned(table, evaluations, budget) for prior in priors]
        return min(found, key=lambda prior: prior.negative_log_likelihood(table))

    @property
    def slopes(self) -> Array:
        """The typical slope of the function in each input."""
        return self.scales if self.shares is None else self.scales * np.sqrt(self.shares)

    @property
    def relevant(self) -> Indices:
        """The inputs that matter, of which there is at least one.

        All the other inputs together cause far less variance than the noise does.
        """
        order = np.argsort(self.slopes, kind="stable")
        negligible = np.cumsum(np.square(self.slopes[order])) < _SETTINGS.negligible * self.noise
        return np.sort(order[min(np.count_nonzero(negligible), len(order) - 1) :])

    def restricted(self) -> "Prior":
        """Returns the prior over the relevant inputs alone."""
        kept = self.relevant
        shares = None if self.shares is None else self.shares[kept]
        return self._replace(scales=self.scales[kept], shares=shares)

    def with_kernel(self, kernel: str) -> "Prior":
        """Converts this radial prior to another kernel, as a start for the optimiser.

        The slopes stay about the same. Under "factors", only the strongest inputs get a share.
        """
        if kernel != "factors":
            return self._replace(kernel=kernel)
        kept = np.argsort(np.argsort(-self.scales, kind="stable")) < _SETTINGS.most_factors
        usual = 2 * np.exp(np.log(self.scales[kept].clip(min=0.02)).mean())
        scales = np.maximum(np.sqrt(self.scales * usual), 1.2 * self.scales)
        shares = kept * np.square(self.scales / scales).clip(min=1e-8)
        return Prior(scales, max(self.noise, 1e-9), shares, kernel, max(self.gradient_noise, 1e-9))

    def with_least_slope(self, chosen: NDArray[np.bool_], scale: float) -> "Prior":
        """Returns a prior whose typical slope in each chosen input is at least `scale`."""
        weak = chosen & (self.slopes < scale)
        if self.shares is None:
            return self._replace(scales=np.where(weak, scale, self.scales))
        scales, shares = np.where(weak, 1.0, self.scales), np.where(weak, scale**2, self.shares)
        return self._replace(scales=scales, shares=shares)

    def negative_log_likelihood(self, table: AnyTable) -> float:
        """Returns the objective that `learned` minimises, or 0 if all the targets are 0."""
        objective, point, _ = self._optimisation_problem(table)
        return objective(point)[0] if table.Y.any() else 0.0

    def covariance(self, X: Array) -> Array:
        """Returns the kernel matrix of the rows of X, without the noise."""
        if self.shares is None:
            return likelihood.radial_covariance(self.kernel, X * self.scales)[0]
        return likelihood.factored_covariance(X * self.scales, self.shares)

    def left_out_predictions(self, table: AnyTable) -> Array:
        """Returns the leave-one-out posterior mean at each row."""
        return self._left_out_by_noise(table)(self.noise)

    def _left_out_by_noise(self, table: AnyTable) -> Callable[[float], Array]:
        """Returns a function from a noise variance to the leave-one-out predictions.

        The noise of the derivatives changes in proportion to that of the values.
        """
        if not isinstance(table, GradientTable):
            K = self.covariance(table.X)
            return lambda noise: likelihood.left_out_predictions(K, noise, table)
        terms, _ = gradients.terms_of(self.kernel, table.X, self.scales, self.shares)
        ratio = self.gradient_noise / self.noise
        return lambda noise: gradients.left_out_predictions(terms, noise, ratio * noise, table)

    def cross_validated(self, table: AnyTable) -> tuple[float, float]:
        """Raises the noise tenfold for as long as that clearly lowers the leave-one-out error.

        The marginal likelihood can favour a model that is nearly exact at most rows and far off at
        a few. The squared leave-one-out error exposes such a model.

        Returns:
            The final error, and the raised noise variance, or 0 if the noise was not raised.
        """
        left_out = self._left_out_by_noise(table)

        def error(noise: float) -> float:
            misses = left_out(noise) - table.Y
            return float(table.weights @ np.square(misses).sum(axis=1))

        noise, least = self.noise, error(self.noise)
        while (next_error := error(10 * noise)) < _CLEAR_GAIN * least:
            noise, least = 10 * noise, next_error
        return least, noise if noise > self.noise else 0.0

    def learned(self, table: AnyTable, evaluations: int, budget: Budget) -> "Prior":
        """Returns the prior after L-BFGS has raised its marginal likelihood on the table.

        Each of the evaluations takes a time that grows as the cube of the number of observations.
        """
        if budget.expired or not table.Y.any():
            return self
        if self.shares is None and len(self.scales) > table.observations:
            return self._learned_by_elimination(table, evaluations, budget)
        return self._optimised(table, evaluations, budget)

    def _learned_by_elimination(self, table: AnyTable, evaluations: int, budget: Budget) -> "Prior":
        """Learns a radial prior by backward elimination, for more inputs than observations.

        On such a table the likelihood explains the noise by a great many weak inputs, which take
        most of the time. So the optimiser runs in short passes. After each pass the weakest inputs
        are dropped, and the variance that they caused is added to the noise.
        """
        scales, noise, least = self.scales.copy(), self.noise, np.exp(_LOG_SCALES[0])
        found = self
        for _ in range(0, evaluations, _SETTINGS.elimination_steps):
            live = np.flatnonzero(scales > least)
            if not len(live) or budget.expired:
                break
            start = found._replace(scales=scales[live], noise=noise)
            found = start._optimised(table.on_inputs(live), _SETTINGS.elimination_steps, budget)
            order = np.argsort(found.scales, kind="stable")
            variances = np.cumsum(np.square(found.scales[order]))
            weak = order[variances < _SETTINGS.negligible * variances[-1]]
            scales[live], noise = found.scales, found.noise + np.square(found.scales[weak]).sum()
            scales[live[weak]] = least
        return found._replace(scales=scales, noise=noise)

    def _optimised(self, table: AnyTable, evaluations: int, budget: Budget) -> "Prior":
        """Returns the prior after one run of L-BFGS-B, which ends early if the time is up."""

        def stop_if_expired(intermediate_result: object) -> None:
            if budget.expired:
                raise StopIteration

        objective, start, bounds = self._optimisation_problem(table)
        tolerance = _SETTINGS.gradient_tolerances[self.shares is not None]
        options = {"maxfun": evaluations, "gtol": tolerance, "ftol": tolerance / 100}
        found = minimize(
            objective, start, jac=True, bounds=bounds, callback=stop_if_expired, options=options
        )
        prior, point = self, found.x
        if isinstance(table, GradientTable):
            prior, point = self._replace(gradient_noise=float(np.exp(point[-1]))), point[:-1]
        logs, noise = point[:-1], float(np.exp(point[-1]))
        if self.shares is None:
            return prior._replace(scales=np.exp(logs), noise=noise)
        used, scales, shares = np.flatnonzero(self.shares), self.scales.copy(), self.shares.copy()
        scales[used], shares[used] = np.exp(logs[: len(used)]), expit(logs[len(used) :])
        return prior._replace(scales=scales, noise=noise, shares=shares)

    @property
    def default_frequency_count(self) -> int:
        """The number of random frequencies that approximate a Gaussian kernel at this noise."""
        return next(count for noise, count in _SETTINGS.frequencies if self.noise <= noise)

    def frequencies_needed(self, table: AnyTable) -> int:
        """Returns the number of random frequencies for the posterior mean on this table.

        Kernels other than the Gaussian need more, since their importance weights are very uneven.
        Noise-free values and derivatives reveal the error of the approximation once they outnumber
        the frequencies, so the count is then doubled.
        """
        count, most = self.default_frequency_count, _SETTINGS.frequencies[0][1]
        if count == most or isinstance(table, GradientTable):
            return 2 * most if table.observations > most else most
        if self.kernel == "factors":
            return most
        return count if self.kernel == "gaussian" else 2 * count

    def sample_frequencies(self, count: int, seed: int, widened: bool) -> tuple[Array, Array]:
        """Draws the frequencies of random Fourier features, by quasi-Monte Carlo.

        Args:
            count: The number of frequencies.
            seed: The seed that scrambles the Sobol sequence.
            widened: Whether to oversample high frequencies. A Matern kernel ignores this.

        Returns:
            The frequencies, of shape (count, inputs), and their amplitudes. The squared amplitudes
            are the importance weights, and sum to 1.
        """
        points = qmc.Sobol(2 * len(self.scales), rng=seed).random(count).clip(1e-9, 1 - 1e-9)
        normal, uniform = ndtri(points[:, : len(self.scales)]), points[:, len(self.scales) :]
        if self.kernel in _SMOOTHNESS:
            frequencies, log_weights = self._matern_frequencies(normal, uniform[:, 0])
        else:
            frequencies, log_weights = self._gaussian_frequencies(normal, uniform, widened)
        weights = np.exp(log_weights - log_weights.max())
        return frequencies, np.sqrt(weights / weights.sum())

    def _optimisation_problem(
        self, table: AnyTable
    ) -> tuple[likelihood.Objective, Array, list[tuple[float, float]]]:
        """Returns the optimiser's objective, this prior as a point, and the bounds on a point.

        A point holds the log scales, the logits of any shares, the log noise, and for a table with
        derivatives their log noise. Inputs whose share is 0 are left out.
        """
        point, bounds = np.log(self.scales), [_LOG_SCALES] * len(self.scales)
        if self.shares is not None:
            used = np.flatnonzero(self.shares)
            point = np.append(point[used], logit(self.shares[used]))
            table, bounds = table.on_inputs(used), [_LOG_SCALES] * len(used) + [_LOGITS] * len(used)
        if isinstance(table, GradientTable):
            objective, noises = (
                gradients.objective(self.kernel, table),
                [self.noise, self.gradient_noise],
            )
        elif self.shares is None:
            objective, noises = likelihood.radial(self.kernel, table), [self.noise]
        else:
            objective, noises = likelihood.factored(table), [self.noise]
        least, most = np.log(_NOISES)
        return objective, np.append(point, np.log(noises)), bounds + [(least, most)] * len(noises)

    def _gaussian_frequencies(
        self, normal: Array, uniform: Array, widened: bool
    ) -> tuple[Array, Array]:
        """Returns frequencies for "gaussian" or "factors", and their log importance weights.

        In each input, the true frequency is normal with the input's share as the probability, and
        is otherwise 0. A Gaussian kernel has shares of 1. The proposal distribution raises that
        probability to `chances`, and multiplies the variance by 1 + `extra`.
        """
        shares = np.ones(len(self.scales)) if self.shares is None else self.shares
        effects, (top, power) = np.square(self.slopes), _SETTINGS.inclusion
        chances = np.maximum(shares, top * (effects / effects.max()) ** power)
        least, total = _SETTINGS.widening
        # The highest frequency drawn should lie where the spectral density has fallen to the noise.
        needed = max(least, np.log(1 / self.noise) / np.log(len(normal)) - 1)
        extra = min(needed, total / chances.sum()) if widened else 0.0
        active = uniform < chances
        with np.errstate(divide="ignore", invalid="ignore"):
            log_ratio = np.log(shares / chances * np.sqrt(1 + extra))
            if_active = log_ratio - np.square(normal) * extra / 2
            if_inactive = np.log((1 - shares) / (1 - chances))
            log_weights = np.where(active, if_active, if_inactive).sum(axis=1)
        return normal * active * self.scales * np.sqrt(1 + extra), log_weights

    def _matern_frequencies(self, normal: Array, uniform: Array) -> tuple[Array, Array]:
        """Returns frequencies for a Matern kernel, and their log importance weights.

        A true frequency is a normal vector times the factor sqrt(nu / G), where G has a gamma
        distribution of shape nu. The proposal draws that factor log-uniformly, up to where the
        remaining tail of the spectral density is below the noise.
        """
        nu = _SMOOTHNESS[self.kernel]
        lowest = np.sqrt(nu / (3 * nu + 3))  # Less than 0.2% of the mass lies below this factor.
        below_noise = np.sqrt(nu) * (self.noise / 100) ** (-0.5 / nu)
        highest = max(min(below_noise, _HIGHEST_FREQUENCY / self.scales.max()), 3.0)
        factors = lowest * (highest / lowest) ** uniform
        gamma = nu / np.square(factors)
        return normal * self.scales * factors[:, None], nu * np.log(gamma) - gamma
