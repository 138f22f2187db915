"""ONNX's element types, under each of their names."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np


@dataclass(frozen=True)
class ElementType:
    number: int  # In TensorProto.DataType.
    name: str  # onnxc's.
    onnx_name: str
    scalar: type
    packed_bits: int | None = None  # Of a type that NumPy holds in a byte, and ONNX in less.

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.scalar)


ELEMENT_TYPES = [
    ElementType(1, "f32", "float", np.float32),
    ElementType(2, "u8", "uint8", np.uint8),
    ElementType(3, "i8", "int8", np.int8),
    ElementType(4, "u16", "uint16", np.uint16),
    ElementType(5, "i16", "int16", np.int16),
    ElementType(6, "i32", "int32", np.int32),
    ElementType(7, "i64", "int64", np.int64),
    ElementType(8, "string", "string", np.object_),
    ElementType(9, "bool", "bool", np.bool_),
    ElementType(10, "f16", "float16", np.float16),
    ElementType(11, "f64", "double", np.float64),
    ElementType(12, "u32", "uint32", np.uint32),
    ElementType(13, "u64", "uint64", np.uint64),
    ElementType(14, "c64", "complex64", np.complex64),
    ElementType(15, "c128", "complex128", np.complex128),
    ElementType(16, "bf16", "bfloat16", ml_dtypes.bfloat16),
    ElementType(17, "f8e4m3fn", "float8e4m3fn", ml_dtypes.float8_e4m3fn),
    ElementType(18, "f8e4m3fnuz", "float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    ElementType(19, "f8e5m2", "float8e5m2", ml_dtypes.float8_e5m2),
    ElementType(20, "f8e5m2fnuz", "float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    ElementType(21, "u4", "uint4", ml_dtypes.uint4, 4),
    ElementType(22, "i4", "int4", ml_dtypes.int4, 4),
    ElementType(23, "f4e2m1", "float4e2m1", ml_dtypes.float4_e2m1fn, 4),
    ElementType(24, "f8e8m0", "float8e8m0", ml_dtypes.float8_e8m0fnu),
    ElementType(25, "u2", "uint2", ml_dtypes.uint2, 2),
    ElementType(26, "i2", "int2", ml_dtypes.int2, 2),
    ElementType(27, "f6e2m3", "float6e2m3", ml_dtypes.float6_e2m3fn, 6),
    ElementType(28, "f6e3m2", "float6e3m2", ml_dtypes.float6_e3m2fn, 6),
]
BY_NAME = {each.name: each for each in ELEMENT_TYPES}
BY_ONNX_NAME = {each.onnx_name: each for each in ELEMENT_TYPES}
_BY_NUMBER = {each.number: each for each in ELEMENT_TYPES}
_BY_DTYPE = {each.dtype: each for each in ELEMENT_TYPES}


def element_type(given: Any) -> ElementType:
    """From ONNX's number, or from anything that names a NumPy type. Raises TypeError."""
    if isinstance(given, int):
        found = _BY_NUMBER.get(given)
    elif (dtype := np.dtype(given)).kind in "SUT":
        found = BY_NAME["string"]
    else:
        found = _BY_DTYPE.get(dtype if dtype.isnative else dtype.newbyteorder())
    if found is None:
        raise TypeError(f"ONNX has no element type {given}")
    return found
