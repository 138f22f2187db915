"""Programs that an earlier onnxc wrote must still run: see tests/data/format-*."""

import json
import platform
import shutil
import struct

import numpy as np
import pytest
from google.protobuf import empty_pb2, unknown_fields

import onnxc as package
from harness import cuda_double
from harness.command import ROOT, assert_refused, onnxc
from harness.comparison import assert_same
from harness.native import EXAMPLES, build_c
from harness.small_models import input_flags, random

NATIVE, FOREIGN = ("avx2", "neon") if platform.machine() == "x86_64" else ("neon", "avx2")
EVALUATE, CALL_LIBRARY, TRANSFER = 8, 12, 13
GPU_FOLDER = ROOT / "tests/data/format-4"
WEIGHT = np.array([[1, -2], [0.5, 3], [-1, 0.25]], np.float32)


@pytest.fixture(params=[1, 2, 3, 4, 5], ids="format-{}".format)
def version(request):
    return request.param


@pytest.fixture
def folder(version):
    return ROOT / f"tests/data/format-{version}"


@pytest.fixture(params=["evaluated", NATIVE, *(["offloaded"] if NATIVE == "avx2" else [])])
def program(request, folder, tmp_path, monkeypatch):
    if request.param == "offloaded":
        plugin = tmp_path / "libonnxc_backend_plain.so"
        build_c(EXAMPLES / "backend/plain.c", plugin, "-shared", "-fPIC", f"-I{ROOT}/include")
        monkeypatch.setenv("ONNXC_BACKEND_PATH", str(tmp_path))
    return folder / f"{request.param}.oxc"


def expected_outputs(x, offset, trips, flip, rows, gain=2):
    dense = x @ WEIGHT + offset
    return [
        dense,
        np.array(dense.shape),
        np.array(x.nonzero()),
        -dense if flip else np.sin(dense),
        dense * np.float32(gain**trips),
        np.array([dense.sum() * gain ** (trip + 1) for trip in range(trips)], np.float32),
        x[rows],
    ]


each_input = pytest.mark.parametrize(
    "inputs",
    [
        (random(11, 3).clip(0), random(11, 2), 3, False, [10, -1, 0]),
        (random(2, 3), random(1, 2), 0, True, [1]),
        (random(5, 3), random(1, 2), 2, True, [-5], np.float32(0.5)),
    ],
    ids=["three trips", "no trips", "kept input"],
)


@each_input
def test_its_values(program, inputs, tmp_path):
    expected = expected_outputs(*inputs)
    paths = [tmp_path / f"output {index}.npy" for index in range(len(expected))]
    onnxc("run", program, *input_flags(tmp_path, *inputs), *(f"--output=@{p}" for p in paths))
    assert_same([np.load(path) for path in paths], expected, rtol=1e-5, atol=1e-5)


each_error = pytest.mark.parametrize(
    ("offset_rows", "row", "saying"),
    [(3, 0, ["shape-mismatch", "'shift'"]), (1, 5, ["index-out-of-range", "'pick'"])],
)


@each_error
def test_its_errors(program, offset_rows, row, saying, tmp_path):
    flags = input_flags(tmp_path, random(5, 3), random(offset_rows, 2), 1, True, [row])
    assert_refused("run", program, *flags, saying=saying)


def test_the_other_architecture_is_inspected_but_not_run(folder, tmp_path):
    program = folder / f"{FOREIGN}.oxc"
    assert json.loads(onnxc("inspect", program, "--json").stdout)["target"] == FOREIGN
    flags = input_flags(tmp_path, random(5, 3), random(1, 2), 1, True, [0])
    assert_refused("run", program, *flags, saying=["unsupported-cpu", FOREIGN])


def test_its_random_numbers_go_on_from_run_to_run(folder):
    first, again = (package.load(folder / "random.oxc") for _ in "ab")
    runs = [first(np.array(3)), first(np.array(3))]
    assert len(np.unique(np.concatenate(runs), axis=0)) == 6
    np.testing.assert_array_equal(again(np.array(3)), runs[0])


