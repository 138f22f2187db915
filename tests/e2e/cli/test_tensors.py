"""Inputs and outputs of `onnxc run`: iree-run-module's specs, and .npy, .pb and raw files."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from harness.command import assert_refused, onnxc
from harness.comparison import assert_same
from harness.small_models import identity, input_flags, random, save

SQUARE = np.float32([[1, 2], [3, 4]])
PAIR = ["--input=2x2xf32=1 2 3 4", "--input=2x2xf32=10"]
SPECS = [
    ("float", "2x2xf32=1 2 3 4", SQUARE),
    ("float", "2x2xf32=[[1,2][3,4]]", SQUARE),
    ("float", '"2x2xf32=1 2 3 4"', SQUARE),
    ("float", "2x2xf32=7", np.full((2, 2), 7, np.float32)),
    ("float", "2x2xf32", np.zeros((2, 2), np.float32)),
    ("float", "2x2xf32=", np.zeros((2, 2), np.float32)),
    ("float", "0x3xf32", np.zeros((0, 3), np.float32)),
    ("float", "f32=3.5", np.array(3.5, np.float32)),
    ("float", "xf32=3.5", np.array(3.5, np.float32)),
    ("float", "4xf32=nan inf -inf 1e-7", np.float32([np.nan, np.inf, -np.inf, 1e-7])),
    ("float16", "2xf16=0.1 65504", np.float16([0.1, 65504])),
    ("double", "1xf64=0.1", np.float64([0.1])),
    ("int64", "2xi64=0x10 9007199254740993", np.int64([16, 2**53 + 1])),
    ("int32", "1xsi32=-5", np.int32([-5])),
    ("int8", "2xi8=-1 255", np.int8([-1, -1])),
    ("uint8", "2xi8=-1 255", np.uint8([255, 255])),
    ("uint8", "1xui8=200", np.uint8([200])),
    ("bool", "2xi1=01 00", np.array([True, False])),
    ("bool", "2xi1=false true", np.array([False, True])),
]


def assert_equal(actual, expected):
    assert_same(actual, expected, rtol=0, atol=0)


def run_to_npy(folder, model, *flags):
    onnxc("run", save(model, folder / "model.onnx"), *flags, f"--output=@{folder}/y.npy")
    return np.load(folder / "y.npy")


@pytest.mark.parametrize(("element_type", "spec", "expected"), SPECS, ids=[s[1] for s in SPECS])
def test_spec(element_type, spec, expected, tmp_path):
    model = identity(element_type, str(list(expected.shape)) if expected.ndim else "")
    assert_equal(run_to_npy(tmp_path, model, "--input", spec), expected)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint16", "int64", "bool"])
def test_npy_round_trip(dtype, tmp_path):
    array = np.arange(7).astype(dtype)
    model = identity(dtype.replace("float64", "double"))
    assert_equal(run_to_npy(tmp_path, model, *input_flags(tmp_path, array)), array)


def test_results_print_as_specs(pair_onnx):
    assert onnxc("run", pair_onnx, *PAIR).stdout.splitlines() == [
        "EXEC @main_graph",
        "result[0]: hal.buffer_view",
        "2x2xf32=[11 12][13 14]",
        "result[1]: hal.buffer_view",
        "2x2xf32=[-9 -8][-7 -6]",
    ]


def test_an_output_is_skipped_or_printed(pair_onnx):
    printed = onnxc("run", pair_onnx, *PAIR, "--output=", "--output=-").stdout
    assert "2x2xf32=[-9 -8][-7 -6]" in printed
    assert "[11 12]" not in printed


def test_raw_files_are_read_and_written_in_sequence(pair_onnx, tmp_path):
    source, result = tmp_path / "in.bin", tmp_path / "out.bin"
    np.stack([SQUARE, SQUARE.T]).tofile(source)
    result.write_bytes(b"old" * 100)
    inputs = [f"--input=2x2xf32=@{source}", f"--input=2x2xf32=+{source}"]
    onnxc("run", pair_onnx, *inputs, f"--output=@{result}", f"--output=+{result}")
    assert result.read_bytes() == np.stack([SQUARE + SQUARE.T, SQUARE - SQUARE.T]).tobytes()


@pytest.mark.parametrize("signs", ["@+", "*"])
def test_npy_files_hold_several_arrays(signs, pair_onnx, tmp_path):
    source, result = tmp_path / "in.npy", tmp_path / "out.npy"
    with source.open("wb") as file:
        np.save(file, SQUARE)
        np.save(file, SQUARE * 3)
    inputs = [f"--input={sign}{source}" for sign in signs]
    onnxc("run", pair_onnx, *inputs, f"--output=@{result}", f"--output=+{result}")
    with result.open("rb") as file:
        assert_equal([np.load(file), np.load(file)], [SQUARE * 4, SQUARE * -2])


@pytest.mark.parametrize(
    ("names", "difference"), [(["right", "left"], SQUARE), (["", ""], -SQUARE), ("ab", -SQUARE)]
)
def test_pb_files_bind_by_name_or_else_in_order(names, difference, pair_onnx, tmp_path):
    for index, array in enumerate([SQUARE, SQUARE * 2]):
        tensor = numpy_helper.from_array(array, names[index])
        onnx.save_tensor(tensor, tmp_path / f"input_{index}.pb")
    onnxc("run", pair_onnx, "--inputs", tmp_path, "--outputs", tmp_path / "new/folder")
    output = onnx.load_tensor(tmp_path / "new/folder/output_1.pb")
    assert output.name == "difference"
    assert_equal(numpy_helper.to_array(output), difference)


@pytest.mark.parametrize("first", ["2x2xf32=11 12 13 14.0001", "(ignored)"])
def test_expected_outputs_match(first, pair_onnx):
    expected = [f"--expected_output={first}", "--expected-output=2x2xf32=-9 -8 -7 -6"]
    assert "[SUCCESS]" in onnxc("run", pair_onnx, *PAIR, *expected).stdout


@pytest.mark.parametrize(
    "second", ["2x2xf32=-9 -8 -7 -6.001", "2x2xf32=nan", "4xf32=-9 -8 -7 -6", "2x2xf64=-9 -8 -7 -6"]
)
def test_expected_outputs_differ(second, pair_onnx):
    expected = ["--expected_output=(ignored)", f"--expected_output={second}"]
    assert "[FAILED] result[1]" in onnxc("run", pair_onnx, *PAIR, *expected, status=1).stdout


def test_outputs_are_written_even_if_they_differ(tmp_path):
    model = save(identity("float"), tmp_path / "model.onnx")
    flags = ["--input=1xf32=2", "--expected_output=1xf32=3", f"--output=@{tmp_path}/y.npy"]
    onnxc("run", model, *flags, status=1)
    assert_equal(np.load(tmp_path / "y.npy"), np.float32([2]))


BAD_INPUTS = {
    "type": (["2x37xf64"], ["features", "f64", "f32"]),
    "rank": (["37xf32"], ["features", "37"]),
    "size": (["2x36xf32"], ["features", "36", "37"]),
    "none": ([], ["features"]),
    "too-many": (["2x37xf32", "2x37xf32"], ["input", "2", "1"]),
    "too-few-values": (["1x37xf32=1 2 3"], ["37", "3"]),
    "not-a-number": (["1x37xf32=seven"], ["seven"]),
    "unknown-type": (["1x37xf33"], ["f33"]),
    "unknown-size": (["?x37xf32"], ["?"]),
    "overflowing-size": (["4611686018427387904x37xf32"], ["error["]),
    "missing-file": (["@absent.npy"], ["absent.npy"]),
}


@pytest.mark.parametrize(("specs", "cause"), BAD_INPUTS.values(), ids=BAD_INPUTS)
def test_bad_input(specs, cause, dense_file):
    assert_refused("run", dense_file, *(f"--input={spec}" for spec in specs), saying=cause)


@pytest.mark.parametrize("size", [147, 152])
def test_raw_file_of_the_wrong_length(size, dense_onnx, tmp_path):
    (tmp_path / "x.bin").write_bytes(bytes(size))
    spec = f"--input=1x37xf32=@{tmp_path}/x.bin"
    assert_refused("run", dense_onnx, spec, saying=["x.bin", str(size), "148"])


@pytest.mark.parametrize("kept", [0, 20, 200])
def test_truncated_npy(kept, dense_onnx, tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, random(2, 37))
    path.write_bytes(path.read_bytes()[:kept])
    assert_refused("run", dense_onnx, f"--input=@{path}", saying=["x.npy"])


def test_truncated_pb(dense_onnx, tmp_path):
    content = numpy_helper.from_array(random(2, 37)).SerializeToString()
    (tmp_path / "input_0.pb").write_bytes(content[:-5])
    assert_refused("run", dense_onnx, "--inputs", tmp_path, saying=["input_0.pb"])


@pytest.mark.parametrize("command", ["run", "bench"])
def test_a_folder_without_inputs(command, dense_onnx, tmp_path):
    assert_refused(command, dense_onnx, "--inputs", tmp_path, saying=[tmp_path.name, "input_0.pb"])
