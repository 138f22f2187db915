"""Operands for which the spec has no result, or docs/operators.md gives onnxc's own reading.

ONNX Runtime runs the node again with other numbers in their place. That shows which elements of the
result they reach, and only those are waived.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from harness.comparison import distance, is_alike
from random_models.case import Array
from random_models.differences import FOREIGN, Difference, is_beyond
from random_models.engines import RefusedByOnnxRuntimeError, run_in_onnx_runtime
from random_models.numbers import FLOATS
from random_models.operators import names


def is_not_finite(x: Array) -> Array:
    return np.asarray(~np.isfinite(x))


def standing_in(number: float, mask: Array, x: Array) -> Array:
    if np.isinf(number):  # It has to be more extreme than all others.
        x = np.clip(x, np.finfo(x.dtype).min, np.finfo(x.dtype).max)
    return np.where(mask, number, x)


def reached(difference: Difference, results: list[Array], node: onnx.NodeProto) -> Array:
    """`results` are ONNX Runtime's, one for each stand-in."""
    (first, *others), ours = results, difference.expected
    if not all(is_alike(result, ours) for result in (difference.found, *results)):
        return np.array(False)
    is_reached = np.any([distance(first, other) > 0 for other in others], 0)
    if ours.dtype in FLOATS:  # A NaN also reaches what no number would change.
        is_touched = is_reached | (distance(first, difference.found) > 0)
        if node.op_type.endswith("Attention"):  # A score is shared by its row.
            is_reached |= is_touched.any(-1, keepdims=True)
        is_reached |= is_touched & is_not_finite(ours)
    # Where ONNX Runtime spreads a NaN too far, the stand-ins show the right number.
    return np.asarray(is_reached | ~is_beyond(first, ours, FOREIGN))


@dataclass(frozen=True)
class KnownDifference:
    reason: str
    op_types: frozenset[str]
    is_open: Callable[[Array], Array]
    stand_ins: tuple[float, ...]

    def settle(
        self,
        node: onnx.NodeProto,
        alone: onnx.ModelProto,
        feed: dict[str, Any],
        left: list[Difference],
    ) -> int:
        """Gives the number of elements that are waived."""
        floats = [name for name, x in feed.items() if getattr(x, "dtype", object) in FLOATS]
        masks = {name: self._open_in(node, name, feed[name]) for name in floats}
        if node.op_type not in self.op_types or not any(mask.any() for mask in masks.values()):
            return 0
        feeds = [
            feed | {name: standing_in(number, mask, feed[name]) for name, mask in masks.items()}
            for number in self.stand_ins
        ]
        try:
            results = run_in_onnx_runtime(alone, feeds)
        except RefusedByOnnxRuntimeError:
            return 0
        return sum(
            each.settle(reached(each, [result[each.name] for result in results], node))
            for each in left
        )

    def _open_in(self, node: onnx.NodeProto, name: str, x: Array) -> Array:
        is_mask = node.op_type == "Attention" and name in node.input[3:4]
        return np.asarray(self.is_open(x) & ~(is_mask & (x == -np.inf)))


KNOWN_DIFFERENCES = (
    KnownDifference(
        "the integer for a NaN", names("Cast QuantizeLinear"), np.isnan, (-100, 0, 100)
    ),
    KnownDifference(
        "where a NaN stands in an order",
        names("""
            ArgMax ArgMin GlobalMaxPool Hardmax MaxPool MaxRoiPool ReduceMax ReduceMin
            ScatterElements ScatterND TopK
        """),
        np.isnan,
        (-np.inf, np.inf),
    ),
    KnownDifference(
        "a window of -inf alone", names("MaxPool MaxRoiPool"), np.isneginf, (-1e38, -2e38)
    ),
    KnownDifference(
        "whether a mask, a zero weight or a clamp hides what is not finite",
        names("""
            Attention DeformConv Det DFT GridSample GroupQueryAttention GRU LogSoftmax LSTM
            MultiHeadAttention Resize RNN RoiAlign STFT Upsample
        """),
        is_not_finite,
        (-7, 0.5, 1e4),
    ),
)