def test_it_outlives_its_file(folder, tmp_path):
    path = shutil.copyfile(folder / "evaluated.oxc", tmp_path / "live.oxc")
    program = package.load(path)
    path.write_bytes(b"")
    inputs = random(2, 3), random(1, 2), 1, True, [1]
    expected = expected_outputs(*inputs)
    assert_same(list(program(*map(np.asarray, inputs))), expected, rtol=1e-5, atol=1e-5)


def fields(message):
    return unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))


def repeated(message, number):
    return [field.data for field in fields(message) if field.field_number == number]


def kinds_of_steps(path, version):
    content = path.read_bytes()
    stored, offset, size = struct.unpack_from("<3Q", content, 8)
    assert stored == version
    # The numbers of plan_fields.h: a plan's regions, their steps, and the actions.
    regions = repeated(content[offset : offset + size], 12)
    steps = [step for region in regions for step in repeated(region, 2)]
    return {field.field_number for step in steps for field in fields(step)}


@pytest.mark.parametrize(("name", "last"), [("avx2", 10), ("neon", 10), ("offloaded", 11)])
def test_it_has_every_kind_of_step(name, last, folder, version):
    expected = set(range(4, last + 1))
    if version >= 3:
        expected ^= {EVALUATE, CALL_LIBRARY}
    assert kinds_of_steps(folder / f"{name}.oxc", version) >= expected


def test_library_steps_keep_their_attributes_and_strings():
    path = ROOT / "tests/data/format-3/library.oxc"
    assert kinds_of_steps(path, 3) >= {EVALUATE, CALL_LIBRARY}
    columns, counts = package.load(path)(np.array(["a-b-c", "d"], object))
    assert columns.tolist() == [["a", "d"], ["b", ""], ["c-z", ""]]
    assert counts.tolist() == [3, 1]


@pytest.mark.parametrize(("name", "steps"), [("int8", 127), ("int7", 63)])
def test_evaluated_products_still_round_to_bytes(name, steps):
    """Both operands have a step of 1, so each rounds to whole numbers."""
    left = np.float32([[255, 10.25, 0, 2.75]])
    right = np.float32([[steps], [-3.25], [5], [0.75]])
    product = package.load(ROOT / f"tests/data/format-5/{name}.oxc")(left, right)
    np.testing.assert_allclose(product, left.round() @ right.round(), rtol=1e-6)


@pytest.fixture
def gpu(monkeypatch):
    for name, value in cuda_double.environment().items():
        monkeypatch.setenv(name, value)


@each_input
@pytest.mark.usefixtures("gpu")
def test_its_values_on_a_gpu(inputs, tmp_path):
    assert TRANSFER in kinds_of_steps(GPU_FOLDER / "cuda.oxc", 4)
    test_its_values(GPU_FOLDER / "cuda.oxc", inputs, tmp_path)


@each_error
@pytest.mark.usefixtures("gpu")
def test_its_errors_on_a_gpu(offset_rows, row, saying, tmp_path):
    test_its_errors(GPU_FOLDER / "cuda.oxc", offset_rows, row, saying, tmp_path)


@pytest.mark.usefixtures("gpu")
def test_its_known_answers_are_checked(tmp_path, monkeypatch):
    left, right = (np.round(8 * random(64, 64)) for _ in "ab")  # TF32 holds these exactly.
    command = ["run", GPU_FOLDER / "product.oxc", *input_flags(tmp_path, left, right.T.copy())]
    onnxc(*command, f"--output=@{tmp_path}/y.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), left @ right.T)
    monkeypatch.setenv("CUDA_DOUBLE_CORRUPT_MMA", "tf32")
    assert_refused(*command, saying=["gpu-failed", "wrong answer"])
