"""Precision maps as users store, edit and pass them."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import onnxc
import onnxc.ort
from harness.command import ROOT, assert_refused
from harness.command import onnxc as command
from harness.comparison import assert_same
from harness.small_models import by_onnx_runtime, input_flags, parse, random, save
from precision.precision_models import (
    calibration,
    convolution,
    linear,
    relative_error,
    result_of,
    write_map,
)

GOLDEN = ROOT / "tests/data/precision-map-1"


@pytest.fixture
def static(tmp_path):
    """A convolution, its inputs, and a map with a static range and limits."""
    model, feeds = convolution()
    ranges = [{"range": [0, 4.5]}]
    limits = {"x": [-9, 9]}
    path = write_map(tmp_path / "m.json", model, {"layer": "int8"}, ranges, input_limits=limits)
    return model, feeds, path


def test_a_map_of_version_1_still_gives_its_results():
    stored = np.load(GOLDEN / "results.npz")
    for optimize in (False, True):
        options = {"precision": GOLDEN / "map.json", "optimize": optimize}
        found = onnxc.compile(GOLDEN / "model.onnx", **options).run({"x": stored["x"]})
        assert_same(found, {name: stored[name] for name in found}, 1e-4, 1e-4)


def test_every_interface_takes_it(static, tmp_path):
    model, feeds, path = static
    expected = result_of(model, feeds, precision=path)
    assert 1e-4 < relative_error(expected, by_onnx_runtime(model, **feeds)[0]) < 0.02

    source, program = save(model, tmp_path / "m.onnx"), tmp_path / "m.oxc"
    command("compile", source, "--precision", path, "-o", program)
    assert np.array_equal(onnxc.load(program)(**feeds), expected)

    options = onnxc.SessionOptions()
    options.add_session_config_entry("onnxc.precision", str(path))
    assert np.array_equal(onnxc.InferenceSession(source, options).run(None, feeds)[0], expected)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (found,) = onnxc.ort.session(source, options, precision=path).run(None, feeds)
    assert np.array_equal(found, expected)


def test_a_gpu_takes_it(static, double, tmp_path):
    model, feeds, path = static
    double()
    flags = [*input_flags(tmp_path, feeds["x"]), f"--output=@{tmp_path}/y.npy", "--device=cuda"]
    command("run", save(model, tmp_path / "m.onnx"), "--precision", path, *flags)
    expected = result_of(model, feeds, precision=path, optimize=False)
    assert_same(np.load(tmp_path / "y.npy"), expected, 1e-5, 1e-5)


def test_factors_move_outliers_into_the_weights(tmp_path):
    model, feeds = linear()
    factors = np.where(np.arange(256) % 50 == 0, 1 / 64, 1).astype(np.float32)
    w = numpy_helper.to_array(model.graph.initializer[0]) * factors[:, None]
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(w, "w"))
    feeds = {"x": feeds["x"] / factors}
    (expected,) = by_onnx_runtime(model, **feeds)
    path = write_map(tmp_path / "m.json", model, {"layer": "int8"}, [{"factors": factors.tolist()}])
    assert relative_error(result_of(model, feeds, precision="int8"), expected) > 0.05
    assert relative_error(result_of(model, feeds, precision=path), expected) < 0.01


@pytest.mark.parametrize("fields", [{}, {"range": [-4, 4]}, {"range": [-4, 4], "shared": True}])
def test_layers_round_their_common_input_once(fields, tmp_path):
    """The factors are too many for the graph to see that two lists of them are equal."""
    graph = """pair (float[5, 256] x) => (float[5, 32] y, float[5, 32] z, float[5, 256] negated) {
        [first] y = MatMul(x, v)
        [second] z = MatMul(x, w)
        negated = Neg(x)
    }"""
    model = parse(graph, v=random(256, 32), w=random(256, 32, seed=1))
    layers = {"first": "int8", "second": "int8"}
    path = write_map(tmp_path / "m.json", model, layers, [calibration(256, **fields)])
    source = save(model, tmp_path / "m.onnx")
    command("compile", source, "--precision", path, "-O0", "--emit", "ir", "-o", tmp_path / "ir")
    assert (tmp_path / "ir").read_text().count("= quantize ") == 1


@pytest.mark.parametrize("precision", ["int8", "int7", "int8-weights"])
def test_an_input_at_its_means_has_no_error(precision, tmp_path):
    model, _ = linear()
    numbers = calibration(256)
    feeds = {"x": np.float32(numbers["means"]).reshape(1, 1, -1)}
    path = write_map(tmp_path / "m.json", model, {"layer": precision}, [numbers])
    (expected,) = by_onnx_runtime(model, **feeds)
    assert_same(result_of(model, feeds, precision=path), expected, 1e-5, 1e-5)


def test_it_is_refused_for_another_model(static, tmp_path):
    model, feeds, path = static
    expected = result_of(model, feeds, precision=path)
    model.doc_string = "saved again"
    moved = tmp_path / "moved.onnx"
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    onnx.save(copy, moved, save_as_external_data=True, size_threshold=0)
    assert np.array_equal(result_of(moved, feeds, precision=path), expected)
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(random(16, seed=5), "b"))
    with pytest.raises(onnxc.Error, match="is for another model"):
        onnxc.compile(model, precision=path)


def test_the_cache_follows_the_file(static):
    model, feeds, path = static
    rounded = result_of(model, feeds, precision=path)
    path.write_text(path.read_text().replace('"int8"', '"f32"'))
    assert np.array_equal(result_of(model, feeds, precision=path), result_of(model, feeds))
    assert not np.array_equal(rounded, result_of(model, feeds))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_may_be_saved_on_windows(encoding, tmp_path):
    model, feeds = linear()
    model.graph.node[0].name = name = 'Schicht "ü" \\ 1'
    path = write_map(tmp_path / "m.json", model, {name: "int8-weights"})
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    expected = result_of(model, feeds, precision="int8-weights")
    assert np.array_equal(result_of(model, feeds, precision=path), expected)


def layers(*entries):
    return {"layers": [{"name": "layer", "precision": "int8"} | each for each in entries]}


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"version": 2}, "its version is 2"),
        ({"format": "x"}, "no precision map"),
        ({"layer": []}, "unknown key 'layer'"),
        ({"layers": {}}, "'layers' is no array"),
        (layers({"precision": "int9"}), "'int9', which is none of"),
        (layers({"precision": "tf32"}), "only a GPU has"),
        (layers({"precision": "int4-weights"}), "only a matmul keeps"),
        (layers({"name": "y"}), "names 'y', which is no matmul"),
        (layers({}, {}), "twice"),
        (layers({"calibration": 1}), "no number below 1"),
        ({"calibrations": [{"range": [1, 0]}]}, "the least first"),
        ({"calibrations": [{"range": [0, 1e300]}]}, "finite"),
        ({"calibrations": [{"factors": [1, 2]}]}, "16 channels, and there are 2 factors"),
        ({"calibrations": [{"factors": [0] * 16}]}, "positive"),
        ({"calibrations": [{"shared": True}]}, "has no range"),
        ({"input_limits": {"z": [0, 1]}}, "limits 'z'"),
    ],
)
def test_a_mistake_is_named(static, change, saying):
    model, _, path = static
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(onnxc.Error, match=saying):
        onnxc.compile(model, precision=path)


def test_other_files_are_refused(static, tmp_path):
    model, _, path = static
    source = save(model, tmp_path / "m.onnx")
    text = path.read_text()
    assert (
        "overwrite" in command("compile", source, "--precision", path, "-o", path, status=2).stderr
    )
    for write in (onnxc.compile_to_file, onnxc.export_qdq):
        with pytest.raises(onnxc.Error, match="overwrite the precision map"):
            write(model, path, precision=path)
    assert "int8-weights" in command("inspect", source, "--precision=int9", status=2).stderr
    assert_refused("inspect", source, "--precision", source, saying=["is not text"])
    for words in (["bisect"], ["bisect", "--tolerance=1"], ["reduce", "-o", tmp_path / "r.onnx"]):
        assert_refused(*words, source, "--precision", path, saying=["--emit onnx"])
    for wrong, saying in ((text[:-20], "parse error at line"), ('{"a": 1, "a": 2}', "'a' twice")):
        path.write_text(wrong)
        assert_refused("inspect", source, "--precision", path, saying=[str(path), saying])


def test_a_calibration_is_not_dropped_for_weights_that_become_an_input(tmp_path):
    graph = "m (float[2, 64] x, float[64, 64] w) => (float[2, 64] y) { [layer] y = MatMul(x, w) }"
    model = parse(graph, w=random(64, 64))
    path = write_map(tmp_path / "m.json", model, {"layer": "int7"}, [calibration(64)])
    with pytest.raises(onnxc.Error, match="needs constant weights"):
        onnxc.compile(model, precision=path, keep_inputs=["w"])


def test_a_layer_that_the_model_has_quantised_takes_no_other_precision(tmp_path):
    graph = """m (int8[3, 64] q) => (float[3, 64] y) {
        x = DequantizeLinear(q, s)  w = DequantizeLinear(v, s)  [layer] y = MatMul(x, w)
    }"""
    model = parse(graph, s=np.float32(0.1), v=np.int8(random(64, 64) * 20))
    path = write_map(tmp_path / "m.json", model, {"layer": "bf16"})
    with pytest.raises(onnxc.Error, match="the model has quantised it already"):
        onnxc.compile(model, precision=path)


def test_fixed_shapes_may_decide_a_branch(tmp_path):
    graph = """m (float[n, 64] x) => (float[n, 64] y) {
        size = Size(x)  row = Constant<value = int64 {64}>()  is_one = Equal(size, row)
        y = If(is_one) <then_branch = t () => (float[n, 64] a) { [one] a = MatMul(x, v) },
                        else_branch = e () => (float[n, 64] b) { [many] b = MatMul(x, w) }>
    }"""
    model, feeds = parse(graph, v=random(64, 64), w=random(64, 64, seed=1)), {"x": random(3, 64)}
    path = write_map(tmp_path / "m.json", model, {"one": "int8", "many": "int8"})
    found = result_of(model, feeds, precision=path, dims={"n": 3})
    assert np.array_equal(found, result_of(model, feeds, precision=path))
    assert 1e-4 < relative_error(found, result_of(model, feeds)) < 0.02


@pytest.mark.parametrize("intruder", [255, -10, np.nan])
def test_an_input_far_outside_the_samples_fails(static, intruder, tmp_path):
    model, feeds, path = static
    onnxc.compile_to_file(model, tmp_path / "m.oxc", precision=path)
    program, spoilt = onnxc.load(tmp_path / "m.oxc"), feeds["x"].copy()
    spoilt[1, 2, 3, :2] = intruder
    with pytest.raises(onnxc.Error, match="input 'x' has 2 elements outside -9 to 9"):
        program(spoilt)
    assert np.isfinite(program(**feeds)).all()


def test_run_reports_clipping(static, tmp_path):
    model, feeds, path = static
    source, x = save(model, tmp_path / "m.onnx"), feeds["x"].clip(-4, 4)
    run = ["run", source, "--precision", path, "--clipping"]
    assert "Clipping in 0 of 1 layer" in command(*run, *input_flags(tmp_path, x)).stdout
    x[0, :8] = 5
    report = command(*run, *input_flags(tmp_path, x)).stdout
    assert "Clipping in 1 of 1 layer" in report
    assert "25%  of the input of 'layer'" in report


def test_clipping_takes_an_input_that_overrides_an_initializer(tmp_path):
    graph = """m (float[1, 64] x, float[1, 64] k) => (float[1, 64] y) {
        a = Add(x, k)
        [layer] y = MatMul(a, w)
    }"""
    zeros = np.zeros((1, 64), np.float32)
    model = parse(graph, w=random(64, 64), k=zeros)
    path = write_map(tmp_path / "m.json", model, {"layer": "int7"}, [{"range": [0, 1]}])
    np.savez(tmp_path / "in.npz", x=zeros, k=zeros + 2)
    flags = ["--precision", path, "--clipping", "--inputs", tmp_path / "in.npz"]
    assert "100%  of the input" in command("run", save(model, tmp_path / "m.onnx"), *flags).stdout
