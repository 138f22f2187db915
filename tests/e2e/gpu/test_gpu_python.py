"""onnxc's own Python interface, its backend and its provider, on a GPU."""

import ctypes
import gc
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import onnxc
from gpu_models import CPU, CUDA, FEED, A, B, Driver, lookup, partly_on_the_host
from harness.small_models import identity, parse, sum_and_difference, with_default
from onnxc import DeviceArray

pytestmark = pytest.mark.on_double(cards=2)
assert_equal = np.testing.assert_array_equal


class Foreign:
    """Another library's tensor. It notes the streams that it is asked to serve."""

    def __init__(self, array, has_versions=True):
        self.array, self.has_versions, self.streams = array, has_versions, []
        self.__dlpack_device__ = array.__dlpack_device__

    def __dlpack__(self, stream=None, **more):
        if more and not self.has_versions:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream, **more)


def tensor_in(capsule):
    """The address of its DLTensor."""
    get = ctypes.pythonapi.PyCapsule_GetPointer
    get.argtypes, get.restype = [ctypes.py_object, ctypes.c_char_p], ctypes.c_void_p
    return get(capsule, b"dltensor")


@pytest.mark.parametrize("device", ["cuda", "cuda://1", "cuda:1"])
def test_numpy_in_gives_numpy_out(device):
    driver, program = Driver(), onnxc.compile(sum_and_difference(), device=device)
    launches = driver.count("launches")
    total, difference = program(A, B)
    assert isinstance(total, np.ndarray)
    assert_equal([total, difference], [A + B, A - B])
    assert driver.count("launches") > launches
    assert program.device == ("cuda://0" if device == "cuda" else "cuda://1")


def test_a_saved_program_chooses_its_card_when_it_is_loaded(tmp_path):
    onnxc.compile_to_file(sum_and_difference(), tmp_path / "any.oxc", device="cuda")
    onnxc.compile(sum_and_difference(), target="cuda").save(tmp_path / "this.oxc")
    for name in ("any.oxc", "this.oxc"):
        program = onnxc.load(tmp_path / name, device="cuda://1")
        assert (program.device, onnxc.load(tmp_path / name).device) == ("cuda://1", "cuda://0")
        assert_equal(program(A, B)[0], A + B)


@pytest.mark.parametrize("has_versions", [False, True])
def test_tensors_stay_on_the_gpu(has_versions):
    driver, program = Driver(), onnxc.compile(sum_and_difference(), device="cuda")
    left, right = Foreign(DeviceArray.from_numpy(A), has_versions), DeviceArray.from_numpy(B)
    program(left, right)
    copied = driver.count("bytes.host_to_device")
    total, _ = program(left, right)
    twice, _ = program(total, total)
    assert driver.count("bytes.host_to_device") == copied
    assert left.streams == [1, 1]
    assert (twice.shape, twice.dtype, twice.__dlpack_device__()) == ((2, 2), np.float32, (2, 0))
    del program
    assert_equal([total.numpy(), np.asarray(twice)], [A + B, 2 * (A + B)])


def test_the_caller_chooses_where_outputs_go():
    program = onnxc.compile(partly_on_the_host(), device="cuda")
    x = np.float32([3, 1, 3])
    assert program.run({"x": x}, keep_on_device=True)["y"].numpy().tolist() == [3, 1]
    y = program.run({"x": DeviceArray.from_numpy(x)}, keep_on_device=False)["y"]
    assert y.tolist() == [3, 1]


def test_a_run_follows_the_callers_stream():
    driver, program = Driver(), onnxc.compile(sum_and_difference(), device="cuda")
    stream, source = driver.new_stream(), DeviceArray.from_numpy(A)
    left, right = Foreign(DeviceArray.zeros((2, 2), np.float32)), DeviceArray.from_numpy(B)
    driver.copy_later(left.array, source, stream)
    total = program.run({"left": left, "right": right}, stream=stream)["sum"]
    assert left.streams == [stream]

    other, copy = driver.new_stream(), DeviceArray.zeros((2, 2), np.float32)
    driver.copy_later(copy, DeviceArray.from_dlpack(total, other), other)
    onnxc._core.wait_for_gpu(0, other)
    assert_equal(copy.numpy(), A + B)


