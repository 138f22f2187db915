"""Attention and recurrences."""

import numpy as np

from random_models.builder import Builder, Operand, Value
from random_models.node_generators import Generators
from random_models.node_generators.operands import of_shape, scalar, thinned, transpose, weights
from random_models.numbers import BOOL, F16, F32, I32, I64, DType
from random_models.sizes import Shape, least, most

LENGTHS = (1, 1, 2, 5, 7, 16, 19, 33)
HEAD_SIZES = (2, 4, 8, 10, 16, 32)


def causal_mask(g: Builder, shape: Shape, dtype: DType) -> Value:
    return g.given(dtype, shape, lambda s: np.triu(np.full(s, -np.inf, dtype), 1))


def attention(g: Builder) -> None:
    batch, heads, width = g.randint(1, 2), g.choice((1, 2, 4)), g.choice(HEAD_SIZES)
    queries, keys = g.size(LENGTHS, 1), g.size(LENGTHS, 1)
    is_one_node = g.chance(0.5)
    dtype, shared = F16 if g.chance(0.15) else F32, g.choice((1, heads)) if is_one_node else heads
    q, scores = of_shape(g, (batch, heads, queries, width), dtype), (batch, heads, queries, keys)
    k, v = (of_shape(g, (batch, shared, keys, width), dtype) for _ in "kv")
    if is_one_node and dtype == F32 and g.chance(0.15):
        # Finite scores. ONNX's reference, the one oracle, has NaN for a row of -inf.
        operands = (weights(g, q.shape), weights(g, k.shape), v)
        g.op("ai.onnx.preview:FlexAttention", *operands, scale=g.choice((None, 0.2)))
        return
    if is_one_node:
        mask = g.choice((None, dtype, BOOL))
        if mask is dtype and g.chance(0.5):
            hiding: Operand = causal_mask(g, scores[2:], dtype)
        else:
            hiding = None if mask is None else g.input(mask, scores[2:])
        g.op("Attention", q, k, v, hiding, is_causal=g.flag(0.3), softcap=g.choice((0.0, 0.0, 2.0)))
        return
    s = g.op("MatMul", q, transpose(g, k, [0, 1, 3, 2]), shape=scores, hidden=True)
    s = g.op("Mul", s, scalar(dtype, width**-0.5), hidden=True)
    if g.chance(0.5):
        is_causal = g.chance(0.4)
        bias = (
            causal_mask(g, scores[2:], dtype)
            if is_causal
            else of_shape(g, thinned(g, scores), dtype)
        )
        s = g.op("Add", s, bias, hidden=True)
    g.op("MatMul", g.op("Softmax", s, hidden=g.chance(0.8)), v, shape=q.shape)


def multi_head_attention(g: Builder) -> None:
    batch, heads, keys = g.randint(1, 2), g.choice((1, 2, 4)), g.size(LENGTHS, 1)
    width = heads * g.choice(HEAD_SIZES)
    operands = [of_shape(g, (batch, n, width)) for n in (g.size(LENGTHS, 1), keys, keys)]
    g.op("com.microsoft:MultiHeadAttention", *operands, num_heads=heads)


def projected_attention(g: Builder) -> None:
    batch, heads, length = g.randint(1, 2), g.choice((1, 2, 4)), g.size(LENGTHS, 1)
    width = heads * g.choice(HEAD_SIZES[:4])
    x, w = of_shape(g, (batch, length, width)), weights(g, (width, 3 * width), width)
    ends = g.numbers.integers(I32, (batch,), 1, least(length)) if g.chance(0.5) else None
    operands = (x, w, weights(g, (3 * width,), 4), ends)
    g.op("com.microsoft:Attention", *operands, num_heads=heads, unidirectional=g.flag())


