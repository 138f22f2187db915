"""The tests' one comparer. It shares no code with the product's, so it can check that too.

No element's tolerance depends on another element.
"""

from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BFLOAT16_RTOL = 2**-6  # Two steps, as onnx.backend.test.runner allows whatever a test asks for.


class WrongElementsError(AssertionError):
    """Structure, types and shapes are right, and so are all elements but `count`."""

    def __init__(self, message: str, count: int) -> None:
        super().__init__(message)
        self.count = count


def is_inexact(dtype: np.dtype[Any]) -> bool:
    try:  # Unlike NumPy, it knows bfloat16 and the smaller floats.
        ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    except ValueError:
        return False
    return True


def is_alike(a: Array, b: Array) -> bool:
    return (a.dtype, a.shape) == (b.dtype, b.shape)


def widened(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def distance(a: Array, b: Array) -> Array:
    """Zero between equal infinities and between NaNs, and else infinite at either."""
    same = (a == b) | ((a != a) & (b != b))
    if a.dtype.kind in "OSU":
        return np.where(same, 0, np.inf)
    with np.errstate(all="ignore"):
        gap = np.abs(widened(a) - widened(b))
    if not is_inexact(a.dtype):
        gap = np.maximum(gap, 1)  # Large integers may differ by less than a float can tell.
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def is_wrong(actual: Array, expected: Array, rtol: float, atol: float) -> Array:
    """For each element. Only floats and complex numbers get a tolerance."""
    if not is_inexact(expected.dtype):
        return np.asarray(actual != expected)
    magnitudes = np.nan_to_num(np.abs(widened(expected)), nan=0, posinf=0)
    return np.asarray(distance(actual, expected) > atol + rtol * magnitudes)


def paired_tensors(actual: Any, expected: Any, where: str) -> Iterator[tuple[Array, Array, str]]:
    """Structure, types and shapes must be equal."""
    assert type(actual) is type(expected), where
    if isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, item in enumerate(expected):
            yield from paired_tensors(actual[index], item, f"{where}[{index}]")
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key, item in expected.items():
            yield from paired_tensors(actual[key], item, f"{where}[{key!r}]")
    elif expected is not None:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        yield actual, expected, where


def assert_same(
    actual: Any, expected: Any, rtol: float, atol: float, where: str = "outputs"
) -> None:
    """Structure, types and shapes must be equal, and so must all but floats. NaN equals NaN."""
    count, lines = 0, []
    for found, wanted, name in paired_tensors(actual, expected, where):
        is_coarse = wanted.dtype == ml_dtypes.bfloat16 and rtol > 0
        wrong = is_wrong(found, wanted, max(rtol, BFLOAT16_RTOL) if is_coarse else rtol, atol)
        if places := [tuple(at.tolist()) for at in np.argwhere(wrong)]:
            count += len(places)
            lines.append(
                f"{name}: {len(places)} of {wanted.size} elements differ ({rtol=}, {atol=})"
            )
            lines += [f"  {list(at)} is {found[at]!s}, not {wanted[at]!s}" for at in places[:5]]
    if count:
        raise WrongElementsError("\n".join(lines), count)
