"""The command, for a GPU."""

import ctypes
import json
import shlex
import sys

import numpy as np
import pytest

from gpu_models import A, B, lookup, partly_on_the_host
from harness import cuda_double
from harness.command import assert_refused, onnxc
from harness.oracle import node_model
from harness.small_models import dense, input_flags, parse, random, save, sum_and_difference
from harness.values import write_values


@pytest.fixture
def pair(tmp_path):
    return save(sum_and_difference(), tmp_path / "pair.onnx")


def compiled(model, *flags):
    program = model.with_suffix(".oxc")
    onnxc("compile", model, "-o", program, *flags)
    return program


def assert_adds(path, *flags):
    output = path.with_name("sum.npy")
    outputs = f"--output=@{output}", "--output="
    result = onnxc("run", path, *input_flags(path.parent, A, B), *outputs, *flags)
    np.testing.assert_array_equal(np.load(output), A + B)
    return result


def json_of(*arguments, **options):
    return json.loads(onnxc(*arguments, "--json", **options).stdout)


@pytest.mark.parametrize(
    "flags", ["--device=cuda", "--device=cuda://1", "--target=cuda", "--target=sm_86"]
)
def test_a_model_runs_on_the_gpu(flags, pair, double, tmp_path):
    double(cards=2, counts=tmp_path / "counts")
    assert_adds(pair, flags)
    assert cuda_double.read_counts(tmp_path / "counts")["launches"] > 0


@pytest.mark.parametrize(("window", "waits"), [(0, 1), (4, 2)])
def test_a_decoder_waits_once_for_its_lengths_unless_its_cache_slides(window, waits, tmp_path):
    heads = [random(1, 1, width) for width in (64, 32, 32)]
    inputs = [
        *heads,
        random(1, 2, 8, 16),
        random(1, 2, 8, 16),
        np.int32([4]),
        np.array(5),
    ]
    options = {"domain": "com.microsoft", "outputs": 3, "num_heads": 4, "kv_num_heads": 2}
    if window:
        options |= {"sliding_window_cache": 1, "local_window_size": window}
    model, _ = node_model("GroupQueryAttention", inputs, **options)
    report = onnxc("inspect", save(model, tmp_path / "layer.onnx"), "--target=sm_90").stdout
    assert report.count("a kernel's result, for a size") == waits


def test_a_program_for_every_card_is_made_without_a_driver(pair, double, monkeypatch):
    monkeypatch.setenv("LD_DEBUG", "files")
    program = pair.with_suffix(".oxc")
    assert "libcuda" not in onnxc("compile", pair, "--target=cuda", "-o", program).stderr
    assert "libcuda" not in onnxc("inspect", program).stderr
    for capability in (80, 120):
        double(capability=capability)
        assert "libcuda" in assert_adds(program).stderr


@pytest.mark.parametrize("flags", ["", "--device=cpu", "--device=local-sync", "-O0 --target=cuda"])
def test_the_cpu_never_opens_the_driver(flags, pair, double, monkeypatch):
    monkeypatch.setenv("LD_DEBUG", "files")
    assert "libcuda" not in assert_adds(pair, *flags.split()).stderr


def test_the_cache_tells_cards_and_options_apart(pair, double, monkeypatch, tmp_path):
    monkeypatch.setenv("ONNXC_CACHE_DIR", str(tmp_path / "cache"))

    def was_cached(*flags):
        return json_of("bench", pair, "--seconds=0", *flags)["cached"]

    assert [was_cached(), was_cached("--device=cuda"), was_cached("--target=cuda")] == [0, 0, 1]
    assert not was_cached("--device=cuda", "--shared-memory=49152")
    double(multiprocessors=7)
    assert not was_cached("--device=cuda")


@pytest.mark.parametrize(
    ("flags", "saying"),
    [
        ("--device=cuda --target=avx2", "the target, avx2, is a CPU"),
        ("--device=local-task --target=sm_90", "the device is the CPU"),
        ("--device=cuda -O0", "the evaluator runs the model"),
        ("--device=cuda --offload=onednn", "cannot offload"),
        ("--target=cuda --flush-denormals", "keep denormals"),
        ("--precision=tf32", "only a GPU has"),
        ("--precision=f16 --target=avx512", "only a GPU has"),
        ("--shared-memory=65536", "only a GPU has"),
        ("--target=cuda --shared-memory=49151", "from 49152 up"),
        ("--device=cuda://-1", "cuda://N"),
        ("--device=cuda://", "cuda://N"),
    ],
)
def test_a_contradiction_is_refused(flags, saying, pair):
    assert saying in onnxc("run", pair, *flags.split(), status=2).stderr


