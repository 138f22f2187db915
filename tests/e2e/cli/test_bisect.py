"""`bisect`. tests/unit/tools/debug plants faults in the compiler."""

import json
import shlex
import sys

import numpy as np
import pytest

from harness.command import assert_refused, onnxc
from harness.small_models import parse, random, save

ONNX_RUNTIME = ["--reference=onnxruntime", f"--python={sys.executable}"]
REFERENCES = pytest.mark.parametrize("reference", [[], ONNX_RUNTIME], ids=["evaluator", "ort"])


def bisect(*arguments, status=0):
    return json.loads(onnxc("bisect", "--json", *arguments, status=status).stdout)


@REFERENCES
def test_a_sound_model_has_no_difference(dense_onnx, reference):
    assert "No difference" in onnxc("bisect", dense_onnx, "--dim=batch=3", *reference).stdout


@REFERENCES
def test_random_numbers_are_no_difference(tmp_path, reference):
    graph = "g (float[99] x) => (float[99] y) { noise = RandomNormalLike(x)  y = Add(x, noise) }"
    assert bisect(save(parse(graph), tmp_path / "m.onnx"), *reference)["verdict"] == "same"


def test_kernels_in_loops_are_checked_on_each_trip(tmp_path):
    graph = """g (float[4, 64] x) => (float[4, 64] y) {
        n = Constant<value = int64 {5}>()
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[4, 64] h) => (bool d, float[4, 64] o) {
            d = Identity(c)
            [step] o = MatMul(h, w)
        }>
    }""".replace('""', "")
    model = save(parse(graph, w=random(64, 64)), tmp_path / "m.onnx")
    assert bisect(model)["verdict"] == "same"
    assert bisect(model, "--tolerance=0", status=1)["node"]["name"].endswith("step")


def test_a_difference_names_its_node_kernel_and_pass(dense_onnx):
    text = onnxc("bisect", dense_onnx, "--tolerance=0", "--dim=batch=9", status=1).stdout
    for part in ("node 'projection' (MatMul", "node 'activation'", "schedule", "expected"):
        assert part in text


@REFERENCES
def test_rounding_that_adds_up_is_no_difference(tmp_path, reference):
    layers = "\n".join(f"m{i} = MatMul(h{i}, w) h{i + 1} = Sin(m{i})" for i in range(24))
    graph = f"chaos (float[4, 32] h0) => (float[4, 32] h24) {{ {layers} }}"
    model = save(parse(graph, w=random(32, 32) / np.float32(2)), tmp_path / "m.onnx")
    finding = bisect(model, *reference)
    assert finding["verdict"] == "rounding"
    assert finding["outputs"]


TIES = {
    "ArgMax": ("int64[64]", "y = ArgMax<axis = 0, keepdims = 0>(s)"),
    "TopK": ("int64[1, 64]", "top, y = TopK<axis = 0>(s, one)"),
    "Greater": ("bool[1, 64]", "y = Greater(a, b)"),
    "NonZero": ("int64[2, n]", "g = Greater(a, b) y = NonZero(g)"),
    "Cast": ("int32[1, 64]", "r = Div(a, b) y = Cast<to = 6>(r)"),
}


def with_ties(output, step):
    """Two sums that differ only in their order feed a step."""
    w, order = random(512, 64), np.random.default_rng(0).permutation(512)
    graph = f"""g (float[1, 512] x) => ({output}) {{ a = MatMul(x, w)
        p = Gather<axis = 1>(x, order) b = MatMul(p, v) s = Concat<axis = 0>(a, b) {step} }}"""
    return parse(graph, w=w, v=w[order], order=order, one=np.int64([1]))


@REFERENCES
@pytest.mark.parametrize("step", TIES)
def test_a_tie_that_rounding_flips_is_rounding(tmp_path, reference, step):
    kind, text = TIES[step]
    finding = bisect(save(with_ties(f"{kind} y", text), tmp_path / "m.onnx"), *reference)
    assert finding["verdict"] == "rounding"


