"""The comparison that the conformance tests rest on must see every kind of difference."""

import ml_dtypes
import numpy as np
import pytest

from harness.comparison import assert_same

ONE = np.ones(2, np.float32)
DIFFERENCES = {
    "value": (ONE * 1.01, ONE),
    "nan": (ONE * np.nan, ONE),
    "type": (ONE.astype(np.float64), ONE),
    "shape": (ONE[None], ONE),
    "large-integer": (np.array([2**62 + 1]), np.array([2**62])),
    "int4": (np.array([1], ml_dtypes.int4), np.array([2], ml_dtypes.int4)),
    "bfloat16": (np.array([1], ml_dtypes.bfloat16), np.array([1.1], ml_dtypes.bfloat16)),
    "string": (np.array(["a"], object), np.array(["b"], object)),
    "sequence-length": ([ONE, ONE], [ONE]),
    "optional": (ONE, None),
}


@pytest.mark.parametrize(("actual", "expected"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_a_difference_is_seen(actual, expected):
    assert_same(actual, actual, rtol=1e-3, atol=1e-7)
    with pytest.raises(AssertionError):
        assert_same(actual, expected, rtol=1e-3, atol=1e-7)
