"""`bisect`. tests/debug plants faults in the compiler."""

import json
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