def test_a_program_is_refused_on_the_other_device(pair, double):
    inputs = input_flags(pair.parent, A, B)
    assert_refused("run", compiled(pair), *inputs, "--device=cuda", saying=["target cuda"])
    evaluated = compiled(pair, "--target=cuda", "-O0")
    assert_refused("run", evaluated, *inputs, "--device=cuda", saying=["-O0"])
    for flag, saying in [("--device=cpu", "is a GPU"), ("--flush-denormals", "denormals")]:
        assert_refused("run", compiled(pair, "--target=cuda"), *inputs, flag, saying=[saying])


@pytest.mark.parametrize("command", ["run", "bench", "bisect", "reduce", "suite"])
def test_without_a_driver_each_command_says_so(command, pair):
    try:
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this machine has a driver")
    except OSError:
        pass
    words = {
        "reduce": [pair, "-o", pair.with_name("small.onnx")],
        "suite": [pair.parent, "-r", pair.with_name("run")],
    }.get(command, [pair, *input_flags(pair.parent, A, B)])
    assert_refused(command, *words, "--device=cuda", saying=["unsupported-gpu", "driver"])


@pytest.mark.parametrize(
    ("settings", "device", "saying"),
    [
        ({"driver": 11000}, "cuda", ["unsupported-gpu", "driver"]),
        ({"cards": 0}, "cuda", ["unsupported-gpu"]),
        ({"cards": 2}, "cuda://2", ["unsupported-gpu"]),
        ({"capability": 75}, "cuda", ["unsupported-gpu", "75"]),
        ({"memory": 1024}, "cuda", ["out-of-memory", "GPU"]),
    ],
)
def test_a_gpu_that_cannot_be_used_is_an_error(settings, device, saying, pair, double):
    double(**settings)
    inputs = input_flags(pair.parent, A, B)
    assert_refused("run", pair, *inputs, f"--device={device}", saying=saying)


def test_inspect_lists_launches_host_steps_and_copies(tmp_path):
    model = save(partly_on_the_host(), tmp_path / "model.onnx")
    report = json_of("inspect", model, "--target=sm_90")
    assert (report["target"], report["launches"], len(report["kernels"])) == ("sm_90", 2, 2)
    assert all(kernel["threads"] % 32 == 0 < kernel["threads"] for kernel in report["kernels"])
    assert {node["name"] for step in report["evaluated"] for node in step["nodes"]} == {"distinct"}
    assert [copy["to"] for copy in report["copies"]] == ["gpu", "host", "gpu"]
    text = onnxc("inspect", model, "--target=sm_90").stdout
    for step in report["evaluated"] + report["copies"]:
        assert step["reason"]
        assert step["reason"] in text


def test_shared_memory_bounds_each_kernel_and_alternatives_are_one_launch(tmp_path):
    graph = "g (float[n, 1024] x) => (float[n, 4096] y) { y = MatMul(x, w) }"
    model = save(parse(graph, w=np.ones((1024, 4096), np.float32)), tmp_path / "model.onnx")

    def most_shared(*flags):
        report = json_of("inspect", model, "--target=sm_90", *flags)
        [launch] = report["kernels"]
        return max(each["shared_bytes"] for each in [launch, *launch["alternatives"]])

    assert 0 < most_shared("--shared-memory=49152") <= 49152 < most_shared()


def test_bench_names_the_card_and_times_its_kernels(pair, double, tmp_path):
    double(cards=2)
    flags = "--device=cuda://1", "--seconds=0", "--profile"
    report = json_of("bench", pair, *flags, "--trace", tmp_path / "trace.json")
    assert report["device"] == "cuda://1"
    assert "peak" not in report
    kernels = [step for step in report["profile"] if step["kind"] == "kernel"]
    assert kernels
    assert all(step["mean_ms"] > 0 and step["bound"] is None for step in kernels)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {step["name"] for step in kernels} <= {event["name"] for event in events}
    assert f"on cuda://1 ({report['card']})" in onnxc("bench", pair, *flags).stdout


def test_bench_says_whether_it_times_the_copies(pair, double, tmp_path):
    def bytes_copied(*flags):
        counts = tmp_path / f"counts{len(flags)}"
        double(counts=counts)
        report = json_of("bench", pair, "--device=cuda", "--seconds=0", *flags)
        assert report["includes_copies"] == (not flags)
        return cuda_double.read_counts(counts)["bytes.device_to_host"]

    assert bytes_copied("--keep-on-device") == A.nbytes + B.nbytes < bytes_copied()
    assert "with the copies" in onnxc("bench", pair, "--device=cuda", "--seconds=0").stdout
    assert "needs a GPU" in onnxc("bench", pair, "--keep-on-device", status=2).stderr


