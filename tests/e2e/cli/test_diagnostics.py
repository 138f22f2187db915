"""One compile reports every independent fault, as text or as records."""

import json

import pytest

from harness.command import onnxc
from harness.small_models import parse, save

MANY_FAULTS = """
main (float[2, 3] a, float[4, 5] b, int32[2] i, int32[7] j) => (float y) {
  [first] p = Frobnicate (a)
  [second] q = Frobnicate (b)
  [third] r = Twiddle (p)
  [sum] s = Add (a, b)
  [product] t = MatMul (a, b)
  [short] u = Sigmoid (i)
  [long] v = Sigmoid (j)
  [follows] y = Add (s, t)
}"""
GROUPS = [
    ("unsupported-operator", ["first", "second"]),
    ("unsupported-operator", ["third"]),
    ("shape-mismatch", ["sum"]),
    ("shape-mismatch", ["product"]),
    ("type-mismatch", ["short", "long"]),
]
AS_RECORDS = ("--diagnostics", "json")


def records(*arguments, status):
    return [json.loads(line) for line in onnxc(*arguments, status=status).stderr.splitlines()]


@pytest.fixture
def faulty(tmp_path):
    return save(parse(MANY_FAULTS), tmp_path / "faulty.onnx")


def test_text_lists_each_fault_once_with_its_nodes(faulty):
    reports = onnxc("inspect", faulty, status=1).stderr.split("error[")[1:]
    for report, (kind, nodes) in zip(reports, GROUPS, strict=True):
        assert report.startswith(kind)
        assert all(f"'{name}'" in report for name in nodes)
        assert ("2 nodes" in report) == (len(nodes) == 2)


@pytest.mark.parametrize("command", ["compile --emit ir", "run", "bench", "inspect"])
def test_records_say_the_same(faulty, command):
    found = records(*command.split(), faulty, *AS_RECORDS, status=1)
    assert [(each["kind"], each["nodes"]) for each in found] == GROUPS
    assert [each["count"] for each in found] == [len(nodes) for _, nodes in GROUPS]
    assert found[2]["node"]["op_type"] == "Add"
    assert found[2]["stage"] == "define"
    text = onnxc(*command.split(), faulty, status=1).stderr
    assert all(line in text for each in found for line in (each["message"], *each["details"]))


def test_a_record_names_all_nodes_where_text_names_a_few(tmp_path):
    nodes = " ".join(f"[n{i}] y{i} = Frobnicate (x)" for i in range(20))
    model = save(parse(f"main (float x) => (float y0) {{ {nodes} }}"), tmp_path / "many.onnx")
    assert "and 12 more" in onnxc("inspect", model, status=1).stderr
    [record] = records("inspect", model, *AS_RECORDS, status=1)
    assert record["nodes"] == [f"n{i}" for i in range(20)]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_fault_in_a_run_names_the_node_and_the_values(level, tmp_path):
    text = "main (float[n] x, int64[1] i) => (float[1] y) { [pick] y = Gather (x, i) }"
    model = save(parse(text), tmp_path / "pick.onnx")
    inputs = ["--input=3xf32=0", "--input=1xi64=17"]
    [record] = records("run", model, level, *inputs, *AS_RECORDS, status=1)
    assert (record["kind"], record["stage"]) == ("index-out-of-range", "run")
    assert record["node"]["name"] == "pick"
    assert "17" in record["message"]


@pytest.mark.parametrize("flag", [AS_RECORDS, ["--diagnostics=json"]])
def test_a_wrong_command_line_is_a_record_too(flag):
    [record] = records("operators", "--no-such-flag", *flag, status=2)
    assert (record["severity"], record["kind"], record["node"]) == ("error", "usage", None)


def test_notes_are_records_too(dense_onnx):
    found = records("bench", dense_onnx, "--seconds=0", *AS_RECORDS, status=0)
    assert {each["severity"] for each in found} == {"note"}
    assert any("made up input" in each["message"] for each in found)


def test_a_record_is_json_whatever_a_name_holds(tmp_path):
    [record] = records("run", tmp_path / 'no\n"such\x1b.onnx', *AS_RECORDS, status=1)
    assert record["kind"] == "file-unreadable"
