"""The posterior variance of a Gaussian process, which says how far a row is from the data."""

from typing import NamedTuple, Self

import numpy as np

from .._base.checks import Array
from .._formats import npz
from . import parts, saved_arrays
from .encoding import Ramps


class Posterior(NamedTuple):
    """A Gaussian process of prior variance 1, in random Fourier features (Rahimi and Recht, 2007).

    With F the Fourier features of some rows and E = F @ explained.T, the posterior covariance of
    those rows is F @ F.T - E @ E.T. The covariance does not depend on the targets.

    Attributes:
        ramps: The map from the bases to the inputs of the process.
        frequencies: The random frequencies: shape (frequencies, inputs). Each gives two features, a
            sine and a cosine.
        amplitudes: The amplitude of each frequency. Their squares sum to 1.
        explained: A factor of the covariance that the training rows remove from the prior of the
            features' coefficients: shape (rank, 2 * frequencies).
    """

    ramps: Ramps
    frequencies: Array
    amplitudes: Array
    explained: Array

    def fourier_features(self, bases: Array) -> Array:
        angles = parts.features(self.ramps, bases) @ self.frequencies.T
        return np.hstack([np.sin(angles), np.cos(angles)]) * np.tile(self.amplitudes, 2)

    def variance(self, bases: Array) -> Array:
        """The posterior variance at each row, without noise: shape (m, 1)."""
        explained = np.square(self.fourier_features(bases) @ self.explained.T)
        return np.maximum(1 - explained.sum(axis=1, keepdims=True), np.finfo(float).eps)

    def square_root(self) -> Array:
        """The matrix S for which (F S)(F S)^T is the posterior covariance, for features F."""
        # S is the symmetric square root of I - explained.T @ explained.
        _, singular_values, axes = np.linalg.svd(self.explained, full_matrices=False)
        removed = 1 - np.sqrt(np.maximum(1 - np.square(singular_values), np.finfo(float).eps))
        return np.eye(axes.shape[1]) - (axes.T * removed) @ axes

    def store(self, write: npz.Writer) -> npz.Header:
        for name in ("frequencies", "amplitudes", "explained"):
            write(name, getattr(self, name))
        count, inputs = self.frequencies.shape
        sizes = {"waves": count, "inputs": inputs, "rank": len(self.explained)}
        return sizes | saved_arrays.store_ramps(self.ramps, write)

    @classmethod
    def restored(cls, header: npz.Header, read: npz.Reader, bases: int) -> Self:
        count, inputs = header["waves"], header["inputs"]
        return cls(
            saved_arrays.restored_ramps(header, read, inputs, bases),
            saved_arrays.array(read, "frequencies", count, inputs),
            saved_arrays.array(read, "amplitudes", count),
            saved_arrays.array(read, "explained", header["rank"], 2 * count),
        )
