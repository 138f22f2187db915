"""The quantised operators of ONNX Runtime's own domain."""

from typing import Any

import numpy as np

from random_models.builder import AWKWARD_SIZES, Builder, Operand, Value
from random_models.case import Array
from random_models.node_generators import Generators
from random_models.node_generators.operands import finite, of_shape, thinned, weights
from random_models.node_generators.quantised import coding, rows_of_codes
from random_models.node_generators.windows import image, window_over
from random_models.numbers import BOOL, BYTES, F32, I4, I8, I32, I64, U4, U8
from random_models.sizes import fixed, replaced


def coded(g: Builder, x: Value, step: float = 1 / 32) -> list[Operand]:
    how = coding(g, x.dtype, step, exact=False)
    return [x, how.scale, how.zero]


def result_coding(g: Builder, x: Value) -> list[Operand]:
    return coded(g, x, 1 / 16)[1:]


def elementwise(g: Builder) -> None:
    x, kind = g.pick(BYTES), g.random()
    first, out = coded(g, x), result_coding(g, x)
    if kind < 0.3:
        op = g.choice(("QLinearSigmoid", "QLinearLeakyRelu"))
        g.op(f"com.microsoft:{op}", *first, *out)
        return
    second = coded(g, of_shape(g, x.shape, x.dtype))
    if kind < 0.7:
        op = g.choice(("QLinearAdd", "QLinearMul"))
        g.op(f"com.microsoft:{op}", *first, *second, *out)
    elif kind < 0.85:
        condition = g.input(BOOL, thinned(g, x.shape))
        operands = (condition, *first, *second, *out)
        g.op("com.microsoft:QLinearWhere", *operands, dtype=x.dtype, shape=x.shape)
    else:
        axis = g.axis(x)
        shape, operands = replaced(x.shape, axis, x.shape[axis] * 2), (*out, *first, *second)
        g.op("com.microsoft:QLinearConcat", *operands, axis=axis, dtype=x.dtype, shape=shape)


def along_axis(g: Builder) -> None:
    x, kind = g.pick(BYTES), g.randrange(3)
    axis, operands = g.axis(x), coded(g, x)
    if kind == 0:
        zero = np.array(np.iinfo(x.dtype).min, x.dtype)
        g.op(
            "com.microsoft:QLinearSoftmax",
            *operands,
            np.array(1 / 256, F32),
            zero,
            axis=axis,
            opset=13,
        )
    elif kind == 1:
        op, shape = "com.microsoft:QLinearReduceMean", replaced(x.shape, axis, 1)
        g.op(op, *operands, *result_coding(g, x), axes=[axis], keepdims=1, shape=shape)
    else:
        y = g.op("com.microsoft:DequantizeLinear", *operands, dtype=F32)
        g.op("com.microsoft:QuantizeLinear", y, *result_coding(g, x), dtype=x.dtype)


def sequence_layer(g: Builder) -> None:
    """Weights of 7 bits, as in `product`."""
    batch, length, width, hidden = g.randint(1, 2), g.size((1, 2, 5), 1), 8, 4

    def matrix(*shape: int) -> Array:
        return g.numbers.integers(I8, shape, -63, 63)

    if g.chance(0.5):
        x, scale, zero = coded(g, of_shape(g, (batch, length, width), U8), 1 / 64)
        operands = [x, matrix(width, 3 * width), weights(g, (3 * width,)), scale]
        operands += [np.array(0.01, F32), None, zero, np.array(0, I8)]
        op, shape = "com.microsoft:QAttention", (batch, length, width)
        g.op(op, *operands, num_heads=2, unidirectional=g.flag(), dtype=F32, shape=shape)
        return
    x = g.given(F32, (length, batch, width), lambda s: g.numbers.normal(F32, s))
    matrices = (matrix(1, rows, 4 * hidden) for rows in (width, hidden))
    codings = [np.array([0.01], F32), np.array([0], I8)] * 2
    operands = [x, *matrices, weights(g, (1, 8 * hidden), 4), *[None] * 4, *codings]
    shape_of_states = (length, 1, batch, hidden)
    g.op("com.microsoft:DynamicQuantizeLSTM", *operands, hidden_size=hidden, shape=shape_of_states)


def pool(g: Builder) -> None:
    x = image(g, dtype=g.choice(BYTES))
    operands = (*coded(g, x), *result_coding(g, x))
    if g.chance(0.4):
        shape = (*x.shape[:2], *[1] * (x.rank - 2))
        g.op("com.microsoft:QLinearGlobalAveragePool", *operands, shape=shape)
        return
    window = window_over(g, x, pooling=True)
    window.dilations = [1] * (x.rank - 2)
    attributes: dict[str, Any] = window.attributes(count_include_pad=g.flag()) | {"dilations": None}
    g.op("com.microsoft:QLinearAveragePool", *operands, shape=window.result(x), **attributes)


def product(g: Builder) -> None:
    """Weights of 7 bits, whose sums ONNX Runtime does not saturate."""
    is_dynamic = g.chance(0.3)
    x = finite(g, g.pick(ranks=(2, 3), static=[-1])) if is_dynamic else rows_of_codes(g)
    depth, columns = fixed(x.shape[-1]), g.randint(1, 9) if is_dynamic else g.choice(AWKWARD_SIZES)
    w, shape = g.numbers.integers(I8, (depth, columns), -63, 63), replaced(x.shape, -1, columns)
    scale = g.numbers.uniform(F32, g.choice(((), (columns,))), 0.5, 1) / np.float32(30 * depth**0.5)
    scale, zero = np.array(scale), np.zeros(scale.shape, I8)
    if is_dynamic:
        bias = weights(g, (columns,))
        g.op("com.microsoft:DynamicQuantizeMatMul", x, w, scale, zero, bias, shape=shape)
        return
    _, x_scale, x_zero = coded(g, x, 1 / 64)
    if x.rank == 2 and g.chance(0.6):
        bias_codes = g.numbers.integers(I32, (columns,), -3000, 3000)
        out = result_coding(g, x) if g.chance(0.5) else []
        operands = (x, x_scale, x_zero, w, scale, zero, bias_codes, *out)
        g.op("com.microsoft:QGemm", *operands, dtype=x.dtype if out else F32, shape=shape)
    else:
        operands = (x, w, x_scale, scale, x_zero, zero, weights(g, (columns,)))
        g.op("com.microsoft:MatMulIntegerToFloat", *operands, dtype=F32, shape=shape)


def embedding(g: Builder) -> None:
    rows, block, blocks = g.randint(1, 9), g.choice((16, 32)), g.randint(1, 3)
    dtype, count = g.choice((I4, U4, U8)), g.size(at_least=1)
    indices = g.given(I64, (count,), lambda s: g.numbers.integers(I64, s, -rows, rows - 1))
    g.op(
        "com.microsoft:GatherBlockQuantized",
        g.numbers.codes(dtype, (rows, blocks * block)),
        indices,
        g.numbers.uniform(F32, (rows, blocks), 0.5, 1) / (64 if dtype == U8 else 4),
        g.numbers.codes(dtype, (rows, blocks)) if g.chance(0.5) else None,
        block_size=block,
        bits=8 if dtype == U8 else 4,
        dtype=F32,
        shape=(count, blocks * block),
    )


GENERATORS: Generators = {
    elementwise: 0.4,
    along_axis: 0.15,
    sequence_layer: 0.1,
    pool: 0.15,
    product: 0.35,
    embedding: 0.1,
}
