"""The command line itself: its spellings, and exit statuses."""

import json
import os
import subprocess

import pytest

from harness.command import ONNXC, onnxc
from harness.small_models import parse, save

WRONG_COMMAND_LINES = [
    "",
    "frobnicate dense.onnx",
    "run",
    "run dense.onnx --no-such-flag",
    "run dense.onnx --threads",
    "run dense.onnx --threads many",
    "run dense.onnx --threads=-1",
    "run dense.onnx --device=hip",
    "bench dense.onnx --seconds nan",
    "bench dense.onnx --callers 0",
    "peak dense.onnx",
    "compile dense.onnx",
    "compile dense.onnx -o dense.onnx",
    "compile dense.onnx -o out --target z80",
    "compile dense.onnx -o out --emit poem",
    "compile dense.onnx -o out --dim batch",
    "compile dense.onnx -o out.oxc --tag model",
    "compile dense.onnx -o out --shape features=axb",
]


@pytest.mark.parametrize("line", WRONG_COMMAND_LINES)
def test_a_wrong_command_line_ends_with_2(line, dense_onnx, monkeypatch):
    monkeypatch.chdir(dense_onnx.parent)
    result = onnxc(*line.split(), status=2)
    assert "--help" in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("line", ["", "frobnicate dense.onnx", "dense.onnx --threads 1"])
def test_without_a_command_it_lists_them(line):
    assert "compile, run, bench" in onnxc(*line.split(), status=2).stderr


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_flagfile_has_any_line_ends(end, pair_onnx, tmp_path):
    lines = ["# Two inputs.", "--input=2x2xf32=1 2 3 4", "", "  --input=2x2xf32=1 "]
    (tmp_path / "flags").write_bytes(end.join(lines).encode())
    assert "[2 3][4 5]" in onnxc("run", pair_onnx, "--flagfile", tmp_path / "flags").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_flagfile_as_windows_saves_it(encoding, pair_onnx, tmp_path):
    (tmp_path / "flags").write_bytes("# caf\xe9\r\n--json\r\n".encode(encoding))
    from_file = onnxc("inspect", pair_onnx, "--flagfile", tmp_path / "flags").stdout
    assert json.loads(from_file)["inputs"]


def test_help_names_the_commands_and_their_flags():
    overview = onnxc("--help").stdout
    flags = {"compile": "--emit", "run": "--inputs", "bench": "--profile", "inspect": "--json"}
    for command, flag in flags.items():
        assert command in overview
        assert flag in onnxc(command, "--help").stdout


def test_version():
    assert onnxc("--version").stdout.startswith("onnxc ")


@pytest.mark.parametrize("device", ["local-task", "local-sync"])
def test_an_iree_run_module_command_line(device, pair_onnx, tmp_path):
    (tmp_path / "flags").write_text("--input=2x2xf32=1 2 3 4\n--input=2x2xf32=1\n")
    result = onnxc(
        "run",
        f"--module={pair_onnx}",
        "--function=main_graph",
        f"--device={device}",
        f"--flagfile={tmp_path}/flags",
    )
    assert "2x2xf32=[2 3][4 5]" in result.stdout
    assert result.stderr == ""


def test_a_run_time_error_names_its_kind_and_node(tmp_path):
    graph = """scores (float[4, k] queries, float[n, 6] keys) => (float[4, 6] y) {
        [attention] y = MatMul(queries, keys)
    }"""
    model = save(parse(graph), tmp_path / "model.onnx")
    result = onnxc("run", model, "--input=4x64xf32", "--input=80x6xf32", status=1)
    assert result.stderr.startswith("error[shape-mismatch]: ")
    assert "at node 'attention' (MatMul, opset 17), while running" in result.stderr
    assert "64" in result.stderr
    assert "80" in result.stderr
    assert result.stdout == ""


def test_a_closed_pipe_is_an_error_and_not_a_signal(dense_onnx):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        result = subprocess.run([ONNXC, "inspect", dense_onnx], stdout=closed, timeout=60)
    assert result.returncode == 1
