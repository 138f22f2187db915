"""Model folders as ONNX's tests lay them out: model.onnx and test_data_set_N/."""

import os
import tempfile
from pathlib import Path

import onnx

from harness.command import onnxc
from harness.comparison import assert_same
from harness.values import read_outputs

# The flags of the two ways to run a model.
MODES = {"O0": ["-O0", "--verify-ir"], "compiled": ["--verify-ir"]}
ON_GPU = ["--device=cuda", "--verify-ir"]
if os.environ.get("ONNXC_TESTS_ON_GPU"):  # For `make test-gpu`.
    MODES["compiled"] = ON_GPU
# Hands oneDNN all that it takes, however small.
OFFLOADING = ["--offload=onednn", "--offload-threshold=0"]


def load_model(folder):
    return onnx.load(folder / "model.onnx", load_external_data=False)


def data_sets_of(folder):
    data_sets = sorted(folder.glob("test_data_set_*"))
    assert data_sets
    return data_sets


def assert_gives_stored_values(folder, program, flags, rtol, atol):
    """Runs `program`, which is the folder's model or was compiled from it, on every data set."""
    declarations = load_model(folder).graph.output
    for data_set in data_sets_of(folder):
        with tempfile.TemporaryDirectory() as outputs:
            onnxc("run", program, *flags, "--inputs", data_set, "--outputs", outputs)
            actual = read_outputs(Path(outputs), declarations)
        expected = read_outputs(data_set, declarations)
        assert_same(actual, expected, rtol, atol, f"{data_set}: outputs")
