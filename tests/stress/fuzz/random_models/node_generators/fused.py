"""What ONNX Runtime's optimiser writes in place of several nodes."""

from typing import Any

from random_models.builder import AWKWARD_SIZES, Builder, Operand
from random_models.node_generators import Generators
from random_models.node_generators.operands import of_shape, weights
from random_models.node_generators.windows import CHANNELS, image, window_over
from random_models.numbers import F32, I32
from random_models.sizes import fixed, most, product

ACTIVATIONS: list[dict[str, Any]] = [
    {"activation": "Relu"},
    {"activation": "Tanh"},
    {"activation": "LeakyRelu", "activation_params": [0.1]},
    {"activation": "Clip", "activation_params": [-1.0, 2.0]},
]


def convolution(g: Builder) -> None:
    x, filters = image(g), g.choice(CHANNELS)
    window = window_over(g, x)
    shape, result = (filters, fixed(x.shape[1]), *window.sizes), window.result(x, filters)
    operands = [x, weights(g, shape, product(shape[1:])), weights(g, (filters,))]
    operands += [of_shape(g, result)] if g.chance(0.3) else []
    attributes = window.attributes(**g.choice(ACTIVATIONS))
    g.op("com.microsoft:FusedConv", *operands, shape=result, **attributes)


def matmul(g: Builder) -> None:
    x, turn_left, turn_right = g.pick(ranks=(2, 3, 4)), g.flag(0.3), g.flag()
    rows, depth = x.shape[:-3:-1] if turn_left else x.shape[-2:]
    columns = g.choice(AWKWARD_SIZES) if most(product((*x.shape[:-2], rows))) < 200 else 3
    right = weights(g, (columns, depth) if turn_right else (depth, columns), depth)
    shape = (*x.shape[:-2], rows, columns)
    attributes: dict[str, Any] = {"transA": turn_left, "transB": turn_right, "alpha": 0.5}
    if x.rank == 2 and g.chance(0.5):
        operands = (x, right, weights(g, (columns,)))
        g.op("com.microsoft:FusedGemm", *operands, activation="Tanh", shape=shape, **attributes)
    else:
        g.op("com.microsoft:FusedMatMul", x, right, shape=shape, **attributes)


def row_wise(g: Builder) -> None:
    x, kind = g.pick(ranks=(3,)), g.randrange(4)
    row = weights(g, x.shape[-1:])
    if kind == 0:
        g.op("com.microsoft:BiasGelu", x, row)
    elif kind == 1:
        g.op("SimplifiedLayerNormalization", x, row, epsilon=1e-3)
    elif kind == 2 and isinstance(width := x.shape[-1], int) and width % 2 == 0:
        g.op("com.microsoft:BiasSplitGelu", x, row, shape=(*x.shape[:-1], width // 2))
    else:
        operands = (x, of_shape(g, x.shape), row)
        g.op("com.microsoft:SkipSimplifiedLayerNormalization", *operands, epsilon=1e-3)


def embedding(g: Builder) -> None:
    batch, length, width = g.randint(1, 2), g.size(at_least=1), g.choice((4, 9, 16, 33))
    tokens = g.input(I32, (batch, length), lambda s: g.numbers.integers(I32, s, 0, 10))
    segments = g.input(I32, (batch, length), lambda s: g.numbers.integers(I32, s, 0, 1))
    tables = [g.numbers.normal(F32, (rows, width)) for rows in (11, most(length), 2)]
    operands: list[Operand] = [tokens, segments, *tables, *g.numbers.normal(F32, (2, width))]
    results = [(F32, (batch, length, width)), (I32, (batch,))]
    g.node("com.microsoft:EmbedLayerNormalization", operands, results, epsilon=1e-3)


GENERATORS: Generators = {convolution: 0.2, matmul: 0.3, row_wise: 0.3, embedding: 0.1}
