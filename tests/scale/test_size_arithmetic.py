"""Arithmetic on dynamic sizes wraps and rounds as it does on tensors, or the run says why not."""

import numpy as np
import pytest

from builder import FLOAT, Builder
from harness.oracle import check_model, check_model_refused, check_node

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
    ],
)
def test_it_agrees(formula, length):
    check_model(*case(formula, length))


@pytest.mark.parametrize(
    ("formula", "length"), [(squared(2), 50_000), (in_int32, 33_000), (scaled(257 / 256), 65_791)]
)
def test_past_its_type_it_is_refused(formula, length):
    check_model_refused(*case(formula, length), saying=["limit-exceeded", "static input shapes"])


@pytest.mark.parametrize(
    "ends",
    [(-LARGEST - 1, LARGEST, 2**62), (LARGEST, -LARGEST, -(2**63)), (-(2**62) - 5, LARGEST, 2**61)],
)
def test_a_range_whose_ends_are_far_apart(ends):
    inputs = [np.int64(each) for each in ends]
    check_node("Range", inputs, constants=range(3), oracle=[np.int64(list(range(*ends)))])
