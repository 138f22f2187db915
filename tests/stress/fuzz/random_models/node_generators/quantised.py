"""QDQ graphs, integer operators and weights of few bits.

Half of the scales are powers of two. Every result is then exact, ties included.
"""

import math
from dataclasses import dataclass

import numpy as np

from random_models.builder import AWKWARD_SIZES, Builder, Value
from random_models.case import Array
from random_models.node_generators import Generators
from random_models.node_generators.elementwise import epilogue
from random_models.node_generators.operands import finite, of_shape, scalar, transpose
from random_models.node_generators.windows import CHANNELS, Window, image, wide_window, window_over
from random_models.numbers import (
    BYTES,
    F16,
    F32,
    I4,
    I8,
    I32,
    I64,
    NOT_FINITE,
    OUTLIERS,
    U4,
    U8,
    ZEROS,
    DType,
)
from random_models.sizes import Shape, fixed, most, product, replaced


@dataclass
class Coding:
    scale: Array
    zero: Array
    axis: int = 0


def coding(g: Builder, dtype: DType, step: float, exact: bool, count: int | None = None) -> Coding:
    """With `count`, a scale for each channel."""
    shape = () if count is None else (count,)
    scale = g.numbers.uniform(F32, shape, step / 1.5, step * 1.5)
    if exact:
        scale = np.array(2 ** np.round(np.log2(scale)), F32)
    middle, spread = (128 if dtype == U8 else 0), (0 if g.chance(0.55) else 30)
    return Coding(scale, g.numbers.integers(dtype, shape, middle - spread, middle + spread))


def quantize(g: Builder, x: Value, how: Coding) -> Value:
    return g.op("QuantizeLinear", x, how.scale, how.zero, axis=how.axis, dtype=how.zero.dtype)


def dequantize(g: Builder, x: Value | Array, how: Coding) -> Value:
    return g.op("DequantizeLinear", x, how.scale, how.zero, axis=how.axis, dtype=F32)


def requantize(g: Builder, x: Value, exact: bool) -> None:
    how = coding(g, g.choice(BYTES), 1 / 32, exact)
    codes = quantize(g, x, how)
    if g.chance(0.5):
        dequantize(g, codes, how)


def coded_weights(g: Builder, shape: Shape, axis: int, exact: bool) -> tuple[Array, Coding]:
    sizes, dtype = tuple(map(fixed, shape)), I8 if g.chance(0.8) else U8
    step = 1 / 70 / math.sqrt(math.prod(sizes) / sizes[axis])
    how = coding(g, dtype, step, exact, sizes[axis] if g.chance(0.5) else None)
    how.axis = axis
    return g.numbers.codes(dtype, sizes), how


def rows_of_codes(g: Builder) -> Value:
    x = g.pick(BYTES, (2, 3), static=[-1])
    is_small = most(product(x.shape[:-1])) < 100 and fixed(x.shape[-1]) < 200
    return x if is_small else of_shape(g, (g.size(at_least=1), g.choice(AWKWARD_SIZES)), x.dtype)


def round_trip(g: Builder) -> None:
    x, exact = g.pick(static=[0]), g.chance(0.5)
    how = coding(g, g.choice(BYTES), 1 / 4, exact, fixed(x.shape[0]) if g.chance(0.3) else None)
    dequantize(g, quantize(g, x, how), how)


def between_codes(g: Builder) -> None:
    """An operator between a dequantisation and a quantisation, which may work on the codes."""
    codes, exact = image(g, dtype=g.choice(BYTES)), g.chance(0.5)
    how = coding(g, codes.dtype, 1 / 32, exact)
    x, kind = g.hide(dequantize(g, codes, how)), g.randrange(5)
    if kind == 0:
        window = window_over(g, x, pooling=True)
        y = g.op("MaxPool", x, shape=window.result(x), **window.attributes())
    elif kind == 1:
        y = transpose(g, x, g.sample(range(x.rank), x.rank))
    elif kind == 2:
        y = g.op("Relu", x)
    else:
        other_how = how if g.chance(0.5) else coding(g, codes.dtype, 1 / 16, exact)
        other = g.hide(dequantize(g, of_shape(g, x.shape, codes.dtype), other_how))
        joined = replaced(x.shape, 1, x.shape[1] * 2)
        y = g.op("Add", x, other) if kind == 3 else g.op("Concat", x, other, axis=1, shape=joined)
    quantize(g, g.hide(y), how if g.chance(0.6) else coding(g, codes.dtype, 1 / 16, exact))