def test_an_output_that_is_not_asked_for_is_not_fetched():
    driver, program = Driver(), onnxc.compile(sum_and_difference(), device="cuda")
    fetched = driver.count("bytes.device_to_host")
    assert_equal(program.run(FEED, ["sum"], keep_on_device=0)["sum"], A + B)
    assert driver.count("bytes.device_to_host") - fetched == A.nbytes


@pytest.mark.parametrize("use", ["numpy", "run", "dlpack"])
def test_a_shared_tensor_is_whole_on_other_streams_than_its_maker_was_told_of(use):
    driver, program = Driver(), onnxc.compile(sum_and_difference(), device="cuda")
    source, memory = DeviceArray.from_numpy(A), DeviceArray.zeros((2, 2), np.float32)
    stream = driver.new_stream()
    driver.copy_later(memory, source, stream)
    shared = DeviceArray.from_dlpack(Foreign(memory), stream)
    if use == "run":
        shared = program(shared, np.zeros_like(A))[0]
    elif use == "dlpack":
        shared = DeviceArray.from_dlpack(shared)
    assert_equal(shared.numpy(), A)


def test_managed_memory_is_read_once_the_card_has_written_it():
    class Managed:
        def __dlpack_device__(self):
            return 13, 0

        def __dlpack__(self, **_):
            capsule = array.__dlpack__()
            ctypes.c_int32.from_address(tensor_in(capsule) + 8).value = 13
            return capsule

    driver, program = Driver(), onnxc.compile(sum_and_difference(), device="cuda")
    source, pinned, size = DeviceArray.from_numpy(A), ctypes.c_void_p(), ctypes.c_size_t(A.nbytes)
    driver.call("cuMemAllocHost_v2", ctypes.byref(pinned), size)
    array = np.ctypeslib.as_array(ctypes.cast(pinned, ctypes.POINTER(ctypes.c_float)), A.shape)
    stream = ctypes.c_void_p(driver.new_stream())
    driver.call("cuMemcpyDtoHAsync_v2", pinned, ctypes.c_uint64(source.data_ptr()), size, stream)
    assert_equal(program(Managed(), B)[0], A + B)


@pytest.mark.parametrize("dtype", [np.bool_, np.int64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 1, 3)])
def test_dlpack_shares_and_copies(dtype, shape):
    array = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
    own = DeviceArray.from_numpy(array, 1)
    shared, copied = (
        DeviceArray.from_dlpack(own),
        DeviceArray.from_dlpack(own.__dlpack__(copy=True)),
    )
    assert shared.data_ptr() == own.data_ptr()
    assert copied.data_ptr() != own.data_ptr() or array.size == 0
    del own
    gc.collect()
    for each in (shared, copied):
        assert (each.device_id, each.dtype, each.shape) == (1, array.dtype, shape)
        assert_equal(each.numpy(), array)


def test_dlpack_gives_the_host_a_copy_and_refuses_the_ambiguous_stream():
    array = DeviceArray.from_numpy(A)
    assert_equal(np.from_dlpack(array, device="cpu"), A)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(ValueError, match="no CUDA stream 0"):
        array.__dlpack__(stream=0)


def test_a_strided_tensor_is_refused():
    class Transposed(Foreign):
        def __dlpack__(self, **options):
            capsule = self.array.__dlpack__()
            strides = ctypes.POINTER(ctypes.c_int64).from_address(tensor_in(capsule) + 32)
            strides[0], strides[1] = 1, 2
            return capsule

    program = onnxc.compile(sum_and_difference(), device="cuda")
    with pytest.raises(onnxc.errors.InvalidArgument, match=r"(?s)'left'.*contiguous"):
        program(Transposed(DeviceArray.from_numpy(A)), B)


