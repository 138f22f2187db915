"""Graphs that a function is given, or has as defaults, count towards the limits on expansion."""

import numpy as np
import pytest
from onnx import AttributeProto, TensorProto, helper

from harness.command import assert_refused, onnxc
from harness.small_models import save

LOCAL = helper.make_opsetid("local", 1)
TRUE = helper.make_tensor("", TensorProto.BOOL, [], [True])


def graph_of(*nodes):
    return helper.make_graph(nodes, "body", [], [helper.make_empty_tensor_value_info("y")])


def seven():
    return helper.make_node("Constant", [], ["y"], value_float=7.0)


def call(name, **attributes):
    return helper.make_node(name, [], ["y"], domain="local", **attributes)


def run_given_graph():
    """Nodes that have the function's attribute `g` as both branches of an If."""
    node = helper.make_node("If", ["yes"], ["y"])
    for name in ("then_branch", "else_branch"):
        node.attribute.add(name=name, ref_attr_name="g", type=AttributeProto.GRAPH)
    return [helper.make_node("Constant", [], ["yes"], value=TRUE), node]


def function(name, nodes, default=None, opset=20):
    imports = [helper.make_opsetid("", opset), LOCAL]
    made = helper.make_function("local", name, [], ["y"], nodes, imports)
    if default:
        made.attribute_proto.append(helper.make_attribute("g", default))
    else:
        made.attribute.append("g")
    return made


def model_of(node, *functions):
    imports = [helper.make_opsetid("", 20), LOCAL]
    return helper.make_model(graph_of(node), functions=functions, opset_imports=imports)


def doubling(count):
    """Each function passes on a graph that holds the one that it was given twice."""
    passing = [
        function(f"F{i}", [call(f"F{i + 1}", g=graph_of(*run_given_graph()))]) for i in range(count)
    ]
    return model_of(
        call("F0", g=graph_of(seven())), *passing, function(f"F{count}", run_given_graph())
    )


def deepening():
    """Ten calls within one another, each of which runs its graph twenty calls further down."""
    chain = [function(f"F{i}", [call(f"F{i + 1}")]) for i in range(20)]
    for each in chain:
        each.node[0].attribute.add(name="g", ref_attr_name="g", type=AttributeProto.GRAPH)
    node = seven()
    for _ in range(10):
        node = call("F0", g=graph_of(node))
    return model_of(node, *chain, function("F20", run_given_graph()))


def with_default(node):
    return model_of(call("F"), function("F", run_given_graph(), default=graph_of(node)))


def too_new_for_the_function():
    one = helper.make_node("Constant", [], ["x"], value_float=1.0)
    given = graph_of(one, helper.make_node("Gelu", ["x"], ["y"]))
    return model_of(call("F", g=given), function("F", run_given_graph(), opset=13))


@pytest.mark.parametrize("model", [doubling(3), with_default(seven())], ids=["passed", "default"])
def test_the_graph_runs(model, tmp_path):
    onnxc("run", save(model, tmp_path / "model.onnx"), f"--output=@{tmp_path}/y.npy")
    assert np.load(tmp_path / "y.npy") == 7


REFUSED = {
    "expand to more than": doubling(30),
    "nest more than": deepening(),
    "F calls itself": with_default(call("F")),
    "no operator Unheard": with_default(call("Unheard")),
    "no opset with Gelu": too_new_for_the_function(),
}


@pytest.mark.parametrize("saying", REFUSED)
def test_the_model_is_refused(saying, tmp_path):
    assert_refused("run", save(REFUSED[saying], tmp_path / "model.onnx"), saying=[saying])
