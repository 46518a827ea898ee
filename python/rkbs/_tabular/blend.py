"""A fitted model of raw columns: an encoding, and a sum of functions of its features."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._base import checks
from .._base.budget import control_for
from .._base.checks import Array
from .._base.native import core
from .._formats import npz
from .._formats.files import File
from .._function import expansion, precision
from . import frames, joint, parts, saved_columns, shapley, sparse
from .columns import Columns
from .encoding import ExportedPart
from .error_model import ErrorModel
from .error_model_v2 import ErrorModelV2
from .output import Output
from .parts import Part
from .query import Query

if TYPE_CHECKING:
    import torch

FORMAT = "rkbs.Blend"
# The most values of bases (rows times bases) in one batch. A category expands to many bases, so
# expanding all rows at once could fill the memory.
_BATCH_VALUES = 2**21
# The most rows in one query of an `ErrorModel`, which computes up to a thousand features for
# each row.
_QUERY_ROWS = 2048
# The precision of an export whose needs were never judged. It is safe for any function.
_DOUBLE_PRECISION = precision.Needs(interface=True, layers=True)


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """The `function_` of an estimator. It takes whatever `fit` took, and needs no scikit-learn.

    A frame's columns are found by name if the model has names, and others are ignored. A mapping
    of names to values, or a vector, is one row, and drops the first axis of the result. A list of
    mappings is several rows.

    Attributes:
        parts: The terms of the sum. Each has a `function`, an `Expansion` of its own features.

    Examples:
        >>> X = np.arange(12.0)[:, None]
        >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
        >>> f.columns
        ('x0',)
    """

    _columns: Columns
    parts: tuple[Part, ...]
    _error_model: ErrorModel | ErrorModelV2 | None = None
    _needs: precision.Needs = _DOUBLE_PRECISION
    _output: Output = field(default_factory=Output)
    _background: Array | None = None  # The default rows of `explain`, as `encode` gives them.

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the input columns: x0, x1 and so on, if X had none."""
        return tuple(column.name for column in self._columns.each)

    @property
    def levels(self) -> dict[str, tuple[Any, ...]]:
        """Maps each categorical column to the levels that the model knows, commonest first."""
        return {c.name: c.levels for c in self._columns.each if c.table is not None}

    @property
    def classes(self) -> NDArray[Any]:
        """A classifier's labels, in the order of the columns of `probabilities`."""
        return self._output.classes

    @property
    def ignored(self) -> tuple[str, ...]:
        """The columns that no prediction depends on. A frame or a mapping need not have them."""
        return tuple(self._columns.each[j].name for j in sorted(self._prediction_columns.optional))

    def __call__(
        self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None
    ) -> Array:
        """Predicts the targets, or a classifier's scores.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term for each row, on the scale of the link: the logarithm of the
                exposure under a log link, and otherwise a term that is added. By default it is 0.

        Returns:
            Shape (m, t), or (m,) if y had one axis. A single row drops the first axis.

        Raises:
            ValueError: If X lacks a column that is needed, or one holds another kind of value.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f([[2.5]]).round(2)
            array([5.])
        """
        if frames.is_sparse(X):
            values, one = sparse.in_batches(lambda rows: self(rows, threads), X), X.ndim == 1
            values = np.reshape(values, (-1, self._outputs))
        else:
            numbers, one = self._prediction_columns.numbers(X)
            values = self._values(numbers, threads)
        return self._shaped(self._output.with_offset(values, offset), one)

    def probabilities(
        self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None
    ) -> Array:
        """Gives the probability of each of a classifier's `classes`.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term that is added to the scores. By default it is 0.

        Returns:
            Shape (m, classes).

        Raises:
            AttributeError: If the function is not a classifier's.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSClassifier(widths=(1,), cv=2).fit(X, ["a"] * 6 + ["b"] * 6).function_
            >>> f.classes[f.probabilities([[0.0], [11.0]]).argmax(axis=1)].tolist()
            ['a', 'b']
        """
        scores = self(X, threads, offset=offset)
        return self._output.probabilities(scores, self.parts[0].function.vector)

    def jacobian(self, X: Any, threads: int | None = None) -> Array:
        """Gives the derivatives of the predictions with respect to the columns.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            threads: How many threads to use. By default, as many as the process may.

        Returns:
            Shape (m, t, columns). A derivative is per second for a date, and is 0 for a category
            or a missing value.

        Raises:
            ValueError: If X lacks a column that is needed, or one holds another kind of value.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.jacobian([[2.5]]).round(2)
            array([[[2.]]])
        """

        def batch(numbers: Array, bases: Array) -> Array:
            J = self._core.jacobian(bases, control_for(bases, threads))
            J = J.reshape(len(bases), -1, bases.shape[1])
            if self._output.ordered:
                order = self._core.values(bases, control_for(bases, threads)).argsort(axis=1)
                J = np.take_along_axis(J, order[:, :, None], axis=1)
            return self._columns.chained(J, numbers)

        numbers, one = self._prediction_columns.numbers(X)
        checks.result_size("The result", (*numbers.shape, self._outputs), "Pass X in parts.")
        J = self._batched(batch, numbers)
        return J[0] if one else J

    def interval(
        self,
        X: Any,
        coverage: float = 0.9,
        threads: int | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Array:
        """Gives prediction intervals.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            coverage: The chance that a new target lies in its interval.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term for each row, on the scale of the link: the logarithm of the
                exposure under a log link, and otherwise a term that is added. By default it is 0.

        Returns:
            The lower and the upper ends along the last axis: shape (m, 2), or (m, t, 2).

        Raises:
            ValueError: If the model is a classifier's, or was fitted without cross-validation.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.interval([[2.5]], coverage=0.8).shape
            (1, 2)
        """
        coverage = checks.number("coverage", coverage, 0, 1)
        error_model = self._known_error_model()
        queries, one = self._queries(X, offset, threads)
        ends = [
            error_model.interval(query, coverage) + query.shifts[:, :, None] for query in queries
        ]
        return self._shaped(np.concatenate(ends), one)

    def std(self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None) -> Array:
        """Gives the predictive standard deviation at each row, noise included.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term for each row, on the scale of the link: the logarithm of the
                exposure under a log link, and otherwise a term that is added. By default it is 0.

        Returns:
            An array in the shape of the predictions.

        Raises:
            ValueError: If the model is a classifier's, or was fitted without cross-validation.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> bool(f.std([[2.5]])[0] < f.std([[50.0]])[0])
            True
        """
        error_model = self._known_error_model()
        queries, one = self._queries(X, offset, threads)
        return self._shaped(np.concatenate([error_model.std(query) for query in queries]), one)

    def covariance(
        self, X: Any, threads: int | None = None, *, offset: ArrayLike | None = None
    ) -> Array:
        """Gives the predictive covariance of the rows. Its diagonal holds the squares of `std`.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term for each row, on the scale of the link: the logarithm of the
                exposure under a log link, and otherwise a term that is added. By default it is 0.

        Returns:
            Shape (m, m), or (m, m, t) with several outputs, which are taken to be independent.

        Raises:
            ValueError: If the model is a classifier's, or was fitted without cross-validation.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.covariance(X[:3]).shape
            (3, 3)
        """
        error_model = self._joint_error_model()
        covariance = joint.covariance(error_model, self._queries(X, offset, threads)[0])
        return covariance[:, :, 0] if self.parts[0].function.vector else covariance

    def sample(
        self,
        X: Any,
        n_samples: int = 1,
        seed: int = 0,
        threads: int | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> Array:
        """Draws targets jointly, from the normal distribution that `covariance` describes.

        Calls with equal `seed` and `n_samples` evaluate the same random functions, whatever X is.
        Only the noise that is added to those functions differs.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            n_samples: How many draws to make.
            seed: An integer of 0 or more.
            threads: How many threads to use. By default, as many as the process may.
            offset: A known term for each row, on the scale of the link: the logarithm of the
                exposure under a log link, and otherwise a term that is added. By default it is 0.

        Returns:
            The draws along the last axis: shape (m, n_samples), or (m, t, n_samples).

        Raises:
            ValueError: If the model is a classifier's, or was fitted without cross-validation.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.sample(X[:3], n_samples=5).shape
            (3, 5)
        """
        count, seed = checks.integer("n_samples", n_samples, 1), checks.integer("seed", seed, 0)
        error_model = self._joint_error_model()
        queries, one = self._queries(X, offset, threads)
        return self._shaped(joint.sample(error_model, queries, count, seed), one)

    def explain(
        self, X: Any, background: Any = None, threads: int | None = None
    ) -> tuple[Array, Any]:
        """Gives each column's contribution to each prediction, as an interventional Shapley value.

        A classifier's scores are explained, and no offset is included.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.
            background: Rows to compare with, each of which costs time. By default these are about
                a hundred synthetic rows that resemble the training rows.
            threads: How many threads to use. By default, as many as the process may.

        Returns:
            The contributions, of shape (m, columns), and the mean prediction on the background.
            Together they sum to the predictions. With several outputs, both have a last axis for
            the outputs.

        Raises:
            ValueError: If no background is given and the function has none of its own.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.explain([[4.0]], background=[[1.0]])[0].round(2)
            array([[6.]])
        """
        predict = functools.partial(self._at_bases, threads=threads)
        vector = self.parts[0].function.vector
        return shapley.explained(
            predict, self._prediction_columns, X, background, self._background, vector
        )

    def encode(self, X: Any) -> Array:
        """Turns X into one number for each column, as the PyTorch module takes it.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.

        Returns:
            Shape (m, columns), with NaN where a value is missing. A date is its seconds since 1970.
            A level is its position in `levels`, and an unseen value is the number of levels.

        Raises:
            ValueError: If X lacks a column that is needed, or one holds another kind of value.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.encode([[3], [None]]).tolist()
            [[3.0], [nan]]
        """
        return np.array(self._prediction_columns.numbers(X)[0], order="C")

    def features(self, X: Any) -> list[Array]:
        """Gives the inputs that each of the `parts` sees.

        Args:
            X: Rows with the columns that the model was fitted on, in any form that `fit` takes.

        Returns:
            For each part, a table with a column for each input of its function.

        Raises:
            ValueError: If X lacks a column that is needed, or one holds another kind of value.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.features(X)[0].shape
            (12, 1)
        """
        bases = self._columns.bases(self.encode(X))
        return [parts.features(part.ramps, bases) for part in self.parts]

    def save(self, path: File) -> None:
        """Writes the blend and its intervals for `rkbs.load`.

        Args:
            path: A path, which is written whole or not at all, or a file that is open in binary
                mode.

        Raises:
            OSError: If the path cannot be written.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> import io
            >>> f.save(file := io.BytesIO())
            >>> rkbs.load(file).columns
            ('x0',)
        """
        npz.write(path, FORMAT, self._store)

    def to_torch(self) -> torch.nn.Module:
        """Exports the predictions to PyTorch, without the intervals.

        Returns:
            A float64 module that takes a tensor of what `encode` gives. If any column is not a
            number, it also takes what the blend itself takes.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> module = f.to_torch()  # doctest: +SKIP
        """
        from .torch import blend_module

        module = blend_module(
            self._columns.each, self._exported_parts(padded=False), self._output.ordered
        )
        if not self._columns.numeric:
            module.register_forward_pre_hook(_Encoder(self._prediction_columns))
        return module

    def to_onnx(self, path: File, dtype: DTypeLike | None = None) -> None:
        """Exports the predictions to ONNX, without the intervals.

        The model has one input `X` if all columns are numbers, and otherwise one for each column.
        Its output is `Y`, which for a classifier is followed by `probabilities` and `label`.

        Args:
            path: A path, or a file that is open in binary mode.
            dtype: float32 or float64, for numeric inputs and the output. By default it is float32
                if single precision was accurate enough on the training rows.

        Raises:
            ValueError: If `dtype` is another type.

        Examples:
            >>> X = np.arange(12.0)[:, None]
            >>> f = RKBSRegressor().fit(X, 2 * X[:, 0]).function_
            >>> f.to_onnx("model.onnx")  # doctest: +SKIP
        """
        from .onnx import write_blend

        terms = self._exported_parts(padded=True)
        write_blend(self._columns.each, terms, self._output, path, *self._needs.types(dtype))

    def __repr__(self) -> str:
        atoms = sum(len(part.function.thetas) for part in self.parts)
        return f"Blend({len(self.parts)} parts, {atoms} atoms, {len(self.columns)} columns)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Blend, tuple(getattr(self, each.name) for each in fields(self))

    @functools.cached_property
    def _prediction_columns(self) -> Columns:
        """The columns, with those that no prediction depends on marked as optional."""
        return self._columns.with_unused_optional(parts.nonconstant_ramps(self.parts))

    @functools.cached_property
    def _interval_columns(self) -> Columns:
        """The columns, with those that no interval depends on marked as optional.

        An interval may need more columns than a prediction, since the noise model and the posterior
        variance have inputs of their own.
        """
        if not isinstance(self._error_model, ErrorModel):
            return self._columns
        noise, posterior = (
            self._error_model.calibration.noise,
            self._error_model.calibration.posterior,
        )
        return self._columns.with_unused_optional(
            [*parts.nonconstant_ramps(self.parts + noise), posterior.ramps]
        )

    @functools.cached_property
    def _core(self) -> core.Blend:
        return parts.native(self.parts)

    @functools.cached_property
    def _part_cores(self) -> list[core.Blend]:
        return [parts.native([part]) for part in self.parts]

    @property
    def _outputs(self) -> int:
        return self.parts[0].function.space.outputs

    @property
    def _batch_rows(self) -> int:
        return max(1, _BATCH_VALUES // len(self._columns.owners))

    def _values(self, numbers: Array, threads: int | None) -> Array:
        """The predictions, of shape (m, t), for encoded rows."""
        return self._batched(lambda _, bases: self._at_bases(bases, threads), numbers)

    def _at_bases(self, bases: Array, threads: int | None) -> Array:
        """The predictions, of shape (m, t), for rows of bases. Quantiles are sorted in each row."""
        values = self._core.values(bases, control_for(bases, threads))
        return np.sort(values, axis=1) if self._output.ordered else values

    def _batched(self, function: Callable[[Array, Array], Array], numbers: Array) -> Array:
        """Calls `function(numbers, bases)` on batches of the rows, and concatenates the results."""
        size = self._batch_rows
        if len(numbers) <= size:
            return function(numbers, self._columns.bases(numbers))
        batches = (numbers[at : at + size] for at in range(0, len(numbers), size))
        return np.concatenate([function(each, self._columns.bases(each)) for each in batches])

    def _shaped(self, values: Array, one: bool) -> Array:
        """Drops the outputs' axis if y was a vector, and the rows' axis if X was `one` row."""
        values = values[:, 0] if self.parts[0].function.vector else values
        return values[0] if one else values

    def _known_error_model(self) -> ErrorModel | ErrorModelV2:
        if self._error_model is None:
            raise ValueError(
                "This model knows nothing of its errors. They come from a regressor's "
                "cross-validation, so leave out lam or scale."
            )
        return self._error_model

    def _joint_error_model(self) -> ErrorModel:
        if not isinstance(error_model := self._known_error_model(), ErrorModel):
            raise ValueError("A model of release 0.2.0 knows no correlations. Fit it again.")
        return error_model

    def _queries(
        self, X: Any, offset: ArrayLike | None, threads: int | None
    ) -> tuple[Iterator[Query], bool]:
        """Splits X into a `Query` for each batch of rows, and says whether X was a single row."""
        tables: Iterable[Array]
        if frames.is_sparse(X) and X.ndim == 2:
            count, one = X.shape[0], False
            tables = (self._columns.numbers(rows)[0] for rows in sparse.batches(X))
        else:
            numbers, one = self._interval_columns.numbers(X)
            count, tables = len(numbers), [numbers]
        exposures, shifts = self._output.exposures_and_shifts(offset, (count, self._outputs))
        size = min(_QUERY_ROWS, self._batch_rows)

        def queries() -> Iterator[Query]:
            rows = slice(0, 0)
            for table in tables:
                for at in range(0, len(table), size):
                    batch = table[at : at + size]
                    rows = slice(rows.stop, rows.stop + len(batch))
                    yield self._query(batch, exposures[rows], shifts[rows], threads)

        return queries(), one

    def _query(self, numbers: Array, exposures: Array, shifts: Array, threads: int | None) -> Query:
        bases = self._columns.bases(numbers)

        def part_values() -> Array:
            return np.array(
                [part.values(bases, control_for(bases, threads)) for part in self._part_cores]
            )

        predict = functools.partial(self._at_bases, threads=threads)
        return Query(
            self._columns,
            numbers,
            bases,
            predict(bases),
            exposures,
            shifts,
            predict,
            part_values,
            threads,
        )

    def _exported_parts(self, padded: bool) -> list[ExportedPart]:
        return [
            ExportedPart(ramps, expansion.network_of(f, padded), exponential)
            for ramps, f, exponential in self.parts
        ]

    def _store(self, write: npz.Writer) -> npz.Header:
        return {
            "columns": saved_columns.store(self._columns.each, write),
            "named": self._columns.named,
            "parts": parts.store(self.parts, write),
            "spread": self._error_model and self._error_model.store(npz.within("spread", write)),
            "float64": self._needs.header(),
            **self._output.store(),
            **shapley.store_background(self._background, write),
        }


def values_at(f: Blend, numbers: Array, threads: int | None) -> Array:
    """The predictions, of shape (m, t), for rows that have one number for each column."""
    return f._values(numbers, threads)


def intervals_at(
    f: Blend, numbers: Array, offset: Array | None, coverage: float, threads: int | None
) -> Array:
    """The intervals at one batch of rows that are already encoded: shape (m, t, 2)."""
    exposures, shifts = f._output.exposures_and_shifts(offset, (len(numbers), f._outputs))
    query = f._query(numbers, exposures, shifts, threads)
    return f._known_error_model().interval(query, coverage) + shifts[:, :, None]


def with_labels(f: Blend, labels: tuple[Any, ...]) -> Blend:
    """A copy of f whose outputs are the scores of the classes with these labels."""
    return replace(f, _output=f._output._replace(labels=labels))


def with_background_and_precision(f: Blend, background: Array, sample: Array) -> Blend:
    """A copy of f with a background for `explain`, and with the precision that an export needs.

    `background` and `sample` have one number for each column. The precision is judged on the rows
    of `sample`.
    """
    rounded = tuple(part._replace(function=expansion.rounded(part.function)) for part in f.parts)
    single = replace(f, parts=rounded)
    needs = precision.needs(lambda x: values_at(f, x, 1), lambda x: values_at(single, x, 1), sample)
    return replace(f, _needs=needs, _background=background)


def restored(header: npz.Header, read: npz.Reader) -> Blend:
    """Reads the blend in a saved file of any version."""
    named, error_header = checks.flag("named", header["named"]), header["spread"]
    columns = Columns(saved_columns.restored(header, read), named)
    terms = parts.restored(header["parts"], read, len(columns.owners))
    # Files of version 2 have intervals of an earlier form, with no calibration.
    form = ErrorModel if error_header and "calibration" in error_header else ErrorModelV2
    error_model = error_header and form.restored(
        error_header, npz.within("spread", read), columns, terms
    )
    needs = precision.Needs.restored(header["float64"])
    output = Output.restored(header, terms[0].function.space.outputs)
    background = shapley.restored_background(header, read, columns)
    return Blend(
        columns, terms, error_model or None, needs or _DOUBLE_PRECISION, output, background
    )


@dataclass(frozen=True)
class _Encoder:
    """A forward pre-hook that encodes raw columns as the tensor that a PyTorch module takes."""

    columns: Columns

    def __call__(self, module: Any, arguments: tuple[Any, ...]) -> Any:
        import torch

        (X,) = arguments
        return X if isinstance(X, torch.Tensor) else torch.tensor(self.columns.numbers(X)[0])
