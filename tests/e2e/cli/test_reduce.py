"""`reduce`."""

import shlex
import signal
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.command import ONNXC, assert_refused, onnxc
from harness.small_models import parse, random, save

INPUT = "--input=2x4xf32=1"


def long_model(bad, blocks=110, **weights):
    """Blocks of three nodes. `bad` makes b from a, two thirds of the way along."""
    lines = []
    for i in range(blocks):
        source = f"h{i}"
        if i == blocks * 2 // 3:
            lines += [f"a = Tanh(h{i})", bad]
            source = "b"
        lines += [
            f"m{i} = MatMul({source}, w{i}) t{i} = Tanh(m{i}) h{i + 1} = Add(t{i}, h{i})",
        ]
        weights[f"w{i}"] = random(4, 4, seed=i)
    body = "\n".join(lines)
    return parse(f"g (float[2, 4] h0) => (float[2, 4] h{blocks}) {{ {body} }}", **weights)


class Reduced:
    def __init__(self, model, folder, *flags):
        out = folder / "it's small.onnx"
        self.text = onnxc("reduce", save(model, folder / "m.onnx"), "-o", out, *flags).stdout
        self.model = onnx.load(out)
        self.operators = [node.op_type for node in self.model.graph.node]
        self.inputs = out.with_suffix(".inputs")
        self.command = shlex.split(self.text.splitlines()[-1])

    def repeat(self):
        return onnxc(*self.command[1:], status=1)


def test_an_unknown_operator_among_300_nodes(tmp_path):
    model = long_model("b = Nope(a)")
    assert len(model.graph.node) > 300
    small = Reduced(model, tmp_path)
    assert small.operators == ["Nope"]
    assert not small.model.graph.initializer
    assert "unsupported-operator" in small.repeat().stderr


def test_a_refusal_while_running_keeps_the_real_values(tmp_path):
    bad = """s = ReduceMax<keepdims = 0>(h0) i = Cast<to = 7>(s) j = Mul(i, scale)
        b = Gather(a, j)"""
    small = Reduced(long_model(bad, scale=np.array([0, 7])), tmp_path, INPUT)
    assert small.operators == ["Gather"]
    onnx.checker.check_model(small.model)
    values = {t.name: t for t in map(onnx.load_tensor, small.inputs.iterdir())}
    assert numpy_helper.to_array(values["j"]).tolist() == [0, 7]
    assert "index-out-of-range" in small.repeat().stderr


def test_bodies_keep_their_outer_values_and_unused_functions_go(tmp_path):
    bad = """c = IsNaN(zero) b = If(c) <
        then_branch = t () => (float[2, 4] p) { p = Identity(h1) },
        else_branch = e () => (float[2, 4] q) { q = local.Bad(a) }>"""
    model = long_model(bad, 9, zero=np.float32(0))
    model.opset_import.add(domain="local", version=1)
    for name, operator in (("Bad", "Nope"), ("Unused", "Relu")):
        header = '<domain: "local", opset_import: ["" : 17]>'
        text = f"{header} {name} (x) => (y) {{ y = {operator}(x) }}"
        model.functions.append(onnx.parser.parse_function(text))
    small = Reduced(model, tmp_path)
    assert small.operators == ["If"]
    assert {port.name for port in small.model.graph.input} == {"a", "h1"}
    assert [function.name for function in small.model.functions] == ["Bad"]
    assert "Nope" in small.repeat().stderr


def test_a_hang(tmp_path):
    graph = """g (float[2] x) => (float[2] y) {
        a = Relu(x)
        b = Loop(n, , a) <body = l (int64 i, bool c, float[2] h) => (bool d, float[2] o) {
            d = Identity(c)
            o = Sin(h)
        }>
        y = Relu(b)
    }"""
    small = Reduced(parse(graph, n=np.int64(2**62)), tmp_path, "--time-limit=1")
    assert "time limit" in small.text
    assert "Loop" in small.operators


