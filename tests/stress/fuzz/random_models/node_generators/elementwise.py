"""Arithmetic, activations, logic and casts."""

import numpy as np

from random_models.builder import MOST_ELEMENTS, Builder, Value, onnx_type
from random_models.node_generators import Generators
from random_models.node_generators.operands import of_shape, scalar, thinned, weights
from random_models.numbers import (
    ANY,
    BF16,
    BOOL,
    F32,
    FLOATS,
    I8,
    I32,
    I64,
    INTEGERS,
    U8,
    U32,
    U64,
)
from random_models.sizes import Shape, broadcast, most, product

RANKS = (*range(6), 2, 3, 4)
SIGNED = (I32, I64, I8)
ORDERED = (*FLOATS, I32, I64, U8, I8, U32, U64)
"""ONNX Runtime compares no others."""

ACTIVATIONS: list[tuple[str, dict[str, float | str]]] = [
    *[("Relu", {})] * 5,
    *[(op, {}) for op in ("Sigmoid", "Tanh", "Erf", "Softplus", "Softsign", "HardSwish", "Mish")],
    *[(op, {}) for op in ("Sin", "Cos", "Atan", "Asinh", "Selu", "Celu", "Gelu", "Swish")],
    ("Gelu", {"approximate": "tanh"}),
    ("Elu", {"alpha": 0.7}),
    ("LeakyRelu", {"alpha": 0.1}),
    ("LeakyRelu", {"alpha": -2.0}),
    ("HardSigmoid", {"alpha": 0.3, "beta": 0.4}),
    ("ThresholdedRelu", {"alpha": 0.5}),
    ("Shrink", {"bias": 0.25, "lambd": 0.5}),
    ("com.microsoft:Gelu", {}),
    ("com.microsoft:FastGelu", {}),
    ("com.microsoft:QuickGelu", {"alpha": 1.702}),
]


def partner(g: Builder, x: Value) -> Value:
    """Something of the same type that broadcasts with `x`."""

    def suits(y: Value) -> bool:
        shape = broadcast(x.shape, y.shape)
        fits = shape is not None and most(product(shape)) <= MOST_ELEMENTS
        return fits and y.dtype == x.dtype and (y != x or g.chance(0.2))

    if g.chance(0.45) and (found := g.find(suits)):
        return found
    if x.dtype != BOOL and g.chance(0.35):
        numbers = (0, 1, 2, 3) if x.dtype in INTEGERS else (0, 1, -1, 2, 0.5, -0.3, 3, 0.125)
        return g.constant(np.full((1,) * g.randint(0, x.rank), g.choice(numbers), x.dtype))
    shape = thinned(g, x.shape)
    return weights(g, shape, dtype=x.dtype) if g.chance(0.5) else of_shape(g, shape, x.dtype)


def joint_shape(*values: Value) -> Shape:
    shape: Shape | None = ()
    for value in values:
        assert shape is not None
        shape = broadcast(shape, value.shape)
    assert shape is not None
    return shape


def activate(g: Builder, x: Value) -> Value:
    op, attributes = g.choice(ACTIVATIONS)
    if op == "Swish" and g.is_in_body:  # ONNX Runtime does not expand it there.
        op = "Relu"
    return g.node(op, [x], [(x.dtype, x.shape)], hidden=False, **attributes)[0]


def activation(g: Builder) -> None:
    activate(g, g.pick(ranks=RANKS, may_be_empty=True))


def unary(g: Builder) -> None:
    x = g.pick((*FLOATS, *SIGNED), RANKS, may_be_empty=True)
    for_floats = ("Floor", "Ceil", "Round", "Exp", "Tanh", "Sigmoid", "Sin", "Reciprocal", "Sqrt")
    g.op(g.choice(("Abs", "Neg", "Sign", "Identity", *for_floats * (x.dtype in FLOATS))), x)


def within_domain(g: Builder) -> None:
    x = g.pick(ranks=RANKS)
    op = g.choice(
        ("Log", "Sqrt", "Reciprocal", "Acosh", "Asin", "Acos", "Atanh", "Tan", "Sinh", "Cosh")
    )
    if op in ("Log", "Sqrt", "Reciprocal", "Acosh"):
        g.op(op, g.op("Add", g.op("Abs", x), scalar(F32, 1.5 if op == "Acosh" else 0.1)))
    else:
        g.op(op, g.op("Clip", x, scalar(F32, -0.9), scalar(F32, 0.9)))


def arithmetic(g: Builder) -> None:
    x = g.pick((*FLOATS, *INTEGERS), RANKS, may_be_empty=True)
    pair = g.sample([x, partner(g, x)], 2)
    ops = ["Add", "Add", "Mul", "Mul", "Sub", *("Max", "Min") * (x.dtype in ORDERED)]
    g.op(g.choice(ops + ["Sum", "Mean"] * (x.dtype == F32)), *pair, shape=joint_shape(*pair))


def divide(g: Builder) -> None:
    x = g.pick((*FLOATS, *INTEGERS), RANKS, may_be_empty=True)
    if x.dtype in FLOATS and g.chance(0.7):
        y = partner(g, x)
    else:
        sign = -1 if x.dtype.kind != "u" and g.chance(0.4) else 1
        low, high = sorted((2 * sign, 9 * sign))
        y = g.given(
            x.dtype, thinned(g, x.shape), lambda s: g.numbers.integers(x.dtype, s, low, high)
        )
    if g.chance(0.8):
        g.op("Div", x, y, shape=joint_shape(x, y))
    else:
        g.op("Mod", x, y, shape=joint_shape(x, y), fmod=int(x.dtype in FLOATS or g.chance(0.5)))


