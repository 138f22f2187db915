"""Every example runs, and the installed package is found as users find it."""

import sys

import pytest

import onnxc
from harness import command
from harness.native import (
    C_RUNTIMES,
    EXAMPLES,
    assert_classifies,
    build_classifier,
    build_for_onnx_mlir,
    needed_by,
    run,
    symbols_of,
)


@pytest.mark.parametrize("script", sorted((EXAMPLES / "python").glob("*.py")), ids=lambda p: p.name)
def test_python(script):
    output = run(sys.executable, script, env={"PYTHONPATH": onnxc.prefix().parent})
    assert set(output.splitlines()) == {"class 3"}


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_c_with_pkg_config(installed, digit, tmp_path, flags):
    model, image, scores = digit
    run(installed / "bin/onnxc", "compile", model, "-o", tmp_path / "model.oxc", *flags)
    classify = build_classifier(installed, tmp_path / "classify")
    assert_classifies(run(classify, tmp_path / "model.oxc", image), scores)
    assert "it has 0 bytes" in run(classify, tmp_path / "model.oxc", "/dev/null", status=1)


def test_c_and_cpp_with_cmake(installed, digit, tmp_path):
    model, image, scores = digit
    flags = [f"-DCMAKE_PREFIX_PATH={installed}", "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"]
    compilers = {"CC": "clang-22", "CXX": "clang++-22"}
    run("cmake", "-S", EXAMPLES / "c", "-B", tmp_path, "-GNinja", *flags, env=compilers)
    run("cmake", "--build", tmp_path)
    sample = (EXAMPLES / "digits/sample.txt").read_bytes()
    assert run(tmp_path / "read_digit", model, input=sample) == "class 3\n"
    assert "does not exist" in run(tmp_path / "read_digit", "absent.onnx", input=sample, status=1)
    command.onnxc("compile", model, "-o", tmp_path / "model.oxc")
    assert_classifies(run(tmp_path / "classify", tmp_path / "model.oxc", image), scores)


def test_onnx_mlir(digit, tmp_path):
    model, image, scores = digit
    command.onnxc("--EmitLib", model, "-O3", "-o", tmp_path / "model")
    classify = build_for_onnx_mlir(tmp_path / "model.so", tmp_path / "classify")
    assert_classifies(run(classify, 1, 8, input=image.read_bytes()), scores)


@pytest.mark.unsanitized(reason="needs the sanitizers' library")
def test_the_runtime_is_small_and_alone(installed):
    runtime = installed / "lib/libonnxc_runtime.so"
    assert runtime.stat().st_size < 3_000_000
    assert [name for name in needed_by(runtime) if not C_RUNTIMES.fullmatch(name)] == []
    assert [name for name in symbols_of(runtime) if not name.startswith("onnxc_")] == []
    assert not {"signal", "sigaction"} & symbols_of(runtime, "--undefined-only")
