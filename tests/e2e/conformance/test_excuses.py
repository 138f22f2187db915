"""An excuse covers one outcome."""

import numpy as np
import pytest

from excuses import Excuse
from harness.command import onnxc
from harness.comparison import assert_same

REFUSED = Excuse("", refusal="unsupported")
TWO_WRONG = Excuse("", wrong=range(2, 3))


def ending(script):
    """A shell stands in for onnxc."""
    return lambda: onnxc(under=["sh", "-c", script])


def giving(*outputs):
    return lambda: assert_same([np.float32(y) for y in outputs], [np.zeros(2, "f")] * 2, 0, 0)


OUTCOMES = {
    "refused": ending("echo unsupported >&2; exit 1"),
    "refused for another cause": ending("echo out of memory >&2; exit 1"),
    "an internal error": ending("echo unsupported >&2; exit 3"),
    "a crash": ending("echo unsupported >&2; kill -SEGV $$"),
    "right": giving([0, 0], [0, 0]),
    "one wrong": giving([0, 1], [0, 0]),
    "two wrong": giving([0, 1], [np.nan, 0]),
    "three wrong": giving([1, 1], [1, 0]),
    "two wrong, and a wrong shape": giving([1, 1], [0]),
}


@pytest.mark.parametrize(("excuse", "named"), [(REFUSED, "refused"), (TWO_WRONG, "two wrong")])
def test_only_the_named_outcome_is_excused(excuse, named):
    with excuse.outcome():
        OUTCOMES[named]()
    for name in OUTCOMES.keys() - {named}:
        with pytest.raises(AssertionError), excuse.outcome():
            OUTCOMES[name]()
