"""Where ONNX Runtime and the evaluator differ at a node, the spec decides.

The models here end in that node, and all of their operands are constants.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from random_models.case import Array, Tensors
from random_models.engines import run_in_onnx_runtime
from random_models.numbers import FLOATS, I8, INTEGERS, U8
from random_models.operators import names

INTEGER_PRODUCTS = names("ConvInteger MatMulInteger QLinearConv QLinearMatMul")


def has_nan(operands: list[Array]) -> bool:
    return any(np.isnan(x).any() for x in operands if x.dtype in FLOATS)


def is_not_finite(operands: list[Array]) -> bool:
    return not all(np.isfinite(x).all() for x in operands if x.dtype in FLOATS)


def is_out_of_range(x: Array, cast: onnx.NodeProto) -> bool:
    to = helper.tensor_dtype_to_np_dtype(helper.get_node_attr_value(cast, "to"))
    if x.dtype not in FLOATS or to not in INTEGERS:
        return False
    return not all(
        np.iinfo(to).min - 1 < each < np.iinfo(to).max + 1 for each in x.ravel().tolist()
    )


@dataclass(frozen=True)
class Parting:
    """On such operands the spec has no result or is against ONNX Runtime, or docs/operators.md
    gives onnxc's own reading."""

    reason: str
    op_types: frozenset[str]
    arises: Callable[[list[Array]], bool]


PARTINGS = (
    Parting("the code of NaN", names("QuantizeLinear"), has_nan),
    Parting(
        "a range that is not finite",
        names("DynamicQuantizeLinear DynamicQuantizeMatMul"),
        is_not_finite,
    ),
    Parting(
        "where NaN stands in an order",
        names("""
            ArgMax ArgMin GlobalMaxPool Hardmax MaxPool NonMaxSuppression ReduceMax ReduceMin
            ScatterElements ScatterND TopK Unique
        """),
        has_nan,
    ),
    Parting(
        "it clamps NaN away", names("GroupQueryAttention GRU LSTM LogSoftmax RNN"), is_not_finite
    ),
    Parting(
        "whether a zero weight or a mask hides what is not finite",
        names("Attention ConvTranspose Det DFT GridSample MultiHeadAttention Resize STFT"),
        is_not_finite,
    ),
)


def known_parting(model: onnx.ModelProto) -> str | None:
    operands = [numpy_helper.to_array(tensor) for tensor in model.graph.initializer]
    node = model.graph.node[-1]
    if node.op_type == "Cast" and is_out_of_range(operands[0], node):
        return "a float that is beyond an integer type"
    for parting in PARTINGS:
        if node.op_type in parting.op_types and parting.arises(operands):
            return parting.reason
    return None


def run_reference(model: onnx.ModelProto) -> Tensors | None:
    """The results of ONNX's own implementation of the spec. None if it cannot run the model."""
    try:
        with warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(model).run(None, {})
    except Exception:  # Whatever NumPy raises comes through.
        return None
    assert isinstance(results, list)
    return {port.name: np.asarray(x) for port, x in zip(model.graph.output, results, strict=True)}


def run_unsaturated(model: onnx.ModelProto) -> Tensors | None:
    """ONNX Runtime saturates pairs of products of signed bytes, but is exact on unsigned ones."""
    node = model.graph.node[-1]
    if node.op_type not in INTEGER_PRODUCTS:
        return None
    unsigned, signed = onnx.ModelProto(), set()
    unsigned.CopyFrom(model)
    for tensor in unsigned.graph.initializer:
        if (codes := numpy_helper.to_array(tensor)).dtype == I8:
            tensor.CopyFrom(numpy_helper.from_array(np.array(codes.view(U8) ^ 128), tensor.name))
            signed.add(tensor.name)
    (results,) = run_in_onnx_runtime(unsigned, [{}])
    if node.op_type.startswith("QLinear") and node.input[7] in signed:
        return {name: (codes ^ 128).view(I8) for name, codes in results.items()}
    return results
