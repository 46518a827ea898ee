"""An Expansion as an ONNX model."""

import os
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from .expansion import Expansion

_OPSET, _IR_VERSION = 17, 8
_OPERATORS = {"relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh", "softplus": "Softplus"}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, dtype, order="C"), name))
        return name

    def apply(self, operator: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def affine(self, h: str, W: ArrayLike, b: ArrayLike) -> str:
        return self.apply("Add", self.apply("MatMul", h, self.constant(W)), self.constant(b))

    def activate(self, z: str, name: str, slope: float) -> str:
        if name == "silu":
            return self.apply("Mul", z, self.apply("Sigmoid", z))
        if name == "leaky_relu":
            return self.apply("LeakyRelu", z, alpha=slope)
        return self.apply(_OPERATORS[name], z)


def write(f: Expansion, path: str | os.PathLike[str], dtype: DTypeLike) -> None:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, got {dtype!r}.")
    if len(f.thetas) == 0:  # runtimes handle empty matrices badly
        f = f._with(thetas=np.zeros(f.space.n_parameters), coefficients=[0.0])
    hidden, (V, bias) = f._blocks()
    graph, given = _Graph(), helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    # Raw features may lie far from zero, so they are scaled in double precision.
    h = graph.apply("Cast", "X", to=onnx.TensorProto.DOUBLE)
    h = graph.apply("Sub", h, graph.constant(f.input_shift, np.float64))
    h = graph.apply("Div", h, graph.constant(f.input_scale, np.float64))
    h = graph.apply("Cast", h, to=onnx.TensorProto.FLOAT)
    for W, b in hidden:  # h has shape (atoms, rows, units) from here on
        h = graph.activate(graph.affine(h, W.transpose(0, 2, 1), b[:, None]), *f.space._activation)
    if hidden:
        h = graph.apply("Flatten", graph.apply("Transpose", h, perm=[1, 0, 2]))
    h = graph.apply("MatMul", h, graph.constant(V[0] if f.vector else V.T))
    graph.apply("Add", graph.apply("Cast", h, to=given), graph.constant(bias, dtype), name="Y")

    X = helper.make_tensor_value_info("X", given, ["rows", f.space.inputs])
    Y = helper.make_tensor_value_info(
        "Y", given, ["rows"] if f.vector else ["rows", f.space.outputs]
    )
    model = helper.make_model(
        helper.make_graph(graph.nodes, "rkbs", [X], [Y], graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="rkbs",
    )
    onnx.save(model, os.fspath(path), format="protobuf")
