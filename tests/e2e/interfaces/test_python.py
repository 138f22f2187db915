"""onnxc.compile, onnxc.load, and the values that pass through a program."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper

import onnxc
from harness.native import BUILD
from harness.oracle import make_model, node_model
from harness.small_models import (
    by_onnx_runtime,
    dense,
    endless,
    identity,
    parse,
    random,
    save,
    sum_and_difference,
    with_default,
    with_external_data,
)
from onnxc import errors

X = random(5, 37)


def assert_is_dense(actual, x=X):
    np.testing.assert_allclose(actual, by_onnx_runtime(dense(), features=x)[0], 1e-4, 1e-5)


@pytest.fixture(scope="module")
def program():
    return onnxc.compile(dense())


@pytest.mark.parametrize("form", [str, lambda path: path, onnx.load, bytes, bytearray, memoryview])
def test_a_model_comes_in_any_form(form, tmp_path):
    path = save(dense(), tmp_path / "a model é.onnx")
    is_binary = form in (bytes, bytearray, memoryview)
    assert_is_dense(onnxc.compile(form(path.read_bytes() if is_binary else path))(X))


def test_external_data_is_found_beside_the_model(tmp_path):
    model, data = with_external_data(dense(), "weights.bin")
    (tmp_path / "weights.bin").write_bytes(data)
    path = save(model, tmp_path / "model.onnx")
    assert_is_dense(onnxc.compile(path)(X))
    with pytest.raises(onnxc.Error, match="external data"):
        onnxc.compile_to_file(path, tmp_path / "weights.bin")
    assert (tmp_path / "weights.bin").read_bytes() == data


def test_a_saved_program_is_what_the_compiler_writes(program, tmp_path):
    program.save(tmp_path / "saved.oxc")
    onnxc.compile_to_file(dense(), tmp_path / "compiled.oxc")
    assert (tmp_path / "saved.oxc").read_bytes() == (tmp_path / "compiled.oxc").read_bytes()
    loaded = onnxc.load(tmp_path / "saved.oxc", threads=1)
    assert_is_dense(loaded(features=X))
    assert loaded.inputs == program.inputs
    assert (loaded.inputs[0].name, loaded.inputs[0].shape) == ("features", ["batch", 37])


def test_a_file_that_is_named_as_a_model_is_never_a_program(program, tmp_path):
    program.save(tmp_path / "a.oxc")
    disguised = (tmp_path / "a.oxc").rename(tmp_path / "a.onnx")
    for read in (onnxc.load, onnxc.compile, onnxc.InferenceSession, program.save):
        with pytest.raises(onnxc.Error):
            read(disguised)


def test_inputs_come_by_position_or_by_name():
    program = onnxc.compile(sum_and_difference())
    a, b = random(2, 2), random(2, 2, seed=1)
    for total, difference in (program(a, b), program(a, right=b), program(right=b, left=a)):
        np.testing.assert_array_equal([total, difference], [a + b, a - b])
    assert list(program.run({"left": a, "right": b}, ["difference"])) == ["difference"]
    with pytest.raises(ValueError, match="'left' is given by position and by name"):
        program(a, left=b)
    with pytest.raises(ValueError, match="takes 2 inputs, not 3"):
        program(a, b, b)


def test_options():
    assert onnxc.compile(dense(), dims={"batch": 5}).outputs[0].shape == [5, 19]
    assert onnxc.compile(dense(), shapes={"features": (7, None)}).inputs[0].shape == [7, 37]
    assert_is_dense(onnxc.compile(dense(), optimize=False, cache=False, threads=3)(X))
    kept = onnxc.compile(with_default(), keep_inputs=["offset"])
    assert kept([1, 2, 3]).tolist() == [11, 22, 33]
    assert kept([1, 2, 3], [1, 1, 1]).tolist() == [2, 3, 4]
    feed = {"offset": [2, 2, 2]}  # Any iterable of names will do.
    assert onnxc.compile(with_default(), keep_inputs=feed)([1, 2, 3], **feed).tolist() == [3, 4, 5]
    with pytest.raises(ValueError, match="keep_input=offset"):
        onnxc.compile(with_default())([1, 2, 3], offset=[1, 1, 1])


@pytest.mark.parametrize("optimize", [False, True])
def test_an_initializer_of_strings_may_be_kept(optimize):
    graph = "join (string[2] x, string[2] end) => (string[2] y) { y = StringConcat(x, end) }"
    model = parse(graph, opset=20, end=np.array(["!", "é"], object))
    program = onnxc.compile(model, keep_inputs=["end"], optimize=optimize)
    x = np.array(["a", "b"], object)
    assert program(x).tolist() == ["a!", "bé"]
    assert program(x, x).tolist() == ["aa", "bb"]


@pytest.mark.parametrize(
    ("options", "saying"),
    [
        ({"thread": 2}, "no option 'thread'"),
        ({"threads": -1}, "'threads' cannot be '-1'"),
        ({"target": "z80"}, "avx2"),
        ({"timeout": float("nan")}, "'timeout' cannot be"),
        ({"dims": {"rows": 2}}, "no input dimension named 'rows'"),
    ],
)
def test_a_wrong_option_is_named(options, saying):
    with pytest.raises(errors.InvalidArgument, match=saying):
        onnxc.compile(dense(), **options)


ALL_TYPES = [n for n in onnx.TensorProto.DataType.values() if n != onnx.TensorProto.UNDEFINED]


@pytest.mark.parametrize("number", ALL_TYPES, ids=onnx.TensorProto.DataType.Name)
def test_every_element_type_passes_both_ways(number):
    dtype = helper.tensor_dtype_to_np_dtype(number)
    values = np.array([[1, 0, 1], [1, 1, 0], [0, 0, 1]]) + (dtype == ml_dtypes.float8_e8m0fnu)
    x = values.astype(str).astype(object) if dtype.kind == "O" else values.astype(dtype)
    model, _ = node_model("Transpose", [x], opset=28)
    y = onnxc.compile(model)(x)
    assert y.dtype == dtype
    assert y.tolist() == x.T.tolist()


def test_packed_integers_keep_their_signs():
    x = np.arange(-8, 7).astype(ml_dtypes.int4)
    model, _ = node_model("Cast", [x], to=onnx.TensorProto.FLOAT)
    assert onnxc.compile(model)(x).tolist() == list(range(-8, 7))


def test_strings_lose_nothing():
    program = onnxc.compile(identity("string"))
    texts = ["", "é😀", "a\0b", "\udcff"]
    assert program(texts).tolist() == texts
    assert program(np.array(["ab", "c"])).tolist() == program([b"ab", b"c"]).tolist() == ["ab", "c"]


def unaligned(array):
    room = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    room[...] = array
    return room


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1].copy()[::-1],
        lambda x: x.astype(">f4"),
        lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(x.shape),
        unaligned,
        np.ndarray.tolist,
        memoryview,
        OnlyDlpack,
        lambda x: OnlyDlpack(np.asfortranarray(x)),
        onnxc.OrtValue.ortvalue_from_numpy,
    ],
)
def test_an_input_comes_in_any_form(program, form):
    assert_is_dense(program(form(X)))


def test_scalars_and_empty_tensors(program):
    scalar = onnxc.compile(identity("int64", ""))
    for given in (7, np.int64(7), np.array(7)):
        assert (scalar(given).shape, scalar(given)) == ((), 7)
    assert program(X[:0]).shape == (0, 19)


@pytest.mark.parametrize("form", ["array", "OnlyDlpack(array)"])
@pytest.mark.usefixtures("unguarded")
def test_a_dense_input_is_not_copied(form, tmp_path):
    model = parse("""first (float[n] x) => (float y) {
        zero = Constant<value = int64 {0}>()  y = Gather(x, zero) }""")
    program = onnxc.compile(model)
    # A copy would need a terabyte.
    with (tmp_path / "sparse").open("wb") as file:
        file.write(np.float32(3).tobytes())
        file.truncate(1 << 40)
    array = np.asarray(np.memmap(tmp_path / "sparse", np.float32))
    assert program(array if form == "array" else OnlyDlpack(array)) == 3


def test_each_output_has_memory_of_its_own():
    graph = """many (float[n] x) => (float[n] same, float[n] a, float[n] b, float[50000] fixed) {
        same = Identity(x)  a = Neg(x)  b = Identity(a)  fixed = Identity(w) }"""
    program = onnxc.compile(parse(graph, w=np.ones(50000, np.float32)))
    for x in (random(3), random(100000)):
        arrays = [x, *program(x), *program(x)]
        for index, array in enumerate(arrays):
            assert not any(np.shares_memory(array, other) for other in arrays[:index])
            array[...] = 0
        assert program(x)[3].min() == 1


def test_containers():
    items = [random(2), random(3)]
    model, _ = node_model("SequenceInsert", [items, random(4)])
    assert [len(item) for item in onnxc.compile(model)(items, random(4))] == [2, 3, 4]

    zipped, _ = node_model(
        "ZipMap", [np.float32([[0.5, 2]])], domain="ai.onnx.ml", classlabels_strings=["a", "b"]
    )
    assert onnxc.compile(zipped)([[0.5, 2]]) == [{"a": 0.5, "b": 2}]

    feed = {"b": np.float32(3)}
    model, _ = node_model(
        "DictVectorizer", [feed], domain="ai.onnx.ml", string_vocabulary=["a", "b"]
    )
    assert onnxc.compile(model)({"b": 3.0}).tolist() == [[0, 3]]

    has = onnxc.compile(parse("has (optional(float[2]) x) => (bool y) {y = OptionalHasElement(x)}"))
    assert [has(), has(None), has([1, 2])] == [False, False, True]


@pytest.mark.parametrize(
    ("inputs", "saying"),
    [
        ({}, ["'features' is missing", "f32[batch,37]"]),
        ({"features": None}, ["'features' is missing"]),
        ({"feature": X}, ["no input named 'feature'", "'features'"]),
        ({"features": X.astype(np.float64)}, ["'features'", "f64[5,37]", "f32[batch,37]"]),
        ({"features": X[0]}, ["'features'", "rank is 1, not 2"]),
        ({"features": X[:, :30]}, ["'features'", "dimension 1 is 30, not 37"]),
        ({"features": [[1.0], [2.0, 3.0]]}, ["'features'", "inhomogeneous", "f32[batch,37]"]),
        ({"features": object()}, ["'features'", "of type object", "f32[batch,37]"]),
        ({"features": [["a"] * 37]}, ["'features'", "string[1,37]"]),
        ({"features": X.astype("m8[s]")}, ["'features'", "timedelta64"]),
    ],
)
def test_a_wrong_input_is_named_and_does_no_harm(program, inputs, saying):
    with pytest.raises(errors.InvalidArgument) as raised:
        program.run(inputs)
    assert [text for text in saying if text not in str(raised.value)] == []
    assert (raised.value.kind, raised.value.diagnostic.stage) == ("bad-input", "run")
    assert_is_dense(program(X))


@pytest.mark.parametrize("values", [[1.5], [300], [-1]])
def test_a_list_is_not_cut_to_fit(values):
    with pytest.raises(errors.InvalidArgument, match="input 'x'"):
        onnxc.compile(identity("uint8"))(values)


def test_an_exception_carries_every_diagnostic():
    nodes = [helper.make_node(op, ["x"], [op], f"the {op}") for op in ("Frob", "Nicate")]
    with pytest.raises(errors.Unsupported) as raised:
        onnxc.compile(make_model(nodes, {"x": X}, ["Frob", "Nicate"]))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert [(d.kind, d.node, d.op_type, d.opset) for d in copy.diagnostics] == [
        ("unsupported-operator", "the Frob", "Frob", 23),
        ("unsupported-operator", "the Nicate", "Nicate", 23),
    ]


def test_native_code_in_a_model_is_refused():
    model, _ = node_model("EPContext", [X], domain="com.microsoft", ep_cache_context="\x7fELF")
    with pytest.raises(errors.Unsupported, match="native code"):
        onnxc.compile(model)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_time_limit_stops_an_endless_loop(optimize, tmp_path):
    onnxc.compile_to_file(endless(), tmp_path / "endless.oxc", optimize=optimize)
    with pytest.raises(errors.Cancelled, match="time limit") as raised:
        onnxc.load(tmp_path / "endless.oxc", timeout=0.05)(random(4))
    assert (raised.value.kind, raised.value.diagnostic.stage) == ("timed-out", "run")


def test_a_time_limit_stops_a_compile():
    nodes = [helper.make_node("Sin", [f"v{i}"], [f"v{i + 1}"]) for i in range(20000)]
    with pytest.raises(errors.Cancelled, match="time limit"):
        onnxc.compile(make_model(nodes, {"v0": X}, ["v20000"]), timeout=0.001, cache=False)


def python(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    command = [sys.executable, "-c", "import sys, onnxc, numpy as np\n" + code, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=environment, text=True, **pipes)


ONE_LONG_KERNEL = """long (float[n, 1024] x) => (float[n] y) {
    other = Transpose(x)  product = MatMul(x, other)
    y = ReduceMax<axes = [1], keepdims = 0>(product) }"""


@pytest.mark.parametrize(
    ("model", "shape"),
    [(endless(), 4), (parse(ONE_LONG_KERNEL), (30000, 1024))],
    ids=["loop", "kernel"],
)
def test_ctrl_c_stops_a_run(model, shape, tmp_path):
    code = f"""
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
program, x = onnxc.compile(sys.argv[1], threads=1), np.ones({shape}, np.float32)
threading.Timer(0.3, print, ["running"], {{"flush": True}}).start()  # Needs the GIL.
try: program(x)
except KeyboardInterrupt: print("stopped")
"""
    with python(code, save(model, tmp_path / "model.onnx")) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=15)[0] == "stopped\n"
        finally:
            child.kill()


def test_python_may_end_while_a_daemon_thread_runs(tmp_path):
    code = """
