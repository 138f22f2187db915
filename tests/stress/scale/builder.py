"""Builds large models briefly, and measures what onnxc spends on them."""

import itertools
import json
import resource

import numpy as np
import onnx
from onnx import helper

from harness.command import onnxc
from harness.oracle import make_model, staged

FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


class Builder:
    """`b("Add", x, 1.0)` adds a node and returns its output. A number or an array is a constant."""

    def __init__(self):
        self.nodes = []
        self.constants = {}
        self.names = (f"v{number}" for number in itertools.count())

    def __call__(self, op_type, *operands, outputs=None, **attributes):
        inputs = [x if isinstance(x, str) else self.constant(x) for x in operands]
        results = [next(self.names) for _ in range(outputs or 1)]
        self.nodes.append(helper.make_node(op_type, inputs, results, **attributes))
        return results if outputs else results[0]

    def constant(self, value):
        name = next(self.names)
        self.constants[name] = np.float32(value) if isinstance(value, float) else value
        return name

    def body(self, input_types, build):
        """A graph for an If or a Loop. `build` maps the names of its inputs to its outputs'."""
        outer, self.nodes = self.nodes, []
        inputs = [helper.make_tensor_value_info(next(self.names), t, None) for t in input_types]
        results = [self("Identity", name) for name in build(*(value.name for value in inputs))]
        outputs = [onnx.ValueInfoProto(name=name) for name in results]
        graph, self.nodes = helper.make_graph(self.nodes, "body", inputs, outputs), outer
        return graph

    def branch(self, condition, if_true, if_false):
        then, otherwise = self.body([], lambda: [if_true()]), self.body([], lambda: [if_false()])
        return self("If", condition, then_branch=then, else_branch=otherwise)

    def loop(self, trips, carried, step, outputs=None):
        """`step` maps the one carried value to a list: its next value, and any to be stacked."""
        body = self.body([INT64, BOOL, FLOAT], lambda _, go_on, value: [go_on, *step(value)])
        return self("Loop", trips, "", carried, body=body, outputs=outputs)

    def model(self, feeds, *outputs, dynamic=False):
        return make_model(self.nodes, feeds, outputs, constants=self.constants, dynamic=dynamic)


def cpu_seconds(*arguments):
    """Unlike the time on the clock, this hardly depends on what else the machine does."""

    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    onnxc(*arguments, timeout=900)
    return spent() - before


def report(command, model, feeds, *flags):
    """What `inspect` or `bench` says in JSON."""
    with staged(model, feeds) as (folder, _):
        inputs = ["--inputs", folder, "--seconds", 0] if command == "bench" else []
        return json.loads(onnxc(command, folder / "model.onnx", "--json", *inputs, *flags).stdout)
