"""Models as exporters really write them. Each quirk is put into a model that is otherwise sound,
and onnxc must give what ONNX Runtime gives for the sound one."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness.oracle import ask, check_model, check_model_refused, check_node, node_model

SOUND = """
<ir_version: 8, opset_import: ["" : 17]>
main (float[batch, 4] x, float[rows, 4] z, bool flag)
  => (float[n, 3] y, float[batch, 4] x, int64[2] split)
<float[4, 3] w = {1, -2, 3, 4, 5, -6, 7, 8, 9, -1, 2, 3}, int64[2] split = {-1, 4}> {
  [join] both = Concat <axis = 0> (x, z)
  [flatten] flat = Reshape (both, split)
  [product] p = MatMul (flat, w)
  [choose] y = If (flag) <
    then_branch = yes () => (float[n, 3] r) { [halve] h = Relu (p) [add] r = Add (h, p) },
    else_branch = no () => (float[n, 3] s) { [negate] s = Neg (p) }>
}
"""
FEEDS = {
    "x": np.arange(8, dtype=np.float32).reshape(2, 4),
    "z": -np.ones((3, 4), np.float32),
    "flag": np.array(True),
}


def graphs(model):
    return [model.graph, *(a.g for n in model.graph.node for a in n.attribute if a.HasField("g"))]


def ports(model):
    return [value for graph in graphs(model) for value in (*graph.input, *graph.output)]


def named_dims(model):
    return [d for value in ports(model) for d in value.type.tensor_type.shape.dim if d.dim_param]


def dimensions_without_names(model):
    for dim in named_dims(model):
        dim.Clear()


def dimensions_of_minus_one(model):
    for dim in named_dims(model):
        dim.dim_value = -1


def one_name_for_all_dimensions(model):
    for dim in named_dims(model):
        dim.dim_param = "?"


def dimensions_named_as_formulas(model):
    for dim, name in zip(named_dims(model), itertools.cycle(["2*n + 1", "7", "min", "", "größe"])):
        dim.dim_param = name


def no_shapes(model):
    for value in ports(model):
        value.type.tensor_type.ClearField("shape")


def outputs_without_types(model):
    for graph in graphs(model):
        graph.output[0].ClearField("type")


def wrong_output_shapes(model):
    for graph in graphs(model):
        graph.output[0].type.CopyFrom(helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [1]))


def wrong_value_info(model):
    for name in ("both", "p", "h", "long gone"):
        model.graph.value_info.append(
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [9, 9, 9])
        )


def duplicate_metadata(model):
    for value in ("one", "two"):
        model.metadata_props.add(key="author", value=value)
        model.graph.node[0].metadata_props.add(key="scope", value=value)


def unused_opset_imports(model):
    for domain, version in {"com.example": 7, "ai.onnx.ml": 99, "ai.onnx.training": 1}.items():
        model.opset_import.add(domain=domain, version=version)


def default_domain_spelled_out(model):
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"


def opset_imported_twice(model):
    model.opset_import.add(domain="", version=17)


def initializers_listed_as_inputs(model):
    for tensor in model.graph.initializer:
        declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.insert(0, declared)


def unused_initializers_and_nodes(model):
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((0, 2)), "spare"))
    model.graph.node.append(helper.make_node("Exp", ["x"], ["dead end"]))


def sparse_initializer(model):
    dense = model.graph.initializer.pop(0)
    values = numpy_helper.from_array(numpy_helper.to_array(dense).ravel(), dense.name)
    positions = numpy_helper.from_array(np.arange(12))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, positions, dense.dims))


def unsorted_nodes(model):
    for graph in graphs(model):
        graph.node.reverse()


def unnamed_nodes(model):
    for graph in graphs(model):
        graph.name = ""
        for node in graph.node:
            node.name = ""


def one_name_for_all_nodes(model):
    for graph in graphs(model):
        for node in graph.node:
            node.name = "node"


def attributes_without_types(model):
    model.ir_version = 3
    for node in model.graph.node:
        for attribute in node.attribute:
            attribute.ClearField("type")


QUIRKS = [
    dimensions_without_names,
    dimensions_of_minus_one,
    one_name_for_all_dimensions,
    dimensions_named_as_formulas,
    no_shapes,
    outputs_without_types,
    wrong_output_shapes,
    wrong_value_info,
    duplicate_metadata,
    unused_opset_imports,
    default_domain_spelled_out,
    opset_imported_twice,
    initializers_listed_as_inputs,
    unused_initializers_and_nodes,
    sparse_initializer,
    unsorted_nodes,
    unnamed_nodes,
    one_name_for_all_nodes,
    attributes_without_types,
]
CASES = {quirk.__name__: [quirk] for quirk in QUIRKS} | {"all_at_once": QUIRKS}


@pytest.mark.parametrize("name", CASES)
def test_a_quirk_changes_nothing(name):
    model = onnx.parser.parse_model(SOUND)
    expected = ask("ort", model, FEEDS)
    for quirk in CASES[name]:
        quirk(model)
    check_model(model, FEEDS, oracle=expected)


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (1, {"is_test": 1, "consumed_inputs": [0, 0, 0, 1, 1]}),
        (6, {"is_test": 1, "spatial": 1}),
        (7, {"spatial": 0}),
        (9, {"momentum": 0.5}),
        (14, {"training_mode": 0}),
    ],
)
def test_batch_normalization_of_old_opsets(opset, attributes):
    random = np.random.default_rng(0)
    x = random.random((2, 3, 4), np.float32)
    shape = (3,) if attributes.get("spatial", 1) else (3, 4)
    statistics = random.random((4, *shape), np.float32)
    scale, bias, mean, variance = statistics.reshape(4, 3, -1)
    expected = (x - mean) / np.sqrt(variance + 1e-5) * scale + bias
    inputs = [x, *statistics]
    check_node("BatchNormalization", inputs, opset=opset, oracle=[expected], **attributes)


def test_an_input_with_no_shape_is_checked_when_it_comes():
    model, feeds = node_model("OneHot", [np.arange(2), 3, np.zeros(3, np.float32)], constants=[1])
    model.graph.input[1].type.tensor_type.ClearField("shape")
    check_model_refused(model, feeds, saying=["subject", "must be two", "f32[3]"])
