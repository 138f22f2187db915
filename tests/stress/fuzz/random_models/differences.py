"""The differences between results, with the elements that nothing has explained yet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.comparison import distance, is_alike, is_wrong
from random_models.case import Array
from random_models.numbers import F16, F32, F64, FLOATS, DType

Tolerances = dict[DType, tuple[float, float]]
"""Relative and absolute. Other types must be equal."""

STRICT: Tolerances = {F64: (1e-13, 0), F32: (1e-5, 0), F16: (2**-10, 0)}
"""For compiled code. Rounding has to explain any more."""
FOREIGN: Tolerances = {F64: (1e-10, 1e-11), F32: (1e-4, 1e-5), F16: (2**-9, 1e-5)}
"""For other implementations, whose sigmoid, for one, has an absolute error."""
ORDINARY: Tolerances = FOREIGN | {F64: FOREIGN[F32]}
"""An element that passes although it is beyond these counts as waived."""

MARGIN = 4
"""Rounding explains this many times the change that it was seen to make."""
BESIDE_A_POLE = 100
"""A result this large, whose sign rounding can change, may be any number."""


def as_array(value: Any) -> Array:
    """A sequence or a map becomes a vector that holds its sizes or keys too."""
    if isinstance(value, dict):
        return np.array([x for key in sorted(value) for x in (key, value[key])], F64)
    if isinstance(value, list):
        items = [as_array(item) for item in value]
        parts = [np.ravel(part) for item in items for part in (item.shape, item)]
        return np.concatenate([[len(items)], *parts]).astype(F32)
    return np.asarray(value)


def is_beyond(found: Array, expected: Array, tolerances: Tolerances) -> Array:
    return is_wrong(found, expected, *tolerances.get(expected.dtype, (0, 0)))


@dataclass
class Difference:
    name: str
    found: Array
    expected: Array
    wrong: Array
    """The elements that are yet to be explained. A lone True if types or shapes differ."""

    @property
    def is_of_elements(self) -> bool:
        return is_alike(self.found, self.expected)

    def settle(self, elements: Array) -> int:
        """Gives the number of those that are thereby waived."""
        if not self.is_of_elements:
            return 0
        settled = self.wrong & elements
        self.wrong = self.wrong & ~elements
        found, expected = self.found[settled], self.expected[settled]
        return int(np.count_nonzero(is_beyond(found, expected, ORDINARY)))

    def moved_as_far(self, variant: Array) -> Array:
        """The elements that are about as far from `expected` in this variant of it."""
        if not (self.is_of_elements and is_alike(variant, self.expected)):
            return np.array(False)
        change = distance(variant, self.expected)
        moved = distance(self.found, self.expected) <= MARGIN * change
        if variant.dtype in FLOATS:  # A NaN for an infinity explains no number.
            moved &= np.isfinite(change) | (np.isfinite(variant) == np.isfinite(self.found))
            is_large = np.minimum(np.abs(variant), np.abs(self.expected)) > BESIDE_A_POLE
            moved |= is_large & ((variant < 0) != (self.expected < 0))
        return np.asarray(moved)

    def __str__(self) -> str:
        found, expected = (f"{x.dtype}{list(x.shape)}" for x in (self.found, self.expected))
        if not self.is_of_elements:
            return f"{self.name} is {found}, expected {expected}"
        gaps = np.where(self.wrong, distance(self.found, self.expected), -1)
        at = tuple(map(int, np.unravel_index(np.argmax(gaps), gaps.shape)))
        return (
            f"element {list(at)} of {self.name} ({found}) is {self.found[at]!s}, "
            f"expected {self.expected[at]!s} ({np.count_nonzero(self.wrong)} differ)"
        )


def compare(name: str, found: Array, expected: Array, tolerances: Tolerances) -> Difference | None:
    if not is_alike(found, expected):
        return Difference(name, found, expected, np.array(True))
    if np.array_equal(found, expected):
        return None
    wrong = is_beyond(found, expected, tolerances)
    return Difference(name, found, expected, wrong) if wrong.any() else None


def differences(
    found: dict[str, Array], expected: dict[str, Array], how: Tolerances
) -> list[Difference]:
    """In the results that `found` has."""
    compared = (compare(name, array, expected[name], how) for name, array in found.items())
    return [difference for difference in compared if difference]


def unsettled(left: list[Difference]) -> list[Difference]:
    return [each for each in left if each.wrong.any()]
