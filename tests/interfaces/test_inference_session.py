"""`import onnxc as onnxruntime`. Where a test takes `module`, ONNX Runtime must pass it too."""

import importlib
import queue
import sys
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import onnxc
from harness.native import run
from harness.small_models import (
    by_onnx_runtime,
    dense,
    endless,
    parse,
    random,
    save,
    sum_and_difference,
    with_default,
    with_external_data,
)

A, B = random(2, 2), random(2, 2, seed=1)


@pytest.fixture(params=[onnxruntime, onnxc], ids=["onnxruntime", "onnxc"])
def module(request):
    return request.param


def exceptions_of(module):
    return importlib.import_module(f"{module.__name__}.capi.onnxruntime_pybind11_state")


def session_of(module, model, *arguments, **options):
    return module.InferenceSession(model.SerializeToString(), *arguments, **options)


def test_outputs_are_chosen_by_name(module):
    session = session_of(module, sum_and_difference())
    for names, expected in [
        (None, [A + B, A - B]),
        ([], [A + B, A - B]),
        (["difference"], [A - B]),
    ]:
        outputs = session.run(names, {"left": A, "right": B.tolist()})
        assert type(outputs) is list
        np.testing.assert_array_equal(outputs, expected)


def test_the_description_is_onnx_runtimes(tmp_path):
    model = parse(
        """described (float[batch, ?, 3] x, seq(int64[n]) list, bool flag, float[3] offset)
            => (float[batch, ?, 3] y, int64 count, seq(int64[n]) same) {
            y = Add(x, offset)  count = SequenceLength(list)  same = Identity(list) }""",
        offset=random(3),
    )
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "of the model", "of the graph"
    helper.set_model_props(model, {"character": "a\né"})

    def described(session):
        ports = (
            session.get_inputs(),
            session.get_outputs(),
            session.get_overridable_initializers(),
        )
        fields = "producer_name graph_name domain description graph_description version"
        about = session.get_modelmeta()
        return (
            [[(port.name, port.type, port.shape) for port in each] for each in ports],
            [getattr(about, name) for name in [*fields.split(), "custom_metadata_map"]],
        )

    expected = described(session_of(onnxruntime, model))
    assert described(session_of(onnxc, model)) == expected
    onnxc.compile_to_file(model, tmp_path / "model.oxc", keep_inputs=["offset"])
    assert described(onnxc.InferenceSession(tmp_path / "model.oxc")) == expected


def test_an_initializer_may_be_overridden(module):
    session, x = session_of(module, with_default()), np.float32([1, 2, 3])
    for _ in range(2):
        assert session.run(None, {"x": x})[0].tolist() == [11, 22, 33]
        assert session.run(None, {"x": x, "offset": x})[0].tolist() == [2, 4, 6]


def test_the_model_may_be_removed_but_not_written_to(tmp_path):
    path, feed = save(with_default(), tmp_path / "a.onnx"), {"x": [1, 2, 3], "offset": [0, 0, 0]}
    session = onnxc.InferenceSession(path)
    path.unlink()
    assert session.run(None, feed)[0].tolist() == [1, 2, 3]

    session = onnxc.InferenceSession(save(with_default(), path))
    path.write_bytes(b"")
    with pytest.raises(onnxc.Error, match="has been written to"):
        session.run(None, feed)
    assert session.run(None, {"x": [1, 2, 3]})[0].tolist() == [11, 22, 33]


