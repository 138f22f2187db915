"""Blocks of real networks, whose layers hand rounded values on to each other."""

from random_models.builder import Builder, Value
from random_models.node_generators.elementwise import activate
from random_models.node_generators.operands import of_shape, scalar, transpose, weights
from random_models.node_generators.windows import Window, convolve, image
from random_models.numbers import F32
from random_models.sizes import fixed, replaced


def linear(g: Builder, x: Value, columns: int) -> Value:
    matrix = weights(g, (x.shape[-1], columns), x.shape[-1])
    y = g.op("MatMul", x, matrix, shape=replaced(x.shape, -1, columns), hidden=True)
    return g.op("Add", y, weights(g, (columns,)), hidden=True)


def self_attention(g: Builder, x: Value, heads: int) -> Value:
    batch, length, width = x.shape[0], x.shape[1], fixed(x.shape[2])

    def projected(order: list[int]) -> Value:
        split = (batch, length, heads, width // heads)
        y = g.op("Reshape", linear(g, x, width), [0, 0, heads, width // heads], shape=split)
        return transpose(g, g.hide(y), order)

    q, k, v = (projected(order) for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]))
    scores = g.op("MatMul", q, k, shape=(batch, heads, length, length), hidden=True)
    scores = g.op("Mul", scores, scalar(F32, 0.3), hidden=True)
    mixed = g.op("MatMul", g.op("Softmax", scores, hidden=True), v, shape=q.shape, hidden=True)
    merged = g.op("Reshape", transpose(g, mixed, [0, 2, 1, 3]), [0, 0, width], shape=x.shape)
    return linear(g, merged, width)


def transformer_block(g: Builder) -> None:
    width = g.choice((12, 20, 32, 32, 64, 96))
    x = of_shape(g, (g.size((1, 1, 2), 1), g.size((1, 2, 5, 9, 17, 33), 1), width))
    normal = g.op("LayerNormalization", x, weights(g, (width,)), weights(g, (width,)))
    if g.chance(0.5):
        y = self_attention(g, normal, g.choice((1, 2, 4)))
    else:
        y = linear(g, activate(g, linear(g, normal, g.choice((32, 50, 64, 128)))), width)
    g.op("Add", y, g.choice((x, normal)))


def square(x: Value, size: int, stride: int = 1) -> Window:
    rank = x.rank - 2
    return Window([size] * rank, [stride] * rank, [1] * rank, [size // 2] * (2 * rank))


def residual_block(g: Builder) -> None:
    channels = g.choice((8, 12, 16, 32, 35))
    x = image(g)
    x = g.op("Relu", convolve(g, x, square(x, 3, g.choice((1, 2))), channels))
    if g.chance(0.3):
        window = square(x, 3, 2)
        x = g.op("MaxPool", x, shape=window.result(x), **window.attributes())
    y = g.op("Relu", convolve(g, x, square(x, g.choice((1, 3))), g.choice((8, 16, 24))))
    g.op("Relu", g.op("Add", convolve(g, y, square(y, 1), channels), x))


def inverted_residual_block(g: Builder) -> None:
    channels, wide, stride = g.choice((8, 16, 24)), g.choice((16, 40, 48)), g.choice((1, 1, 2))
    x = image(g, channels)

    def clipped(y: Value) -> Value:
        return g.op("Clip", y, scalar(F32, 0), scalar(F32, 6))

    y = clipped(convolve(g, x, square(x, 1), wide))
    y = clipped(convolve(g, y, square(y, 3, stride), wide, wide))
    y = convolve(g, y, square(y, 1), channels)
    if stride == 1:
        g.op("Add", y, x)
