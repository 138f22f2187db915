"""IOBinding. Where a test takes `module`, ONNX Runtime must pass it too."""

import numpy as np
import onnxruntime
import pytest

import onnxc
from harness.oracle import node_model
from harness.small_models import parse, random, sum_and_difference

A, B = random(2, 2), random(2, 2, seed=1)


def bound(module, model, inputs, outputs):
    """A session, and a binding to these very arrays."""
    session = module.InferenceSession(model.SerializeToString())
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    for name, array in outputs.items():
        if array is None:
            binding.bind_output(name)
        else:
            binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return session, binding


@pytest.mark.parametrize("module", [onnxruntime, onnxc])
def test_bound_memory_serves_many_runs(module):
    left, difference = A.copy(), np.empty_like(A)
    outputs = {"difference": difference, "sum": None}
    session, binding = bound(module, sum_and_difference(), {"left": left}, outputs)
    binding.bind_ortvalue_input("right", module.OrtValue.ortvalue_from_numpy(B))
    assert binding.get_outputs()[0].data_ptr() == difference.ctypes.data
    for _ in range(2):
        left += 1
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        np.testing.assert_array_equal(difference, left - B)
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [left - B, left + B])
    assert binding.get_outputs()[0].data_ptr() == difference.ctypes.data


def test_outputs_may_take_the_memory_of_any_input():
    model = parse("""swap (float[n, n] a, float[n, n] b) => (float[n, n] p, float[n, n] same) {
        p = MatMul(a, b)  same = Identity(a) }""")
    a, b = random(70, 70), random(70, 70, seed=1)
    expected = [a @ b, a.copy()]
    session, binding = bound(onnxc, model, {"a": a, "b": b}, {"p": a, "same": b})
    session.run_with_iobinding(binding)
    np.testing.assert_allclose([a, b], expected, 1e-4, 1e-4)


@pytest.mark.parametrize("wrong", [np.zeros((2, 3), np.float32), np.zeros((2, 2), np.int32)])
def test_memory_that_does_not_fit_is_left_alone(wrong):
    session, binding = bound(onnxc, sum_and_difference(), {"left": A, "right": B}, {"sum": wrong})
    with pytest.raises(ValueError, match=r"(?s)output 'sum' does not fit.*expected: f32\[2,2\]"):
        session.run_with_iobinding(binding)
    assert not wrong.any()


def test_wrong_bindings_are_named():
    session, binding = bound(onnxc, sum_and_difference(), {}, {})
    read_only = onnxc.OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(16), np.float32))
    for bind, saying in [
        (lambda: binding.bind_input("left", "cpu", 0, np.float32, [2, 2], 0), "'left' is a null"),
        (lambda: binding.bind_output("sum", "cpu", 0, np.float32, [2, 2], 0), "'sum' is a null"),
        (lambda: binding.bind_cpu_input("lift", A), "no input named 'lift'"),
        (lambda: binding.bind_output("sum", "cuda"), "no device 'cuda'"),
        (lambda: binding.bind_ortvalue_output("sum", read_only), "'sum' needs dense, writable"),
        (lambda: session.run_with_iobinding(binding), "no output is bound"),
    ]:
        with pytest.raises(ValueError, match=saying):
            bind()


HEADS, SHARED_HEADS, WIDTH, ROOM = 4, 2, 16, 12


def attention_step(lengths, tokens, seed):
    """The inputs of GroupQueryAttention, but for the caches."""
    rows = len(lengths)
    return {
        "x0": random(rows, tokens, HEADS * WIDTH, seed=seed),
        "x1": random(rows, tokens, SHARED_HEADS * WIDTH, seed=seed),
        "x2": random(rows, tokens, SHARED_HEADS * WIDTH, seed=seed + 100),
        "x5": np.int32(lengths) - 1,
        "x6": np.array(max(lengths), np.int32),
    }


def attention_model():
    step, cache = attention_step([1], 1, 0), np.zeros((1, SHARED_HEADS, ROOM, WIDTH), np.float32)
    inputs = [step["x0"], step["x1"], step["x2"], cache, cache, step["x5"], step["x6"]]
    heads = {"num_heads": HEADS, "kv_num_heads": SHARED_HEADS}
    options = {"domain": "com.microsoft", "outputs": 3, "dynamic": True}
    return node_model("GroupQueryAttention", inputs, **options, **heads)[0]


def decode(module, steps, rows):
    """Yields each step's outputs and the used part of its caches, which start as NaN."""
    keys, values = np.full((2, rows, SHARED_HEADS, ROOM, WIDTH), np.nan, np.float32)
    outputs = {"y0": None, "y1": keys, "y2": values}
    session, binding = bound(module, attention_model(), {"x3": keys, "x4": values}, outputs)
    for seed, (lengths, tokens) in enumerate(steps):
        for name, array in attention_step(lengths, tokens, seed).items():
            binding.bind_ortvalue_input(name, module.OrtValue.ortvalue_from_numpy(array))
        binding.bind_output("y0")
        session.run_with_iobinding(binding)
        for row, length in enumerate(lengths):
            yield binding.copy_outputs_to_cpu()[0][row, :length]
            yield from (keys[row, :, :length].copy(), values[row, :, :length].copy())
    yield keys[:, :, -1]  # Never used, and so never written.


@pytest.mark.parametrize(
    "steps",
    [
        [([4], 4), ([5], 1), ([6], 1), ([9], 3)],
        [([5, 5], 5), ([6, 6], 1), ([7, 3], 1), ([8, 4], 1)],
    ],
    ids=["one row", "rows of different lengths"],
)
def test_past_and_present_share_a_buffer(steps):
    rows = len(steps[0][0])
    for ours, theirs in zip(
        decode(onnxc, steps, rows), decode(onnxruntime, steps, rows), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-5)


def test_a_shared_cache_cannot_overflow():
    with pytest.raises(onnxc.Error, match="room for 12 tokens cannot take 13"):
        list(decode(onnxc, [([13], 1)], 1))


@pytest.mark.usefixtures("unguarded")
def test_a_shared_cache_is_not_copied(tmp_path):
    update, start = random(1, 1, 4), np.int64([5])
    model, _ = node_model("TensorScatter", [update, update, start], opset=24, dynamic=True)
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(1 << 40)  # A copy would need a terabyte.
    cache = np.memmap(tmp_path / "sparse", np.float32).reshape(1, -1, 4)
    session, binding = bound(onnxc, model, {"x0": cache, "x1": update, "x2": start}, {"y0": cache})
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(cache[0, 4:7], [[0] * 4, update[0, 0], [0] * 4])


def test_an_input_that_is_given_twice_is_not_overwritten():
    model = parse(
        """twice (float[4] cache, float[4] again) => (float[4] updated, float[4] sum) {
        updated = ScatterElements(cache, where, what)  sum = Add(updated, again) }""",
        where=np.int64([0]),
        what=np.float32([9]),
    )
    cache = np.float32([1, 2, 3, 4])
    outputs = {"sum": None, "updated": cache}
    session, binding = bound(onnxc, model, {"cache": cache, "again": cache}, outputs)
    session.run_with_iobinding(binding)
    assert (binding.copy_outputs_to_cpu()[0].tolist(), cache[0]) == ([10, 4, 6, 8], 9)
