"""A network as an ONNX model, and the means to build larger ones."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .._base.checks import Array
from .files import File, writing
from .network import Network

# These versions of the operator sets and of the format are old enough for every runtime in use.
_OPSETS = {"": 17, "ai.onnx.ml": 2}
_IR_VERSION = 8


class Graph:
    """An ONNX graph under construction, which serves as the `ops` of `network.py`.

    Any attribute that is not defined here is a function that adds the ONNX operator of that name,
    such as `graph.tanh(x)`.
    """

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names, self._numbers = set(reserved), itertools.count()

    def fresh(self, stem: str) -> str:
        """Returns a name that begins with `stem`, and is neither reserved nor already in use."""
        names = itertools.chain([stem], (f"{stem}_{number}" for number in self._numbers))
        name = next(each for each in names if each not in self._names)
        self._names.add(name)
        return name

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, _code(dtype), ["rows", *shape]))
        return Value(self, name, dtype)

    def constant(self, array: ArrayLike, dtype: DTypeLike = np.float64) -> Value:
        name = self.fresh("constant")
        self.constants.append(numpy_helper.from_array(np.array(array, dtype, order="C"), name))
        return Value(self, name, dtype)

    def __getattr__(self, name: str) -> Callable[[Value], Value]:
        return lambda value: value.apply("IsNaN" if name == "isnan" else name.capitalize())

    def clamp(self, x: Value, low: float, high: float) -> Value:
        return x.apply("Max", low).apply("Min", high)

    def where(self, condition: Value, chosen: Value, other: Value) -> Value:
        return Value(self, condition.apply("Where", chosen, other).name, other.dtype)

    def filled(self, x: Value, value: float) -> Value:
        return self.where(self.isnan(x), self.constant(value, x.dtype), x)

    def lookup(self, table: ArrayLike, rows: Value) -> Value:
        return self.constant(table, rows.dtype).apply("Gather", rows.cast(np.int64))

    def rank(self, edges: Array, x: Value) -> Value:
        """Counts the sorted edges that are at most x.

        This is an unrolled binary search, since ONNX has no operator for it.
        """
        steps = len(edges).bit_length()
        padded = np.concatenate([[-np.inf], edges, np.full(2**steps - 1 - len(edges), np.inf)])
        count = x * 0
        for step in reversed(range(steps)):
            reached = x.apply("GreaterOrEqual", self.lookup(padded[2**step :], count))
            count = count + reached.cast(x.dtype) * 2**step
        return count

    def columns(self, x: Value, numbers: ArrayLike) -> Value:
        return x.apply("Gather", self.constant(numbers, np.int64), axis=1)

    def unsqueeze(self, x: Value, axis: int) -> Value:
        return x.apply("Unsqueeze", self.constant([axis], np.int64))

    def sum(self, x: Value, axis: int) -> Value:
        return x.apply("ReduceSum", self.constant([axis], np.int64), keepdims=0)

    def sorted(self, x: Value, count: int) -> Value:
        """Sorts x in rising order along its last axis, whose length is `count`."""
        names = [self.fresh("sorted"), self.fresh("order")]
        inputs = [x.name, self.constant([count], np.int64).name]
        self.nodes.append(helper.make_node("TopK", inputs, names, largest=0))
        return Value(self, names[0], x.dtype)

    def cat(self, values: Sequence[Value], axis: int) -> Value:
        return values[0].apply("Concat", *values[1:], axis=axis)


@dataclass(frozen=True)
class Value:
    graph: Graph
    name: str
    dtype: DTypeLike

    def apply(self, operator: str, *others: Value | ArrayLike, **attributes: Any) -> Value:
        graph, name = self.graph, self.graph.fresh(operator)
        values = [v if isinstance(v, Value) else graph.constant(v, self.dtype) for v in others]
        inputs = [value.name for value in (self, *values)]
        graph.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return Value(graph, name, self.dtype)

    def cast(self, dtype: DTypeLike) -> Value:
        return Value(self.graph, self.apply("Cast", to=_code(dtype)).name, dtype)

    __add__ = functools.partialmethod(apply, "Add")
    __sub__ = functools.partialmethod(apply, "Sub")
    __mul__ = functools.partialmethod(apply, "Mul")
    __truediv__ = functools.partialmethod(apply, "Div")
    __matmul__ = functools.partialmethod(apply, "MatMul")


def write(
    network: Network,
    file: File,
    interface_type: DTypeLike,
    layer_type: DTypeLike,
    labels: Sequence[Any] = (),
) -> None:
    """Writes the network as an ONNX model.

    Args:
        network: The network to export.
        file: A path, or a file that is open in binary mode.
        interface_type: The dtype of the model's input X and output Y.
        layer_type: The dtype in which the layers are computed.
        labels: A classifier's labels, as for `finish`.
    """
    x = Graph("X").input("X", interface_type, len(network.input_shift)).cast(np.float64)
    finish(evaluated(network, layer_type, x).cast(interface_type), network, file, labels)


def evaluated(network: Network, layer_type: DTypeLike, x: Value) -> Value:
    """Adds the network to the graph of x, with its layers in the dtype `layer_type`.

    Features and targets may lie far from zero, so the inputs are scaled and the output's bias is
    added in double precision.
    """
    V, bias = network.output
    z = x / network.input_scale - network.input_shift / network.input_scale
    h = z.cast(layer_type)
    for W, b in network.hidden:  # Each layer gives h the shape (atoms, rows, units).
        h = network.activate(x.graph, h @ W.transpose(0, 2, 1) + b[:, None])
    if network.hidden:
        h = h.apply("Transpose", perm=[1, 0, 2]).apply("Flatten")
    y = (h @ (V[0] if network.vector else V.T)).cast(np.float64) + bias
    if network.slope is None:
        return y
    return y + z @ (network.slope[0] if network.vector else network.slope.T)


def finish(y: Value, network: Network, file: File, labels: Sequence[Any]) -> None:
    """Writes the graph of `y` as a model whose first output is `y`, in the network's output shape.

    If there are `labels`, `y` holds their scores, and the model has two more outputs: the
    probabilities and the predicted label.
    """
    graph = y.graph
    results = {"Y": (y, [] if network.vector else [len(network.output[1])])}
    if labels:
        scores = y
        if network.vector:
            scores = graph.unsqueeze(y, -1) * np.arange(2)  # The first class has the score 0.
        table = np.array(labels, object if isinstance(labels[0], str) else None)
        classes = graph.constant(table, table.dtype)
        label = classes.apply("Gather", scores.apply("ArgMax", axis=1, keepdims=0))
        results |= {"probabilities": (scores.apply("Softmax"), [len(labels)]), "label": (label, [])}
    outputs = []
    for stem, (value, shape) in results.items():
        name = graph.fresh(stem)
        graph.nodes.append(helper.make_node("Identity", [value.name], [name]))
        outputs.append(helper.make_tensor_value_info(name, _code(value.dtype), ["rows", *shape]))
    domains = sorted({node.domain for node in graph.nodes})
    model = helper.make_model(
        helper.make_graph(graph.nodes, "rkbs", graph.inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in domains],
        ir_version=_IR_VERSION,
        producer_name="rkbs",
    )
    with writing(file) as stream:
        stream.write(model.SerializeToString())


def _code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
