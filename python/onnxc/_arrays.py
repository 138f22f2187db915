"""Brings tensors that are not dense arrays of NumPy's own types into ONNX's form, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxc import _core
from onnxc._device_array import DeviceArray as DeviceArray  # The native code makes them.
from onnxc._device_array import on_device, wait_if_managed
from onnxc._element_types import BY_NAME, ElementType, element_type

Array = NDArray[Any]
Stored = tuple[str, tuple[int, ...], Array | list[str | bytes]]
"""A tensor's element type, its shape, and its elements as the runtime holds them."""


def from_dlpack(tensor: Any) -> Array:
    """Shares the memory of a tensor, or of a capsule."""
    try:
        raw, name = _core.view_dlpack(tensor)
    except TypeError:
        if not hasattr(tensor, "__dlpack__"):
            raise
        wait_if_managed(tensor)
        return np.from_dlpack(tensor)  # It takes pinned memory too, or else says what is wrong.
    return raw.view(BY_NAME[name].dtype)


def to_dlpack(array: Array, **options: Any) -> Any:
    element = element_type(array.dtype)
    if element.scalar.__module__ == "numpy":
        return array.__dlpack__(**options)
    raw = array.view(f"u{array.itemsize}")
    if options.pop("copy", None):
        raw = raw.copy()
    return _core.share_by_dlpack(raw, element.name).__dlpack__(**options)


def from_python(value: Any, wanted: ElementType) -> Array:
    """Lists and Python's scalars take the model's type, unless that would change their kind."""
    if wanted.name == "string":
        return np.array(value, dtype=object)
    natural = np.array(value)
    is_whole = wanted.name == "bool" or wanted.name[0] in "iu"
    kinds = "biu" if is_whole else "biufc" if wanted.name[0] == "c" else "biuf"
    if natural.size == 0 or natural.dtype.kind in kinds:
        return np.array(value, dtype=wanted.dtype)
    if natural.dtype.kind == "O":
        raise TypeError(f"it is of type {type(value).__name__}, and no array of numbers")
    return natural


def view_of(value: Any) -> Array | None:
    """None for what has no memory of its own to share, such as a list."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "_onnxc_value"):
        return from_dlpack(value)
    if hasattr(value, "__array__") or isinstance(value, memoryview):
        return np.asarray(value)
    return None


def store(array: Array) -> Stored:
    element = element_type(array.dtype)
    if element.name == "string":
        texts = array.ravel().tolist()
        for index, text in enumerate(texts):
            if not isinstance(text, str | bytes):
                raise TypeError(f"its element {index} is of type {type(text).__name__}, not str")
        return element.name, array.shape, texts
    dense = np.require(array, element.dtype, ["C_CONTIGUOUS", "ALIGNED"])
    if element.packed_bits:
        column = dense.reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(column, axis=1, count=element.packed_bits, bitorder="little")
        dense = np.packbits(bits, bitorder="little")
    return element.name, array.shape, dense


def try_to_store(value: Any, wanted: str) -> Stored | str:
    """Or else what is wrong with it, for a message that names the input."""
    try:
        if on_device(value) is not None:
            return "it is on a GPU, where only a plain tensor for a run can be"
        view = view_of(value)
        return store(from_python(value, BY_NAME[wanted]) if view is None else view)
    except (TypeError, ValueError, OverflowError, BufferError, RuntimeError) as error:
        return str(error)


def from_stored(name: str, shape: list[int], elements: Any) -> Array:
    """`elements` is a list of strings, or else an array of bytes."""
    element = BY_NAME[name]
    if name == "string":
        return np.array(elements, dtype=object).reshape(shape)
    if width := element.packed_bits:
        bits = np.unpackbits(elements, count=math.prod(shape) * width, bitorder="little")
        elements = np.packbits(bits.reshape(-1, width), axis=1, bitorder="little")
    array: Array = elements.view(element.dtype).reshape(shape)
    return array


def try_on_device(value: Any, stream: int) -> _core.DeviceTensor | str | None:
    """Or else what is wrong with it, for a message that names the input."""
    try:
        array = on_device(value, stream)
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        return str(error)
    return None if array is None else array._tensor