def power(g: Builder) -> None:
    x = g.pick(ranks=RANKS)
    if g.chance(0.7):
        g.op("Pow", x, scalar(F32, g.choice((2, 2, 3, -1, 0.5, 1, 0, 4, -2))))
    else:
        base = g.op("Add", g.op("Abs", x), scalar(F32, 0.5))
        g.op("Pow", base, weights(g, thinned(g, x.shape)))


def clip(g: Builder) -> None:
    x = g.pick(ORDERED, RANKS, may_be_empty=True)
    low, high = (-0.5, 1.5) if x.dtype in FLOATS else (2, 11)
    if x.dtype == F32 and g.chance(0.3):
        g.op("PRelu", x, weights(g, thinned(g, x.shape)))
    else:
        g.op("Clip", x, *(scalar(x.dtype, n) if g.chance(0.8) else None for n in (low, high)))


def compare(g: Builder, x: Value) -> Value:
    if x.dtype in FLOATS and g.chance(0.1):
        return g.op(g.choice(("IsNaN", "IsInf")), x, dtype=BOOL)
    y = partner(g, x)
    op = g.choice(("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"))
    return g.op(op, x, y, dtype=BOOL, shape=joint_shape(x, y))


def select(g: Builder) -> None:
    x = g.pick((*FLOATS, I32, I64, U8), RANKS, may_be_empty=True)
    if g.chance(0.6):
        condition = compare(g, x)
    else:
        condition = g.given(BOOL, thinned(g, x.shape), lambda s: g.numbers.data(BOOL, s))
    other = weights(g, thinned(g, x.shape), dtype=x.dtype)
    g.op(
        "Where", condition, *g.sample([x, other], 2), dtype=x.dtype, shape=joint_shape(condition, x)
    )


def logic(g: Builder) -> None:
    x = g.find(lambda x: x.dtype == BOOL) or compare(g, g.pick(ORDERED, RANKS))
    y = partner(g, x)
    result = g.op(g.choice(("And", "Or", "Xor")), x, y, shape=joint_shape(x, y))
    if g.chance(0.3):
        g.op("Not", result)


def bitwise(g: Builder) -> None:
    x = g.pick(INTEGERS, RANKS)
    if x.dtype in (U8, U32, U64) and g.chance(0.5):
        highest = 8 * x.dtype.itemsize - 1
        by = g.given(
            x.dtype, thinned(g, x.shape), lambda s: g.numbers.integers(x.dtype, s, 0, highest)
        )
        g.op("BitShift", x, by, direction=g.choice(("LEFT", "RIGHT")))
    elif g.chance(0.2):
        g.op("BitwiseNot", x)
    else:
        y = partner(g, x)
        g.op(g.choice(("BitwiseAnd", "BitwiseOr", "BitwiseXor")), x, y, shape=joint_shape(x, y))


def cast(g: Builder) -> None:
    x = g.pick(ANY, RANKS, may_be_empty=True)
    to = F32 if x.dtype != F32 and g.chance(0.5) else g.choice((*ANY, *FLOATS, BF16))
    if x.dtype in FLOATS and to in INTEGERS:  # The spec leaves open what lies out of range.
        x = g.op("Clip", x, scalar(x.dtype, -100 * (to.kind == "i")), scalar(x.dtype, 100))
    y = g.op("Cast", x, to=onnx_type(to), dtype=to, hidden=to == BF16)
    if to == BF16 or g.chance(0.25):
        g.op("Cast", y, to=onnx_type(F32), dtype=F32)
    elif g.chance(0.05):
        g.op("CastLike", y, scalar(F32, 0), dtype=F32)


def newest(g: Builder) -> None:
    g.opset = 29
    x, kind = g.pick(ranks=RANKS), g.randrange(5)
    if kind == 0:
        g.op(g.choice(("SwiGLU", "GeGLU")), x, of_shape(g, x.shape))
    elif kind == 1:
        g.op("Expm1", x)
    elif kind == 2:
        g.op("Log1p", g.op("Abs", x))
    elif kind == 3 and x.rank:
        g.op("LogCumSumExp", x, axis=g.axis(x))
    else:  # An input, since the bits of a computed NaN are open.
        g.op("BitCast", g.input(F32, x.shape), to=onnx_type(I32), dtype=I32)


def epilogue(g: Builder, y: Value, channel_axis: int) -> Value:
    """What follows a layer in real models, and is fused with it or folded into its weights."""
    for _ in range(g.choice((0, 1, 1, 2, 3))):
        kind = g.random()
        if kind < 0.5 or y.dtype != F32:
            shape = (y.shape[channel_axis], *(1,) * (y.rank - 1 - channel_axis % y.rank))
            operand = weights(g, shape if g.chance(0.8) else (), dtype=y.dtype)
            y = g.op(g.choice(("Add", "Mul", "Sub")), y, operand)
        elif kind < 0.65:
            y = g.op("Add", y, of_shape(g, y.shape))
        else:
            y = activate(g, y)
    return y


GENERATORS: Generators = {
    activation: 7,
    unary: 4,
    within_domain: 1,
    arithmetic: 14,
    divide: 3,
    power: 1,
    clip: 2,
    select: 2.5,
    logic: 0.8,
    bitwise: 0.8,
    cast: 4,
    newest: 0.25,
}
