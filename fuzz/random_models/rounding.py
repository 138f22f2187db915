"""Makes variants of a model in which the nodes that may round see and give slightly other numbers.

What such a variant upsets has no one right value. Nodes that only move or compare are left alone,
so what follows from inputs and constants by those nodes has to be exact.
"""

import enum
import random
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from random_models.builder import onnx_type
from random_models.case import Case
from random_models.numbers import F16, F32, F64, FLOATS
from random_models.operators import ONE_OPERATION, bodies, keeps_bits


class Noise(enum.Enum):
    ONE_ULP = "a change of one ulp"
    REORDERING = "reordered sums, FMA and approximated functions"
    WINOGRAD = "Winograd's transforms"
    MERGING = "an infinity for a NaN, where added convolutions share their input"
    WIDE_HALVES = "float16 that stays float32 within a kernel"


REORDERING_ULPS = 8
WINOGRAD_ERROR = 4e-6
"""Of the largest result. If that is not finite, no result is sure to be."""
STEADY_FROM = {"Resize": 1, "Range": 0, "Pow": 1}
"""From this operand on, floats decide shapes, or have to stay whole."""
NEVER_WIDENED = ("BitCast", "Cast", "CastLike", "DequantizeLinear", "QuantizeLinear")


class Disturber:
    def __init__(self, case: Case, noise: Noise, seed: int) -> None:
        self._case = case
        self._noise = noise
        self._random = random.Random(seed)
        self._cancels_wholly = seed % 4 == 3
        self._nodes: list[onnx.NodeProto] = []
        self._count = 0
        self._convolved: dict[str, str] = {}
        self._unrounded: dict[str, str] = {}
        self._rounding_share = seed % 3 / 4  # Where kernels end is not known here.

    def disturb(self, graph: onnx.GraphProto) -> None:
        nodes: list[onnx.NodeProto] = []
        for node in graph.node:
            for body in bodies(node):
                self.disturb(body)
            self._nodes = nodes
            if self._noise == Noise.WIDE_HALVES:
                self._widen(node)
            elif keeps_bits(node) or node.name in self._case.exact:
                nodes.append(node)
            else:
                self._surround(node)
        graph.CopyFrom(
            helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
        )

    def _widen(self, node: onnx.NodeProto) -> None:
        dtypes = self._case.dtypes
        halves = {name for name in (*node.input, *node.output) if name and dtypes[name] == F16}
        only_halves = all(name in halves for name in node.output)
        is_plain = only_halves and not bodies(node) and node.op_type not in NEVER_WIDENED
        if not is_plain or halves.isdisjoint(node.input):
            self._nodes.append(node)
            return
        for i, name in enumerate(node.input):
            if name in self._unrounded and self._random.random() >= self._rounding_share:
                node.input[i] = self._unrounded[name]
            elif name in halves:
                node.input[i] = self._add("Cast", name, to=onnx_type(F32))
        results = {name: self._name() for name in node.output}
        node.output[:] = results.values()
        self._nodes.append(node)
        self._unrounded |= results
        for name, wide in results.items():
            self._nodes.append(helper.make_node("Cast", [wide], [name], to=onnx_type(F16)))

    def _surround(self, node: onnx.NodeProto) -> None:
        dtypes = self._case.dtypes
        if node.op_type == "Conv":
            self._convolved[node.output[0]] = node.input[0]
        merges = self._noise == Noise.MERGING and self._adds_convolutions_of_one_input(node)
        if not node.op_type.startswith("Cast"):
            for i, name in enumerate(node.input[: STEADY_FROM.get(node.op_type)]):
                if name and dtypes[name] in FLOATS:
                    node.input[i] = self._shake(name, dtypes[name], None)
        results = {name: self._name() for name in node.output if dtypes[name] in FLOATS}
        node.output[:] = [results.get(name, name) for name in node.output]
        self._nodes.append(node)
        for name, plain in results.items():
            shaken = self._shake(plain, dtypes[name], node)
            if merges:  # inf * v + inf * w may be NaN where inf * (v + w) is not.
                infinity = self._add("Mul", self._uniform(shaken, 0, 1), self._number(np.inf))
                other = self._add("CastLike", infinity, shaken)
                shaken = self._add("Where", self._add("IsNaN", shaken), other, shaken)
            self._nodes.append(helper.make_node("Identity", [shaken], [name]))

    def _adds_convolutions_of_one_input(self, node: onnx.NodeProto) -> bool:
        sources = {self._convolved.get(name) for name in node.input}
        return node.op_type == "Add" and len(sources) == 1 and None not in sources

    def _shake(self, name: str, dtype: np.dtype[Any], maker: onnx.NodeProto | None) -> str:
        is_simple = maker is None or maker.op_type in ONE_OPERATION
        ulps = 1 if self._noise == Noise.ONE_ULP or dtype == F16 else REORDERING_ULPS
        step = ulps * float(np.finfo(dtype).eps)
        x = self._add("Cast", name, to=onnx_type(F64))
        x = self._add("Mul", x, self._uniform(x, 1, step))
        if maker is not None:
            # What cancels inside an operator is about as large as 1. Nothing resolves less than
            # the smallest number, which also stands for the sign of a zero.
            is_relative = is_simple or self._noise == Noise.ONE_ULP
            smallest = float(np.finfo(dtype).smallest_subnormal)
            x = self._add("Add", x, self._uniform(x, 0, smallest if is_relative else step / 4))
            if self._cancels_wholly and not is_relative:  # As 1 + tanh(x) does, in Gelu.
                is_lost = self._add("Less", self._add("Abs", x), self._number(step / 4))
                x = self._add("Where", is_lost, self._number(0), x)
        if maker is not None and maker.op_type == "Conv" and self._noise == Noise.WINOGRAD:
            largest = self._largest_in_tile(x)
            for _ in range(2):  # Two infinite errors give an infinity or a NaN.
                error = self._add("Mul", largest, self._uniform(x, 0, WINOGRAD_ERROR / 2))
                x = self._add("Add", x, error)
        return self._add("Cast", x, to=onnx_type(dtype))

    def _largest_in_tile(self, x: str) -> str:
        """What is not finite reaches all elements in some variants, and few others in the rest."""
        sizes = self._add("Abs", x)
        is_finite = self._add("Less", sizes, self._number(np.inf))
        finite = self._add("Where", is_finite, sizes, self._number(0))
        if self._random.getrandbits(1):
            sizes = self._add("Where", is_finite, sizes, self._number(np.nan))
        reach = self._number(self._random.uniform(-2, 2))
        is_reached = self._add("Less", self._uniform(x, 0, 1), reach)
        is_reached = self._add("Or", is_reached, self._add("Not", is_finite))
        return self._add("Where", is_reached, *(self._add("ReduceMax", y) for y in (sizes, finite)))

    def _uniform(self, like: str, middle: float, reach: float) -> str:
        seed = float(self._random.getrandbits(20))
        x = self._add(
            "RandomUniformLike", like, low=-1.0, high=1.0, seed=seed, dtype=onnx_type(F64)
        )
        return self._add("Add", self._add("Mul", x, self._number(reach)), self._number(middle))

    def _number(self, number: float) -> str:
        return self._add("Constant", value=numpy_helper.from_array(np.array(number, F64)))

    def _add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        name = self._name()
        self._nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def _name(self) -> str:
        self._count += 1
        return f"noise{self._count}"


def disturbed(case: Case, noise: Noise, seed: int) -> onnx.ModelProto:
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    Disturber(case, noise, seed).disturb(model.graph)
    return model
