"""ONNX Runtime must compute from `--emit onnx` what onnxc computes under the same precision."""

from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

import onnxc
from harness.command import assert_refused
from harness.command import onnxc as command
from harness.comparison import assert_same
from harness.small_models import parse, random, save
from precision.precision_models import (
    calibration,
    convolution,
    gemm,
    linear,
    relative_error,
    result_of,
    scores,
    write_map,
)

STATIC = {"range": [-4.1, 5.3]}
CASES = {
    "rows": (linear, "int8", None),
    "rows-of-7-bits": (linear, "int7", calibration(256)),
    "static-matmul": (linear, "int8", calibration(256, **STATIC)),
    "weights": (linear, "int8-weights", calibration(256)),
    "bf16": (linear, "bf16", None),
    "gemm": (gemm, "int8", calibration(64)),
    "bf16-gemm": (gemm, "bf16", None),
    "images": (convolution, "int8", None),
    "signed-images": (partial(convolution, first="Neg"), "int7", calibration(16)),
    "static": (convolution, "int8", {"range": [0, 3.3]}),
    "shared": (partial(convolution, first="Neg"), "int8", calibration(16, shared=True, **STATIC)),
    "grouped": (partial(convolution, groups=4), "int8", calibration(16, **STATIC)),
    "depthwise": (partial(convolution, groups=16), "int8", calibration(16, **STATIC)),
    "scores": (scores, "int8", None),
    "scores-of-7-bits": (scores, "int7", None),
}


def in_onnx_runtime(path, feeds, optimises=False):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimises:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]


@pytest.mark.filterwarnings("ignore:the precision map's")
@pytest.mark.parametrize("opset", [11, 17, 21])
@pytest.mark.parametrize("name", CASES)
def test_onnx_runtime_gives_the_same_results(name, opset, tmp_path):
    case, precision, numbers = CASES[name]
    model, feeds = case(opset)
    path = write_map(tmp_path / "m.json", model, {"layer": precision}, [numbers] if numbers else [])
    exported = tmp_path / "qdq.onnx"
    onnxc.export_qdq(model, exported, precision=path)
    expected = in_onnx_runtime(exported, feeds)
    assert relative_error(expected, result_of(model, feeds)) > 5e-4
    for optimize in (False, True):
        assert_same(
            result_of(model, feeds, precision=path, optimize=optimize), expected, 1e-4, 1e-4
        )
    assert_same(result_of(exported, feeds), expected, 1e-4, 1e-4)
    if precision != "int8-weights":  # There it rounds the activations by itself.
        assert_same(in_onnx_runtime(exported, feeds, optimises=True), expected, 1e-3, 1e-3)


@pytest.mark.parametrize("opset", [13, 21])
def test_four_bit_weights(opset, tmp_path):
    model, _ = linear(opset)
    model.ir_version = 10
    path = write_map(tmp_path / "m.json", model, {"layer": "int4-weights"})
    # Blocks of whole numbers up to 127 lose nothing as bytes.
    x = np.float32(np.random.default_rng(0).integers(-127, 128, (1, 3, 256)))
    x[..., ::32] = 127
    onnxc.export_qdq(model, tmp_path / "qdq.onnx", precision=path)
    expected = in_onnx_runtime(tmp_path / "qdq.onnx", {"x": x})
    assert_same(result_of(model, {"x": x}, precision=path), expected, 1e-4, 1e-3)


def test_the_file_is_standard_and_has_no_float_weights(tmp_path):
    model, _ = linear()
    source, exported = save(model, tmp_path / "m.onnx"), tmp_path / "qdq.onnx"
    command("compile", source, "--precision=int8", "--emit=onnx", "-o", exported)
    nodes = onnx.load(exported).graph.node
    assert {node.domain for node in nodes} == {""}
    assert {"QuantizeLinear", "DequantizeLinear"} < {node.op_type for node in nodes}
    assert exported.stat().st_size < source.stat().st_size / 3


