"""Loop, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

from harness.oracle import check_model

STACKS_WHAT_DATA_SELECTS = """
<ir_version: 8, opset_import: ["" : 17]>
main (int64 trips, bool yes, float[3] x, bool[3] keep) => (float[n, 2] stack, float[m, 2] joined)
<float[1, 2] more = {7, 8}> {
  stack = Loop (trips, yes) <body = step (int64 trip, bool go) => (bool again, float[2] kept) {
    again = Identity (go)
    kept = Compress (x, keep)
  }>
  joined = Concat <axis = 0> (stack, more)
}
"""


@pytest.mark.parametrize("trips", [0, 2])
def test_with_no_trips_a_stack_has_its_declared_dimensions(trips):
    feeds = {"trips": np.array(trips), "yes": np.array(True)}
    feeds |= {"x": np.float32([1, 2, 3]), "keep": np.arange(3) != 1}
    check_model(onnx.parser.parse_model(STACKS_WHAT_DATA_SELECTS), feeds)
