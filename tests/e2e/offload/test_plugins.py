"""The example back end, built outside the tree, and plugins that are missing or wrong."""

import json
import shutil

import numpy as np
import pytest

from harness.command import assert_refused, onnxc
from harness.native import EXAMPLES, build_c, pkg_config
from harness.oracle import check_model
from harness.small_models import dense, parse, random, save

SOURCE = (EXAMPLES / "backend/plain.c").read_text()
PLAIN = ["--offload", "plain"]
INPUT = ["--input", "3x37xf32=1"]


@pytest.fixture
def build(installed, tmp_path, monkeypatch):
    """Builds the example, with one piece of its text replaced."""

    def build(old="", new=""):
        assert old in SOURCE
        (tmp_path / "plain.c").write_text(SOURCE.replace(old, new, 1))
        flags = ["-shared", "-fPIC", "-Wno-unused", *pkg_config(installed, "--cflags", "onnxc")]
        return build_c(tmp_path / "plain.c", tmp_path / "lib/libonnxc_backend_plain.so", *flags)

    (tmp_path / "lib").mkdir()
    monkeypatch.setenv("ONNXC_BACKEND_PATH", f"{tmp_path / 'absent'}:{tmp_path / 'lib'}")
    return build


@pytest.fixture
def model(tmp_path):
    return save(dense(), tmp_path / "dense.onnx")


@pytest.fixture
def program(build, model, tmp_path):
    build()
    onnxc("compile", model, *PLAIN, "-o", tmp_path / "dense.oxc")
    return tmp_path / "dense.oxc"


def subgraphs_of(*arguments):
    report = json.loads(onnxc("inspect", *arguments, "--json").stdout)
    return [[node["name"] for node in subgraph["nodes"]] for subgraph in report["offloaded"]]


def test_the_example_gives_the_right_numbers(build):
    build()
    check_model(dense(), {"features": random(5, 37)}, modes={"plain": PLAIN})


def test_inspect_shows_subgraphs_and_reasons(program):
    assert subgraphs_of(program) == [["projection", "offset"]]
    text = onnxc("inspect", program).stdout
    assert "Offloaded to plain\n  subgraph 1  projection  MatMul" in text
    assert "activation  Relu  max: it is not one of the four" in text


def test_a_subgraph_that_would_wait_for_itself_is_two(build, tmp_path):
    build()
    graph = """g (float[20, 20] x) => (float[20, 20] y) {
        [first] a = MatMul(x, x)  [outside] b = Tanh(a)  [second] c = MatMul(b, x)
        [side] d = MatMul(x, w)  [join] e = Add(c, d)  [last] y = Add(e, a)
    }"""
    model = parse(graph, w=random(20, 20))
    subgraphs = subgraphs_of(save(model, tmp_path / "model.onnx"), *PLAIN)
    assert subgraphs == [["first"], ["second", "side", "join", "last"]]
    check_model(model, {"x": random(20, 20)}, atol=1e-4, modes={"plain": PLAIN})


def test_a_subgraph_with_little_work_is_dropped(build, tmp_path):
    build()
    graph = "g (float[99] x) => (float[99] y) { [twice] y = Add(x, x) }"
    path = save(parse(graph), tmp_path / "model.onnx")
    assert subgraphs_of(path, *PLAIN) == []
    assert "too little work" in onnxc("inspect", path, *PLAIN).stdout
    assert subgraphs_of(path, *PLAIN, "--offload-threshold=0") == [["twice"]]


def test_subgraphs_in_loops_and_after_sizes_from_data(build):
    build()
    graph = """g (float[n, 4] x, int64 trips) => (float[?, 4] y) {
        a = MatMul(x, w)
        rows = ReduceMax<axes = [1], keepdims = 0>(x)
        keep = Greater(rows, one)
        b = Compress<axis = 0>(a, keep)
        c = MatMul(b, w)
        y = Loop<body = body (int64 i, bool go, float[?, 4] s) => (bool on, float[?, 4] t) {
            on = Identity(go)  u = MatMul(s, w)  t = Sub(u, b)
        }>(trips, "", c)
    }"""
    feeds = {"x": random(9, 4), "trips": np.array(3)}
    model = parse(graph, w=random(4, 4), one=np.array(1, np.float32))
    check_model(model, feeds, atol=1e-3, modes={"plain": [*PLAIN, "--offload-threshold=0"]})


def test_an_unknown_back_end_lists_the_known_ones(build, model):
    build()
    for name in ("onedn", "../lib/libonnxc_backend_plain.so"):
        assert_refused("run", model, "--offload", name, *INPUT, saying=[name, "onednn, plain"])


def test_a_missing_plugin_is_refused_at_load(program, tmp_path, monkeypatch):
    monkeypatch.delenv("ONNXC_BACKEND_PATH")
    onnxc("run", program, *INPUT)  # It is found where it lay.
    shutil.move(tmp_path / "lib", tmp_path / "moved")
    assert_refused("run", program, *INPUT, saying=["load", "'plain'", "ONNXC_BACKEND_PATH"])
    assert subgraphs_of(program) == [["projection", "offset"]]
    monkeypatch.setenv("ONNXC_BACKEND_PATH", str(tmp_path / "moved"))
    onnxc("run", program, *INPUT)


@pytest.mark.parametrize(
    ("old", "new", "saying"),
    [
        ("ONNXC_BACKEND_INTERFACE, 1,", "ONNXC_BACKEND_INTERFACE, 2,", "revision 2"),
        ("ONNXC_BACKEND_INTERFACE, 1,", "99, 1,", "version 99 of the interface"),
        ("* onnxc_get_backend", "* other_name", "onnxc_get_backend"),
        ("return &kBackend", "return NULL", "does not support this machine"),
        ("*subgraph = NULL;", '*subgraph = NULL; return fail(failure, "no device");', "no device"),
    ],
)
def test_a_wrong_plugin_is_refused_at_load(program, build, old, new, saying):
    build(old, new)
    assert_refused("run", program, *INPUT, saying=["load", "'plain'", saying])


def test_a_failure_names_the_node(program, build):
    fault = 'if (is(value, "add")) return failure->value = (int32_t)i, fail(failure, "too hot");'
    build("if (!value->offloaded) continue;", f"if (!value->offloaded) continue; {fault}")
    assert_refused("run", program, *INPUT, saying=["outside-library", "too hot", "'offset'", "Add"])


def test_the_cache_sees_a_new_build_of_the_plugin(build, model):
    def reports():
        return onnxc("bench", model, *PLAIN, *INPUT, "--seconds=0", "--profile", "--json").stdout

    build()
    assert '"offloaded"' in reports()
    build('!is(value, "matmul") && ', "")
    assert '"offloaded"' not in reports()