def test_an_older_opset_keeps_its_meaning(tmp_path):
    graph = """m (float[2, 3, 64] x) => (float[2, 3, 32] y) {
        [layer] a = MatMul(x, w)
        b = Softmax(a)
        c, d = Split<axis = 2, split = [32, 1]>(b)
        e = Unsqueeze<axes = [0]>(d)
        f = ReduceSum<axes = [1]>(e)
        g = Squeeze<axes = [0]>(f)
        h = Dropout<ratio = 0.25>(c)
        y = Add(h, g)
    }"""
    model, feeds = parse(graph, 11, w=random(64, 33) / 8), {"x": random(2, 3, 64)}
    onnxc.export_qdq(model, tmp_path / "qdq.onnx", precision="int7")
    expected = in_onnx_runtime(tmp_path / "qdq.onnx", feeds)
    assert_same(result_of(model, feeds, precision="int7"), expected, 1e-4, 1e-6)


def test_a_layer_in_a_loop(tmp_path):
    graph = """m (float[2, 64] x) => (float[2, 64] y) {
        trips = Constant<value = int64 {1}>()
        y = Loop(trips, "", x) <body = step (int64 i, bool go, float[2, 64] v)
            => (bool next, float[2, 64] u) { next = Identity(go)  u = MatMul(v, w) }>
    }"""
    model, feeds = parse(graph, w=random(64, 64) / 8), {"x": random(2, 64)}
    onnxc.export_qdq(model, tmp_path / "qdq.onnx", precision="int7")
    assert not onnx.load(tmp_path / "qdq.onnx").graph.initializer
    expected = in_onnx_runtime(tmp_path / "qdq.onnx", feeds)
    assert_same(result_of(model, feeds, precision="int7"), expected, 1e-4, 1e-4)


def test_weights_may_give_the_result_its_rank(tmp_path):
    graph = "m (float[2, 64] x) => (float[1, 2, 64] y) { y = MatMul(x, w) }"
    model, feeds = parse(graph, 13, w=random(1, 64, 64) / 8), {"x": random(2, 64)}
    model.ir_version = 3  # In which the new initializers would have to be inputs.
    onnxc.export_qdq(model, tmp_path / "qdq.onnx", precision="int7")
    expected = in_onnx_runtime(tmp_path / "qdq.onnx", feeds)
    assert_same(result_of(model, feeds, precision="int7"), expected, 1e-4, 1e-4)


@pytest.mark.parametrize("copy", ["Identity", "Dropout"])
def test_a_shared_input_is_rounded_under_each_of_its_names(copy, tmp_path):
    graph = f"""m (float[2, 64] x) => (float[2, 64] y) {{
        a = {copy}(x)
        b = {copy}(x)
        [layer] c = MatMul(a, w)
        y = Sum(c, x, b)
    }}"""
    model, feeds = parse(graph, w=random(64, 64) / 8), {"x": random(2, 64)}
    path = write_map(tmp_path / "m.json", model, {"layer": "int7"}, [STATIC | {"shared": True}])
    onnxc.export_qdq(model, tmp_path / "qdq.onnx", precision=path)
    expected = in_onnx_runtime(tmp_path / "qdq.onnx", feeds)
    assert_same(result_of(model, feeds, precision=path), expected, 1e-4, 1e-4)


def test_what_cannot_be_written_is_refused(tmp_path):
    def assert_not_written(model, *flags, saying):
        source, exported = save(model, tmp_path / "m.onnx"), tmp_path / "qdq.onnx"
        assert_refused("compile", source, "--emit=onnx", "-o", exported, *flags, saying=saying)
        assert not exported.exists()

    assert_not_written(linear()[0], saying=["the precision is f32"])
    assert_not_written(linear(9)[0], "--precision=int7", saying=["opset 9", "version_converter"])
    assert_not_written(
        linear()[0], "--precision=int7", "--dim=batch=1", saying=["keeps the shapes"]
    )
    graph = 'm (float[2, 64] x) => (float[2, 64] y) { [mix] y = Einsum<equation = "ij,jk">(x, w) }'
    assert_not_written(parse(graph, w=random(64, 64)), "--precision=int7", saying=["'mix'", "f32"])
