"""Gathers, scatters and selections."""

import numpy as np

from random_models.builder import Builder, Value
from random_models.case import Array
from random_models.node_generators import Generators
from random_models.node_generators.operands import of_shape, scalar
from random_models.numbers import ANY, BOOL, F32, F64, I32, I64, DType
from random_models.sizes import Shape, Size, least, replaced


def indices_into(g: Builder, size: Size, shape: Shape, dtype: DType = I64) -> Value:
    return g.given(
        dtype, shape, lambda s: g.numbers.integers(dtype, s, -least(size), least(size) - 1)
    )


def gather(g: Builder) -> None:
    x = g.pick(ANY, range(1, 5))
    axis = g.axis(x)
    if g.chance(0.3):  # Evenly spaced positions become a slice.
        size = least(x.shape[axis])
        positions = np.arange(g.randrange(size), size, g.randint(1, 3))
        indices = g.constant(positions[:: g.choice((1, -1))].copy())
    else:
        shape = g.choice(((), (g.size((1, 3, 9)),), (2, 2)))
        indices = indices_into(g, x.shape[axis], shape, g.choice((I32, I64)))
    g.op("Gather", x, indices, axis=axis, shape=replaced(x.shape, axis, *indices.shape))


def gather_elements(g: Builder) -> None:
    x = g.pick(ANY)
    axis = g.axis(x)
    shape = replaced(x.shape, axis, g.choice((1, 2, 5)))
    g.op("GatherElements", x, indices_into(g, x.shape[axis], shape), axis=axis, shape=shape)


def gather_points(g: Builder) -> None:
    x = g.pick(ANY, range(2, 6))
    batch, count = g.flag(0.3), g.randint(1, 5)
    depth = g.randint(1, x.rank - batch)
    smallest = min(map(least, x.shape[batch : batch + depth]))
    indices = indices_into(g, smallest, (*x.shape[:batch], count, depth))
    shape = (*x.shape[:batch], count, *x.shape[batch + depth :])
    g.op("GatherND", x, indices, batch_dims=batch, shape=shape)


def scatter(g: Builder) -> None:
    x = g.pick((F32, I32, I64, F64))
    by_rows = g.chance(0.5)
    axis = 0 if by_rows else g.randrange(x.rank)
    size = least(x.shape[axis])
    count = g.randint(1, size)
    reduction = g.choice(("none", "none", "add", "mul", "max", "min"))

    def make(sizes: tuple[int, ...]) -> Array:
        if reduction != "none":
            return g.numbers.integers(I64, sizes, -size, size - 1)
        if by_rows and g.chance(0.5):  # A block, which becomes a concatenation.
            return np.arange(count).reshape(sizes) + g.randint(0, size - count)
        whole = (*sizes[:axis], size, *sizes[axis + 1 :])
        return g.numbers.permutations(whole, axis).take(range(count), axis)

    updates = of_shape(g, replaced(x.shape, axis, count), x.dtype)
    indices = g.given(I64, (count, 1) if by_rows else updates.shape, make)
    if by_rows:
        g.op("ScatterND", x, indices, updates, reduction=reduction)
    else:
        g.op("ScatterElements", x, indices, updates, axis=axis, reduction=reduction)


def update_cache(g: Builder) -> None:
    cache = g.pick(ranks=(3, 4))
    length = least(cache.shape[-2])
    count = g.randint(1, length)
    starts = g.given(I64, cache.shape[:1], lambda s: g.numbers.integers(I64, s, 0, length - count))
    g.op("TensorScatter", cache, of_shape(g, replaced(cache.shape, -2, count)), starts)


def reverse_sequences(g: Builder) -> None:
    x = g.pick((F32, I32), range(2, 6))
    time = g.flag()
    longest = least(x.shape[time])
    lengths = g.given(I64, (x.shape[1 - time],), lambda s: g.numbers.integers(I64, s, 1, longest))
    g.op("ReverseSequence", x, lengths, time_axis=time, batch_axis=1 - time)


def top_k(g: Builder) -> None:
    x = g.pick((F32, I32, I64))
    axis = g.axis(x)
    k = g.randint(1, least(x.shape[axis]))
    shape = replaced(x.shape, axis, k)
    g.node("TopK", [x, [k]], [(x.dtype, shape), (I64, shape)], axis=axis, largest=g.flag())


def one_hot(g: Builder) -> None:
    depth, shape = g.randint(1, 9), (g.size(), g.randint(1, 3))
    axis = g.randint(0, 2)
    operands = (indices_into(g, depth, shape), scalar(I64, depth), np.array([-1, 2], F32))
    g.op("OneHot", *operands, axis=axis, dtype=F32, shape=(*shape[:axis], depth, *shape[axis:]))


def by_data(g: Builder) -> None:
    """Sizes that depend on data. Other generators get only a sum, whose shape is known."""
    x = g.pick(ranks=range(1, 4))
    mask = g.input(BOOL, x.shape[:1], lambda s: g.numbers.data(BOOL, s))
    if g.chance(0.5):
        chosen = g.op("Compress", x, mask, axis=0, hidden=True)
    else:
        found = g.op("NonZero", mask, dtype=I64, hidden=True)
        chosen = g.op("Gather", x, g.op("Squeeze", found, [0], hidden=True), hidden=True)
    result = g.op(g.choice(("Tanh", "Relu", "Neg")), chosen, hidden=True)
    if g.chance(0.5):
        g.output(result)
    g.op("ReduceSum", result, [0], shape=replaced(x.shape, 0, 1))


def unique(g: Builder) -> None:
    """Of an input, since the very shape of the result could depend on an earlier rounding."""
    x = g.input(g.choice((I64, F32)), g.shape(g.randint(1, 3)))
    results = [(dtype, ()) for dtype in (x.dtype, I64, I64, I64)]
    axis = g.axis(x) if g.chance(0.5) else None
    g.output(*g.node("Unique", [x], results, hidden=True, sorted=g.flag(), axis=axis))


GENERATORS: Generators = {
    gather: 3,
    gather_elements: 1,
    gather_points: 0.7,
    scatter: 2,
    update_cache: 0.3,
    reverse_sequences: 0.2,
    top_k: 0.5,
    one_hot: 0.3,
    by_data: 0.6,
    unique: 0.15,
}