def test_rounding_to_bytes_that_the_model_allows_is_rounding(tmp_path):
    graph = """g (float[3, 256] x) => (float[3, 64] y) { y = com.microsoft.MatMulNBits
        <K = 256, N = 64, bits = 4, block_size = 32, accuracy_level = 4>(x, w, scales) }"""
    w = np.random.default_rng(0).integers(256, size=(64, 8, 16), dtype=np.uint8)
    model = parse(graph, w=w, scales=random(64 * 8))
    model.opset_import.add(domain="com.microsoft", version=1)
    assert bisect(save(model, tmp_path / "m.onnx"))["verdict"] == "rounding"


def python_that_first(tmp_path, command):
    """Its third argument is the model."""
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n{command}\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    return [ONNX_RUNTIME[0], f"--python={python}"]


@pytest.mark.parametrize(
    ("step", "ours", "theirs"),
    [
        ("z = Sinh(f)", "Sinh", "Cosh"),
        ("h = Mul(f, half) k = Add(h, half) z = Round(k)", "Round", "Floor"),
        ("z = Hardmax(f)", "Hardmax", "Softmax"),
    ],
)
def test_a_wrong_definition_after_a_tie_is_named(tmp_path, step, ours, theirs):
    """ONNX Runtime is given another operator, as if onnxc had defined this one wrongly."""
    text = f"g = Greater(a, b) c = Cast<to = 1>(g) f = Squeeze(c) {step}"
    model = with_ties("float[n] z", f"half = Constant<value = float {{1.5}}>() {text}")
    next(node for node in model.graph.node if node.op_type == ours).name = "culprit"
    flags = python_that_first(tmp_path, f'LC_ALL=C sed -i s/{ours}/{theirs}/ "$3"')
    finding = bisect(save(model, tmp_path / "m.onnx"), *flags, status=1)
    assert (finding["node"]["name"], finding["pass"]) == ("culprit", "define")


@REFERENCES
def test_nan_alone_is_no_agreement(tmp_path, reference):
    graph = "g (float[9] x) => (float[9] y, float[9] z) { y = Neg(x) z = Sqrt(y) }"
    model = save(parse(graph), tmp_path / "m.onnx")
    finding = bisect(model, *reference, status=1)
    assert (finding["verdict"], finding["differs"]) == ("only-nan", False)
    assert "'z'" in finding["detail"]
    assert_refused("reduce", model, "-o", tmp_path / "small.onnx", saying=["all NaN"])


def test_no_node_is_blamed_when_onnx_runtime_is_killed(tmp_path, dense_onnx):
    flags = python_that_first(tmp_path, "kill -KILL $$")
    assert_refused("bisect", dense_onnx, *flags, saying=["ONNX Runtime ended with signal SIGKILL"])


def test_it_leaves_no_files_when_it_is_stopped(tmp_path, dense_onnx):
    (tmp_path / "tmp").mkdir()
    flags = python_that_first(tmp_path, "kill -TERM $PPID; exec sleep 600")
    onnxc("bisect", dense_onnx, *flags, status=-15, under=["env", f"TMPDIR={tmp_path / 'tmp'}"])
    assert not list((tmp_path / "tmp").iterdir())


def test_a_failure_of_the_reference_alone_is_a_difference(tmp_path):
    graph = """g (bfloat16[4] x) => (float[4] y) {
        a = Cast<to = 1>(x)
        b = Cast<to = 16>(a)
        [unimplemented] c = Erf(b)
        y = Cast<to = 1>(c)
    }"""
    finding = bisect(save(parse(graph), tmp_path / "m.onnx"), *ONNX_RUNTIME, status=1)
    assert (finding["verdict"], finding["node"]["name"]) == ("reference-fails", "unimplemented")


def test_what_cannot_be_compared_is_refused(tmp_path, dense_onnx, dense_oxc):
    model = save(parse("g (float[1] x) => (float[1] y) { y = Nope(x) }"), tmp_path / "m.onnx")
    assert_refused("bisect", model, saying=["unsupported-operator"])
    assert_refused("bisect", dense_onnx, ONNX_RUNTIME[0], "--python=/absent", saying=["no Python"])
    onnxc("bisect", dense_oxc, status=2)