def grouped_attention(g: Builder) -> None:
    """A prompt, or tokens that follow a cache."""
    shared, width, length = g.randint(1, 2), g.choice((16, 32)), g.size(LENGTHS[:6], 1)
    heads, held = shared * g.randint(1, 3), g.size(LENGTHS, 1) if g.chance(0.6) else 0
    batch, total = g.randint(1, 2) if length == 1 or held == 0 else 1, held + length
    q, k, v = (of_shape(g, (batch, length, n * width)) for n in (heads, shared, shared))
    past = [of_shape(g, (batch, shared, held, width)) if held else None for _ in "kv"]
    lasts, totals = (g.in_each_run(I32, s, total + n) for s, n in (((batch,), -1), ((), 0)))
    operands: list[Operand] = [q, k, v, *past, lasts, totals]
    if rotates := g.flag():
        angles = g.numbers.normal(F32, (most(total), width // 2))
        operands += [np.cos(angles), np.sin(angles)]
    g.node(
        "com.microsoft:GroupQueryAttention",
        operands,
        [(F32, q.shape), *[(F32, (batch, shared, total, width))] * 2],
        num_heads=heads,
        kv_num_heads=shared,
        do_rotary=rotates,
        rotary_interleaved=g.flag(0.3),
        local_window_size=g.choice((-1, -1, 3)),
    )


def rotary_embedding(g: Builder) -> None:
    batch, length, width = g.randint(1, 2), g.size(LENGTHS, 1), g.choice(HEAD_SIZES)
    x = of_shape(g, (batch, g.randint(1, 3), length, width))
    if g.chance(0.6):
        cos, sin = (weights(g, (batch, length, width // 2)) for _ in "cs")
        g.op("RotaryEmbedding", x, cos, sin, interleaved=g.flag())
    else:
        positions = g.given(I64, (batch, length), lambda s: g.numbers.integers(I64, s, 0, 39))
        cos, sin = (weights(g, (40, width // 2)) for _ in "cs")
        g.op("com.microsoft:RotaryEmbedding", x, positions, cos, sin, interleaved=g.flag())


def with_state(g: Builder) -> None:
    """The layers that hybrid models have in place of attention."""
    g.opset = 29
    batch, length, heads, width = g.randint(1, 2), g.size(LENGTHS[:5], 1), g.randint(1, 2), 4
    if g.chance(0.5):
        taps, x = g.randint(2, 4), of_shape(g, (batch, width, length))
        state = (batch, width, taps - 1)
        operands: list[Operand] = [x, weights(g, (width, 1, taps), taps), weights(g, (width,))]
        operands.append(of_shape(g, state) if g.chance(0.5) else None)
        results = [(F32, x.shape), (F32, state)]
        g.node("CausalConvWithState", operands, results, activation=g.choice(("none", "silu")))
        return
    rule, tokens = (
        g.choice(("linear", "gated", "delta", "gated_delta")),
        (batch, length, heads * width),
    )
    state_shape = (batch, heads, width, width)

    def gate(low: float, high: float) -> Value:
        return g.given(F32, (batch, length, heads), lambda s: g.numbers.uniform(F32, s, low, high))

    operands = [of_shape(g, tokens), weights(g, tokens, width), of_shape(g, tokens)]
    operands.append(weights(g, state_shape) if g.chance(0.5) else None)
    operands += [gate(-1, 0) if "gated" in rule else None, gate(0, 1) if "delta" in rule else None]
    results_of_rule = [(F32, tokens), (F32, state_shape)]
    g.node(
        "LinearAttention",
        operands,
        results_of_rule,
        q_num_heads=heads,
        kv_num_heads=heads,
        update_rule=rule,
    )


def recurrence(g: Builder) -> None:
    op, gates = g.choice((("RNN", 1), ("GRU", 3), ("LSTM", 4)))
    steps, batch = g.size((1, 2, 3, 5), 1), g.choice((1, 1, 2, 3))
    width, hidden = g.choice((1, 3, 8)), g.choice((1, 4, 5, 16))
    direction = g.choice(("forward", "forward", "reverse", "bidirectional"))
    ways = 1 + (direction == "bidirectional")
    state = (ways, batch, hidden)
    operands = [
        of_shape(g, (steps, batch, width)),
        weights(g, (ways, gates * hidden, width), width),
        weights(g, (ways, gates * hidden, hidden), 2 * hidden),
        weights(g, (ways, 2 * gates * hidden), 4) if g.chance(0.6) else None,
        g.numbers.integers(I32, (batch,), 1, least(steps)) if g.chance(0.2) else None,
        weights(g, state) if g.chance(0.4) else None,
    ]
    results = [(F32, (steps, *state)), (F32, state)]
    reset = g.flag() if op == "GRU" else None
    g.node(
        op, operands, results, hidden_size=hidden, direction=direction, linear_before_reset=reset
    )


GENERATORS: Generators = {
    attention: 0.5,
    multi_head_attention: 0.1,
    projected_attention: 0.1,
    grouped_attention: 0.25,
    rotary_embedding: 0.2,
    with_state: 0.1,
    recurrence: 0.2,
}
