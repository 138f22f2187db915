"""ONNX's backend tests again: with every input dimension symbolic, and every input a constant.

Select with, for example, `pytest -m slow tests/e2e/conformance -k "conv and symbolic"`.
"""

import json
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import onnx
import pytest

from backend_tests import in_each_mode
from excuses import as_excused
from harness.command import onnxc
from harness.folders import MODES, assert_gives_stored_values, data_sets_of, load_model

pytestmark = pytest.mark.slow

INTEGERS = (onnx.TensorProto.INT32, onnx.TensorProto.INT64)


def tensor_type_in(value_type):
    """The type of the tensors in a sequence, an optional or a map, however deep."""
    while (kind := value_type.WhichOneof("value")) != "tensor_type":
        inner = getattr(value_type, kind)
        value_type = inner.value_type if kind == "map_type" else inner.elem_type
    return value_type.tensor_type


class Variant:
    """A test's model and one of its data sets, to be changed."""

    def __init__(self, test, data_set):
        self.model = load_model(test.folder)
        self.data_set = data_set
        initialized = {tensor.name for tensor in self.model.graph.initializer}
        self.inputs = [value for value in self.model.graph.input if value.name not in initialized]
        self.files = {v.name: data_set / f"input_{i}.pb" for i, v in enumerate(self.inputs)}

    def make_symbolic(self, value):
        for axis, dim in enumerate(tensor_type_in(value.type).shape.dim):
            dim.dim_param = f"{value.name}_{axis}"

    def make_constant(self, value):
        if value.type.HasField("tensor_type"):  # ONNX has no other initializers.
            tensor = onnx.load_tensor(self.files.pop(value.name))
            tensor.name = value.name
            self.model.graph.initializer.append(tensor)

    @contextmanager
    def saved(self):
        with tempfile.TemporaryDirectory() as name:
            data_set = Path(name, "test_data_set_0")
            data_set.mkdir()
            for index, file in enumerate(self.files.values()):
                shutil.copy(file, data_set / f"input_{index}.pb")
            for file in self.data_set.glob("output_*.pb"):
                shutil.copy(file, data_set)
            onnx.save(self.model, Path(name, "model.onnx"))
            yield Path(name)

    def is_numeric(self):
        graph = self.model.graph
        ports = (*graph.input, *graph.output)
        return all(value.type.HasField("tensor_type") for value in ports) and not any(
            "Sequence" in node.op_type for node in graph.node
        )


def deferred_regions(program):
    steps = json.loads(onnxc("inspect", program, "--json").stdout)["evaluated"]
    return [step for step in steps if step["reason"].startswith("deferred")]


def check(variant, test, mode):
    """Returns the deferred regions of a numeric test. -O0 reports none."""
    with variant.saved() as folder, as_excused(test.name, mode):
        model, program = folder / "model.onnx", folder / "model.oxc"
        if mode == "O0":
            assert_gives_stored_values(folder, model, MODES[mode], test.rtol, test.atol)
            return []
        onnxc("compile", model, *MODES[mode], "-o", program)
        assert_gives_stored_values(folder, program, [], test.rtol, test.atol)
        return deferred_regions(program) if variant.is_numeric() else []


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def with_known_ranks_and_axes(variant):
    """Inputs that name axes become constants, and lists of integers keep their lengths."""
    # The last dimension of these decides the rank of the result.
    tuples = {node.input[1] for node in variant.model.graph.node if node.op_type == "GatherND"}
    # A Squeeze that is given no axes takes its rank from the sizes.
    sizes_decide_a_rank = any(
        node.op_type == "Squeeze" and len(node.input) == 1 and not node.attribute
        for node in nodes_in(variant.model.graph)
    )
    for value in variant.inputs:
        tensor = value.type.tensor_type
        if value.name in tuples:
            length = tensor.shape.dim[-1].dim_value
            variant.make_symbolic(value)
            tensor.shape.dim[-1].dim_value = length
        elif tensor.elem_type not in INTEGERS or len(tensor.shape.dim) > 1:
            variant.make_symbolic(value)
        elif "axes" in value.name or "axis" in value.name or sizes_decide_a_rank:
            variant.make_constant(value)
    return variant


@in_each_mode
def test_symbolic(test, mode):
    for data_set in data_sets_of(test.folder):
        variant = Variant(test, data_set)
        for value in variant.inputs:
            variant.make_symbolic(value)
        if check(variant, test, mode):
            assert check(with_known_ranks_and_axes(Variant(test, data_set)), test, mode) == []


@in_each_mode
def test_constant(test, mode):
    for data_set in data_sets_of(test.folder):
        variant = Variant(test, data_set)
        for value in variant.inputs:
            variant.make_constant(value)
        assert check(variant, test, mode) == []
