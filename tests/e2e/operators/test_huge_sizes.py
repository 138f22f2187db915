"""Sizes whose arithmetic overflows 64 bits are refused, and never come out small."""

import numpy as np
import onnx
import pytest

from harness.command import assert_refused
from harness.oracle import check_model, check_model_refused, staged


def expanded(last_node, **sizes):
    """A model that applies a node to ones of shape [a + 1, b, c - d], and its feeds."""
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["" : 17]>
    huge (float[1] x, float[0, ?] a, float[0, ?] b, float[0, ?] c, float[0, ?] d) => (y) {{
        size_a = Shape <start = 1> (a)
        size_b = Shape <start = 1> (b)
        size_c = Shape <start = 1> (c)
        size_d = Shape <start = 1> (d)
        one = Constant <value_ints = [1]> ()
        taller = Add(size_a, one)
        gap = Sub(size_c, size_d)
        shape = Concat <axis = 0> (taller, size_b, gap)
        ones = Expand(x, shape)
        y = {last_node}
    }}""")
    feeds = {name: np.zeros((0, size), np.float32) for name, size in sizes.items()}
    return model, {"x": np.ones(1, np.float32), **feeds}


@pytest.mark.parametrize("node", ["Neg(ones)", "Flatten <axis = 0> (ones)", "ReduceSum(ones)"])
@pytest.mark.parametrize("d", [0, 2**20 - 2**10])
def test_too_many_elements(node, d):
    check_model_refused(
        *expanded(node, a=2**48 - 1, b=2**15, c=2**20, d=d), saying="limit-exceeded"
    )


def test_overflows_that_cancel():
    """a*b*c - a*b*d + b*c - b*d is not b, though the first two terms saturate alike."""
    with staged(*expanded("Neg(ones)", a=2**20, b=4, c=2**44, d=2**44 - 1)) as (_, run):
        assert_refused(*run, saying=["limit-exceeded"])


def test_large_terms_that_do_not_overflow():
    model, feeds = expanded("Neg(ones)", a=2, b=4, c=2**44, d=2**44 - 5)
    check_model(model, feeds, oracle=-np.ones((3, 4, 5), np.float32))
