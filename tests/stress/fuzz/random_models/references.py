"""Second opinions on a model of one node, for where ONNX Runtime refuses it or is wrong."""

import math
import warnings
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from random_models.case import Array, Tensors
from random_models.engines import by_name, run_in_onnx_runtime
from random_models.numbers import I8, U8
from random_models.operators import names

INTEGER_PRODUCTS = names("ConvInteger MatMulInteger QLinearConv QLinearMatMul")


class BiasSplitGelu(OpRun):
    op_domain = "com.microsoft"

    def _run(self, x: Array, bias: Array) -> tuple[Array]:
        value, gate = np.split(x + bias, 2, -1)
        erf = np.vectorize(math.erf, [x.dtype])(gate / math.sqrt(2))
        return (value * (gate / 2 * (1 + erf)),)


class GroupNormalization(OpRun):
    """This and the next from deviations. Elsewhere the variance is E[x²] - E[x]², which cancels."""

    def _run(self, *operands: Array, epsilon: float, num_groups: int, **_: int) -> tuple[Array]:
        x, scale, bias = operands
        groups = x.astype(float).reshape(len(x), num_groups, -1)
        deviations = groups - groups.mean(2, keepdims=True)
        y = deviations / np.sqrt(groups.var(2, keepdims=True) + epsilon)
        y = y.reshape(*x.shape[:2], -1) * scale[:, None] + bias[:, None]
        return (y.reshape(x.shape).astype(x.dtype),)


class MeanVarianceNormalization(OpRun):
    def _run(self, x: Array, axes: list[int], epsilon: float) -> tuple[Array]:
        wide = x.astype(float)
        deviations = wide - wide.mean(tuple(axes), keepdims=True)
        return ((deviations / (wide.std(tuple(axes), keepdims=True) + epsilon)).astype(x.dtype),)


class QLinearReduceMean(OpRun):
    op_domain = "com.microsoft"

    def _run(self, *operands: Array, axes: list[int], keepdims: int) -> tuple[Array]:
        x, scale, zero, y_scale, y_zero = operands
        mean = ((x.astype(float) - zero) * scale).mean(tuple(axes), keepdims=bool(keepdims))
        limits = np.iinfo(x.dtype)
        return (
            np.array(np.clip(np.rint(mean / y_scale) + y_zero, limits.min, limits.max), x.dtype),
        )


class ImageDecoder(OpRun):
    """For PPM files alone. ONNX's own needs Pillow."""

    def _run(self, contents: Array, pixel_format: str) -> tuple[Array]:
        header, _, pixels = contents.tobytes().partition(b"\n")
        width, height = map(int, header.split()[1:3])
        return (np.frombuffer(pixels, U8).reshape(height, width, 3),)


FORMULAS = [
    BiasSplitGelu,
    GroupNormalization,
    ImageDecoder,
    MeanVarianceNormalization,
    QLinearReduceMean,
]


def run_reference(model: onnx.ModelProto, feed: dict[str, Any]) -> Tensors | None:
    """ONNX's own implementation of the spec, and the formulas above. None if it fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            reference = ReferenceEvaluator(model, new_ops=FORMULAS)
            results = reference.run(None, feed)
    except Exception:  # Whatever NumPy raises comes through.
        return None
    return by_name(dict(zip((port.name for port in model.graph.output), results, strict=True)))


def run_unsaturated(model: onnx.ModelProto, feed: dict[str, Any]) -> Tensors | None:
    """ONNX Runtime saturates pairs of products of signed bytes, but is exact on unsigned ones."""
    node = model.graph.node[-1]
    if node.op_type not in INTEGER_PRODUCTS:
        return None
    unsigned = onnx.ModelProto()
    unsigned.CopyFrom(model)
    operands = feed | {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    del unsigned.graph.input[:], unsigned.graph.initializer[:]
    for name, x in operands.items():
        codes = np.array(x.view(U8) ^ 128) if x.dtype == I8 else x
        unsigned.graph.initializer.append(numpy_helper.from_array(codes, name))
    (results,) = run_in_onnx_runtime(unsigned, [{}])
    if node.op_type.startswith("QLinear") and operands[node.input[7]].dtype == I8:
        return {name: (codes ^ 128).view(I8) for name, codes in results.items()}
    return results