import threading, time
program, x = onnxc.compile(sys.argv[1]), np.ones((200, 37), np.float32)
def work():
    while True: program(x)
for _ in range(4): threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    with python(code, save(dense(), tmp_path / "model.onnx")) as child:
        assert (child.communicate(timeout=60)[0], child.returncode) == ("", 0)


def test_no_signal_handler_is_installed(tmp_path):
    code = """
import signal
def caught(): return int(open("/proc/self/status").read().split("SigCgt:")[1].split()[0], 16)
usable = sum(1 << (number - 1) for number in signal.valid_signals())
before = caught()
onnxc.compile(sys.argv[1], cache=False)(np.ones((999, 37), np.float32)).sum()
print((caught() ^ before) & usable)
"""
    with python(code, save(dense(), tmp_path / "model.onnx")) as child:
        assert child.communicate(timeout=60)[0] == "0\n"


def test_threads_share_a_program(program):
    batches = [random(rows, 37) for rows in range(1, 400, 7)]
    with ThreadPoolExecutor(8) as pool:
        for x, y in zip(batches * 5, pool.map(program, batches * 5), strict=True):
            np.testing.assert_array_equal(y, program(x))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_and_compiles():
    program, x = onnxc.compile(dense(), threads=2), random(4000, 37)
    expected, stop = program(x), threading.Event()

    def keep_running():
        while not stop.is_set():
            program(x)

    busy = threading.Thread(target=keep_running)
    busy.start()
    try:
        if (child := os.fork()) == 0:
            signal.alarm(60)
            try:
                fresh = onnxc.compile(dense(), cache=False)
                os._exit(
                    0 if (program(x) == expected).all() and (fresh(x) == expected).all() else 1
                )
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        busy.join()