def test_external_data_may_not_be_written_to_either(tmp_path):
    model, data = with_external_data(with_default(), "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    session = onnxc.InferenceSession(save(model, tmp_path / "a.onnx"))
    (tmp_path / "weights.bin").write_bytes(b"")
    with pytest.raises(onnxc.Error, match=r"weights\.bin' has been written to"):
        session.run(None, {"x": [1, 2, 3], "offset": [0, 0, 0]})


def test_loose_feeds(module):
    model = parse("scale (float[2, 2] x, float s) => (float[2, 2] y) { y = Mul(x, s) }")
    [y] = session_of(module, model).run(None, {"x": A, "s": np.float32([2]), "unknown": None})
    np.testing.assert_array_equal(y, 2 * A)


def test_exceptions(module, tmp_path):
    session, errors = session_of(module, sum_and_difference()), exceptions_of(module)
    with pytest.raises(ValueError, match="right"):
        session.run(None, {"left": A})
    for wrong in ({"other": B}, {"right": B[0]}, {"right": B[:1]}, {"right": B.astype(float)}):
        with pytest.raises(errors.InvalidArgument):
            session.run(None, {"left": A, "right": B} | wrong)
    with pytest.raises(errors.InvalidArgument, match="product"):
        session.run(["product"], {"left": A, "right": B})
    with pytest.raises(errors.NoSuchFile):
        module.InferenceSession(tmp_path / "absent.onnx")
    (tmp_path / "cut.onnx").write_bytes(dense().SerializeToString()[:500])
    with pytest.raises(errors.InvalidProtobuf):
        module.InferenceSession(tmp_path / "cut.onnx")
    with pytest.raises(TypeError):
        module.InferenceSession(3)


@pytest.mark.parametrize("options_from", [onnxruntime, onnxc])
def test_options_of_either_module(options_from):
    options = options_from.SessionOptions()
    assert options.intra_op_num_threads == 0
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level, options.enable_cpu_mem_arena = 4, False
    options.graph_optimization_level = options_from.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.execution_mode = options_from.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = session_of(onnxc, sum_and_difference(), options, [("CPUExecutionProvider", {})])
    assert session.get_session_options() is options
    outputs = session.run(None, {"left": A, "right": B}, options_from.RunOptions())
    np.testing.assert_array_equal(outputs[0], A + B)


def test_a_free_dimension_is_overridden(module):
    options = module.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 4)
    options.add_free_dimension_override_by_name("no such", 4)
    assert session_of(module, dense(), options).get_inputs()[0].shape == [4, 37]


def test_a_provider_that_is_not_available_gives_a_warning(module):
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = session_of(module, dense(), providers=["CUDAExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert module.get_device() == "CPU"


def test_onnxcs_own_options_pass_through(module):
    options = module.SessionOptions()
    options.add_session_config_entry("onnxc.dim", "batch=2")
    assert session_of(onnxc, dense(), options).get_inputs()[0].shape == [2, 37]
    with pytest.raises(ValueError, match="no option 'speed'"):
        session_of(onnxc, dense(), providers=[("OnnxcExecutionProvider", {"speed": 11})])


def test_terminate_stops_a_run():
    session, options = session_of(onnxc, endless()), onnxc.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(exceptions_of(onnxc).Fail, match="cancelled"):
        session.run(None, {"x": random(4)}, options)


def test_run_async():
    session, answers = session_of(onnxc, sum_and_difference()), queue.Queue()
    for feed in ({"left": A, "right": B}, {"left": A}):
        session.run_async(["sum"], feed, lambda *answer: answers.put(answer), "mine")
        outputs, user_data, error = answers.get(timeout=60)
        assert user_data == "mine"
        assert (outputs[0] == A + B).all() if "right" in feed else "'right' is missing" in error


def test_ort_values(module):
    array = random(2, 2)
    value = module.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 2], "tensor(float)", 1)
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, 16)
    assert (value.device_name(), value.is_tensor(), value.has_value()) == ("cpu", True, True)
    assert module.OrtValue.from_dlpack(array.__dlpack__()).data_ptr() == value.data_ptr()
    value.update_inplace(B)
    np.testing.assert_array_equal(array, B)
    session = session_of(module, sum_and_difference())
    [total] = session.run_with_ort_values(["sum"], {"left": value, "right": value})
    np.testing.assert_array_equal(np.from_dlpack(total), B + B)


def test_bfloat16_passes_by_dlpack():
    """NumPy can neither give nor take it."""
    bits = np.uint16([0x3F80, 0xC000])
    theirs = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        bits, onnx.TensorProto.BFLOAT16
    )
    program = onnxc.compile(parse("widen (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }"))
    assert program(theirs).tolist() == [1, -2]


def test_replace_onnxruntime(tmp_path):
    code = """
import sys, onnxc
onnxc.replace_onnxruntime()
import onnxruntime
from onnxruntime import InferenceSession
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
try: InferenceSession(sys.argv[1]).run(None, {"no": 1})
except InvalidArgument as error: print(error.kind, onnxruntime.__version__)
"""
    path = save(dense(), tmp_path / "model.onnx")
    output = run(sys.executable, "-c", code, path, env={"PYTHONPATH": onnxc.prefix().parent})
    assert output == f"bad-input {onnxruntime.__version__}\n"


def test_the_backend_runs_a_model_and_a_node():
    from onnxc import backend

    x = random(3, 37)
    [expected] = by_onnx_runtime(dense(), features=x)
    for inputs in (x, [x], {"features": x}):
        outputs = backend.run_model(dense(), inputs, threads=1)
        np.testing.assert_allclose(outputs["scores"], expected, 1e-4, 1e-5)
    [y] = backend.run_node(helper.make_node("Clip", ["x", "", "top"], ["y"]), [x, np.float32(0)])
    np.testing.assert_array_equal(y, np.minimum(x, 0))
    assert not backend.supports_device("CUDA")