def finish_layer(g: Builder, y: Value, exact: bool) -> None:
    if g.chance(0.4):
        y = g.op("Relu", g.hide(y))
    if g.chance(0.7):
        requantize(g, g.hide(y), exact)


def matmul(g: Builder) -> None:
    x, columns, exact = rows_of_codes(g), g.choice(AWKWARD_SIZES), g.chance(0.5)
    how, shape = coding(g, x.dtype, 1 / 64, exact), replaced(x.shape, -1, columns)
    w, w_how = coded_weights(g, (x.shape[-1], columns), 1, exact)
    kind = g.random()
    if kind < 0.6:
        pair = g.hide(dequantize(g, x, how)), g.hide(dequantize(g, w, w_how))
        finish_layer(g, g.op("MatMul", *pair, shape=shape), exact)
    elif kind < 0.8:
        right = w if g.chance(0.7) else of_shape(g, w.shape, w.dtype)
        g.op("MatMulInteger", x, right, how.zero, w_how.zero, dtype=I32, shape=shape)
    else:
        out = coding(g, x.dtype, 1 / 32, exact)
        operands = (x, how.scale, how.zero, w, w_how.scale, w_how.zero, out.scale, out.zero)
        g.op("QLinearMatMul", *operands, shape=shape)


def convolve(g: Builder, x: Value, window: Window, filters: int, groups: int) -> None:
    exact, shape = g.chance(0.5), window.result(x, filters)
    how = coding(g, x.dtype, 1 / 64, exact)
    w, w_how = coded_weights(g, (filters, fixed(x.shape[1]) // groups, *window.sizes), 0, exact)
    bias = g.numbers.integers(I32, (filters,), -3000, 3000)
    attributes, kind = window.attributes(group=groups), g.random()
    if kind < 0.6:
        scale = np.array(how.scale * w_how.scale)
        parts = ((x, how), (w, w_how), (bias, Coding(scale, np.zeros(scale.shape, I32))))
        floats = [g.hide(dequantize(g, *part)) for part in parts[: g.randint(2, 3)]]
        finish_layer(g, g.op("Conv", *floats, shape=shape, **attributes), exact)
        return
    zero = np.array(w_how.zero.flat[0])  # ONNX Runtime takes only one.
    if kind < 0.75:
        g.op("ConvInteger", x, w, how.zero, zero, dtype=I32, shape=shape, **attributes)
    else:
        out, zeros = coding(g, x.dtype, 1 / 32, exact), np.full_like(w_how.zero, zero)
        operands = (x, how.scale, how.zero, w, w_how.scale, zeros, out.scale, out.zero, bias)
        domain = "com.microsoft:" * (w.dtype == I8 and g.chance(0.3))
        g.op(f"{domain}QLinearConv", *operands, shape=shape, **attributes)


def convolution(g: Builder) -> None:
    dtype = g.choice(BYTES)
    if g.chance(0.15):
        convolve(g, *wide_window(g, g.choice((32, 64)), dtype), g.choice((32, 40)), 1)
    elif g.chance(0.3):
        members, groups = g.choice((1, 1, 4, 6)), g.choice((2, 3, 8))
        x = image(g, members * groups, dtype)
        convolve(g, x, window_over(g, x), groups * g.choice((1, members)), groups)
    else:
        x = image(g, dtype=dtype)
        convolve(g, x, window_over(g, x), g.choice(CHANNELS), 1)


def dynamic_quantisation(g: Builder) -> None:
    x = finite(g, g.pick(ranks=(2, 3), static=[-1]))
    results = [(U8, x.shape), (F32, ()), (U8, ())]
    codes, scale, zero = g.node("DynamicQuantizeLinear", [x], results, hidden=True)
    w = g.numbers.integers(I8, (fixed(x.shape[-1]), g.randint(1, 9)), -63, 63)
    sums = g.op("MatMulInteger", codes, w, zero, dtype=I32, shape=replaced(x.shape, -1, w.shape[1]))
    g.op("Mul", g.op("Cast", g.hide(sums), to=1, dtype=F32, hidden=True), scale)


def coded_matrix(g: Builder) -> None:
    """Weights that stay packed."""
    block, columns, dtype = (
        g.choice((8, 16, 32)),
        g.choice(AWKWARD_SIZES),
        g.choice((I4, U4, I8, U8)),
    )
    depth = block * g.randint(1, 3)
    shape = (depth // block, columns) if g.chance(0.6) else (columns,)
    scale = g.numbers.uniform(F32, shape, 0.5, 1) / (600 if dtype in BYTES else 40)
    zero = g.numbers.codes(dtype, shape) if g.chance(0.5) else None
    axis, block = (0, block) if len(shape) == 2 else (1, 0)
    operands = (g.numbers.codes(dtype, (depth, columns)), scale, zero)
    w = g.op("DequantizeLinear", *operands, axis=axis, block_size=block, dtype=F32, hidden=True)
    x = of_shape(g, (g.size((1, 1, 2, 5, 13)), depth))
    epilogue(g, g.op("MatMul", x, w, shape=(x.shape[0], columns)), -1)


def multiply_by_blocks(g: Builder, x: Value, block: int, bits: int, level: int) -> None:
    # Few weights are widened while compiling.
    depth, columns = fixed(x.shape[-1]), g.choice([n for n in AWKWARD_SIZES if n > 8])
    blocks = -(-depth // block)
    w = g.numbers.codes(U8, (columns, blocks, block * bits // 8))
    scales = g.numbers.uniform(F32, (columns, blocks), 0.5, 1) / (2**bits * 4)
    zeros = g.numbers.codes(U8, (columns, -(-blocks * bits // 8))) if g.chance(0.5) else None
    y = g.op(
        "com.microsoft:MatMulNBits",
        *(x, w, scales, zeros),
        K=depth,
        N=columns,
        bits=bits,
        block_size=block,
        accuracy_level=level,
        shape=replaced(x.shape, -1, columns),
    )
    epilogue(g, y, -1)


def block_weights(g: Builder) -> None:
    x = of_shape(g, (g.size((1, 1, 2, 5, 13), 1), g.choice((16, 32, 40, 64, 96))))
    multiply_by_blocks(g, x, g.choice((16, 32, 64)), g.choice((4, 4, 8)), level=0)


def rounded_block_weights(g: Builder) -> None:
    """Activations are rounded to 8 bits in blocks. These lose nothing by that."""
    block = g.choice((32, 32, 64))

    def make(sizes: tuple[int, ...]) -> Array:
        codes = g.numbers.integers(F32, (math.prod(sizes) // block, block), -127, 127)
        codes[:, g.randrange(32) :: 32] = g.choice((127, -127))
        steps = 2 ** g.numbers.integers(F32, (len(codes), 1), -8, -5)
        if ZEROS in g.numbers.kinds:
            steps[g.randrange(len(steps))] = 0
        if OUTLIERS in g.numbers.kinds:
            steps[g.randrange(len(steps))] = 2**20
        if NOT_FINITE in g.numbers.kinds:
            codes.flat[g.randrange(codes.size)] = np.nan  # No scale can hold an infinity.
        return np.array(codes * steps).reshape(sizes)

    rows = g.choice(((g.size((1, 1, 2, 3, 5, 9), 1),), (2, g.size((1, 3), 1))))
    multiply_by_blocks(g, g.input(F32, (*rows, block * g.randint(1, 3)), make), block, 4, level=4)


def pack(g: Builder) -> None:
    g.opset = 29
    x, bits = g.pick((U8,), static=[-1]), g.randint(1, 7)
    count = fixed(x.shape[-1])
    codes = g.op("BitwiseAnd", x, scalar(U8, 2**bits - 1))
    words = g.op("Pack", codes, bits=bits, shape=replaced(x.shape, -1, -(-count * bits // 8)))
    g.op("Unpack", words, scalar(I64, count), bits=bits, shape=x.shape)


def packed_blocks(g: Builder) -> None:
    """Formats whose blocks start with a float16 scale."""
    g.opset = 29
    name, size = g.choice((("q4_0", 18), ("q5_0", 22), ("q8_0", 34), ("iq4_nl", 18)))
    rows = g.randint(1, 5)
    blocks = g.numbers.codes(U8, (rows, size))
    blocks[:, :2] = g.numbers.normal(F16, (rows, 1), 0.02).view(U8)
    x = g.given(U8, (blocks.size,), lambda _: blocks.ravel())
    results = [(F32, (rows, 32))]
    g.node(
        "DequantizePacked", [x], results, format=f"gguf:{name}", shape=[rows, 32], output_dtype=1
    )


GENERATORS: Generators = {
    round_trip: 1,
    between_codes: 0.7,
    matmul: 1,
    convolution: 1,
    dynamic_quantisation: 0.2,
    coded_matrix: 0.35,
    block_weights: 0.25,
    pack: 0.05,
    packed_blocks: 0.05,
}
