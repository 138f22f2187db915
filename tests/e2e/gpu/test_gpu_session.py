"""ONNX Runtime's interface, with CUDAExecutionProvider."""

import ctypes

import numpy as np
import onnxruntime
import pytest

import onnxc
from gpu_models import CPU, CUDA, FEED, A, B, Driver
from harness.oracle import node_model
from harness.small_models import parse, random, save, sum_and_difference, with_default
from onnxc import DeviceArray, InferenceSession, OrtValue

pytestmark = pytest.mark.on_double(cards=2)
assert_equal = np.testing.assert_array_equal
ONNXC = "OnnxcExecutionProvider"
PAIR = sum_and_difference().SerializeToString()


def on_gpu(array, gpu=0):
    return OrtValue.ortvalue_from_numpy(array, "cuda", gpu)


def test_each_way_to_list_the_provider_selects_the_gpu():
    assert (onnxc.get_device(), onnxc.get_available_providers()) == ("GPU", [CUDA, CPU])
    options = onnxc.SessionOptions()
    options.add_provider(CUDA, {"device_id": "1"})
    for session, gpu in [
        (InferenceSession(PAIR, providers=[CUDA]), "0"),
        (InferenceSession(PAIR, providers=[(CUDA, {"device_id": 1}), CPU]), "1"),
        (InferenceSession(PAIR, None, [CUDA, CPU], [{"device_id": "1"}, {}]), "1"),
        (InferenceSession(PAIR, options), "1"),
    ]:
        assert session.get_providers() == [CUDA, CPU]
        assert session.get_provider_options()[CUDA]["device_id"] == gpu
        assert_equal(session.run(None, FEED), [A + B, A - B])
    assert InferenceSession(PAIR).get_providers() == [CPU]


def test_an_option_is_followed_or_harmless_or_refused():
    graph = "g (float[32, 64] x) => (float[32, 64] y) { y = MatMul(x, w) }"
    model, x = parse(graph, w=np.eye(64, dtype=np.float32)), np.full((32, 64), 1 + 2**-13, "f")

    def product(**options):
        return InferenceSession(model, providers=[(CUDA, options)]).run(None, {"x": x})[0]

    assert_equal(product(), x)
    assert_equal(product(use_tf32=0, gpu_mem_limit=2**30, cudnn_conv_algo_search="DEFAULT"), x)
    assert_equal(product(use_tf32=True), np.ones_like(x))  # TF32 has 10 bits after the point.
    for name, value in [("device_id", -1), ("use_tf32", "maybe"), ("devise_id", 0)]:
        with pytest.raises(onnxc.errors.InvalidArgument, match=name):
            product(**{name: value})


def assert_falls_back_only_if_asked(kind):
    with pytest.warns(UserWarning, match=f"(?s){CUDA} cannot be used.*{kind}") as caught:
        session = InferenceSession(PAIR, providers=[CUDA, CPU])
    assert [each.filename for each in caught] == [__file__]
    assert session.get_providers() == [CPU]
    assert_equal(session.run(None, FEED), [A + B, A - B])
    with pytest.raises(onnxc.Error, match=kind):
        InferenceSession(PAIR, providers=[CUDA])


@pytest.mark.on_double(capability=75)
def test_a_card_that_is_too_old_is_passed_over():
    assert (onnxc.get_device(), onnxc.get_available_providers()) == ("CPU", [CPU])
    assert_falls_back_only_if_asked("unsupported-gpu")


@pytest.mark.on_double(memory=1024)
def test_a_card_that_is_too_small_is_passed_over():
    assert_falls_back_only_if_asked("out-of-memory")


def test_the_next_provider_may_be_another_card_or_suit_the_program(tmp_path):
    with pytest.warns(UserWarning, match="cannot be used"):
        session = InferenceSession(PAIR, providers=[(CUDA, {"device_id": 2}), CUDA])
    assert session.get_provider_options()[CUDA]["device_id"] == "0"
    onnxc.compile_to_file(PAIR, tmp_path / "cpu.oxc")
    with pytest.warns(UserWarning, match="compiled for the CPU"):
        assert InferenceSession(tmp_path / "cpu.oxc", None, [CUDA, CPU]).get_providers() == [CPU]
    onnxc.compile_to_file(PAIR, tmp_path / "gpu.oxc", target="cuda")
    assert InferenceSession(tmp_path / "gpu.oxc").get_providers() == [CUDA, CPU]
    with pytest.raises(onnxc.errors.InvalidArgument, match="the device is the CPU"):
        InferenceSession(tmp_path / "gpu.oxc", providers=[CPU])


