"""Operators that only move elements, and arithmetic on shapes."""

import numpy as np
from onnx import numpy_helper

from random_models.builder import MOST_ELEMENTS, Builder, Operand, onnx_type
from random_models.node_generators import Generators
from random_models.node_generators.operands import (
    END,
    of_shape,
    reshape,
    scalar,
    size_of,
    transpose,
)
from random_models.numbers import ANY, F32, F64, FLOATS, I8, I32, I64, U8
from random_models.sizes import Size, fixed, in_run, least, most, per_run, product, replaced


def permute(g: Builder) -> None:
    x = g.pick(ANY, range(2, 6), may_be_empty=True)
    transpose(g, x, g.sample(range(x.rank), x.rank))


def regroup(g: Builder) -> None:
    """Merges some neighbouring axes, and splits the result anew."""
    x = g.pick(ANY)
    first = g.randrange(x.rank)
    end = g.randint(first + 1, x.rank)
    total = product(x.shape[first:end])
    factor = g.choice([n for n in range(1, 34) if (total // n) * n == total])
    parts = [total] if x.rank - (end - first) > 3 or g.chance(0.3) else [total // factor, factor]
    g.shuffle(parts)
    shape = (*x.shape[:first], *parts, *x.shape[end:])
    if sum(not isinstance(size, int) for size in shape) <= 1 and g.chance(0.7):
        reshape(g, x, shape)
        return
    sizes: list[Operand] = [
        *(size_of(g, x, axis) for axis in range(first)),
        *([size if isinstance(size, int) else -1] for size in parts),
        *(size_of(g, x, axis) for axis in range(end, x.rank)),
    ]
    g.op(
        "Reshape", x, g.op("Concat", *sizes, axis=0, shape=(len(shape),), hidden=True), shape=shape
    )


def change_rank(g: Builder) -> None:
    x = g.pick(ANY, range(5), may_be_empty=True)
    axis = g.randint(0, x.rank)
    if 1 in x.shape and g.chance(0.6):
        axis = x.shape.index(1)
        g.op("Squeeze", x, [axis], shape=replaced(x.shape, axis))
    elif g.chance(0.6):
        g.op("Unsqueeze", x, [axis], shape=(*x.shape[:axis], 1, *x.shape[axis:]))
    else:
        g.op("Flatten", x, axis=axis, shape=(product(x.shape[:axis]), product(x.shape[axis:])))


def sliced(size: Size, start: int, end: int, step: int) -> Size:
    def count(run: int) -> int:
        extent = in_run(size, run)
        first, last = (n + extent if n < 0 else n for n in (start, end))
        if step > 0:
            return len(range(min(max(first, 0), extent), min(max(last, 0), extent), step))
        return len(range(min(max(first, 0), extent - 1), min(max(last, -1), extent - 1), step))

    return per_run(count)


def cut(g: Builder) -> None:
    x = g.pick(ANY, may_be_empty=True)
    shape, rows = x.shape, []
    for axis in g.sample(range(x.rank), g.randint(1, min(x.rank, 2))):
        step, half = g.choice((1, 1, 1, 2, 3, -1, -2)), least(shape[axis]) // 2
        start, end = g.randint(0, half), g.choice((END, half + 1, -1 if half > 1 else END))
        if step < 0:
            start, end = -1 - start, g.choice((-END, 0 if half > 1 else -END))
        shape = replaced(shape, axis, sliced(shape[axis], start, end, step))
        rows.append((start, end, axis, step))
    g.op("Slice", x, *map(list, zip(*rows, strict=True)), shape=shape)


def split(g: Builder) -> None:
    axis = g.choice((0, -1))
    x = g.pick(ANY, static=[axis])
    size = fixed(x.shape[axis])
    first = g.randint(1, size - 1) if size > 1 else 1
    sizes = [first, size - first]
    g.node("Split", [x, sizes], [(x.dtype, replaced(x.shape, axis, n)) for n in sizes], axis=axis)


def concatenate(g: Builder) -> None:
    x = g.pick(ANY, may_be_empty=True)
    axis, parts = g.axis(x), [x]
    rest = replaced(x.shape, axis)
    for _ in range(g.randint(1, 2)):
        found = g.find(
            lambda y: (
                (y.dtype, y.rank) == (x.dtype, x.rank)
                and replaced(y.shape, axis) == rest
                and (y not in parts or g.chance(0.3))
            )
        )
        parts.append(found or of_shape(g, replaced(x.shape, axis, g.size((1, 2, 3, 8))), x.dtype))
    g.shuffle(parts)
    total = per_run(lambda run: sum(in_run(part.shape[axis], run) for part in parts))
    g.op("Concat", *parts, axis=axis, shape=replaced(x.shape, axis, total))


def pad(g: Builder) -> None:
    x = g.pick((*FLOATS, I32, I64, U8, I8))
    mode = g.choice(("constant", "constant", "reflect", "edge", "wrap"))
    axes = g.sample(range(x.rank), g.randint(1, min(x.rank, 2)))
    shape, before, after = x.shape, [], []
    for axis in axes:
        widest = 3 if mode in ("constant", "edge") else min(least(shape[axis]) - 1, 3)
        before.append(g.randint(-1 if mode == "constant" and least(shape[axis]) > 1 else 0, widest))
        after.append(g.randint(0, widest))
        shape = replaced(shape, axis, shape[axis] + before[-1] + after[-1])
    fill = scalar(x.dtype, 3) if mode == "constant" and g.chance(0.5) else None
    g.op("Pad", x, before + after, fill, axes, mode=mode, shape=shape)


def repeat(g: Builder) -> None:
    x = g.pick((*FLOATS, I32, I64, U8), range(1, 5), may_be_empty=True)
    count = g.choice((2, 3, 9)) if most(product(x.shape)) < MOST_ELEMENTS // 9 else 2
    axis = g.randrange(x.rank)
    counts = [count if each == axis else 1 for each in range(x.rank)]
    if x.shape[axis] == 1:
        g.op("Expand", x, counts, shape=replaced(x.shape, axis, count))
    elif g.chance(0.5):
        g.op("Expand", x, [count, *[1] * x.rank], shape=(count, *x.shape))
    else:
        g.op("Tile", x, counts, shape=replaced(x.shape, axis, x.shape[axis] * count))


def rearrange(g: Builder) -> None:
    n, c, h, w = g.size((1, 2), 1), g.randint(1, 5), g.size((1, 3, 4), 1), g.randint(1, 9)
    side = g.randint(2, 3)
    deep, wide = (n, c * side * side, h, w), (n, c, h * side, w * side)
    if g.chance(0.5):
        mode = g.choice(("DCR", "CRD"))
        g.op("DepthToSpace", of_shape(g, deep), blocksize=side, mode=mode, shape=wide)
    else:
        g.op("SpaceToDepth", of_shape(g, wide), blocksize=side, shape=deep)


def crop(g: Builder) -> None:
    x = g.pick((F32, I32))
    axis, size = g.axis(x), g.randint(1, 9)
    g.op("CenterCropPad", x, [size], axes=[axis], shape=replaced(x.shape, axis, size))


def triangle(g: Builder) -> None:
    x = g.pick((F32, F64, I64), range(2, 6))
    if x.rank == 2 and g.chance(0.3):
        g.op("Add", x, g.op("EyeLike", x, k=g.randint(-2, 2)))
    else:
        g.op("Trilu", x, scalar(I64, g.randint(-3, 3)), upper=g.flag())


def from_shape(g: Builder) -> None:
    """Tensors that are made from sizes alone."""
    x = g.pick(may_be_empty=True)
    if g.chance(0.1):
        number = numpy_helper.from_array(g.numbers.normal(F32, (1,)))
        (y,) = g.node("Constant", [], [(F32, (1,))], value=number)
    elif g.chance(0.4):
        sizes = g.op("Shape", x, dtype=I64, shape=(x.rank,), hidden=g.chance(0.7))
        fill = numpy_helper.from_array(np.array([g.choice((0, 1, -2.5))], F32))
        y = g.op("ConstantOfShape", sizes, value=fill, dtype=F32, shape=x.shape)
    else:
        count = g.op("Squeeze", size_of(g, x, -1), shape=(), hidden=True)
        positions = g.op("Range", scalar(I64, 0), count, scalar(I64, 1), shape=x.shape[-1:])
        y = g.op("Cast", positions, to=onnx_type(F32), dtype=F32)
    g.op(g.choice(("Add", "Mul", "Max")), x, y)


GENERATORS: Generators = {
    permute: 6,
    regroup: 5,
    change_rank: 3,
    cut: 5,
    split: 1.5,
    concatenate: 3,
    pad: 1.5,
    repeat: 2.5,
    rearrange: 0.4,
    crop: 0.2,
    triangle: 0.7,
    from_shape: 1.2,
}
