"""Compares results element by element."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from random_models.case import Array
from random_models.numbers import F16, F32, F64, FLOATS, DType

TOLERANCES = {F64: 1e-10, F32: 1e-4, F16: 4e-3}
"""Of the sum of an element's own magnitude and the median one in its tensor."""
MARGIN = 4
"""Rounding excuses this many times the change that it was seen to make."""
BESIDE_A_POLE = 100
"""A result this large, whose sign rounding can change, may be any number."""


def distance(a: Array, b: Array) -> Array:
    """Zero between equal infinities and between NaNs, and else infinite at either."""
    same = (a == b) | ((a != a) & (b != b))
    with np.errstate(all="ignore"):
        gap = np.abs(a.astype(F64) - b.astype(F64))
    if a.dtype not in FLOATS:
        gap = np.maximum(gap, 1)  # Large integers may differ by less than a float can tell.
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def allowance(expected: Array, arithmetic: DType) -> Array:
    if expected.dtype not in FLOATS:
        return np.zeros(expected.shape)
    magnitudes = np.where(np.isfinite(expected), np.abs(expected.astype(F64)), 0)
    typical = np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0
    tolerance = max(TOLERANCES[arithmetic], TOLERANCES[expected.dtype])
    return np.asarray(tolerance * (magnitudes + typical))


@dataclass
class Difference:
    name: str
    run: int
    found: Array
    expected: Array
    excess: Array | None
    """By how much each element is beyond its tolerance. None if types or shapes differ."""

    def remains(self, variants: Iterable[Array]) -> bool:
        """Excuses the elements that are as far from `expected` in one of these variants of it."""
        for variant in variants:
            if variant.shape != self.expected.shape:  # Then an equal shape is mere chance.
                if self.found.dtype == self.expected.dtype:
                    return False
            elif self.excess is not None:
                change = distance(variant, self.expected)
                is_excused = self.excess <= MARGIN * change
                if variant.dtype in FLOATS:  # A NaN for an infinity excuses no number.
                    is_alike = np.isfinite(variant) == np.isfinite(self.found)
                    is_excused &= np.isfinite(change) | is_alike
                    is_large = np.minimum(np.abs(variant), np.abs(self.expected)) > BESIDE_A_POLE
                    is_excused |= is_large & ((variant < 0) != (self.expected < 0))
                self.excess = np.where(is_excused, 0, self.excess)
        return self.excess is None or bool(self.excess.any())

    def __str__(self) -> str:
        found, expected = (f"{x.dtype}{list(x.shape)}" for x in (self.found, self.expected))
        if self.excess is None:
            return f"{self.name} is {found}, expected {expected}, in run {self.run}"
        at = tuple(map(int, np.unravel_index(np.argmax(self.excess), self.excess.shape)))
        return (
            f"element {list(at)} of {self.name} ({found}) is {self.found[at]!s}, "
            f"expected {self.expected[at]!s}, in run {self.run} "
            f"({np.count_nonzero(self.excess)} differ)"
        )


def compare(
    name: str, run: int, found: Array, expected: Array, arithmetic: DType
) -> Difference | None:
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return Difference(name, run, found, expected, None)
    if np.array_equal(found, expected):
        return None
    excess = np.maximum(distance(found, expected) - allowance(expected, arithmetic), 0)
    return Difference(name, run, found, expected, excess) if excess.any() else None
