"""Settles the elements that other roundings would move as far. rounding.h says how they round."""

from collections.abc import Iterable

from random_models.case import Tensors
from random_models.differences import Difference, unsettled

VARIANTS = 32
"""At most. An element that lies at a tie turns over in half of them."""


def settle_by_rounding(left: list[Difference], variants: Iterable[Tensors]) -> int:
    """Gives the number of elements that are waived. Takes only as many variants as it needs."""
    count = 0
    for variant in variants:
        count += sum(each.settle(each.moved_as_far(variant[each.name])) for each in left)
        if not (left := unsettled(left)):
            break
    return count
