"""The limits of docs/limits.md: a model at one is taken, and one past it is refused at once."""

import numpy as np
import onnx
import pytest
from onnx import helper

from builder import FLOAT, Builder
from harness.command import assert_refused, onnxc
from harness.folders import MODES
from harness.oracle import check_model, make_model, staged

X = np.float32([1, 2])
QUICKLY = ["prlimit", "--cpu=5"]


def declared_rank(rank):
    x = X.reshape([2] + [1] * (rank - 1))
    b = Builder()
    return b.model({"x": x}, b("Neg", "x")), {"x": x}, [-x]


def constant_rank(rank):
    weights = X.reshape([1] * (rank - 1) + [2])
    b = Builder()
    return b.model({"x": X}, b("Add", "x", weights)), {"x": X}, [X + weights]


def computed_rank(rank):
    b = Builder()
    result = b("Unsqueeze", "x", np.arange(1, rank))
    return b.model({"x": X}, result), {"x": X}, [X.reshape([2] + [1] * (rank - 1))]


def rank_at_run_time(rank):
    feeds = {"x": X, "shape": np.array([2] + [1] * (rank - 1))}
    b = Builder()
    model = b.model(feeds, b("Reshape", "x", "shape"), dynamic=True)
    return model, feeds, [X.reshape(feeds["shape"])]


def calling(bodies):
    """Function i has the operators `bodies[i]`, of which "call" is function i + 1."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]

    def node(op_type, number, source, result):
        if op_type != "call":
            return helper.make_node(op_type, [source], [result])
        return helper.make_node(f"F{number + 1}", [source], [result], domain="local")

    def function(number, body):
        nodes = [node(op_type, number, f"v{i}", f"v{i + 1}") for i, op_type in enumerate(body)]
        return helper.make_function("local", f"F{number}", ["v0"], [f"v{len(body)}"], nodes, opsets)

    model = make_model([node("call", -1, "x", "y")], {"x": X}, ["y"], opsets={"": 17, "local": 1})
    model.functions.extend(function(*numbered) for numbered in enumerate(bodies))
    return model, {"x": X}, [X]


def nested_calls(depth):
    return calling([["call"]] * (depth - 1) + [["Abs"]])


def doubling_calls(depth):
    return calling([["call", "call"]] * depth + [["Abs"]])


def long_stride(stride):
    x, b = X.reshape(1, 1, 2), Builder()
    result = b("MaxPool", "x", kernel_shape=[1], strides=[stride])
    return b.model({"x": x}, result), {"x": x}, [x[..., :1]]


def long_axis(size):
    b = Builder()
    result = b("Shape", b("Expand", "x", np.array([size, 2])))
    return b.model({"x": X}, b("Cast", result, to=FLOAT)), {"x": X}, [np.float32([size, 2])]


# A maker of models, a size that is taken, the first that is not, and what the refusal says.
LIMITS = {
    "declared-rank": (declared_rank, 32, 33, "rank 33, and the limit is 32"),
    "constant-rank": (constant_rank, 32, 33, "rank 33, and the limit is 32"),
    "computed-rank": (computed_rank, 32, 33, "rank 33, and the limit is 32"),
    "rank-at-run-time": (rank_at_run_time, 32, 33, "rank 33, and the limit is 32"),
    "stride": (long_stride, 2**31 - 1, 2**31, "the limit is 2147483647"),
    "dimension": (long_axis, 2**48, 2**48 + 1, "the limit is 2^48"),
    "nested-calls": (nested_calls, 100, 101, "nest more than 100 deep"),
    "expansion": (doubling_calls, 10, 19, "expand to more than 1048576 nodes"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_within_a_limit(name):
    make, size, _, _ = LIMITS[name]
    model, feeds, expected = make(size)
    check_model(model, feeds, oracle=expected)


@pytest.mark.parametrize("name", LIMITS)
def test_past_a_limit(name):
    make, _, size, message = LIMITS[name]
    with staged(*make(size)[:2]) as (_, run):
        for flags in MODES.values():
            assert_refused(*run, *flags, saying=["limit-exceeded", message], under=QUICKLY)


def test_too_many_nodes(tmp_path):
    model = make_model([], {"x": X}, ["x"])
    model.graph.MergeFromString(b"\x0a\x00" * (2**20 + 1))
    onnx.save(model, tmp_path / "model.onnx")
    saying = ["limit-exceeded", "more than 1048576 nodes"]
    assert_refused("run", tmp_path / "model.onnx", saying=saying, under=QUICKLY)


@pytest.mark.parametrize("op_type", ["Reshape", "Expand", "ReduceMax"])
def test_too_long_a_list(op_type):
    feeds = {"x": X, "one": np.array([1])}
    b = Builder()
    model = b.model(feeds, b(op_type, "x", b("Expand", "one", [65535])))
    with staged(model, feeds) as (_, run):
        assert_refused(*run, saying=["limit-exceeded", "rank 65535"], under=QUICKLY)


def ones(b, *shape):
    return b("ConstantOfShape", list(shape), value=helper.make_tensor("", FLOAT, [1], [1]))


# Each makes a constant from a few bytes, with work that would take hours.
LONG_WORK = {
    "elements": lambda b: b("Exp", ones(b, 2**40)),
    "broadcast": lambda b: ones(b, 2**40),
    "products": lambda b: b("MatMul", ones(b, 2**11, 2**24), ones(b, 2**24, 2**11)),
    "taps": lambda b: b("MaxPool", ones(b, 1, 1, 2**22), kernel_shape=[2**21]),
}


@pytest.mark.parametrize("name", LONG_WORK)
def test_long_work_on_constants_is_left_to_the_run(name):
    """Here that is a branch which is not taken."""
    feeds = {"x": X, "no": np.array(False)}
    b = Builder()

    def costly():
        size = b("Cast", b("ReduceMax", LONG_WORK[name](b), keepdims=0), to=onnx.TensorProto.INT64)
        return b("Add", "x", b("Cast", size, to=FLOAT))

    model = b.model(feeds, b.branch("no", costly, lambda: b("Neg", "x")))
    with staged(model, feeds) as (_, run):
        for flags in MODES.values():
            onnxc(*run, *flags, "--expected-output=2xf32=-1 -2", under=QUICKLY)


def test_a_shape_that_is_left_to_the_run_is_right():
    b = Builder()
    size = b("Cast", b("ReduceMax", b("Add", ones(b, 2**24 + 1), 1.0)), to=onnx.TensorProto.INT64)
    model = b.model({"x": X}, b("Tile", "x", size))
    check_model(model, {"x": X}, oracle=np.tile(X, 2))
