"""`run --trace`."""

import re

import numpy as np

from harness.command import onnxc
from harness.small_models import parse, random, save


def test_steps_have_nodes_times_shapes_and_ranges(tmp_path):
    graph = """g (float[n, 8, 6, 6] x) => (float[n, 8, 6, 6] y) {
        [conv] a = Conv<pads = [1, 1, 1, 1]>(x, w)
        [relu] y = Relu(a)
    }"""
    model = save(parse(graph, w=random(8, 8, 3, 3)), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", random(2, 8, 6, 6))
    flags = [f"--input=@{tmp_path}/x.npy", f"--output=@{tmp_path}/y.npy"]
    text = onnxc("run", model, "--trace", *flags).stdout
    step = re.search(r"ms .*'conv' \(Conv\), 'relu' \(Relu\)\n +f32\[2,8,6,6\]  0 to (\S+)", text)
    assert step, text
    assert step[1] == f"{np.load(tmp_path / 'y.npy').max():.6g}"
    assert "NaN" not in text


def test_the_first_nan_is_flagged_and_names_stay_text(tmp_path):
    model = parse(
        """g (float[1, 2] x) => (float[1, 2] y) {
        a = MatMul(x, w)
        b = Sqrt(a)
        [later] y = MatMul(b, w)
    }""",
        w=np.eye(2, dtype=np.float32),
    )
    model.graph.node[1].name = "root\x1b[2J"
    path = save(model, tmp_path / "m.onnx")
    text = onnxc("run", path, "--trace", "--input=1x2xf32=4 -1").stdout
    assert text.count("<- first NaN") == 1
    assert re.search(r"First NaN: step \d+, .*'root.*\(Sqrt\)", text)
    assert "\x1b" not in text


def test_a_run_that_fails_shows_how_far_it_came(tmp_path):
    graph = """g (float[2, 2] x, int64[1] i) => (float[1, 2] y) {
        [square] a = MatMul(x, x)
        y = Gather(a, i)
    }"""
    path = save(parse(graph), tmp_path / "m.onnx")
    result = onnxc("run", path, "--trace", "--input=2x2xf32=1", "--input=1xi64=5", status=1)
    assert "'square' (MatMul)" in result.stdout


def test_programs_are_traced_too(dense_oxc):
    text = onnxc("run", dense_oxc, "--trace", "--input=1x37xf32=1").stdout
    assert "'projection' (MatMul)" in text
