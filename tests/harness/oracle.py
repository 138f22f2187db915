"""Checks onnxc, at -O0 and compiled, against ONNX Runtime, onnx.reference or given values."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.command import assert_refused, onnxc
from harness.comparison import assert_same
from harness.folders import MODES
from harness.values import read_outputs, write_values

RTOL, ATOL = 1e-4, 1e-5
IR_VERSION = 11
DEFAULT_OPSETS = {"": 23, "ai.onnx.ml": 5}  # Any other domain: 1.


def type_of(value, symbol=None):
    """The ONNX type of an array, list or dict. With `symbol`, each dimension is named after it."""
    if isinstance(value, list):
        element = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        key_type = onnx.TensorProto.STRING if isinstance(key, str) else onnx.TensorProto.INT64
        return helper.make_map_type_proto(key_type, type_of(np.asarray(item)))
    shape = [f"{symbol}_{axis}" for axis in range(value.ndim)] if symbol else value.shape
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), shape)


def make_model(nodes, feeds, outputs, *, constants=None, opsets=None, dynamic=False):
    """A model whose inputs are typed as `feeds` are. `outputs` are names, or declarations."""
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_value_info(n, type_of(v, n if dynamic else None)) for n, v in feeds.items()],
        [onnx.ValueInfoProto(name=out) if isinstance(out, str) else out for out in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    imports = [helper.make_opsetid(*item) for item in (DEFAULT_OPSETS | (opsets or {})).items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=IR_VERSION)


def node_model(
    op_type, inputs, *, opset=None, domain="", outputs=1, constants=(), dynamic=False, **attributes
):
    """Returns a model of one node, and its feeds.

    inputs: arrays, lists of arrays, dicts, or None for one left out.
    outputs: how many, or their names, with "" for one left out.
    constants: the positions of the inputs that become initializers.
    dynamic: whether every dimension of the other inputs is a symbol.
    """
    names = ["" if value is None else f"x{index}" for index, value in enumerate(inputs)]
    feeds = {
        name: value if isinstance(value, list | dict) else np.asarray(value)
        for name, value in zip(names, inputs, strict=True)
        if name
    }
    fixed = {names[index]: feeds.pop(names[index]) for index in constants if names[index]}
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    node = helper.make_node(op_type, names, results, "subject", domain=domain, **attributes)
    opsets = {domain: opset or DEFAULT_OPSETS.get(domain, 1)}
    model = make_model(
        [node], feeds, filter(None, results), constants=fixed, opsets=opsets, dynamic=dynamic
    )
    return model, feeds


def ask(oracle, model, feeds):
    """The outputs that `oracle` gives: "ort", "reference", or else the values themselves."""
    if not isinstance(oracle, str):
        return list(oracle) if isinstance(oracle, list | tuple) else [np.asarray(oracle)]
    if oracle == "reference":
        from onnx.reference import ReferenceEvaluator  # Slow to import, and seldom needed.

        return ReferenceEvaluator(model).run(None, feeds)
    assert oracle == "ort"
    import onnxruntime  # Only after conftest.py has turned its telemetry off.

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def as_stored(value):
    """A value as it reads back from a .pb file: arrays, strings as objects, keys as bytes."""
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    if isinstance(value, dict):
        return {
            key.encode() if isinstance(key, str) else key: as_stored(item)
            for key, item in value.items()
        }
    if value is None:
        return None
    # ONNX Runtime hands over the floats of a map as Python's.
    value = np.asarray(value, np.float32 if type(value) is float else None)
    return value.astype(object) if value.dtype.kind == "U" else value


@contextmanager
def staged(model, feeds):
    """A temporary folder with the model and its inputs, and the `run` command for them."""
    declared = {value.name: value for value in model.graph.input}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(model, folder / "model.onnx")
        write_values(folder, "input", [declared[key] for key in feeds], feeds.values())
        yield folder, ["run", folder / "model.onnx", "--inputs", folder]


def declare_like(declaration, value):
    """An output's declaration, which may have no type, completed from its expected value."""
    if declaration.HasField("type") or not isinstance(value, list | dict | None):
        return declaration
    kind = {list: "sequence_type", dict: "map_type", type(None): "optional_type"}[type(value)]
    return onnx.ValueInfoProto(type=onnx.TypeProto(**{kind: {}}))


def check_model(model, feeds, *, rtol=RTOL, atol=ATOL, oracle="ort", modes=MODES):
    """onnxc must give what `oracle` does: "ort", "reference", or a list of expected outputs."""
    expected = as_stored(ask(oracle, model, feeds))
    outputs = [declare_like(*pair) for pair in zip(model.graph.output, expected, strict=True)]
    with staged(model, feeds) as (folder, run):
        for mode, flags in modes.items():
            onnxc(*run, *flags, "--outputs", folder / mode)
            actual = as_stored(read_outputs(folder / mode, outputs))
            assert_same(actual, expected, rtol, atol, f"{mode}: outputs")


def check_node(op_type, inputs, *, rtol=RTOL, atol=ATOL, oracle="ort", **options):
    """check_model for one node. `options` are those of node_model, and the attributes."""
    check_model(*node_model(op_type, inputs, **options), rtol=rtol, atol=atol, oracle=oracle)


def check_model_refused(model, feeds, *, saying):
    """onnxc must end with status 1 and say `saying`: a text, or a list of texts."""
    with staged(model, feeds) as (_, run):
        for flags in MODES.values():
            assert_refused(*run, *flags, saying=[saying] if isinstance(saying, str) else saying)


def check_refused(op_type, inputs, *, saying, **options):
    """check_model_refused for one node, which is described as for check_node."""
    check_model_refused(*node_model(op_type, inputs, **options), saying=saying)