def test_a_tensor_on_another_device_is_refused():
    there = DeviceArray.from_numpy(A, 1)
    for device in ("cpu", "cuda://0"):
        program = onnxc.compile(sum_and_difference(), device=device)
        with pytest.raises(onnxc.errors.InvalidArgument, match=r"(?s)'left'.*(GPU|cuda://)"):
            program(there, B)
        assert_equal(program(A, B)[0], A + B)
    graph = "g (seq(float[2, 2]) x) => (int64 y) { y = SequenceLength(x) }"
    with pytest.raises(onnxc.errors.InvalidArgument, match="it is on a GPU"):
        onnxc.compile(parse(graph), device="cuda://1")([there])
    for options in ({"keep_on_device": True}, {"stream": 1}):
        with pytest.raises(onnxc.errors.InvalidArgument, match="GPU"):
            onnxc.compile(sum_and_difference()).run(FEED, **options)


def test_strings_come_to_the_host():
    program = onnxc.compile(identity("string"), device="cuda")
    assert program.run({"x": ["a"]}, keep_on_device=True)["y"].tolist() == ["a"]
    with pytest.raises(onnxc.Error, match="no strings"):
        DeviceArray.from_numpy(np.array(["a"]))


def test_a_program_outlives_a_bad_index():
    program = onnxc.compile(lookup(), device="cuda")
    with pytest.raises(onnxc.Error) as failure:
        program([0, 3])
    assert (failure.value.kind, failure.value.diagnostic.node) == ("index-out-of-range", "look")
    assert program([2, -3]).tolist() == [30, 10]


@pytest.mark.parametrize(("index", "kind"), [(9, "index-out-of-range"), (0, "shape-mismatch")])
def test_the_first_of_two_faults_is_reported(index, kind):
    model = parse("""g (float[n] x, int64[k] at, int64[1] shape) => (float[m] y) {
        picked = Gather(x, at)  flipped = Neg(picked)  y = Reshape(flipped, shape) }""")
    program = onnxc.compile(model, device="cuda")
    with pytest.raises(onnxc.Error) as failure:
        program([1, 2], [index], [4])
    assert failure.value.kind == kind
    assert program([1, 2], [1], [1]).tolist() == [-2]


def test_a_forked_child_is_told_what_to_do():
    program = onnxc.compile(sum_and_difference(), device="cuda")
    program(A, B)
    if (child := os.fork()) == 0:
        try:
            program(A, B)
        except onnxc.Error as error:
            os._exit(0 if "fork" in str(error) and error.diagnostic.advice else 2)
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert_equal(program(A, B)[0], A + B)


def test_the_backend_has_cuda():
    from onnxc import backend

    assert [backend.supports_device(name) for name in ("CUDA", "CUDA:1", "CUDA:2")] == [1, 1, 0]
    prepared = backend.prepare(with_default(), "CUDA:1")
    assert prepared.session.get_provider_options()[CUDA]["device_id"] == "1"
    assert prepared.run([np.float32([1, 2, 3])])[0].tolist() == [11, 22, 33]


def test_the_provider_runs_its_subgraphs_on_the_gpu():
    import onnxc.ort

    driver, model = Driver(), sum_and_difference().SerializeToString()
    session = onnxc.ort.session(model, device="cuda")
    launches = driver.count("launches")
    assert_equal(session.run(None, FEED), [A + B, A - B])
    assert driver.count("launches") > launches
    with pytest.raises(Exception, match="unsupported-gpu"):
        onnxc.ort.session(model, device="cuda://2")


@pytest.mark.on_double(fresh=True)
def test_the_cpu_never_opens_the_driver():
    onnxc.compile(sum_and_difference())(A, B)
    session = onnxc.InferenceSession(sum_and_difference(), providers=[CPU, CUDA])
    binding = session.io_binding()
    for name, array in FEED.items():
        binding.bind_ortvalue_input(name, onnxc.OrtValue.from_dlpack(array))
    binding.bind_output("sum")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert session.get_providers() == [CPU]
    assert "libcuda" not in Path("/proc/self/maps").read_text()
    assert onnxc.get_device() == "GPU"
    assert "libcuda" in Path("/proc/self/maps").read_text()