def test_wrong_results(tmp_path):
    small = Reduced(long_model("b = Relu(a)", 6), tmp_path, "--tolerance=0")
    assert len(small.operators) <= 3
    onnx.checker.check_model(small.model, full_check=True)
    assert "differs" in small.repeat().stdout


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("if grep -q Softsign {model} && grep -q Erf {model}; then exit 7; fi", []),
        ("if grep -q Softsign {model} && grep -q Erf {model}; then kill -SEGV $$; fi; exit 1", []),
        ("grep -q Softsign {model} && grep -q Erf {model} && echo boom; exit 1", ["--match=boom"]),
    ],
    ids=["status", "crash", "match"],
)
def test_a_command_that_fails_on_two_nodes(tmp_path, command, flags):
    model = long_model("b = Erf(a)")
    model.graph.node[31].op_type = "Softsign"
    small = Reduced(model, tmp_path, "--command", command, *flags)
    assert small.operators == ["Softsign", "Erf"]
    onnx.checker.check_model(small.model, full_check=True)


def test_a_command_gets_inputs_and_fixed_sizes(tmp_path):
    graph = "g (float[n] x) => (float[n] y) { a = Neg(x) b = Sqrt(a) y = Neg(b) }"
    run = f"{shlex.quote(str(ONNXC))} run -O0 {{model}} --inputs {{inputs}}"
    command = f"grep -q Sqrt {{model}} && {run} | tr a-z A-Z"
    small = Reduced(parse(graph), tmp_path, "--command", command, "--match=NAN", "--dim=n=3")
    assert small.operators == ["Sqrt"]
    assert onnx.load_tensor(small.inputs / "input_0.pb").dims == [3]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_the_best_model_so_far_is_saved_when_it_is_stopped(tmp_path, stop):
    """The command stops `reduce` at its first try after a success."""
    model, out = long_model("b = Erf(a)"), tmp_path / "small.onnx"
    (tmp_path / "tmp").mkdir()
    stopper = f"mktemp; kill -{stop.value} $PPID; exec sleep 600"
    command = f"if test -e {shlex.quote(str(out))}; then {stopper}; fi; ! grep -q Erf {{model}}"
    under = ["env", "--default-signal", f"TMPDIR={tmp_path / 'tmp'}"]
    flags = ["-o", out, "--command", command]
    done = onnxc("reduce", save(model, tmp_path / "m.onnx"), *flags, status=-stop, under=under)
    operators = [node.op_type for node in onnx.load(out).graph.node]
    assert "Erf" in operators
    assert len(operators) < len(model.graph.node)
    onnxc("run", out, "-O0", "--inputs", out.with_suffix(".inputs"))
    if stop != signal.SIGKILL:
        assert f"nodes to {len(operators)} (" in done.stdout
        assert not list((tmp_path / "tmp").iterdir())


def test_a_model_that_does_not_fail(dense_onnx, tmp_path):
    out = tmp_path / "small.onnx"
    for flags in ([], ["--command=true {model}"], ["--command=false {model}", "--match=boom"]):
        assert_refused("reduce", dense_onnx, "-o", out, *flags, saying=["does not fail"])
    assert_refused("reduce", dense_onnx, "-o", out, "--command=/absent {model}", saying=["shell"])
    flags = ["--reference=onnxruntime", f"--python={sys.executable}.absent"]
    assert_refused("reduce", dense_onnx, "-o", out, *flags, saying=["no Python"])
    assert not out.exists()


def test_its_input_is_never_overwritten(dense_onnx, tmp_path):
    (tmp_path / "link.onnx").symlink_to(dense_onnx)
    (tmp_path / "small.inputs").mkdir()
    for flags in (
        ["-o", dense_onnx],
        ["-o", tmp_path / "link.onnx"],
        ["-o", tmp_path / "small.onnx", "--inputs", tmp_path / "small.inputs"],
    ):
        assert "overwrite" in onnxc("reduce", dense_onnx, *flags, status=2).stderr
