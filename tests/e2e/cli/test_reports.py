"""The tools to see with: bench, inspect, --dump-ir and --emit."""

import json
import os
from pathlib import Path

import pytest
from onnx import numpy_helper

from harness.command import assert_refused, onnxc
from harness.small_models import dense, parse, random, save, with_external_data

DENSE_NODES = {"projection", "offset", "activation"}


def bench(path, *flags, under=()):
    return json.loads(onnxc("bench", path, "--json", "--seconds=0.05", *flags, under=under).stdout)


def inspect(path, *flags):
    return json.loads(onnxc("inspect", path, "--json", *flags).stdout)


def node_names(steps):
    return {node["name"] for step in steps for node in step["nodes"]}


def test_bench_reports_the_fixed_fields(dense_file):
    report = bench(dense_file, "--input=512x37xf32=1", "--threads=3")
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert report["first_run_ms"] > 0
    assert report["runs"] >= 1
    assert report["threads"] == 3
    assert 1 < report["peak_rss_mb"] < 1000
    assert 0.5 < report["generated_share"] <= 1
    if dense_file.suffix == ".oxc":
        assert report["compile_ms"] == 0 < report["load_ms"]
    else:
        assert report["compile_ms"] > 0


def test_nothing_is_generated_at_level_0(dense_onnx):
    assert bench(dense_onnx, "-O0")["generated_share"] == 0


def test_bench_makes_up_inputs(dense_file):
    assert bench(dense_file)["inputs"] == {"features": "f32[1,37]"}
    assert bench(dense_file, "--dim=batch=9")["inputs"] == {"features": "f32[9,37]"}


def test_threads_follow_the_affinity_mask(dense_oxc):
    cpus = os.sched_getaffinity(0)
    assert bench(dense_oxc, under=["taskset", "--cpu-list", min(cpus)])["threads"] == 1
    assert 1 <= bench(dense_oxc)["threads"] <= len(cpus)  # A cgroup's quota may lower it.


def test_the_profile_gives_each_kernel_with_its_nodes_and_rates(dense_file):
    profile = bench(dense_file, "--profile", "--input=512x37xf32=1")["profile"]
    kernels = [step for step in profile if step["kind"] == "kernel"]
    assert node_names(kernels) == DENSE_NODES
    assert sum(step["share"] for step in profile) == pytest.approx(1)
    [product] = [step for step in kernels if "projection" in node_names([step])]
    operations = product["gflops"] * 1e9 * product["min_ms"] / 1e3
    assert operations == pytest.approx(2 * 512 * 37 * 19, rel=0.1)
    assert product["gb_per_s"] > 0


def test_the_profile_as_text(dense_onnx):
    text = onnxc("bench", dense_onnx, "--profile", "--seconds=0.05").stdout
    for word in ["median", "GFLOP/s", "GB/s", "roofline", "MatMul"]:
        assert word in text


def test_the_profile_compares_each_kernel_with_the_peaks(dense_oxc):
    report = bench(dense_oxc, "--profile", "--input=512x37xf32=1", "--threads=1")
    peak = report["peak"]
    bandwidth = max(peak["memory_gb_per_s"], peak["copy_gb_per_s"])
    kernels = [step for step in report["profile"] if step["kind"] == "kernel"]
    assert kernels
    for step in kernels:
        shares = {
            "fma": step["gflops"] / peak["fma_peak_gflops"],
            "memory": step["gb_per_s"] / bandwidth,
        }
        assert step["roofline_share"] == pytest.approx(max(shares.values()))
        assert step["roofline_share"] == pytest.approx(shares[step["bound"]])


def test_peak():
    report = json.loads(onnxc("peak", "--threads=3", "--json").stdout)
    assert report.pop("threads") == 3
    assert set(report) == {"fma_peak_gflops", "memory_gb_per_s", "copy_gb_per_s"}
    assert all(0 < rate < 5000 for rate in report.values())  # More, and the work was left out.
    assert "GFLOP/s" in onnxc("peak").stdout


