"""`import onnxc as onnxruntime`. Where a test takes `module`, ONNX Runtime must pass it too."""

import importlib
import queue
import sys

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


def lookup(table):
    graph = """lookup (int64[2] i, float[256] b) => (float[2, 256] y) {
        e = Gather(table, i)  y = Add(e, b) }"""
    return parse(graph, table=table, b=np.zeros(256, np.float32))


@pytest.mark.parametrize("rows", [8, 4096], ids=["copied to memory", "copied to a file"])
@pytest.mark.parametrize("is_external", [False, True])
@pytest.mark.parametrize("change", ["saved again", "cut short", "removed"])
def test_a_session_outlives_its_model(change, is_external, rows, tmp_path):
    def write(table):
        model = lookup(table)
        if is_external:
            model, data = with_external_data(model, "weights.bin")
            (tmp_path / "weights.bin").write_bytes(data)
        return save(model, tmp_path / "model.onnx")

    table, feed = random(rows, 256), {"i": np.int64([1, rows - 1])}
    session = onnxc.InferenceSession(write(table))
    write(-table)
    for file in tmp_path.iterdir() if change != "saved again" else []:
        file.unlink() if change == "removed" else file.write_bytes(b"")
    np.testing.assert_array_equal(session.run(None, feed)[0], table[feed["i"]])
    overridden = session.run(None, feed | {"b": np.ones(256, np.float32)})
    np.testing.assert_array_equal(overridden[0], table[feed["i"]] + 1)


@pytest.mark.parametrize("room", ["unlimited", "100000"])
def test_the_copy_of_a_model_is_in_a_file_if_there_is_room(room, tmp_path):
    code = """
import sys, onnxc
session = onnxc.InferenceSession(sys.argv[1], providers=[("OnnxcExecutionProvider", {"cache": 0})])
open(sys.argv[1], "w").close()
print(session.run(None, {"i": [0, 4095], "b": [1] * 256})[0].sum(), open("/proc/self/maps").read())
"""
    path = save(lookup(np.ones((4096, 256), np.float32)), tmp_path / "model.onnx")
    env = {"PYTHONPATH": onnxc.prefix().parent, "TMPDIR": tmp_path}
    output = run("prlimit", f"--fsize={room}", sys.executable, "-Bc", code, path, env=env)
    assert output.startswith("1024.0 ")
    assert (f"{tmp_path}/#" in output) == (room == "unlimited")
    assert list(tmp_path.iterdir()) == [path]


def test_an_override_goes_on_in_the_random_stream():
    graph = """g (float[64] x, float[64] b) => (float[64] y) {
        r = RandomNormalLike<seed = 3.0>(x)  y = Add(r, b) }"""
    zeros = np.zeros(64, np.float32)
    plain, overridden = (session_of(onnxc, parse(graph, b=zeros)) for _ in range(2))
    for more in ({}, {"b": zeros}, {}):
        expected = plain.run(None, {"x": zeros})
        np.testing.assert_array_equal(overridden.run(None, {"x": zeros} | more), expected)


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
    with pytest.warns(UserWarning, match="DmlExecutionProvider"):
        session = session_of(module, dense(), providers=["DmlExecutionProvider"])
    assert session.get_providers() == ["CPUExecutionProvider"]
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    has_gpu = "CUDAExecutionProvider" in module.get_available_providers()
    assert module.get_device() == ("GPU" if has_gpu else "CPU")


def test_onnxcs_own_options_pass_through(module):
    options = module.SessionOptions()
    options.add_session_config_entry("onnxc.dim", "batch=2")
    assert session_of(onnxc, dense(), options).get_inputs()[0].shape == [2, 37]
    with pytest.raises(ValueError, match="no option 'speed'"):
        session_of(onnxc, dense(), providers=[("OnnxcExecutionProvider", {"speed": 11})])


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


@pytest.mark.parametrize("as_capsule", [False, True])
def test_a_value_from_dlpack_is_writable(module, as_capsule):
    array = np.zeros((2, 2), np.float32)
    source = array.__dlpack__() if as_capsule else onnxruntime.OrtValue.ortvalue_from_numpy(array)
    value = module.OrtValue.from_dlpack(source)
    value.update_inplace(A)
    np.testing.assert_array_equal(array, A)
    np.testing.assert_array_equal(onnxruntime.OrtValue.from_dlpack(value).numpy(), A)
    session = session_of(module, sum_and_difference())
    binding = session.io_binding()
    binding.bind_cpu_input("left", A)
    binding.bind_cpu_input("right", B)
    binding.bind_ortvalue_output("sum", value)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(array, A + B)


def test_a_read_only_tensor_stays_so():
    value = onnxc.OrtValue.from_dlpack(np.frombuffer(bytes(8), np.float32))
    with pytest.raises(ValueError, match="read-only"):
        value.update_inplace(np.ones(2, np.float32))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "i4", "f4", "u8", "f8", "c8", "c16"])
def test_each_of_numpys_types_passes_by_dlpack(dtype):
    array = np.arange(6).astype(dtype).reshape(2, 3)
    np.testing.assert_array_equal(onnxc.OrtValue.from_dlpack(array.T).numpy(), array.T, strict=True)


@pytest.mark.parametrize(("number", "bits"), [(16, "u2"), (17, "u1")], ids=["bfloat16", "float8"])
def test_narrow_floats_are_given_by_dlpack(module, number, bits):
    array = np.arange(4, dtype=bits)
    value = module.OrtValue.ortvalue_from_numpy_with_onnx_type(array, number)
    for taker in (onnxruntime, onnxc):
        taken = taker.OrtValue.from_dlpack(value)
        assert (taken.element_type(), taken.data_ptr()) == (number, array.ctypes.data)


def test_bytes_for_a_4_bit_type_are_packed(module):
    model = parse("widen (int4[4] x) => (float[4] y) { y = Cast<to = 1>(x) }", opset=21)
    bits = np.uint8([0x21, 0xF3, 0, 0])
    value = module.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, onnx.TensorProto.INT4)
    for engine in (module, onnxc):
        [y] = session_of(engine, model).run_with_ort_values(None, {"x": value})
        assert y.numpy().tolist() == [1, 2, 3, -1]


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
    assert not backend.supports_device("TPU")
