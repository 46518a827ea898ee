"""The intervals of a blend from a file of version 2. Their values must never change."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from .._base import checks
from .._base.budget import control_for
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from . import parts, saved_arrays
from .columns import Columns
from .parts import Part
from .quantiles import LOG_ODDS, central_range
from .query import Query

# The cap on a scaled base, in multiples of the base's range. A greater distance would make no
# difference, and the cap prevents overflow.
_FAR = 1e6
# The size of an error far from all the data, in multiples of the targets' spread.
_FAR_ERROR = 2.0


class _Posterior(NamedTuple):
    """The posterior variance of a Gaussian process, as a share of its prior variance.

    The process is a weighted sum of random Fourier features of `(bases - low) / extent`.

    Attributes:
        low: The lower end of each base's range.
        extent: The width of each base's range. It is enormous for a base that should have no
            effect.
        typical: The value that stands in for a missing value of each base.
        floor: A value at or below this is a sentinel, and counts as missing.
        ceiling: A value at or above this is a sentinel, and counts as missing.
        frequencies: The random frequencies: shape (frequencies, bases).
        root: A factor of the posterior covariance of the features' coefficients.
    """

    low: Array
    extent: Array
    typical: Array
    floor: Array
    ceiling: Array
    frequencies: Array
    root: Array

    def scaled(self, bases: Array) -> Array:
        """The bases with missing values filled in, and scaled so that the data lie in [0, 1]."""
        known = (self.floor < bases) & (bases < self.ceiling)
        with np.errstate(over="ignore"):
            scaled = (np.where(known, bases, self.typical) - self.low) / self.extent
        return np.clip(scaled, -_FAR, _FAR)

    def fourier_features(self, bases: Array) -> Array:
        angles = self.scaled(bases) @ self.frequencies.T
        return np.hstack([np.sin(angles), np.cos(angles)]) / np.sqrt(len(self.frequencies))

    def __call__(self, bases: Array) -> Array:
        return np.square(self.fourier_features(bases) @ self.root).sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class ErrorModelV2:
    """The error at a row, as a size times a standardised error.

    Attributes:
        noise: The parts of a model of the size near the data. Its inputs are the bases, followed by
            the predictions.
        posterior: The posterior variance, with which the size grows.
        familiar: The posterior variance at which the square of the size has doubled.
        targets: The spread of each output's training targets.
        quantiles: The quantiles of the standardised errors at `LOG_ODDS`, with a column for each
            output.
        rms: The root mean square of each output's standardised errors.
        positive: Whether every part of the blend is an exponential. If so, intervals are cut off at
            zero.
    """

    noise: tuple[Part, ...]
    posterior: _Posterior
    familiar: float
    targets: Array
    quantiles: Array
    rms: Array
    positive: bool

    def std(self, query: Query) -> Array:
        return self._sizes(query) * self.rms

    def interval(self, query: Query, coverage: float) -> Array:
        errors = self._sizes(query)[:, :, None] * central_range(self.quantiles, coverage)
        ends = query.predictions[:, :, None] + errors
        return ends.clip(min=0) if self.positive else ends

    def _sizes(self, query: Query) -> Array:
        bases, Z, threads = query.bases, query.predictions, query.threads
        noise = self._noise.values(np.hstack([bases, Z]), control_for(Z, threads))
        growth = np.sqrt(1 + self.posterior(bases) / self.familiar)
        inside = np.minimum(noise * growth, np.maximum(noise, _FAR_ERROR * self.targets))
        scaled = self.posterior.scaled(bases)
        outside = np.square(scaled - scaled.clip(0, 1)).sum(axis=1, keepdims=True)
        return np.hypot(inside, _FAR_ERROR * self.targets * outside / (1 + outside))

    def store(self, write: npz.Writer) -> npz.Header:
        own = {"targets": self.targets, "quantiles": self.quantiles, "rms": self.rms}
        for name, array in (self.posterior._asdict() | own).items():
            write(name, array)
        sizes = {"waves": len(self.posterior.frequencies), "familiar": self.familiar}
        return {"noise": parts.store(self.noise, write), **sizes}

    @classmethod
    def restored(
        cls, header: npz.Header, read: npz.Reader, columns: Columns, terms: tuple[Part, ...]
    ) -> Self:
        bases, outputs = len(columns.owners), terms[0].function.space.outputs
        array = partial(saved_arrays.array, read)
        count = header["waves"]
        vectors = (array(name, bases) for name in _Posterior._fields[:5])
        matrices = array("frequencies", count, bases), array("root", 2 * count, 2 * count)
        return cls(
            parts.restored(header["noise"], read, bases + outputs),
            _Posterior._make([*vectors, *matrices]),
            checks.number("familiar", header["familiar"]),
            array("targets", outputs),
            array("quantiles", len(LOG_ODDS), outputs),
            array("rms", outputs),
            all(part.exponential for part in terms),
        )

    @cached_property
    def _noise(self) -> core.Blend:
        return parts.native(self.noise)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_noise"}
