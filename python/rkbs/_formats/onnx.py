"""A network as an ONNX model."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .files import File, writing
from .network import Network

_OPSET, _IR_VERSION = 17, 8  # old enough for every runtime in use


class _Graph:
    """Its attributes relu, tanh and so on add the operators of those names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, name: str) -> Callable[[_Value], _Value]:
        return lambda value: value.apply(name.capitalize())


@dataclass(frozen=True)
class _Value:
    graph: _Graph
    name: str
    dtype: DTypeLike

    def apply(self, operator: str, *others: _Value | ArrayLike, **attributes: Any) -> _Value:
        inputs = [self.name, *map(self._name_of, others)]
        name = f"{operator}_{len(self.graph.nodes)}"
        self.graph.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return _Value(self.graph, name, self.dtype)

    def cast(self, dtype: DTypeLike) -> _Value:
        return _Value(self.graph, self.apply("Cast", to=_code(dtype)).name, dtype)

    __add__ = functools.partialmethod(apply, "Add")
    __sub__ = functools.partialmethod(apply, "Sub")
    __mul__ = functools.partialmethod(apply, "Mul")
    __truediv__ = functools.partialmethod(apply, "Div")
    __matmul__ = functools.partialmethod(apply, "MatMul")

    def _name_of(self, other: _Value | ArrayLike) -> str:
        if isinstance(other, _Value):
            return other.name
        name = f"constant_{len(self.graph.constants)}"
        array = np.array(other, self.dtype, order="C")
        self.graph.constants.append(numpy_helper.from_array(array, name))
        return name


def write(network: Network, file: File, border: DTypeLike, inside: DTypeLike) -> None:
    """`border` is the precision of X and Y, and `inside` that of the network between them."""
    graph, (V, bias) = _Graph(), network.output
    # Raw features and targets may lie far from zero, so they are scaled in double precision.
    h = _Value(graph, "X", border).cast(np.float64) / network.input_scale
    h = (h - network.input_shift / network.input_scale).cast(inside)
    for W, b in network.hidden:  # h has the shape (atoms, rows, units) from here on
        h = network.activate(graph, h @ W.transpose(0, 2, 1) + b[:, None])
    if network.hidden:
        h = h.apply("Transpose", perm=[1, 0, 2]).apply("Flatten")
    ((h @ (V[0] if network.vector else V.T)).cast(np.float64) + bias).cast(border)
    graph.nodes[-1].output[0] = "Y"

    X = helper.make_tensor_value_info("X", _code(border), ["rows", len(network.input_shift)])
    shape: list[str | int] = ["rows"] if network.vector else ["rows", len(bias)]
    Y = helper.make_tensor_value_info("Y", _code(border), shape)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "rkbs", [X], [Y], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rkbs",
    )
    with writing(file) as stream:
        stream.write(model.SerializeToString())


def _code(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