def test_the_gpus_failure_is_told_though_the_next_provider_fails_too():
    providers = [(CUDA, {"device_id": 2}), CPU, (ONNXC, {"precision": "f16"})]
    with (
        pytest.warns(UserWarning, match="no GPU number 2"),
        pytest.raises(onnxc.Error, match="only a GPU has"),
    ):
        InferenceSession(PAIR, providers=providers)


def test_an_option_cannot_take_the_session_from_cudas_provider():
    with pytest.raises(onnxc.errors.InvalidArgument, match="both choose the device"):
        InferenceSession(PAIR, providers=[CUDA, (ONNXC, {"device": "cpu"})])


def test_a_binding_follows_its_session_to_a_stream():
    driver, session = Driver(), InferenceSession(PAIR)
    binding, stream = session.io_binding(), driver.new_stream()
    session.set_providers([(CUDA, {"user_compute_stream": stream})])
    for name, array in FEED.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("sum", "cuda")
    session.run_with_iobinding(binding)
    driver.call("cuStreamQuery", ctypes.c_void_p(stream))  # It fails while work is left.
    assert_equal(binding.copy_outputs_to_cpu(), [A + B])


def test_set_providers_moves_a_session_and_its_variants(tmp_path):
    driver, x = Driver(), np.float32([1, 2, 3])
    session = InferenceSession(save(with_default(), tmp_path / "model.onnx"))
    for providers in ([CUDA, CPU], [CPU]):
        session.set_providers(providers)
        launches = driver.count("launches")
        assert session.get_providers() == providers
        assert_equal(session.run(None, {"x": x, "offset": x}), [2 * x])
        assert (driver.count("launches") > launches) == (CUDA in providers)


def test_an_ortvalue_lives_on_the_gpu():
    value = on_gpu(A.T, 1)
    assert (value.device_name(), value.shape(), value.is_tensor()) == ("cuda", [2, 2], True)
    assert (value.data_type(), value.tensor_size_in_bytes()) == ("tensor(float)", 16)
    assert_equal(value.numpy(), A.T)
    address = value.data_ptr()
    for source in (B, on_gpu(A), OrtValue.ortvalue_from_numpy(A + B)):
        value.update_inplace(source)
        assert_equal(value.numpy(), np.asarray(source))
    for shared in (value, value.__dlpack__(), value.__dlpack__(max_version=(1, 0))):
        assert OrtValue.from_dlpack(shared).data_ptr() == address
    with pytest.raises(ValueError, match="cannot update"):
        value.update_inplace(A[0])
    zeros = OrtValue.ortvalue_from_shape_and_type([3], np.int64, "cuda", 0)
    assert (zeros.device_name(), zeros.numpy().tolist()) == ("cuda", [0, 0, 0])
    session = InferenceSession(PAIR, providers=[(CUDA, {"device_id": 1})])
    assert_equal(session.run(["sum"], {"left": value, "right": B}), [A + B + B])


def test_bound_memory_stays_on_the_gpu():
    driver, session = Driver(), InferenceSession(PAIR, providers=[CUDA])
    left, right, total, binding = on_gpu(A), on_gpu(B), on_gpu(0 * A), session.io_binding()
    binding.bind_input("left", "cuda", 0, np.float32, [2, 2], left.data_ptr())
    binding.bind_ortvalue_input("right", right)
    binding.bind_output("sum", "cuda", 0, np.float32, [2, 2], total.data_ptr())
    binding.bind_output("difference", "cuda")
    session.run_with_iobinding(binding)
    difference = binding.get_outputs()[1]
    assert [each.device_name() for each in binding.get_outputs()] == ["cuda", "cuda"]
    assert_equal(binding.copy_outputs_to_cpu(), [A + B, A - B])

    left.update_inplace(2 * A)
    copied = driver.count("bytes.host_to_device")
    session.run_with_iobinding(binding)
    assert driver.count("bytes.host_to_device") == copied
    assert_equal([total.numpy(), difference.numpy()], [2 * A + B, 2 * A - B])

    binding.bind_output("difference")
    session.run_with_iobinding(binding)
    assert [each.device_name() for each in binding.get_outputs()] == ["cuda", "cpu"]


def test_wrong_bindings_are_named():
    binding = InferenceSession(PAIR, providers=[CUDA]).io_binding()
    on_cpu = InferenceSession(PAIR).io_binding()
    for bind, saying in [
        (lambda: binding.bind_input("left", "cuda", 0, "f", [2, 2], A.ctypes.data), "is not cuda"),
        (lambda: binding.bind_input("left", "cuda", 0, "f", [2, 2], 0), "'left' is a null"),
        (lambda: binding.bind_output("sum", "cuda", 1), "the session runs on cuda://0"),
        (lambda: binding.bind_ortvalue_output("sum", on_gpu(A, 1)), "is bound to cuda://1"),
        (lambda: on_cpu.bind_ortvalue_output("sum", on_gpu(A)), "the session runs on the CPU"),
    ]:
        with pytest.raises(ValueError, match=saying):
            bind()


