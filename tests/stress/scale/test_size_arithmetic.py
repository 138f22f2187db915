"""Arithmetic on dynamic sizes wraps and rounds as it does on tensors."""

import numpy as np
import pytest

import onnxc
from builder import FLOAT, Builder
from harness.oracle import check_model, check_model_refused, check_node
from harness.small_models import by_onnx_runtime, parse

INT32, INT64 = 6, 7
LARGEST = 2**63 - 1


def hashed(b, size):
    return b("Mod", b("Mul", b("Cast", size, to=INT32), np.int32(1103515245)), np.int32(1000))


def squared(times):
    def formula(b, size):
        for _ in range(times):
            size = b("Mul", size, size)
        return b("Add", size, np.int64(1))

    return formula


def scaled(factor):
    def formula(b, size):
        product = b("Mul", b("Cast", size, to=FLOAT), np.float32(factor))
        return b("Cast", b("Floor", product), to=INT64)

    return formula


def through_floats(b, size):
    return b("Cast", b("Cast", b("Mul", size, np.int64(10**7 + 1)), to=FLOAT), to=INT64)


def in_int32(b, size):
    return b("Mul", b("Cast", size, to=INT32), np.int32(65599))


def case(formula, length):
    b, feeds = Builder(), {"x": np.zeros(length, np.uint8)}
    return b.model(feeds, formula(b, b("Size", "x")), dynamic=True), feeds


@pytest.mark.parametrize(
    ("formula", "length"),
    [
        (hashed, 12),
        (squared(5), 12),
        (squared(2), 40_000),
        (through_floats, 13),
        (in_int32, 32_000),
        (scaled(257 / 256), 65_000),
        (scaled(0.5), 1_000_001),
        (squared(2), 50_000),
        (in_int32, 33_000),
        (scaled(257 / 256), 65_791),
    ],
)
def test_it_agrees(formula, length):
    check_model(*case(formula, length))


def test_a_product_of_two_sizes_that_overflows_is_refused():
    b, feeds = Builder(), {"x": np.zeros((70_000, 0, 70_000), np.uint8)}
    sizes = b("Gather", b("Cast", b("Shape", "x"), to=INT32), np.int64([0, 2]))
    model = b.model(feeds, b("ReduceProd", sizes), dynamic=True)
    check_model_refused(model, feeds, saying=["limit-exceeded", "static input shapes"])


FLOAT_FORMULAS = {
    "itself": "r = Identity(f)",
    "frames": "d = Div(f, hop)  r = Floor(d)",
    "frames rounded up": "d = Div(f, hop)  r = Ceil(d)",
    "thirds": "r = Div(f, three)",
    "stretched": "r = Mul(f, ratio)",
    "resampled": "m = Mul(f, three)  d = Div(m, hop)  r = Ceil(d)",
    "nearest": "m = Mul(f, tenths)  a = Add(m, half)  r = Floor(a)",
    "less one": "m = Mul(f, tenths)  r = Sub(m, three)",
}


@pytest.mark.parametrize("formula", FLOAT_FORMULAS)
def test_a_size_rounds_as_float32_does(formula):
    """The axis of no elements lets the other be of any length."""
    graph = f"""g (float[n, 0] x) => (y, e) {{
        s = Shape<end = 1>(x)  f = Cast<to = 1>(s)  {FLOAT_FORMULAS[formula]}  e = Cast<to = 7>(r)
        shape = Concat<axis = 0>(e, zero)  y = Reshape<allowzero = 1>(x, shape)
    }}"""
    numbers = {"hop": 160, "three": 3, "ratio": 1.5, "tenths": 0.7, "half": 0.5}
    model = parse(graph, zero=np.int64([0]), **{k: np.array(v, "f") for k, v in numbers.items()})
    program = onnxc.compile(model)
    for start in (5, 2**23, 2**24 - 20, 48000 * 600 - 20, 2**33):
        for length in range(start, start + 40):
            x = np.zeros((length, 0), "f")
            (y, size), (_, expected) = program(x), by_onnx_runtime(model, x=x)
            assert (y.shape[0], size[0]) == (expected[0], expected[0]), length


def test_ten_minutes_of_audio():
    graph = """g (uint8[n] x) => (y) {
        s = Shape(x)  f = Cast<to = 1>(s)  d = Div(f, hop)  c = Floor(d)  e = Cast<to = 7>(c)
        y = Slice(x, zero, e)
    }"""
    model = parse(graph, hop=np.array(160, "f"), zero=np.int64([0]))
    assert onnxc.compile(model)(np.zeros(48000 * 600, "B")).shape == (180_000,)


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(("length", "scale"), [(2**24 + 3, 0.5), (2**24 + 1, 2), (11_184_813, 1.5)])
def test_a_long_signal_is_resized_in_float32(length, scale, dynamic):
    inputs = [np.zeros((0, length), "f"), None, np.float32([1, scale])]
    resized = np.zeros((0, int(np.float32(length) * np.float32(scale))), "f")
    check_node("Resize", inputs, constants=[2], dynamic=dynamic, oracle=resized)


@pytest.mark.parametrize(
    "ends",
    [(-LARGEST - 1, LARGEST, 2**62), (LARGEST, -LARGEST, -(2**63)), (-(2**62) - 5, LARGEST, 2**61)],
)
def test_a_range_whose_ends_are_far_apart(ends):
    inputs = [np.int64(each) for each in ends]
    check_node("Range", inputs, constants=range(3), oracle=[np.int64(list(range(*ends)))])
