"""An empty tensor takes no time, however long its other axes are."""

import numpy as np
import pytest

from harness.oracle import check_node

LONG = 2**40


@pytest.mark.parametrize("dynamic", [False, True], ids=["fixed", "dynamic"])
@pytest.mark.parametrize(
    ("op_type", "shape", "axes", "attributes", "result_shape"),
    [
        ("MaxPool", (LONG, 0, 3), None, {"kernel_shape": [2]}, (LONG, 0, 2)),
        ("CumSum", (LONG, 0), 1, {}, (LONG, 0)),
        ("ReduceSum", (LONG, 2, 0), [0, 2], {}, (1, 2, 1)),
    ],
    ids=["MaxPool", "CumSum", "ReduceSum"],
)
def test_it_is_not_walked(op_type, shape, axes, attributes, result_shape, dynamic):
    inputs = [np.zeros(shape, np.float32)] + ([] if axes is None else [axes])
    check_node(
        op_type,
        inputs,
        constants=range(1, len(inputs)),
        dynamic=dynamic,
        oracle=np.zeros(result_shape, np.float32),
        **attributes,
    )