def test_the_count_of_launches_is_a_bound_until_the_sizes_are_fixed(tmp_path):
    model = save(
        parse("g (float[n, m] x) => (float[n, m] y) { y = Softmax(x) }"), tmp_path / "m.onnx"
    )
    assert "at most" in onnxc("inspect", model, "--target=cuda").stdout
    fixed = "inspect", model, "--target=cuda", "--shape=x=4x64"
    assert "at most" not in onnxc(*fixed).stdout
    assert json_of(*fixed)["launches"] == 1


def test_a_trace_shows_the_values_on_the_gpu(double, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { [root] y = Sqrt(x) }"
    model = save(parse(graph), tmp_path / "model.onnx")
    text = onnxc("run", model, "--device=cuda", "--input=2xf32=4 -1", "--trace").stdout
    assert "'root' (Sqrt)" in text.partition("First NaN:")[2]


def test_the_suite_runs_on_the_gpu(double, tmp_path):
    model = sum_and_difference()
    for name, error in [("right", 0), ("wrong", 1)]:
        data = save(model, tmp_path / "models" / name / "model.onnx").parent / "test_data_set_0"
        write_values(data, "input", model.graph.input, [A, B])
        write_values(data, "output", model.graph.output, [A + B, A - B + np.float32(error)])
    words = "suite", tmp_path / "models", "-r", tmp_path / "run", "--python", sys.executable
    double(counts=tmp_path / "counts")
    onnxc(*words, "--device=cuda", "--report", tmp_path / "report.json", status=1)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["format"], report["device"]) == (1, "cuda://0")
    assert [each["stage"] for each in report["models"]] == [None, "comparison"]
    assert "--device=cuda" in report["models"][1]["command"]
    assert cuda_double.read_counts(tmp_path / "counts")["launches"] >= 2

    double(cards=0)
    assert_refused(*words, "--device=cuda", saying=["unsupported-gpu"])
    assert "1 of 2 models" in onnxc(*words, "--device=cuda", "--resume", status=1).stdout
    onnxc(*words, "--target=sm_89", "--stages=compilation")
    assert_refused(*words, "--device=cuda", "--engine=onnxruntime", saying=["engines onnxc and"])


def test_bisect_blames_a_kernel_that_the_card_gets_wrong(double, tmp_path):
    graph = "g (float[8] x) => (float[8] y) { [flip] y = Neg(x) }"
    words = "bisect", save(parse(graph), tmp_path / "model.onnx"), "--device=cuda"
    assert "No difference" in onnxc(*words).stdout
    double(drop="st.global")
    text = onnxc(*words, status=1).stdout
    assert "node 'flip'" in text
    assert "kernel" in text


def test_bisect_allows_for_the_precision(double, tmp_path):
    model, inputs = save(dense(), tmp_path / "model.onnx"), input_flags(tmp_path, random(20, 37))
    assert (
        json_of("bisect", model, *inputs, "--device=cuda", "--precision=f16")["tolerance"] == 0.01
    )


def test_reduce_keeps_to_the_gpu(double, tmp_path):
    model = lookup()
    model.graph.node.extend(parse("g (float[n] rows) => (float[n] y) { y = Neg(rows) }").graph.node)
    model.graph.output[0].name = "y"
    words = save(model, tmp_path / "model.onnx"), "-o", tmp_path / "small.onnx", "--input=1xi64=3"
    text = onnxc("reduce", *words, "--device=cuda").stdout
    assert "Reduced 2 nodes to 1 (Gather)" in text
    command = shlex.split(text.splitlines()[-1])
    assert "--device=cuda://0" in command
    assert_refused(*command[1:], saying=["index-out-of-range", "'look'"])


@pytest.mark.parametrize("columns", [96, "m", 70000])
def test_a_kernel_of_rows_also_writes_a_cast_of_its_result(columns, double, tmp_path):
    shape = f"[3, {columns}]"
    model = parse(
        f"""g (float{shape} x) => (float{shape} y, float16{shape} rounded)
        {{ y = Softmax(x)  rounded = Cast<to = 10>(y) }}"""
    )
    path = save(model, tmp_path / "model.onnx")
    kernels = json_of("inspect", path, "--target=cuda")["kernels"]
    assert {kernel["name"] for kernel in kernels} == {"reduce rows"}

    x = random(3, 37 if columns == "m" else columns)
    outputs = tmp_path / "y.npy", tmp_path / "rounded.npy"
    flags = *input_flags(tmp_path, x), *(f"--output=@{output}" for output in outputs)
    onnxc("run", path, "--device=cuda", *flags)
    y, rounded = map(np.load, outputs)
    exponentials = np.exp(x.astype(np.float64))
    np.testing.assert_allclose(y, exponentials / exponentials.sum(1, keepdims=True), rtol=1e-5)
    np.testing.assert_array_equal(rounded, y.astype(np.float16))
