"""Small models for the tests of the interfaces, and their outputs by ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from harness.command import onnxc
from harness.comparison import assert_same


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parse(graph, opset=17, **weights):
    """A model from a graph in ONNX's text syntax, with `weights` as its initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def save(model, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def dense():
    graph = """dense (float[batch, 37] features) => (float[batch, 19] scores) {
        [projection] product = MatMul(features, weight)
        [offset] sum = Add(product, bias)
        [activation] scores = Relu(sum)
    }"""
    return parse(graph, weight=random(37, 19), bias=random(19))


def sum_and_difference():
    return parse("""main_graph (float[2, 2] left, float[2, 2] right)
        => (float[2, 2] sum, float[2, 2] difference) {
        sum = Add(left, right)
        difference = Sub(left, right)
    }""")


def identity(element_type, shape="[n]"):
    tensor = element_type + shape
    return parse(f"identity ({tensor} x) => ({tensor} y) {{ y = Identity(x) }}")


def move_out(tensor, location, offset=0):
    """Makes `tensor` refer to external data, and returns the bytes that belong there."""
    data = tensor.raw_data
    onnx.external_data_helper.set_external_data(tensor, location, offset, len(data))
    tensor.ClearField("raw_data")
    return data


def with_external_data(model, location, padding=0):
    """Returns a copy of `model` whose weights lie in one file, and that file's bytes."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    data = b""
    for tensor in copy.graph.initializer:
        data += b"\xff" * padding
        data += move_out(tensor, location, len(data))
    return copy, data


def input_flags(folder, *arrays):
    for index, array in enumerate(arrays):
        np.save(folder / f"input {index}.npy", array)
    return [f"--input=@{folder}/input {index}.npy" for index in range(len(arrays))]


def assert_computes(path, model, folder, *inputs, flags=(), under=()):
    """The file at `path` must give what ONNX Runtime gives for `model`, which has one output."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [value.name for value in model.graph.input]
    [expected] = session.run(None, dict(zip(names, inputs, strict=False)))
    output = folder / "output.npy"
    output.unlink(missing_ok=True)
    onnxc("run", path, *flags, *input_flags(folder, *inputs), f"--output=@{output}", under=under)
    assert_same(np.load(output), expected, rtol=1e-4, atol=1e-5)


def endless():
    """Adds to its input in a loop that never ends."""
    return parse("""endless (float[4] x) => (float[4] y) {
        on = Constant<value = bool {1}>()
        [forever] y = Loop("", on, x) <body = step (int64 i, bool go, float[4] v)
            => (bool next, float[4] w) { next = Identity(go)  w = Add(v, x) }>
    }""")


def with_default():
    """y = x + offset, where offset is an input that has an initializer."""
    graph = "shift (float[3] x, float[3] offset) => (float[3] y) { y = Add(x, offset) }"
    return parse(graph, offset=np.float32([10, 20, 30]))


def by_onnx_runtime(model, **feeds):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