def test_the_runs_of_several_callers_add_up(dense_oxc):
    report = bench(dense_oxc, "--callers=3", "--seconds=0", "--input=512x37xf32=1")
    assert (report["callers"], report["runs"]) == (3, 3)
    assert 3e3 / report["p99_ms"] <= report["runs_per_second"] * (1 + 1e-9)
    assert report["runs_per_second"] * (1 - 1e-9) <= 3e3 / report["min_ms"]


def folder_flags(tmp_path, *arrays):
    paths = [tmp_path / f"set {index}/input_0.pb" for index in range(len(arrays))]
    for array, path in zip(arrays, paths, strict=True):
        save(numpy_helper.from_array(array), path)
    return [f"--inputs={path.parent}" for path in paths]


def test_a_run_of_bench_takes_each_set_of_inputs(dense_file, tmp_path):
    flags = folder_flags(tmp_path, random(100, 37), random(300, 37), random(50, 37))
    report = bench(dense_file, "--profile", *flags)
    assert report["input_sets"] == 3
    kernels = [step for step in report["profile"] if step["kind"] == "kernel"]
    [product] = [step for step in kernels if "projection" in node_names([step])]
    assert product["calls_per_run"] == 3
    operations = product["gflops"] * 1e9 * product["mean_ms"] / 1e3
    assert operations == pytest.approx(2 * 450 * 37 * 19, rel=0.1)


def test_bench_refuses_a_bad_set_and_run_takes_the_last(dense_oxc, tmp_path):
    good, bad = folder_flags(tmp_path, random(2, 37), random(2, 36))
    assert_refused("bench", dense_oxc, good, bad, "--callers=2", saying=["36, not 37"])
    assert "2x19xf32" in onnxc("run", dense_oxc, bad, good).stdout


def test_activations_count_outputs_but_neither_inputs_nor_weights(dense_oxc):
    report = bench(dense_oxc, "--input=65536x37xf32=1", "--threads=1")
    output_mb = 65536 * 19 * 4 / 2**20
    assert output_mb <= report["activation_mb"] - report["arena_mb"] < output_mb + 1


