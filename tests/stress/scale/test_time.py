"""The time for a compile or a run grows as the model or the work does, and no faster.

Each case maps a size to a model, its feeds and its expected outputs.
"""

from functools import partial

import numpy as np
import pytest

from builder import Builder, cpu_seconds
from harness.folders import MODES
from harness.oracle import check_model, staged

X = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]])
ROTATE = np.roll(np.eye(4, dtype=np.float32), 1, axis=1)


def elementwise_chain(size, dynamic=False):
    b, value = Builder(), "x"
    for _ in range(size // 2):
        value = b("Abs", b("Add", value, "x"))
    return b.model({"x": X}, value, dynamic=dynamic), {"x": X}, [X * (1 + size // 2)]


def matmul_chain(size, dynamic=False):
    b, value = Builder(), "x"
    for _ in range(size // 2):
        value = b("Relu", b("MatMul", value, ROTATE))
    return b.model({"x": X}, value, dynamic=dynamic), {"x": X}, [np.roll(X, size // 2, axis=1)]


def constant_chain(size):
    """Each link is too large to be folded early, and is read by run-time work."""
    x = np.arange(1 << 15, dtype=np.float32)
    b = Builder()
    link, total = b.constant(x), "x"
    for _ in range(size // 2):
        link = b("Add", link, 1.0)
        total = b("Max", total, link)
    return b.model({"x": x}, total), {"x": x}, [x + size // 2]


def view_chain(size):
    b, value = Builder(), "x"
    for _ in range(size // 4):
        flat = b("Flatten", b("Neg", value), axis=0)
        value = b("Reshape", flat, b("Shape", value))
    return b.model({"x": X}, value, dynamic=True), {"x": X}, [X * (-1) ** (size // 4)]


def wide_node(op_type, size, dynamic=False):
    feeds = {f"x{i}": X + i % 7 for i in range(size)}
    b = Builder()
    if op_type == "Sum":
        result, expected = b("Sum", *feeds), sum(feeds.values())
    else:
        result, expected = b("Concat", *feeds, axis=1), np.hstack([*feeds.values()])
    return b.model(feeds, result, dynamic=dynamic), feeds, [expected]


def wide_split(size, dynamic=False):
    x = np.arange(4 * size, dtype=np.float32).reshape(2, -1)
    b = Builder()
    parts = b("Split", "x", axis=1, num_outputs=size, outputs=size)
    return b.model({"x": x}, *parts, dynamic=dynamic), {"x": x}, np.split(x, size, axis=1)


def long_scan(size):
    feeds = {"x": X, "trips": np.array(size)}
    b = Builder()
    _, stacked = b.loop("trips", "x", lambda value: [b("Add", value, 1.0), value], outputs=2)
    return b.model(feeds, stacked), feeds, [X + np.arange(size, dtype=np.float32)[:, None, None]]


def long_sequence(size):
    feeds = {"x": X, "trips": np.array(size)}
    b = Builder()
    items = b.loop("trips", b("SequenceEmpty"), lambda items: [b("SequenceInsert", items, "x")])
    return b.model(feeds, b("ConcatFromSequence", items, axis=0)), feeds, [np.tile(X, (size, 1))]


LINEAR = {
    "elementwise-chain": (elementwise_chain, 100_000),
    "elementwise-chain-dynamic": (partial(elementwise_chain, dynamic=True), 100_000),
    "matmul-chain": (matmul_chain, 100_000),
    "matmul-chain-dynamic": (partial(matmul_chain, dynamic=True), 100_000),
    "constant-chain": (constant_chain, 4_000),
    "view-chain": (view_chain, 100_000),
    "sum": (partial(wide_node, "Sum"), 5_000),
    "sum-dynamic": (partial(wide_node, "Sum", dynamic=True), 5_000),
    "concat": (partial(wide_node, "Concat"), 5_000),
    "concat-dynamic": (partial(wide_node, "Concat", dynamic=True), 5_000),
    "split": (wide_split, 5_000),
    "split-dynamic": (partial(wide_split, dynamic=True), 5_000),
    "scan-output": (long_scan, 400_000),
    "sequence": (long_sequence, 400_000),
}


def check(model, feeds, expected):
    check_model(model, feeds, oracle=expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", LINEAR)
def test_a_small_one_is_right(name):
    check(*LINEAR[name][0](200))


@pytest.mark.slow
@pytest.mark.parametrize("name", LINEAR)
def test_growth_is_linear(name):
    case, size = LINEAR[name]
    small, large = case(size // 8), case(size)
    with staged(*small[:2]) as (_, run_small), staged(*large[:2]) as (_, run_large):
        for flags in MODES.values():
            # Eight times the work, which would take 64 times as long if growth were quadratic.
            assert cpu_seconds(*run_large, *flags) < 24 * cpu_seconds(*run_small, *flags)
    check(*large)


def shared_values(depth):
    b, value = Builder(), "x"
    for _ in range(depth):
        value = b("Max", b("Abs", value), b("Neg", value))
    return b.model({"x": X}, value), {"x": X}, [X]


def shared_constants(depth):
    x = np.arange(1 << 15, dtype=np.float32)
    b = Builder()
    value = b.constant(x)
    for _ in range(depth):
        value = b("Max", b("Abs", value), b("Neg", value))
    return b.model({"x": x}, b("Add", value, "x")), {"x": x}, [2 * x]


def shared_dimensions(depth):
    """Each step is (rows, columns) -> (columns, rows), by arithmetic that uses both twice."""
    b = Builder()
    rows, columns = b("Split", b("Shape", "x"), num_outputs=2, outputs=2)
    for _ in range(depth):
        area = b("Mul", b("Add", rows, [1]), b("Add", columns, [1]))
        rows, columns = (b("Sub", b("Div", area, b("Add", n, [1])), [1]) for n in (rows, columns))
    result = b("Reshape", "x", b("Concat", rows, columns, axis=0))
    return b.model({"x": X}, result, dynamic=True), {"x": X}, [X]


def cropped_and_grown(depth):
    b, value = Builder(), "x"
    for _ in range(depth):
        value = b("Slice", b("Concat", value, value, axis=1), [1], [-1], [1], [2])
        value = b("Concat", value, b("Slice", "x", [0], [1], [1]), axis=1)
    expected = X
    for _ in range(depth):
        expected = np.hstack([np.hstack([expected, expected])[:, 1:-1:2], X[:, :1]])
    return b.model({"x": X}, value, dynamic=True), {"x": X}, [expected]


def unknown_broadcasts(depth):
    shapes = [(2, 4), (1, 4), (2, 1), (1, 1)]
    feeds = {f"x{i}": np.full(shapes[i % 4], i, np.float32) for i in range(depth)}
    b, value = Builder(), "x0"
    for name in list(feeds)[1:]:
        value = b("Add", value, name)
    return b.model(feeds, value, dynamic=True), feeds, [sum(feeds.values())]


def nested(kind, depth):
    feeds = {"x": X, "yes": np.array(True), "once": np.array(1)}
    b = Builder()

    def level(value, left):
        if left == 0:
            return b("Concat", value, "x", axis=0)  # Every loop's carried value changes shape.
        if kind == "ifs" or (kind == "both" and left % 2 == 0):
            return b.branch("yes", lambda: level(value, left - 1), lambda: b("Neg", value))
        return b.loop("once", value, lambda inner: [level(inner, left - 1)])

    return b.model(feeds, level("x", depth)), feeds, [np.vstack([X, X])]


def nested_unknown_ranks(depth):
    feeds = {"x": X, "once": np.array(1), "axes": np.array([0])}
    b = Builder()

    def level(value, left):
        value = b("Squeeze", b("Unsqueeze", value, "axes"), "axes")
        return b.loop("once", value, lambda inner: [level(inner, left - 1)]) if left else value

    return b.model(feeds, level("x", depth), dynamic=True), feeds, [X]


# At a cost that doubled with each step, none of these would end before it is stopped.
DEEP = {
    "shared-values": partial(shared_values, 100),
    "shared-constants": partial(shared_constants, 100),
    "shared-dimensions": partial(shared_dimensions, 100),
    "cropped-and-grown": partial(cropped_and_grown, 60),
    "unknown-broadcasts": partial(unknown_broadcasts, 100),
    "nested-ifs": partial(nested, "ifs", 24),
    "nested-loops": partial(nested, "loops", 24),
    "nested-both": partial(nested, "both", 24),
    "nested-unknown-ranks": partial(nested_unknown_ranks, 24),
}


@pytest.mark.parametrize("name", DEEP)
def test_depth_is_not_exponential(name):
    check(*DEEP[name]())
