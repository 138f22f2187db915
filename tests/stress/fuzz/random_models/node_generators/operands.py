"""Operands for generators: weights, and values of a given shape that lie in memory in odd ways."""

import math

import numpy as np

from random_models.builder import Builder, Value
from random_models.case import Array
from random_models.numbers import BOOL, F32, FLOATS, I64, DType
from random_models.sizes import Shape, Size, is_static, most, product, replaced

END = 2**63 - 1


def scalar(dtype: DType, number: float) -> Array:
    return np.array(number, dtype)


def weights(g: Builder, shape: Shape, terms: Size = 1, dtype: DType = F32) -> Value:
    """Scaled so that a sum of so many `terms` stays near 1. Mostly a constant."""

    def make(sizes: tuple[int, ...]) -> Array:
        if dtype not in FLOATS:
            return g.numbers.data(dtype, sizes)
        array = g.numbers.normal(dtype, sizes, 1 / math.sqrt(max(most(terms), 1)))
        return g.numbers.with_zeros(array) if is_pruned else array

    is_pruned = g.chance(0.15)
    if is_static(shape) and g.chance(0.88):
        return g.constant(make(tuple(map(most, shape))))
    return g.input(dtype, shape, make)


def of_shape(g: Builder, shape: Shape, dtype: DType = F32) -> Value:
    """An existing value, a new input, or a view of one."""
    found = g.find(lambda x: x.shape == shape and x.dtype == dtype)
    if found and g.chance(0.8):
        return found
    if len(shape) > 1 and g.chance(0.15):
        order = g.sample(range(len(shape)), len(shape))
        x = g.input(dtype, tuple(shape[order.index(axis)] for axis in range(len(shape))))
        return transpose(g, x, order)
    if shape and g.chance(0.1):
        axis, start, step = g.randrange(len(shape)), g.randint(0, 3), g.randint(1, 2)
        x = g.input(dtype, replaced(shape, axis, shape[axis] * step + start))
        return g.op("Slice", x, [start], [END], [axis], [step], shape=shape)
    return g.input(dtype, shape)


def finite(g: Builder, x: Value) -> Value:
    """For operators that ONNX does not define otherwise, as those that take a tensor's range."""
    is_tame = g.op("Less", g.op("Abs", x, hidden=True), scalar(F32, 1e30), dtype=BOOL, hidden=True)
    return g.op("Where", is_tame, x, scalar(F32, 0), dtype=F32)


def thinned(g: Builder, shape: Shape) -> Shape:
    """A shape that broadcasts to `shape`."""
    kept = shape[g.randint(0, len(shape)) :] if g.chance(0.4) else shape
    return tuple(1 if g.chance(0.35) else size for size in kept)


def transpose(g: Builder, x: Value, order: list[int]) -> Value:
    return g.op("Transpose", x, perm=order, shape=tuple(x.shape[axis] for axis in order))


def reshape(g: Builder, x: Value, shape: Shape) -> Value:
    """Where sizes are dynamic, all but one must stay on their axes, and `x` must have elements."""
    assert product(shape) == product(x.shape)
    sizes = [
        size if isinstance(size, int) else 0 if x.shape[axis : axis + 1] == (size,) else -1
        for axis, size in enumerate(shape)
    ]
    return g.op("Reshape", x, sizes, shape=shape)


def size_of(g: Builder, x: Value, axis: int) -> Value:
    """A vector with the size of one axis, spelt in one of the ways that exporters have."""
    axis %= x.rank
    if g.chance(0.6):
        return g.op("Shape", x, start=axis, end=axis + 1, dtype=I64, shape=(1,), hidden=True)
    sizes = g.op("Shape", x, dtype=I64, shape=(x.rank,), hidden=True)
    return g.op("Gather", sizes, [axis], shape=(1,), hidden=True)
