"""Sizes of axes. A model with dynamic sizes is run twice, so such a size is a pair of numbers."""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Dynamic:
    first: int
    second: int

    def __add__(self, other: "Size") -> "Size":
        return combine(operator.add, self, other)

    def __sub__(self, other: "Size") -> "Size":
        return combine(operator.sub, self, other)

    def __mul__(self, other: "Size") -> "Size":
        return combine(operator.mul, self, other)

    def __floordiv__(self, other: int) -> "Size":
        return combine(operator.floordiv, self, other)

    __radd__ = __add__
    __rmul__ = __mul__


Size = int | Dynamic
Shape = tuple[Size, ...]


def in_run(size: Size, run: int) -> int:
    return size if isinstance(size, int) else (size.first, size.second)[run]


def extents(shape: Iterable[Size], run: int) -> tuple[int, ...]:
    return tuple(in_run(size, run) for size in shape)


def per_run(compute: Callable[[int], int]) -> Size:
    first, second = compute(0), compute(1)
    return first if first == second else Dynamic(first, second)


def combine(function: Callable[[int, int], int], a: Size, b: Size) -> Size:
    return per_run(lambda run: function(in_run(a, run), in_run(b, run)))


def least(size: Size) -> int:
    return size if isinstance(size, int) else min(size.first, size.second)


def most(size: Size) -> int:
    return size if isinstance(size, int) else max(size.first, size.second)


def fixed(size: Size) -> int:
    assert isinstance(size, int)
    return size


def product(shape: Shape) -> Size:
    return per_run(lambda run: math.prod(extents(shape, run)))


def is_static(shape: Iterable[Size]) -> bool:
    return all(isinstance(size, int) for size in shape)


def replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    """`shape` with any number of sizes in place of that of one axis."""
    axis %= len(shape)
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def broadcast(a: Shape, b: Shape) -> Shape | None:
    """None unless the shapes broadcast in both runs."""
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    sizes = (extents(pair, run) for pair in pairs for run in (0, 1))
    if any(p != q and 1 not in (p, q) for p, q in sizes):
        return None
    return tuple(combine(lambda p, q: q if p == 1 else p, *pair) for pair in pairs)
