"""The tools to see with: bench, inspect, --dump-ir and --emit."""

import json
import os

import pytest

from harness.command import onnxc
from small_models import parse, save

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
    for word in ["median", "GFLOP/s", "GB/s", "MatMul"]:
        assert word in text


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
    assert "matmul" in dumps[0].read_text()
    assert any("simplify" in dump.name for dump in dumps[1:])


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
