"""The element types of random models, and the contents of their tensors."""

from typing import Any

import ml_dtypes
import numpy as np

from random_models.case import Array

DType = np.dtype[Any]

F16: DType = np.dtype(np.float16)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
BF16: DType = np.dtype(ml_dtypes.bfloat16)
I4: DType = np.dtype(ml_dtypes.int4)
U4: DType = np.dtype(ml_dtypes.uint4)
I8: DType = np.dtype(np.int8)
U8: DType = np.dtype(np.uint8)
I16: DType = np.dtype(np.int16)
U16: DType = np.dtype(np.uint16)
I32: DType = np.dtype(np.int32)
U32: DType = np.dtype(np.uint32)
I64: DType = np.dtype(np.int64)
U64: DType = np.dtype(np.uint64)
BOOL: DType = np.dtype(np.bool_)
STRING: DType = np.dtype(object)
CONTAINER: DType = np.dtype(np.void)

FLOATS = (F32, F64, F16)
BYTES = (U8, I8)
INTEGERS = (I32, I64, U8, I8, I16, U16, U32, U64)
ANY = (*FLOATS, *INTEGERS, BOOL)

OUTLIERS, ZEROS, NOT_FINITE = KINDS_OF_DATA = ("outliers", "zeros", "non-finite values")
LARGE = (-9999, 6e4, 10000.1, 300, 1e6, 1e9, -1e9, 89, -104)
SMALL = (-0.0, 1e-40, -1e-30, 1e-6)


class Numbers:
    """`kinds` are those of KINDS_OF_DATA that data have."""

    def __init__(self, seed: int, kinds: tuple[str, ...]) -> None:
        self._random = np.random.default_rng(seed)
        self.kinds = kinds

    def normal(self, dtype: DType, shape: tuple[int, ...], scale: float = 1) -> Array:
        return np.array(self._random.standard_normal(shape) * scale, dtype)

    def uniform(self, dtype: DType, shape: tuple[int, ...], low: float, high: float) -> Array:
        return np.array(self._random.uniform(low, high, shape), dtype)

    def integers(self, dtype: DType, shape: tuple[int, ...], low: int, high: int) -> Array:
        """From `low` to `high`, both included."""
        return np.array(self._random.integers(low, high, shape, endpoint=True)).astype(dtype)

    def codes(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        """From the whole range of a narrow integer type."""
        limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
        return self.integers(dtype, shape, limits.min, limits.max)

    def permutations(self, shape: tuple[int, ...], axis: int) -> Array:
        return np.argsort(self._random.random(shape), axis)

    def data(self, dtype: DType, shape: tuple[int, ...]) -> Array:
        if dtype == BOOL:
            return self.integers(dtype, shape, 0, 1)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            low, high = (limits.min, limits.max) if dtype in BYTES else (max(limits.min, -20), 20)
            array = self.integers(dtype, shape, low, high)
            if OUTLIERS in self.kinds:
                self.plant(array, np.array([limits.min, limits.max], dtype))
            return self.with_zeros(array)
        array = self.normal(dtype, shape)
        if self._random.random() < 0.15:  # Ties, zeros and halves.
            array = np.array(np.round(array * 2) / 2 + 0, dtype)
        array = self.with_zeros(array)
        if OUTLIERS in self.kinds:
            fitting = [number for number in LARGE if abs(number) < float(np.finfo(dtype).max)]
            self.plant(array, np.array([*fitting, *SMALL], dtype))
        if NOT_FINITE in self.kinds:
            self.plant(array, np.array([np.nan, np.inf, -np.inf], dtype))
        return array

    def with_zeros(self, array: Array) -> Array:
        """A box of zeros, zeros all around a box, or zeros nearly everywhere."""
        if ZEROS in self.kinds and array.size:
            is_zero = np.zeros(array.shape, BOOL)
            is_zero[self._box(array.shape, 1)] = True
            scattered = self._random.random(array.shape) < 0.95
            array[(is_zero, ~is_zero, scattered)[self._random.integers(3)]] = 0
        return array

    def plant(self, array: Array, numbers: Array) -> None:
        """Puts some of `numbers` in a few places, or one of them in a pixel, a row or a box."""
        if not array.size or self._random.random() < 0.2:
            return
        if self._random.random() < 0.4:
            array[self._box(array.shape, 0.3)] = self._random.choice(numbers)
        else:
            count = self._random.integers(1, 1 + min(array.size // 8, 5), endpoint=True)
            places = self._random.integers(array.size, size=count)
            array.flat[places] = self._random.choice(numbers, count)

    def _box(self, shape: tuple[int, ...], share: float) -> tuple[slice, ...]:
        """It spans the channels, or the last axis, and up to a `share` of each of the others."""
        whole = (1, len(shape) - 1, None)[self._random.integers(3)] if len(shape) > 1 else None
        box = []
        for axis, size in enumerate(shape):
            length = size if axis == whole else 1 + int(self._random.random() * share * size)
            start = self._random.integers(size - length + 1)
            box.append(slice(start, start + length))
        return tuple(box)
