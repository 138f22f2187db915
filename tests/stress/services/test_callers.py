"""One program in a service: many threads, for a long time, with callers of odd habits."""

import os
import platform
import threading
from pathlib import Path

import numpy as np
import pytest

import onnxc as package
from harness.command import ROOT, onnxc
from harness.native import BUILD, run
from harness.small_models import by_onnx_runtime, parse, random, save

# Kernels, a library kernel, a size from data, a loop, a deferred region, and an overflow.
GRAPH = """service (float[rows, 16] x) => (float[?, ?] y) {
    a = MatMul(x, up)  b = Relu(a)  c = MatMul(b, down)  d = Softmax(c)
    best, where = TopK(d, four)
    peaks = ReduceMax<axes = [1], keepdims = 0>(c)  high = Greater(peaks, zero)
    chosen = Compress<axis = 0>(best, high)
    looped = Loop<body = body (int64 i, bool go, float[?, 4] s) => (bool on, float[?, 4] t) {
        on = Identity(go)  t = Tanh(s)
    }>(two, "", chosen)
    sizes = Shape<end = 1>(x)  axis = Mod(sizes, one)  wide = Unsqueeze(looped, axis)
    flat = Squeeze(wide, axis)
    huge = Div(flat, zero)  bounded = Tanh(huge)  y = Add(flat, bounded)
}"""


def service_model():
    numbers = {"four": [4], "two": 2, "one": [1], "zero": np.float32(0)}
    constants = {name: np.array(number) for name, number in numbers.items()}
    return parse(GRAPH, up=random(16, 32), down=random(32, 16) / 9, **constants)


def build_callers(program, build, *flags):
    source, libraries = ROOT / "tests/stress/services/callers.cpp", build / "lib"
    linking = [f"-L{libraries}", "-lonnxc_runtime", f"-Wl,-rpath,{libraries}"]
    run(
        "clang++-22",
        "-std=c++20",
        "-O1",
        f"-I{ROOT}/include",
        source,
        "-o",
        program,
        *linking,
        *flags,
    )
    return program


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    onnxc("compile", save(service_model(), folder / "model.onnx"), "-o", folder / "model.oxc")
    return folder / "model.oxc"


@pytest.fixture(scope="module")
def callers(program):
    built = build_callers(program.with_name("callers"), BUILD)
    plain = {"ONNXC_GUARD_PAGES": 0}  # Its copies would count as memory.
    return lambda *task: [*map(int, run(built, program, *task, env=plain, timeout=1800).split())]


@pytest.mark.parametrize("calls", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
@pytest.mark.unsanitized(reason="ASan holds on to freed memory")
def test_many_callers_get_the_results_of_one_and_memory_stays_flat(callers, calls):
    early, late = callers("many", calls)
    print(f"{early} kB after a tenth of {calls} calls, {late} kB after all")
    assert late < early + 2048  # The C library's own heaps settle within this.


@pytest.mark.parametrize("rows", [20_000, 500_000])
@pytest.mark.unsanitized(reason="ASan holds on to freed memory")
def test_memory_comes_back_after_a_large_call(callers, rows):
    before, large, after = callers("burst", rows)
    print(f"{before} kB before, {large} kB after {rows} rows, {after} kB 100 calls later")
    assert large > 1.5 * before
    assert after <= 1.2 * before


def test_the_callers_float_mode_is_neither_used_nor_changed(callers):
    assert callers("modes", 0) == []


@pytest.mark.slow
def test_no_races(program, tmp_path):
    build = ROOT / "build-threads"
    run(
        "cmake",
        "-S",
        ROOT,
        "-B",
        build,
        "-GNinja",
        "-DONNXC_COMPILER=OFF",
        "-DONNXC_SANITIZERS=thread",
    )
    run(
        "cmake",
        "--build",
        build,
        "--target=onnxc_runtime_library",
        f"-j{os.cpu_count()}",
        timeout=3600,
    )
    runtime = run("clang++-22", f"-print-file-name=libclang_rt.tsan-{platform.machine()}.so")
    flags = ["-fsanitize=thread", "-shared-libsan", f"-Wl,-rpath,{Path(runtime).parent}"]
    built = build_callers(tmp_path / "callers", build, *flags)
    assert "ThreadSanitizer" not in run("setarch", "-R", built, program, "many", 20_000)


def nested_branches(depth):
    nodes = "v0 = Tanh(x)"
    for level in range(1, depth + 1):
        nodes = f"""v{level} = If<then_branch = a () => (float[?, 16] v{level - 1}) {{ {nodes} }},
            else_branch = b () => (float[?, 16] n{level}) {{ n{level} = Neg(x) }}>(yes)"""
    return parse(f"g (float[rows, 16] x, bool yes) => (float[?, 16] v{depth}) {{ {nodes} }}")


@pytest.mark.parametrize("optimize", [False, True])
def test_a_thread_with_a_small_stack_compiles_and_runs(optimize):
    x = random(500, 16)
    cases = [(service_model(), {"x": x}), (nested_branches(24), {"x": x, "yes": np.array(True)})]
    files = [model.SerializeToString() for model, _ in cases]
    results = []

    def work():
        for file, (_, feeds) in zip(files, cases, strict=True):
            results.append(package.compile(file, cache=False, optimize=optimize)(**feeds))

    usual = threading.stack_size(32 << 10)
    thread = threading.Thread(target=work)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    for result, (model, feeds) in zip(results, cases, strict=True):
        np.testing.assert_allclose(result, by_onnx_runtime(model, **feeds)[0], atol=1e-5)


def test_the_command_under_a_small_limit_on_stacks(tmp_path):
    model = save(service_model(), tmp_path / "model.onnx")
    flags = ["--input=500x16xf32=1", "--no-cache", "--threads=4"]
    small = onnxc("run", model, *flags, under=["prlimit", f"--stack={128 << 10}"]).stdout
    assert small == onnxc("run", model, *flags).stdout
