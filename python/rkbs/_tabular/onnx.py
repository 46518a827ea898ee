"""A blend of networks on raw columns as an ONNX model."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from .._formats.files import File
from .._formats.onnx import Graph, Value, evaluated, finish
from .cells import as_text
from .encoding import Column, ExportedPart, expanded, total
from .output import Output


def write_blend(
    columns: Sequence[Column],
    terms: Sequence[ExportedPart],
    output: Output,
    file: File,
    interface_type: DTypeLike,
    layer_type: DTypeLike,
) -> None:
    """Writes the model, with one input X if all columns are numbers, or else one for each column.

    `interface_type` is the type of the numeric inputs and of the output, and `layer_type` is the
    type in which the networks are evaluated.
    """
    if all(column.numeric for column in columns):
        graph = Graph("X")
        numbers = graph.input("X", interface_type, len(columns)).cast(np.float64)
    else:
        graph = Graph(column.name for column in columns)
        numbers = graph.cat([_number(graph, column, interface_type) for column in columns], -1)
    networks = [functools.partial(evaluated, term.network, layer_type) for term in terms]
    y = total(graph, terms, networks, expanded(graph, columns, numbers))
    if output.ordered:
        y = graph.sorted(y, len(terms[0].network.output[1]))
    finish(y.cast(interface_type), terms[0].network, file, output.labels)


def _number(graph: Graph, column: Column, interface_type: DTypeLike) -> Value:
    """Adds an input for the column to the graph, and encodes it as one double for each row."""
    # Long integer codes are passed as strings of digits, since no numeric type can hold both every
    # such integer and a NaN.
    text = column.kind == "text" or column.long_integers
    dtype = object if text else interface_type if column.numeric else np.float64
    x = graph.unsqueeze(graph.input(column.name or graph.fresh("unnamed"), dtype), -1)
    if text:
        x = _position_of_text(column, x)
    elif column.kind == "code":
        x = _position_of_code(column, x)
    return x.cast(np.float64)


def _position_of_text(column: Column, x: Value) -> Value:
    unseen = len(column.levels)
    positions = {as_text(value): at for value, at in column.positions.items()} | {"": unseen + 1}
    return x.apply(
        "LabelEncoder",
        domain="ai.onnx.ml",
        keys_strings=list(positions),
        values_int64s=list(positions.values()),
        default_int64=unseen,
    )


def _position_of_code(column: Column, x: Value) -> Value:
    """Finds x's level by comparing it with every code, as LabelEncoder has no float64 keys."""
    graph, unseen, positions = x.graph, len(column.levels), column.positions
    default = x * 0 + unseen  # Multiplying by 0 keeps a missing value NaN.
    if not positions:
        return default
    as_trained = graph.filled(x, 0.0).cast(column.precision).cast(np.float64)
    equal = as_trained.apply("Equal", list(positions)).cast(np.float64)
    return equal @ (np.array(list(positions.values())) - unseen)[:, None] + default
