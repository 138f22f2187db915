"""Builds a random model node by node, and knows the type and shape of each value in it."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from random_models.case import Array, Case
from random_models.numbers import CONTAINER, F32, I64, KINDS_OF_DATA, DType, Numbers
from random_models.sizes import (
    Dynamic,
    Shape,
    Size,
    extents,
    in_run,
    is_static,
    least,
    most,
    product,
)

MOST_ELEMENTS = 6000
"""Generators start from values of up to this size, and may make them a few times larger."""
SMALL_SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7)
AWKWARD_SIZES = (*SMALL_SIZES, 8, 8, 9, 12, 13, 15, 16, 16, 17, 24, 31, 32, 33, 47, 64, 65)


@dataclass(frozen=True)
class Value:
    name: str
    dtype: DType
    shape: Shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    def info(self, ranked: bool = False) -> onnx.ValueInfoProto:
        """Without sizes, which each engine is left to work out."""
        if self.dtype == CONTAINER:
            return helper.make_empty_tensor_value_info(self.name)
        shape = [None] * self.rank if ranked else None
        return helper.make_tensor_value_info(self.name, onnx_type(self.dtype), shape)


Operand = Value | Array | Sequence[int] | None
"""An array or a list of integers becomes a constant."""


@dataclass
class Scope:
    """The main graph, or a body."""

    nodes: list[onnx.NodeProto] = field(default_factory=list)
    pool: list[Value] = field(default_factory=list)


def onnx_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype)


class Builder(random.Random):
    """It is also the source of the generators' random choices."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.opset = 24
        self.ml_opset = self.choice((3, 3, 5))
        self.node_count = 0
        self.numbers = Numbers(seed, tuple(kind for kind in KINDS_OF_DATA if self.chance(0.17)))
        self._dynamic_sizes = [self._dynamic_size() for _ in range(self.choice((0, 0, 0, 1, 1, 2)))]
        self._scopes = [Scope()]
        self._inputs: list[onnx.ValueInfoProto] = []
        self._feeds: tuple[dict[str, Any], dict[str, Any]] = ({}, {})
        self._initializers: list[onnx.TensorProto] = []
        self._outputs: list[Value] = []
        self._used: set[str] = set()
        self._dtypes: dict[str, DType] = {}
        self._is_dynamic = False

    @property
    def is_in_body(self) -> bool:
        return len(self._scopes) > 1

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def flag(self, probability: float = 0.5) -> int:
        return int(self.chance(probability))

    def size(self, choices: Sequence[int] = AWKWARD_SIZES, at_least: int = 0) -> Size:
        """One of `choices`, or a dynamic size."""
        dynamic = [size for size in self._dynamic_sizes if least(size) >= at_least]
        return self.choice(dynamic) if dynamic and self.chance(0.35) else self.choice(choices)

    def long_size(self, low: int, high: int) -> Size:
        size = self.randint(low, high)
        is_dynamic = self._dynamic_sizes and self.chance(0.5)
        return Dynamic(size, self.randint(1, size - 1)) if is_dynamic else size

    def shape(self, rank: int, at_least: int = 1) -> Shape:
        while True:
            sizes = [self.size(SMALL_SIZES, at_least) for _ in range(rank)]
            for axis in self.sample(range(rank), min(rank, 2)):
                sizes[axis] = self.size(AWKWARD_SIZES, at_least)
            if most(product(tuple(sizes))) <= MOST_ELEMENTS // 2:
                return tuple(sizes)

    def axis(self, x: Value) -> int:
        return self.randrange(-x.rank, x.rank)

    def declare(self, dtype: DType, shape: Shape) -> Value:
        value = Value(f"v{len(self._dtypes)}", dtype, shape)
        self._dtypes[value.name] = dtype
        return value

    def constant(self, array: Array) -> Value:
        value = self.declare(array.dtype, array.shape)
        self._initializers.append(numpy_helper.from_array(array, value.name))
        return value

    def input(
        self, dtype: DType, shape: Shape, make: Callable[[tuple[int, ...]], Array] | None = None
    ) -> Value:
        """`make` gives its contents in a run. Without that, any generator may use the input."""
        value = self.declare(dtype, shape)
        names = [self._declared(size) for size in shape]
        self._inputs.append(helper.make_tensor_value_info(value.name, onnx_type(dtype), names))
        self._is_dynamic |= not is_static(shape)
        for run, feed in enumerate(self._feeds):
            sizes = extents(shape, run)
            feed[value.name] = make(sizes) if make else self.numbers.data(dtype, sizes)
        if make is None:
            self._scopes[0].pool.append(value)
        return value

    def map_input(self, keys: Sequence[int]) -> Value:
        value = self.declare(CONTAINER, ())
        item = helper.make_tensor_type_proto(onnx_type(F32), [])
        kind = helper.make_map_type_proto(onnx_type(I64), item)
        self._inputs.append(helper.make_value_info(value.name, kind))
        for feed in self._feeds:
            feed[value.name] = dict(zip(keys, self.numbers.normal(F32, (len(keys),)), strict=True))
        return value

    def in_each_run(self, dtype: DType, shape: Shape, size: Size) -> Value:
        """An input whose elements all equal `size`."""
        numbers = (in_run(size, run) for run in (0, 1))
        return self.input(dtype, shape, lambda sizes: np.full(sizes, next(numbers), dtype))

    def given(self, dtype: DType, shape: Shape, make: Callable[[tuple[int, ...]], Array]) -> Value:
        """A constant or an input."""
        if is_static(shape) and self.chance(0.6):
            return self.constant(make(extents(shape, 0)))
        return self.input(dtype, shape, make)

    def find(self, suits: Callable[[Value], bool]) -> Value | None:
        """The latest value that suits, or at times an earlier one, which is then shared."""
        found = [
            value
            for scope in self._scopes
            for value in scope.pool
            if suits(value) and most(product(value.shape)) <= MOST_ELEMENTS
        ]
        if not found:
            return None
        return found[-1] if self.chance(0.8) else self.choice(found)

    def pick(
        self,
        dtypes: Sequence[DType] = (F32,),
        ranks: Sequence[int] = range(1, 6),
        *,
        static: Sequence[int] = (),
        may_be_empty: bool = False,
    ) -> Value:
        """An existing value, or else a new input. The axes in `static` have constant sizes."""
        found = self.find(
            lambda x: (
                x.dtype in dtypes
                and x.rank in ranks
                and is_static(x.shape[axis] for axis in static)
                and (may_be_empty or least(product(x.shape)) > 0)
            )
        )
        if found and self.chance(0.97):
            return found
        shape = list(self.shape(self.choice(ranks), at_least=int(not may_be_empty)))
        for axis in static:
            shape[axis] = most(shape[axis])
        return self.input(dtypes[0] if self.chance(0.6) else self.choice(dtypes), tuple(shape))

    def op(
        self,
        op_type: str,
        *operands: Operand,
        shape: Shape | None = None,
        dtype: DType | None = None,
        hidden: bool = False,
        **attributes: Any,
    ) -> Value:
        """A node with one result, whose type and shape are by default its first operand's."""
        values = [self._value(operand) for operand in operands]
        like = next(value for value in values if value)
        result = (like.dtype if dtype is None else dtype, like.shape if shape is None else shape)
        return self.node(op_type, values, [result], hidden=hidden, **attributes)[0]

    def node(
        self,
        op_type: str,
        operands: Sequence[Operand],
        results: Sequence[tuple[DType, Shape]],
        hidden: bool = False,
        **attributes: Any,
    ) -> list[Value]:
        """`op_type` may be "domain:name". Other generators do not get to use hidden results."""
        inputs = [value.name if value else "" for value in map(self._value, operands)]
        outputs = [self.declare(*result) for result in results]
        names = [value.name for value in outputs]
        domain, _, op_type = op_type.rpartition(":")
        node = helper.make_node(op_type, inputs, names, names[0], domain=domain, **attributes)
        self._scopes[-1].nodes.append(node)
        self._used.update(inputs)
        self.node_count += 1
        if not hidden:
            self._scopes[-1].pool += outputs
        return outputs

    def opaque(self, op_type: str, *operands: Operand, **attributes: Any) -> Value:
        """A node whose result is no tensor."""
        return self.node(op_type, operands, [(CONTAINER, ())], hidden=True, **attributes)[0]

    def output(self, *values: Value) -> None:
        """For hidden values of the main graph. The others are outputs if nothing uses them."""
        if not self.is_in_body:
            self._outputs += values

    def hide(self, value: Value) -> Value:
        self._scopes[-1].pool.remove(value)
        return value

    def offer(self, value: Value) -> Value:
        """Makes it the value that the next generator is most likely to use."""
        self._scopes[-1].pool.append(value)
        return value

    def body(self, inputs: Sequence[Value], fill: Callable[[], list[Value]]) -> onnx.GraphProto:
        """The graph of the nodes that `fill` adds, with the results that it gives."""
        self._scopes.append(Scope())
        results = fill()
        own = {name for node in self._scopes[-1].nodes for name in node.output}
        # ONNX Runtime wants a node of the body behind each result.
        results = [
            result
            if result.name in own and results.count(result) == 1
            else self.op("Identity", result)
            for result in results
        ]
        takes, gives = ([x.info(ranked=True) for x in values] for values in (inputs, results))
        return helper.make_graph(self._scopes.pop().nodes, "body", takes, gives)

    def finish(self) -> Case:
        nodes, pool = self._scopes[0].nodes, dict.fromkeys(self._scopes[0].pool)
        made = [value for value in pool if value.name not in self._feeds[0]]
        outputs = [value for value in made if value.name not in self._used or self.chance(0.1)]
        declared = [value.info() for value in dict.fromkeys(outputs + self._outputs)]
        graph = helper.make_graph(nodes, "random", self._inputs, declared, self._initializers)
        opsets = [("", self.opset), ("ai.onnx.ml", self.ml_opset), ("com.microsoft", 1)]
        opsets += [("ai.onnx.preview", 1)] * any(node.domain == "ai.onnx.preview" for node in nodes)
        model = helper.make_model(
            graph, ir_version=12, opset_imports=[helper.make_opsetid(*each) for each in opsets]
        )
        runs = list(self._feeds[: 1 + self._is_dynamic])
        return Case(model, runs, self._dtypes, self.numbers.kinds)

    def _dynamic_size(self) -> Dynamic:
        sizes = self.sample((1, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 26, 33), 2)
        return Dynamic(sizes[0], 0 if sizes[0] == sizes[1] or self.chance(0.04) else sizes[1])

    def _declared(self, size: Size) -> int | str | None:
        if isinstance(size, int):
            return size
        return f"d{size.first}_{size.second}" if self.chance(0.8) else None

    def _value(self, operand: Operand) -> Value | None:
        if operand is None or isinstance(operand, Value):
            return operand
        return self.constant(operand if isinstance(operand, np.ndarray) else np.array(operand, I64))
