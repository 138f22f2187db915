"""Whole models of opset 9, where attributes stood for what are now operands."""

import numpy as np

from random_models.builder import Builder, Value
from random_models.node_generators import Generators
from random_models.node_generators.reductions import EXTREMES, SUMS, some_axes
from random_models.numbers import F32, I64
from random_models.sizes import least, most, product, replaced

END = 2**62


def pick(g: Builder, ranks: range = range(1, 5)) -> Value:
    g.opset = 9
    return g.pick(ranks=ranks)


def elementwise(g: Builder) -> None:
    x = pick(g)
    if g.chance(0.3):
        g.op("Clip", x, min=-0.5, max=g.choice((None, 1.5)))
    elif g.chance(0.2):
        g.op("Dropout", x, ratio=0.3)
    else:
        g.op(g.choice(("Add", "Mul", "Max")), x, g.input(F32, x.shape[g.randrange(x.rank) :]))


def softmax(g: Builder) -> None:
    """Over all axes from one on."""
    x = pick(g)
    g.op(g.choice(("Softmax", "LogSoftmax", "Hardmax")), x, axis=g.randrange(x.rank))


def reduce(g: Builder) -> None:
    x = pick(g)
    axes = some_axes(g, x)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    g.op(g.choice((*SUMS, *EXTREMES)), x, axes=axes, shape=shape)


def move(g: Builder) -> None:
    x, kind = pick(g), g.randrange(4)
    axis = g.randrange(x.rank)
    size, count = x.shape[axis], g.randint(1, least(x.shape[axis]))
    if kind == 0:
        shape = replaced(x.shape, axis, size - (count - 1))
        g.op("Slice", x, starts=[count - 1], ends=[END], axes=[axis], shape=shape)
    elif kind == 1:
        pads = [int(each == axis) for each in range(x.rank)] * 2
        shape = replaced(x.shape, axis, size + 2)
        g.op("Pad", x, pads=pads, mode=g.choice(("constant", "edge")), value=2.0, shape=shape)
    elif kind == 2:
        y = g.op("Unsqueeze", x, axes=[axis], shape=replaced(x.shape, axis, 1, size), hidden=True)
        g.op("Squeeze", y, axes=[axis], shape=x.shape)
    else:
        shape = replaced(x.shape, axis, count)
        g.node("TopK", [x], [(F32, shape), (I64, shape)], axis=axis, k=count)


def scatter(g: Builder) -> None:
    x = pick(g)
    axis = g.randrange(x.rank)
    size, shape = least(x.shape[axis]), replaced(x.shape, axis, 1)
    indices = g.given(I64, shape, lambda s: g.numbers.integers(I64, s, 0, size - 1))
    g.op("Scatter", x, indices, g.input(F32, shape), axis=axis)


def upsample(g: Builder) -> None:
    x, h, w = pick(g, range(4, 5)), g.randint(1, 2), g.randint(1, 3)
    if most(product(x.shape)) < 2000:
        shape = (*x.shape[:2], x.shape[2] * h, x.shape[3] * w)
        mode = g.choice(("nearest", "linear"))
        g.op("Upsample", x, np.array([1, 1, h, w], F32), mode=mode, shape=shape)


GENERATORS: Generators = {elementwise: 3, softmax: 1, reduce: 1, move: 3, scatter: 1, upsample: 1}
