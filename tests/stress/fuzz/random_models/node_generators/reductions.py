"""Reductions, running totals, softmax, norms and losses."""

from random_models.builder import Builder, Value
from random_models.node_generators import Generators
from random_models.node_generators.elementwise import activate
from random_models.node_generators.operands import of_shape, scalar, transpose, weights
from random_models.numbers import F16, F32, F64, I8, I32, I64, U8
from random_models.sizes import least, replaced

SUMS = ("ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp")
EXTREMES = ("ReduceMax", "ReduceMin")


def reduce_over(g: Builder, op: str, x: Value, axes: list[int], keep: int = 1) -> Value:
    shape = tuple(
        1 if axis in axes else size for axis, size in enumerate(x.shape) if keep or axis not in axes
    )
    return g.op(op, x, axes, keepdims=keep, shape=shape)


def some_axes(g: Builder, x: Value) -> list[int]:
    return g.sample(range(x.rank), 1 if g.chance(0.5) else g.randint(1, x.rank))


def reduce(g: Builder) -> None:
    x = g.pick((F32, F64, F16, I32, I64, U8, I8), may_be_empty=True)
    ops = [*SUMS, "ReduceSum", *EXTREMES]
    if x.dtype in (U8, I8):
        ops = [*EXTREMES]
    elif x.dtype in (I32, I64):
        ops = ["ReduceSum", *EXTREMES]
    if min(map(least, x.shape)) == 0 and "ReduceSum" in ops:
        ops = ["ReduceSum"]
    if x.dtype == F32 and g.chance(0.08):  # Factors near 1 keep a product finite.
        x, ops = g.op("Clip", x, scalar(F32, 0.99), scalar(F32, 1.01)), ["ReduceProd"]
    elif x.dtype == F32 and len(ops) > 1 and g.chance(0.04):
        x, ops = g.op("Abs", x), ["ReduceLogSum"]
    reduce_over(g, g.choice(ops), x, some_axes(g, x), g.flag(0.6))


def centre(g: Builder, x: Value, axes: list[int]) -> None:
    """A softmax or a norm, spelt out."""
    if g.chance(0.4):
        e = g.op("Exp", g.op("Sub", x, reduce_over(g, "ReduceMax", x, axes)))
        g.op("Div", e, reduce_over(g, "ReduceSum", e, axes))
        return
    deviation = g.op("Sub", x, reduce_over(g, "ReduceMean", x, axes))
    if g.chance(0.5):
        variance = reduce_over(g, "ReduceMean", g.op("Mul", deviation, deviation), axes)
        g.op("Div", deviation, g.op("Sqrt", g.op("Add", variance, scalar(F32, 1e-3))))


def spelt_out(g: Builder) -> None:
    x = g.pick()
    centre(g, x, some_axes(g, x))


def long_columns(g: Builder) -> None:
    """Many rows of few columns, as the streamed reduction takes."""
    batch, columns = g.choice((1, 1, 2)), g.choice((2, 3, 4, 7, 8, 9, 16))
    x = g.input(F32, (batch, g.long_size(2048, 2600), columns))
    if g.chance(0.2):
        x = g.hide(activate(g, x))
    kind = g.random()
    if kind < 0.75:
        reduce_over(g, g.choice((*SUMS[:-1], *EXTREMES)), x, [1], g.flag())
    elif kind < 0.9:
        centre(g, x, [1])
    else:
        image = transpose(g, x, [0, 2, 1])
        g.op("InstanceNormalization", image, weights(g, (columns,)), weights(g, (columns,)))


def softmax(g: Builder) -> None:
    x = g.pick((F32, F16, F64))
    ops = ["Softmax", "Softmax", "LogSoftmax", *["Hardmax"] * (x.dtype == F32)]
    g.op(g.choice(ops), x, axis=g.axis(x))


def layer_norm(g: Builder) -> None:
    x = g.pick((F32, F16))
    axis = -1 if g.chance(0.7) else g.axis(x)
    scale, bias = (weights(g, x.shape[axis:], dtype=x.dtype) for _ in range(2))
    if x.rank == 3 and axis == -1 and g.chance(0.3):
        skip = of_shape(g, x.shape, x.dtype)
        g.op("com.microsoft:SkipLayerNormalization", x, skip, scale, bias, epsilon=1e-3)
    elif g.chance(0.3):
        g.op("RMSNormalization", x, scale, axis=axis, epsilon=1e-3)
    else:
        g.op(
            "LayerNormalization", x, scale, bias if g.chance(0.7) else None, axis=axis, epsilon=1e-3
        )


def normalize_batch(g: Builder, x: Value) -> Value:
    channels = x.shape[1:2]
    variance = g.given(F32, channels, lambda s: g.numbers.uniform(F32, s, 0.3, 2))
    return g.op("BatchNormalization", x, *(weights(g, channels) for _ in range(3)), variance)


def channel_norm(g: Builder) -> None:
    x = g.pick(ranks=(3, 4, 5), static=[1])
    channels, kind = least(x.shape[1]), g.randrange(6)
    if kind == 0:
        g.op("InstanceNormalization", x, *(weights(g, (channels,)) for _ in "sb"), epsilon=1e-3)
    elif kind == 1:
        groups = g.choice([n for n in range(1, channels + 1) if channels % n == 0])
        scale, bias = weights(g, (channels,)), weights(g, (channels,))
        g.op("GroupNormalization", x, scale, bias, num_groups=groups, epsilon=1e-3)
    elif kind == 2 and x.rank == 4:
        g.op("LRN", x, size=g.choice((1, 3, 5)), alpha=0.1)
    elif kind == 3:
        g.op("LpNormalization", x, axis=g.axis(x), p=g.randint(1, 2))
    elif kind == 4:
        g.op("MeanVarianceNormalization", x, axes=[0, *range(2, x.rank)])
    else:
        normalize_batch(g, x)


def running_total(g: Builder) -> None:
    x = g.pick((F32, F64, I32, I64), may_be_empty=True)
    op = "CumSum"
    if x.dtype == F32 and g.chance(0.1):
        g.opset = max(g.opset, 26)
        x, op = g.op("Clip", x, scalar(F32, 0.99), scalar(F32, 1.01)), "CumProd"
    g.op(op, x, scalar(I64, g.axis(x)), exclusive=g.flag(0.3), reverse=g.flag(0.3))


def position_of_extreme(g: Builder) -> None:
    x = g.pick((F32, F64, I32, U8, I8))
    axis, keep = g.axis(x), g.flag()
    shape = replaced(x.shape, axis, *[1] * keep)
    op = g.choice(("ArgMax", "ArgMin"))
    g.op(op, x, axis=axis, keepdims=keep, select_last_index=g.flag(), dtype=I64, shape=shape)


def loss(g: Builder) -> None:
    x = g.pick(ranks=(2, 3, 4), static=[1])
    classes, shape = least(x.shape[1]), replaced(x.shape, 1)
    labels = g.given(I64, shape, lambda s: g.numbers.integers(I64, s, 0, classes - 1))
    reduction = g.choice(("none", "sum", "mean"))
    op = g.choice(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"))
    g.op(op, x, labels, reduction=reduction, shape=shape if reduction == "none" else ())


GENERATORS: Generators = {
    reduce: 5,
    spelt_out: 1,
    softmax: 1.5,
    layer_norm: 1,
    channel_norm: 1,
    running_total: 1.3,
    position_of_extreme: 1.3,
    loss: 0.2,
}
