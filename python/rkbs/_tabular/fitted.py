"""The `Expansion` that an estimator returns when it fits a single network to an array."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base.checks import Array
from .._formats import npz
from .._formats.files import File
from .._function import expansion
from .._function.expansion import Expansion, replaced
from . import frames, shapley, sparse
from .blend import Blend
from .columns import Columns
from .encoding import Column
from .output import Output


class FittedExpansion(Expansion):
    """An `Expansion` with the methods of a `Blend` that need no intervals.

    `Blend` documents their arguments. Arithmetic on this function gives a plain `Expansion`.
    """

    def __init__(self, f: Expansion, output: Output, background: Array | None) -> None:
        vars(self).update(vars(replaced(f)))
        self._output, self._background = output, background

    @property
    def classes(self) -> NDArray[Any]:
        """A classifier's labels, in the order of the columns of `probabilities`."""
        return self._output.classes

    @property
    def ignored(self) -> tuple[str, ...]:
        """The columns that no prediction depends on. An array must still include them."""
        (W, _), *_ = self.space.unpack(self.thetas)
        return tuple(f"x{j}" for j in np.flatnonzero(~W.any(axis=(0, 1))))

    def __call__(
        self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None
    ) -> Array:
        """The predictions for an array or a sparse matrix, with any offset added."""
        evaluate = functools.partial(super().__call__, threads=threads)
        values = sparse.in_batches(evaluate, X) if frames.is_sparse(X) else evaluate(X)
        if offset is None:
            return values
        table = np.reshape(values, (-1, self.space.outputs))
        return self._output.with_offset(table, offset).reshape(np.shape(values))[()]

    def probabilities(
        self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None
    ) -> Array:
        """The probability of each of a classifier's `classes`: shape (m, classes)."""
        return self._output.probabilities(self(X, threads, offset=offset), self.vector)

    def explain(
        self, X: Any, background: Any = None, threads: int | None = None
    ) -> tuple[Array, Any]:
        """The columns' Shapley values and the background's mean prediction: see `Blend.explain`."""

        def predict(rows: Array) -> Array:
            return self(rows, threads).reshape(len(rows), -1)

        columns = _plain_columns(self.space.inputs)
        return shapley.explained(predict, columns, X, background, self._background, self.vector)

    def save(self, path: File) -> None:
        """Writes the function for `rkbs.load`. A path is written whole or not at all."""
        npz.write(path, expansion.FORMAT, self._store)

    def to_onnx(self, path: File, dtype: DTypeLike | None = None) -> None:
        """Like `Expansion.to_onnx`, but a classifier also outputs probabilities and labels."""
        expansion.write_onnx(self, path, dtype, self._output.labels)

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedExpansion, (replaced(self), self._output, self._background)

    def _store(self, write: npz.Writer) -> npz.Header:
        background = shapley.store_background(self._background, write)
        return expansion.store(self, write) | self._output.store() | background


def as_expansion(blend: Blend, sample: Array | None) -> FittedExpansion:
    """Converts a blend of one part with straight ramps to an expansion of all the columns.

    Straight ramps only shift and scale their columns, so they become the expansion's input shift
    and scale. A column that the part does not use gets zeros in the first layer. The precision that
    an export needs is judged on the rows of `sample`, unless it is None.
    """
    (ramps, f, _), inputs = blend.parts[0], len(blend.columns)
    (W, b), *rest = f.space.unpack(f.thetas)
    full, shift, scale = np.zeros((*b.shape, inputs)), np.zeros(inputs), np.ones(inputs)
    full[:, :, ramps.source] = W * ramps.height[:, 0]
    shift[ramps.source], scale[ramps.source] = ramps.low[:, 0], ramps.width[:, 0]
    directions = np.zeros(inputs, int)
    directions[ramps.source] = f.space.monotone or 0
    space = replace(f.space, inputs=inputs, monotone=directions.tolist())
    thetas = space.pack([(full, b), *rest])
    f = replaced(f, space=space, thetas=thetas, slope=0.0, input_shift=shift, input_scale=scale)
    if sample is not None:
        f = replaced(f, _needs=expansion.needs_on(f, sample))
    return FittedExpansion(f, blend._output, blend._background)


def restored(header: npz.Header, read: npz.Reader) -> Expansion:
    """Reads a saved `Expansion`, as a `FittedExpansion` if the file has an estimator's keys."""
    f = expansion.restored(header, read)
    if "link" not in header:
        return f
    background = shapley.restored_background(header, read, _plain_columns(f.space.inputs))
    return FittedExpansion(f, Output.restored(header, f.space.outputs), background)


def _plain_columns(count: int) -> Columns:
    return Columns(tuple(Column(f"x{j}") for j in range(count)), named=False)
