"""A size that a model computes, and that comes to 0, copies a dimension as a given 0 does."""

import itertools
import json

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

import onnxc
from harness import command
from harness.oracle import check_node
from harness.small_models import by_onnx_runtime, parse, random, save

SIZES = "s = Shape(x)  a, b, c = Split(s)"
CONSTANTS = {"rest": np.int64([-1]), "one": np.int64([1]), "two": np.int64([2])}
SHAPES = {
    "a difference": "d = Sub(a, b)  e = Abs(d)  t = Concat<axis = 0>(e, rest)",
    "one less": "d = Sub(b, one)  t = Concat<axis = 0>(d, rest)",
    "a half": "d = Div(a, two)  t = Concat<axis = 0>(d, rest)",
    "a remainder": "d = Mod(a, two)  t = Concat<axis = 0>(rest, d)",
    "another axis": "t = Concat<axis = 0>(b, rest)",
    "a product": "d = Mul(a, b)  t = Concat<axis = 0>(d, rest)",
    "a sum": "d = Add(b, c)  t = Concat<axis = 0>(d, rest)",
    "reversed": "t = Concat<axis = 0>(c, b, a)",
    "two zeros": "d = Mul(b, c)  t = Concat<axis = 0>(a, d)",
    "from data": "n = NonZero(x)  z = Shape<start = 1>(n)  t = Concat<axis = 0>(z, rest)",
}
IN_A_BRANCH = """yes = Constant<value = bool {1}>()  y = If(yes) <
    then_branch = p () => (u) { u = Reshape(x, t) }, else_branch = q () => (v) { v = Neg(x) }>"""


@pytest.mark.parametrize("use", ["y = Reshape(x, t)", IN_A_BRANCH], ids=["plain", "branch"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_run_that_onnx_runtime_makes(shape, use):
    model = parse(f"g (float[n, m, k] x) => (y) {{ {SIZES} {SHAPES[shape]} {use} }}", **CONSTANTS)
    program, runs = onnxc.compile(model), 0
    for extents in itertools.product(range(3), repeat=3):
        x = random(*extents)
        try:
            [expected] = by_onnx_runtime(model, x=x)
        except (Fail, RuntimeException):
            continue
        np.testing.assert_array_equal(program(x), expected, strict=True)
        runs += 1
    assert runs > 0


def test_sizes_stay_simple_where_a_copy_would_fail_the_run(tmp_path):
    graph = f"""g (float[n, m, 8] x) => (y) {{ {SIZES}
        flat = Concat<axis = 0>(rest, c)  rows = Reshape(x, flat)  product = MatMul(rows, w)
        t = Concat<axis = 0>(a, b, rest)  back = Reshape(product, t)  y = Add(back, x)
    }}"""
    model = parse(graph, w=random(8, 8), **CONSTANTS)
    report = command.onnxc("inspect", save(model, tmp_path / "m.onnx"), "--json").stdout
    assert json.loads(report)["nodes"][-2]["output_types"] == ["f32[n,m,8]"]
    with pytest.raises((Fail, RuntimeException)):
        by_onnx_runtime(model, x=random(2, 0, 8))
    with pytest.raises(onnxc.Error, match="comes to 0"):
        onnxc.compile(model)(random(2, 0, 8))


def test_squeeze_takes_an_axis_twice():
    check_node("Squeeze", [random(2, 1), np.int64([1, -1])], constants=[1])
