"""IOBinding. Where a test takes `module`, ONNX Runtime must pass it too."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import onnxc
from harness.oracle import node_model
from harness.small_models import parse, random, save, sum_and_difference

A, B = random(2, 2), random(2, 2, seed=1)


def bound(module, model, inputs, outputs):
    """A session, and a binding to these very arrays."""
    session = module.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString()
    )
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


@pytest.mark.parametrize("module", [onnxruntime, onnxc])
def test_a_bound_output_shows_each_later_run(module):
    x = np.float32([1, 2])
    model = parse("g (float[n] x) => (float[n] y) { y = Relu(x) }")
    session, binding = bound(module, model, {"x": x}, {"y": None})
    session.run_with_iobinding(binding)
    [value], [copy] = binding.get_outputs(), binding.copy_outputs_to_cpu()
    array = value.numpy()
    x += 2
    session.run_with_iobinding(binding)
    assert (value.numpy().tolist(), array.tolist(), copy.tolist()) == ([3, 4], [3, 4], [1, 2])
    binding.bind_output("y")
    x += 2
    session.run_with_iobinding(binding)
    assert (array.tolist(), binding.copy_outputs_to_cpu()[0].tolist()) == ([3, 4], [5, 6])


def test_bound_outputs_of_every_kind_show_later_runs():
    graph = """g (int32[n] x) => (int32[n] y, string[n] text, int4[n] packed, seq(int32[n]) list) {
        y = Neg(x)  text = Cast<to = 8>(x)  packed = Cast<to = 22>(x)
        list = SequenceConstruct(x) }"""
    x, names = np.int32([1, 2]), ["y", "text", "packed", "list"]
    session, binding = bound(onnxc, parse(graph, opset=21), {"x": x}, dict.fromkeys(names))
    session.run_with_iobinding(binding)
    y, text, packed, items = binding.get_outputs()
    x += 2
    session.run_with_iobinding(binding)
    assert [each.numpy().tolist() for each in (y, text, packed)] == [[-3, -4], ["3", "4"], [3, 4]]
    assert onnxc._compat.ort_value.content_of(items)[0].tolist() == [3, 4]

    binding.bind_cpu_input("x", np.int32([5]))  # ONNX Runtime would refuse the new shape.
    session.run_with_iobinding(binding)
    assert (y.numpy().tolist(), binding.get_outputs()[0].numpy().tolist()) == ([-3, -4], [-5])


def test_an_output_may_be_fed_back():
    model = parse("g (float[n, n] x) => (float[n, n] y) { y = MatMul(x, x) }")
    x = random(40, 40) / 8
    session, binding = bound(onnxc, model, {"x": x}, {"y": None})
    for _ in range(3):
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("x", binding.get_outputs()[0])
    np.testing.assert_allclose(binding.get_outputs()[0], np.linalg.matrix_power(x, 8), 1e-3, 1e-5)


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
        (lambda: binding.bind_output("sum", "dml"), "no device 'dml'"),
        (lambda: binding.bind_output("sum", "cuda"), "the session runs on the CPU"),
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


def decode(module, steps, rows, emptied_file=None):
    """Yields each step's outputs and the used part of its caches, which start as NaN."""
    keys, values = np.full((2, rows, SHARED_HEADS, ROOM, WIDTH), np.nan, np.float32)
    outputs = {"y0": None, "y1": keys, "y2": values}
    model = save(attention_model(), emptied_file) if emptied_file else attention_model()
    session, binding = bound(module, model, {"x3": keys, "x4": values}, outputs)
    if emptied_file:
        emptied_file.write_bytes(b"")
    for seed, (lengths, tokens) in enumerate(steps):
        for name, array in attention_step(lengths, tokens, seed).items():
            binding.bind_ortvalue_input(name, module.OrtValue.ortvalue_from_numpy(array))
        binding.bind_output("y0")
        session.run_with_iobinding(binding)
        for row, length in enumerate(lengths):
            yield binding.copy_outputs_to_cpu()[0][row, :length]
            yield from (keys[row, :, :length].copy(), values[row, :, :length].copy())
    if not emptied_file:
        yield keys[:, :, -1]  # Never used, and so never written.


@pytest.mark.parametrize(
    "steps",
    [
        [([4], 4), ([5], 1), ([6], 1), ([9], 3)],
        [([5, 5], 5), ([6, 6], 1), ([7, 3], 1), ([8, 4], 1)],
    ],
    ids=["one row", "rows of different lengths"],
)
@pytest.mark.parametrize("outlives_file", [False, True])
def test_past_and_present_share_a_buffer(steps, outlives_file, tmp_path):
    rows, file = len(steps[0][0]), tmp_path / "model.onnx" if outlives_file else None
    for ours, theirs in zip(
        decode(onnxc, steps, rows, file), decode(onnxruntime, steps, rows, file), strict=True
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
    path = save(model, tmp_path / "model.onnx")
    session, binding = bound(onnxc, path, {"x0": cache, "x1": update, "x2": start}, {"y0": cache})
    path.unlink()
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(cache[0, 4:7], [[0] * 4, update[0, 0], [0] * 4])


@pytest.mark.parametrize("change", ["saved again", "cut short"])
def test_a_shared_cache_outlives_the_model(change, tmp_path):
    graph = """g (float[n] cache, int64[1] i) => (float[n] updated) {
        what = Gather(table, i)  updated = ScatterElements(cache, where, what) }"""
    table, where, cache = np.arange(50000, dtype=np.float32), np.int64([0]), np.float32([1, 2])
    path = save(parse(graph, table=table, where=where), tmp_path / "model.onnx")
    inputs = {"cache": cache, "i": np.int64([49999])}
    session, binding = bound(onnxc, path, inputs, {"updated": cache})
    other = parse(graph, table=-table, where=where).SerializeToString()
    path.write_bytes(other if change == "saved again" else other[:5000])
    session.run_with_iobinding(binding)
    assert cache.tolist() == [49999, 2]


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
