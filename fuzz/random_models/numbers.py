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

FLOATS = (F32, F64, F16)
BYTES = (U8, I8)
INTEGERS = (I32, I64, U8, I8, I16, U16, U32, U64)
ANY = (*FLOATS, *INTEGERS, BOOL)

SPECIAL_FLOATS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-40, -1e-30, 1, -1, 0.5, 2.5, 89, -104, 6e4)


class Numbers:
    """With `special`, data have NaNs, infinities, denormals and the limits of integers."""

    def __init__(self, seed: int, special: bool) -> None:
        self._random = np.random.default_rng(seed)
        self._special = special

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
        if dtype in BYTES:
            return self.codes(dtype, shape)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            array = self.integers(dtype, shape, max(limits.min, -20), 20)
            return self._sprinkle(array, np.array([limits.min, limits.max], dtype))
        array = self.normal(dtype, shape)
        if self._random.random() < 0.15:  # Ties, zeros and halves.
            array = np.array(np.round(array * 2) / 2 + 0, dtype)
        return self._sprinkle(array, np.array(SPECIAL_FLOATS, dtype))

    def _sprinkle(self, array: Array, specials: Array) -> Array:
        if self._special and array.size:
            count = self._random.integers(1 + min(array.size // 4, 8), endpoint=True)
            places = self._random.integers(array.size, size=count)
            array.flat[places] = self._random.choice(specials, count)
        return array
