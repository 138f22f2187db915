"""A pass must rest on numbers, and on gold that is not onnxc's own unless it says so."""

import shlex
import sys

import numpy as np
import pytest
from onnx import load_tensor, numpy_helper, parser

from harness.small_models import dense, identity, parse
from suites import add_model, add_passing, rows_of, run_suite, stages_of

CONSTANTS = {"low": -np.inf, "large": -1e4, "zero": 0, "one": 1, "nan": np.nan}
CONSTANTS = {name: np.array(value, np.float32) for name, value in CONSTANTS.items()}


def test_nan_alone_is_no_pass(root):
    def add(name, body, output="float[n] y"):
        add_model(root / name, parse(f"g (float[9] x) => ({output}) {{ {body} }}", **CONSTANTS))

    add("all", "y = Add(x, nan)")
    add("in a sequence", "a = Add(x, nan) y = SequenceConstruct(a, a)", "seq(float[9]) y")
    add("most", "a = Add(x, nan) y = Concat<axis = 0>(a, a, x)")
    add("ignored", "y = Add(x, nan)")
    (root / "ignored/tolerance.json").write_text('{"outputs": {"y": {"rule": "ignore"}}}')
    add("empty", "a = IsNaN(x) y = Compress(x, a)")
    nans = np.float32([np.nan] * 2)
    add_model(root / "stored", identity("float"), [nans], [nans])
    report = run_suite(root, "--reference=evaluator", status=1)
    [group] = report["groups"]
    assert (group["stage"], group["models"]) == ("comparison", ["all", "in a sequence"])
    assert "NaN" in group["cause"]
    assert "mostly NaN, as their gold is: 'most', 'stored'\n" in report["stdout"]
    assert rows_of(report)["empty"]["empty_outputs"] == ["y"]


KINDS_OF_VALUES = {
    "scalar": "g (double x, bool[0, 2] e) => (double y, bool[0, 2] f) { y = Neg(x) f = Not(e) }",
    "bfloat16": "g (bfloat16[2, 3] x) => (bfloat16[3, 2] y) { y = Transpose(x) }",
    "strings": "g (string[2, 1] x, int64[2] n) => (string[2, 2] y) "
    "{ s = Cast<to = 8>(n) y = StringConcat(x, s) }",
    "sequence": "g (seq(float) x, float[2] a) => (seq(float) y) { y = SequenceInsert(x, a) }",
    "optional": "g (optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }",
    "map in": "g (map(int64, float) x) => (float[1, 2] y) "
    "{ y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [7, 0]>(x) }",
    "maps out": "g (float[3, 2] x) => (seq(map(string, float)) y) "
    '{ y = ai.onnx.ml.ZipMap<classlabels_strings = ["caf\xe9", "b"]>(x) }',
}


def test_every_kind_of_value_passes_through_onnx_runtime(root):
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.onnx.ml" : 3]>'
    for name, graph in KINDS_OF_VALUES.items():
        add_model(root / name, parser.parse_model(f"{header} {graph}"))
    rows = rows_of(run_suite(root, f"--python={sys.executable}"))
    assert {name: row["gold"] for name, row in rows.items()} == dict.fromkeys(rows, "onnxruntime")
    assert rows.keys() == KINDS_OF_VALUES.keys()


# The mask's type and name, how the scores s come of it, and the value that hides nothing.
MASKS = [
    ("bool", "src_key_padding_mask", "s = Where(M, low, x)", 0),
    ("bool", "hidden", "z = Mul(x, zero) b = Where(M, low, z) s = Add(x, b)", 0),
    ("bool", "padding_mask", "n = Not(M) s = Where(n, low, x)", 1),
    ("bool", "mask", "c = Greater(x, one) o = Or(c, M) s = Where(o, large, x)", 0),
    ("bool", "mask", "s = Where(M, zero, x)", 0),
    ("float", "mask", "b = Mul(M, large) s = Add(x, b)", 0),
    ("int64", "mask", "f = Cast<to = 1>(M) i = Sub(one, f) b = Mul(i, large) s = Add(x, b)", 1),
    ("int64", "mask", "f = Cast<to = 1>(M) e = Equal(f, one) s = Where(e, low, x)", 0),
    ("int64", "attention_mask", "f = Cast<to = 1>(M) s = Mul(x, f)", 1),
    ("bool", "key_padding_mask", "s = Identity(x)", 0),
]


def test_made_up_masks_hide_nothing(root):
    for index, (kind, name, body, _) in enumerate(MASKS):
        graph = f"""g (float[b, n] x, {kind}[b, n] {name}) => ({kind}[b, n] same, float[b, n] y) {{
            same = Identity({name}) {body.replace("M)", "same)").replace("M,", "same,")}
            y = Softmax(s) }}"""
        add_model(root / f"m{index}", parse(graph, **CONSTANTS))
    run_suite(root, "--reference=evaluator", "--cleanup=0")
    for index, case in enumerate(MASKS):
        mask = load_tensor(root.parent / f"run/onnxc-work/m{index}/made-up/output_0.pb")
        assert (numpy_helper.to_array(mask) == case[3]).all(), case


@pytest.mark.unsanitized(reason="needs a limit on memory")
@pytest.mark.parametrize("limit", ["ulimit -d 30000", "ulimit -v 90000", "kill -KILL $$"])
def test_onnx_runtime_that_dies_gives_no_pass(root, limit):
    python = root.parent / "limited python"
    python.write_text(f'#!/bin/sh\n{limit}\nexec {shlex.quote(sys.executable)} "$@"\n')
    python.chmod(0o755)
    add_model(root / "computed", dense())
    add_passing(root / "stored")
    report = run_suite(root, f"--python={python}", status=1)
    assert stages_of(report) == {"computed": "gold", "stored": None}
    assert "ONNX Runtime" in rows_of(report)["computed"]["cause"]


@pytest.mark.unsanitized(reason="needs a limit on memory")
def test_onnx_runtime_that_lacks_memory_gives_no_pass(root):
    """Only ONNX Runtime expands x: the first element is all that the output needs."""
    graph = "g (float[1] x) => (float[1] y) { e = Expand(x, size) y = Slice(e, start, end) }"
    sizes = {"size": np.int64([2**29]), "start": np.int64([0]), "end": np.int64([1])}
    add_model(root / "m", parse(graph, **sizes))
    report = run_suite(root, "--memory-limit=1G", status=1)
    assert stages_of(report) == {"m": "gold"}
    assert "ONNX Runtime" in rows_of(report)["m"]["cause"]
