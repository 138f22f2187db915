"""Memory goes only to what a model needs, and only once."""

import re
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from builder import FLOAT, Builder, report
from harness.command import ONNXC, onnxc
from harness.folders import MODES
from harness.oracle import check_model

GB = 1 << 30
HUGE = 1 << 20  # A square of this side would take terabytes.
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def test_a_weight_that_many_nodes_use_is_packed_once():
    weight = np.random.default_rng(0).random((256, 256), np.float32)
    b, value = Builder(), "x"
    shared = b.constant(weight)
    for _ in range(10):
        value = b("Tanh", b("MatMul", value, shared))
        value = b.branch("yes", lambda x=value: b("MatMul", x, shared), lambda x=value: x)
    feeds = {"x": weight[:8], "yes": np.array(True)}
    memory = report("inspect", b.model(feeds, value), feeds)["memory"]
    assert weight.nbytes <= memory["weights_bytes"] < 1.5 * weight.nbytes


def test_filters_that_many_nodes_use_are_packed_once():
    filters = np.random.default_rng(0).random((64, 64, 1, 1), np.float32)
    b, value = Builder(), "x"
    shared = b.constant(filters)
    for _ in range(10):
        value = b("Tanh", b("Conv", value, shared))
    feeds = {"x": np.ones((1, 64, 8, 8), np.float32)}
    memory = report("inspect", b.model(feeds, value), feeds)["memory"]
    assert filters.nbytes <= memory["weights_bytes"] < 1.5 * filters.nbytes


@pytest.mark.parametrize("use", ["plain", "transposed", "gathered"])
def test_a_weight_that_is_computed_in_parts_is_whole(use):
    random = np.random.default_rng(0)
    weight = random.integers(-9, 9, (4100, 4100), np.int8)  # Just over one part.
    x = random.integers(-9, 9, (1, 4100)).astype(np.float32)
    feeds = {"x": np.array([0, 4091, 4092, 4099]) if use == "gathered" else x}
    b = Builder()
    wide = b("Cast", weight, to=FLOAT)
    if use == "gathered":
        result = b("Gather", wide, "x")
    else:
        result = b("Gemm", "x", wide, transB=int(use == "transposed"))
    check_model(b.model(feeds, result), feeds, rtol=0, atol=0)


def filled(b):
    return b("ConstantOfShape", [HUGE, HUGE], value=helper.make_tensor("", FLOAT, [1], [2]))


def causal_mask(b):
    positions = b("Range", 0, HUGE, 1)
    visible = b("LessOrEqual", positions, b("Unsqueeze", positions, [1]))
    return b("Where", visible, 0.0, -9.0)


def table(b):
    positions = b("Cast", b("Range", 0, HUGE * HUGE // 4, 1), to=FLOAT)
    return b("Transpose", b("Mul", b("Unsqueeze", positions, [0]), X[0, :, None]))


# Each with its corner from row 1 on.
HUGE_CONSTANTS = {
    "filled": (filled, np.full((3, 4), 2)),
    "triangle": (lambda b: b("Trilu", filled(b), upper=0), np.tril(np.full((3, 4), 2), 1)),
    "causal-mask": (causal_mask, np.triu(np.full((3, 4), -9), 2)),
    "table": (table, np.outer([1, 2, 3], X[0])),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", HUGE_CONSTANTS)
def test_a_huge_constant_that_is_only_sliced_is_never_built(name, dynamic):
    build, corner = HUGE_CONSTANTS[name]
    b = Builder()
    part = b("Slice", build(b), [1, 0], b("Add", b("Shape", "x"), [1, 0]))
    model = b.model({"x": X}, b("Add", "x", part), dynamic=dynamic)
    check_model(model, {"x": X}, oracle=[X + corner.astype(np.float32)])


@pytest.mark.parametrize("mode", MODES)
def test_an_untaken_branch_reserves_no_memory(mode):
    def costly():
        column = b("Expand", b("ReduceSum", "x"), [HUGE, 1])
        square = b("MatMul", column, b("Transpose", column))
        return b("ReduceMax", b("MatMul", square, square))

    b = Builder()
    feeds = {"x": X, "yes": np.array(False)}
    model = b.model(feeds, b.branch("yes", costly, lambda: b("Neg", "x")))
    assert report("bench", model, feeds, *MODES[mode])["arena_mb"] < 1


def external_weights(file, count, rows, columns, element):
    """Matrices of zeros but for a first 1, in a sparse file."""
    one = np.ones(1, helper.tensor_dtype_to_np_dtype(element)).tobytes()
    size = rows * columns * len(one)
    with file.open("wb") as stream:
        stream.truncate(count * size)
        for index in range(count):
            stream.seek(index * size)
            stream.write(one)
            tensor = onnx.TensorProto(name=f"w{index}", data_type=element, dims=[rows, columns])
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": file.name, "offset": index * size}.items():
                tensor.external_data.add(key=key, value=str(value))
            yield tensor


def peak_anonymous_bytes(*arguments):
    """Of a run of onnxc. Mapped files and the page cache do not count."""
    peak = 0
    with subprocess.Popen([ONNXC, *arguments]) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            if found := re.search(r"RssAnon:\s*(\d+) kB", status.read_text()):
                peak = max(peak, int(found[1]) << 10)
            time.sleep(0.01)
    assert process.returncode == 0
    return peak


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "side", "element"),
    [(48, 4096, FLOAT), (2, 20480, FLOAT), (6, 16384, onnx.TensorProto.FLOAT16)],
    ids=["many", "two", "f16"],
)
def test_three_gigabytes_of_weights_compile_within_one(count, side, element, tmp_path):
    weights = list(external_weights(tmp_path / "weights.bin", count, side, side, element))
    assert (tmp_path / "weights.bin").stat().st_size >= 3 * GB
    b, value = Builder(), "x"
    for index, weight in enumerate(weights):
        value = b("Relu", b("Gemm", value, weight.name, transB=index % 2))
    x = np.zeros((1, side), helper.tensor_dtype_to_np_dtype(element))
    model = b.model({"x": x}, b("ReduceSum", value, keepdims=0))
    model.graph.initializer.extend(weights)
    source, program = tmp_path / "model.onnx", tmp_path / "model.oxc"
    source.write_bytes(model.SerializeToString())
    try:
        assert 0 < peak_anonymous_bytes("compile", source, "-o", program) < GB
        dtype = f"f{8 * x.itemsize}"
        onnxc("run", program, f"--input=1x{side}x{dtype}=5", f"--expected_output={dtype}=5")
    finally:
        program.unlink(missing_ok=True)