def test_the_trace_has_each_step_and_the_threads_parts_within_it(dense_file, tmp_path):
    bench(dense_file, "--input=4096x37xf32=1", "--threads=2", "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    slices = [event for event in events if event["ph"] == "X"]
    steps = [event for event in slices if tracks[event["tid"]] == "steps"]
    parts = [event for event in slices if tracks[event["tid"]].startswith("thread")]
    assert node_names(step["args"] for step in steps) >= DENSE_NODES
    assert parts
    for part in parts:
        assert any(
            step["name"] == part["name"]
            and step["ts"] <= part["ts"] <= part["ts"] + part["dur"] <= step["ts"] + step["dur"]
            for step in steps
        )


def test_a_trace_that_cannot_be_written(dense_onnx, tmp_path):
    assert_refused("bench", dense_onnx, "--trace", tmp_path / "no/t", saying=["cannot write"])
    onnxc("bench", dense_onnx, "--trace", dense_onnx, status=2)
    model, data = with_external_data(dense(), "weights")
    (tmp_path / "weights").write_bytes(data)
    onnxc("bench", save(model, dense_onnx), "--trace", tmp_path / "weights", status=2)
    assert (tmp_path / "weights").read_bytes() == data


@pytest.mark.parametrize("asked", [False, True])
def test_kernels_are_named_for_perf_only_when_asked(asked, dense_oxc):
    saying_its_pid = ["sh", "-c", 'echo $$ >&2; exec "$@"', "sh"]
    flags = ["--input=1x37xf32", *(["--perf-map"] if asked else [])]
    pid = int(onnxc("run", dense_oxc, *flags, under=saying_its_pid).stderr)
    path = Path(f"/tmp/perf-{pid}.map")
    try:
        assert (path.exists() and "MatMul 'projection'" in path.read_text()) == asked
    finally:
        if asked:
            path.unlink(missing_ok=True)


def test_inspect(dense_file):
    report = inspect(dense_file)
    ports = [(port["name"], port["type"]) for port in report["inputs"] + report["outputs"]]
    assert ports == [("features", "f32[batch,37]"), ("scores", "f32[batch,19]")]
    assert report["operators"] == {"MatMul": 1, "Add": 1, "Relu": 1}
    assert [node["output_types"] for node in report["nodes"]] == [["f32[batch,19]"]] * 3
    assert node_names(report["kernels"]) == DENSE_NODES
    assert report["evaluated"] == []
    assert report["memory"]["weights_bytes"] >= 4 * 38 * 19
    assert report["memory"]["code_bytes"] > 0


def test_inspect_as_text(dense_file):
    text = onnxc("inspect", dense_file).stdout
    for word in ["features", "f32[batch,37]", "scores", "MatMul", "Kernels", "weights"]:
        assert word in text


def test_inspect_says_why_a_node_of_a_program_was_not_fused(tmp_path):
    graph = """sums (float[64, 48] x) => (float[64, 1] across, float[1, 48] down) {
        [shared] e = Exp(x)
        across = ReduceMax <axes = [1]> (e)
        down = ReduceMax <axes = [0]> (e)
    }"""
    program = tmp_path / "model.oxc"
    onnxc("compile", save(parse(graph), tmp_path / "model.onnx"), "-o", program)
    [node] = [node for node in inspect(program)["nodes"] if "why_not_fused" in node]
    assert node["name"] == "shared"
    assert node["why_not_fused"] in onnxc("inspect", program).stdout.partition("Not fused")[2]


def test_inspect_says_what_is_deferred_and_why(tmp_path):
    graph = """sum (float[2, 3, 4] x, int64[n] axes) => (float[] y) {
        [anywhere] y = ReduceSum <keepdims = 0> (x, axes)
    }"""
    [step] = inspect(save(parse(graph), tmp_path / "model.onnx"))["evaluated"]
    assert node_names([step]) == {"anywhere"}
    assert "length of input 1 is unknown" in step["reason"]


def test_dump_ir_writes_a_file_for_each_pass(dense_onnx, tmp_path):
    onnxc("compile", dense_onnx, "-o", tmp_path / "out.oxc", "--dump-ir", tmp_path / "new/dump")
    dumps = sorted((tmp_path / "new/dump").iterdir())
    assert [dump.name.split("-")[1] for dump in dumps[:3]] == [
        "define.ir",
        "quantise.ir",
        "simplify.ir",
    ]
    texts = {dump.name.split("-")[1]: dump.read_text() for dump in dumps}
    shown = {
        "define.ir": "matmul",
        "fuse.ir": "\ngroup [",
        "layout.ir": "\nlayout ",
        "lower.loop": "kernel_0",
        "lower.ll": "define ",
        "lower.plan": "matmul",
        "memory.plan": "matmul",
        "emit.s": "kernel_0",
    }
    for name, words in shown.items():
        assert words in texts[name], name
    assert "\nlayout " not in texts["fuse.ir"]


def test_inspect_says_why_a_fusion_declines(tmp_path):
    graph = """g (float[n, 8] x) => (float[n, 1] y) <float[8, 8] w = {%s}> {
        [dense] c = MatMul(x, w)
        y = ReduceMax<axes = [1]>(c)
    }"""
    model = save(parse(graph % ", ".join(["0.5"] * 64)), tmp_path / "model.onnx")
    report = onnxc("inspect", model).stdout
    assert "its user is fused with a reduction" in report.split("Not fused")[1]
    assert "dense" in report.split("Not fused")[1]


@pytest.mark.parametrize(
    ("form", "target", "words"),
    [
        ("ir", "host", ["matmul", "f32[batch,37]"]),
        ("llvm", "avx2", ["define", "<8 x float>"]),
        ("asm", "avx2", ["vfmadd", "ymm"]),
        ("asm", "avx512", ["vfmadd", "zmm"]),
        ("asm", "neon", ["fmla", ".4s"]),
    ],
)
def test_emit(form, target, words, dense_onnx, tmp_path):
    onnxc("compile", dense_onnx, "--emit", form, "--target", target, "-o", tmp_path / "listing")
    listing = (tmp_path / "listing").read_text()
    for word in words:
        assert word in listing