@pytest.mark.parametrize("returns_early", [False, True])
def test_runs_are_on_the_users_stream(returns_early):
    driver, options = Driver(), onnxc.RunOptions()
    options.add_run_config_entry("disable_synchronize_execution_providers", str(int(returns_early)))
    stream = driver.new_stream()
    session = InferenceSession(PAIR, providers=[(CUDA, {"user_compute_stream": str(stream)})])
    assert session.get_provider_options()[CUDA]["has_user_compute_stream"] == "1"
    source, left, right, total = map(DeviceArray.from_numpy, (A, 0 * A, B, 0 * A))
    binding = session.io_binding()
    binding.bind_ortvalue_input("left", OrtValue(left))
    binding.bind_ortvalue_input("right", OrtValue(right))
    binding.bind_ortvalue_output("sum", OrtValue(total))
    driver.copy_later(left, source, stream)
    session.run_with_iobinding(binding, options)
    if returns_early:
        binding.synchronize_outputs()
    driver.call("cuStreamQuery", ctypes.c_void_p(stream))  # It fails while work is left.
    assert_equal(total.numpy(), A + B)


def test_synchronize_inputs_waits_for_any_stream():
    driver, session = Driver(), InferenceSession(PAIR, providers=[CUDA])
    source, left, binding = on_gpu(A), on_gpu(0 * A), session.io_binding()
    binding.bind_ortvalue_input("left", left)
    binding.bind_cpu_input("right", B)
    binding.bind_output("sum")
    driver.copy_later(*map(DeviceArray.from_dlpack, (left, source)), driver.new_stream())
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert_equal(binding.copy_outputs_to_cpu(), [A + B])


def test_a_shared_cache_stays_in_place():
    graph = """g (float[1, room, 4] past, float[1, 1, 4] row, int64[1] at)
        => (float[1, room, 4] present) { present = TensorScatter(past, row, at) }"""
    driver, session = Driver(), InferenceSession(parse(graph, opset=24), providers=[CUDA])
    expected = np.zeros((1, 4096, 4), np.float32)
    cache, binding = on_gpu(expected), session.io_binding()
    binding.bind_ortvalue_input("past", cache)
    binding.bind_ortvalue_output("present", cache)

    def copied():
        ways = ("host_to_device", "device_to_host", "device_to_device")
        return sum(driver.count(f"bytes.{way}") for way in ways)

    before = copied()
    for step in range(3):
        expected[0, step] = step + 1
        binding.bind_cpu_input("row", expected[:, step : step + 1])
        binding.bind_cpu_input("at", np.int64([step]))
        session.run_with_iobinding(binding)
    assert copied() - before < expected.nbytes
    assert_equal(cache.numpy(), expected)


def decode(module, device, providers):
    """Yields each step's attention, and then the caches, whose memory past and present share."""

    def step(length, tokens):
        names = {"x0": 64, "x1": 32, "x2": 32}
        rows = {name: random(1, tokens, n, seed=length + int(name[1])) for name, n in names.items()}
        return rows | {"x5": np.int32([length - 1]), "x6": np.array(length, np.int32)}

    empty, first = np.zeros((1, 2, 8, 16), np.float32), list(step(1, 1).values())
    options = {"domain": "com.microsoft", "outputs": 3, "dynamic": True}
    inputs = [*first[:3], empty, empty, *first[3:]]
    model, _ = node_model("GroupQueryAttention", inputs, **options, num_heads=4, kv_num_heads=2)
    session = module.InferenceSession(model.SerializeToString(), providers=providers)
    caches = [module.OrtValue.ortvalue_from_numpy(empty.copy(), device, 0) for _ in range(2)]
    for length, tokens in [(3, 3), (4, 1), (5, 1)]:
        binding = session.io_binding()
        binding.bind_output("y0")
        for name, array in step(length, tokens).items():
            binding.bind_ortvalue_input(name, module.OrtValue.ortvalue_from_numpy(array))
        for past, present, cache in zip(("x3", "x4"), ("y1", "y2"), caches, strict=True):
            binding.bind_ortvalue_input(past, cache)
            binding.bind_ortvalue_output(present, cache)
        session.run_with_iobinding(binding)
        yield binding.copy_outputs_to_cpu()[0]
    yield from (cache.numpy() for cache in caches)


def test_a_decoder_agrees_with_onnx_runtime():
    expected = decode(onnxruntime, "cpu", [CPU])
    for ours, theirs in zip(decode(onnxc, "cuda", [CUDA]), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)
