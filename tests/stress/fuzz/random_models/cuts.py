"""Cuts a model between its nodes, so that no difference at one node reaches the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper

from random_models.builder import onnx_type
from random_models.case import Case
from random_models.numbers import BF16, CONTAINER, F16, F64, I4, U4
from random_models.operators import with_inner_nodes

NOT_IN_NUMPY = (BF16, I4, U4)
"""ONNX Runtime does not hand these over. They show in the nodes that use them."""
SUFFIX = "'"
"""In a cut model a value is an input, and what its node makes has this after its name."""


def visible_results(case: Case, node: onnx.NodeProto) -> list[str]:
    return [name for name in node.output if name and case.dtypes[name] not in NOT_IN_NUMPY]


def with_nodes(case: Case, graph: onnx.GraphProto) -> onnx.ModelProto:
    whole = case.model
    return helper.make_model(graph, opset_imports=whole.opset_import, ir_version=whole.ir_version)


def with_every_result(case: Case) -> onnx.ModelProto:
    """Its float16 results are rounded, so that each node is given what the outputs show."""
    graph, nodes = case.model.graph, []
    for node in graph.node:
        nodes.append(copy := onnx.NodeProto())
        copy.CopyFrom(node)
        for index, name in enumerate(node.output):
            if name and case.dtypes[name] == F16:
                copy.output[index], wide = f"{name} made", f"{name} wide"
                nodes.append(helper.make_node("Cast", [f"{name} made"], [wide], to=onnx_type(F64)))
                nodes.append(helper.make_node("Cast", [wide], [name], to=onnx_type(F16)))
    names = [name for node in graph.node for name in visible_results(case, node)]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    return with_nodes(
        case, helper.make_graph(nodes, "all", graph.input, outputs, graph.initializer)
    )


def operands(node: onnx.NodeProto) -> set[str]:
    return {name for inner in with_inner_nodes(node) for name in inner.input}


@dataclass
class Cut:
    model: onnx.ModelProto

    def feed(self, values: dict[str, Any]) -> dict[str, Any]:
        return {port.name: values[port.name] for port in self.model.graph.input}


def cut(case: Case, nodes: Sequence[onnx.NodeProto], values: dict[str, Any]) -> Cut:
    """A model of `nodes` that takes their operands, of which `values` show the ranks, as inputs.

    An operand that is no plain tensor comes from its own node, which is included for that.
    """
    graph = case.model.graph
    made = {name for node in graph.node for name in node.output}
    passed = {name for name in made if case.dtypes[name] not in (CONTAINER, *NOT_IN_NUMPY)}
    chosen, used = {node.output[0] for node in nodes}, set[str]()
    kept: list[onnx.NodeProto] = []
    for node in reversed(graph.node):
        if node.output[0] in chosen or any(name in used - passed for name in node.output):
            kept.insert(0, copy := onnx.NodeProto())
            copy.CopyFrom(node)
            copy.output[:] = [name + SUFFIX * (name in passed) for name in node.output]
            used |= operands(node)
    inputs = [port for port in graph.input if port.name in used]
    inputs += [
        helper.make_tensor_value_info(
            name, onnx_type(case.dtypes[name]), [None] * values[name].ndim
        )
        for name in sorted(used & passed)
    ]
    outputs = [
        helper.make_empty_tensor_value_info(name + SUFFIX * (name in passed))
        for node in nodes
        for name in visible_results(case, node)
    ]
    constants = [tensor for tensor in graph.initializer if tensor.name in used]
    return Cut(with_nodes(case, helper.make_graph(kept, "cut", inputs, outputs, constants)))
