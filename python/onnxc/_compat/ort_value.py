"""ONNX Runtime's OrtValue, on top of a NumPy array or a DeviceArray."""

import ctypes
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from onnxc import _core
from onnxc._arrays import Array, from_dlpack, from_stored, to_dlpack
from onnxc._device_array import DeviceArray, on_device
from onnxc._element_types import BY_ONNX_NAME
from onnxc._element_types import element_type as element_type_of
from onnxc.errors import refusal


def gpu_named(device_type: str, device_id: int) -> int | None:
    """None for the CPU."""
    if device_type.lower() not in ("cpu", "cuda"):
        raise refusal("bad-argument", f"onnxc has no device {device_type!r}", "Use cpu or cuda.")
    return device_id if device_type.lower() == "cuda" else None


def tensor_at(
    address: int, element_type: Any, shape: Sequence[int], subject: str, gpu: int | None = None
) -> Array | DeviceArray:
    """Refers to memory that the caller keeps alive."""
    element = element_type_of(element_type)
    if element.packed_bits or element.name == "string" or min(shape, default=0) < 0:
        raise refusal("bad-input", f"{subject} cannot be memory of {element.name}{list(shape)}")
    size = math.prod(shape) * element.dtype.itemsize
    if size != 0 and not address:
        raise refusal("bad-input", f"the memory for {subject} is a null pointer")
    if gpu is not None:
        return DeviceArray(_core.DeviceTensor.at(address, element.name, shape, gpu))
    if size == 0:
        return np.empty(shape, element.dtype)
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return np.frombuffer(memory, element.dtype).reshape(shape)


def address_of(tensor: Array | DeviceArray) -> int:
    if isinstance(tensor, DeviceArray):
        return tensor.data_ptr()
    return int(tensor.__array_interface__["data"][0])


class OrtValue:
    """A tensor whose memory can be bound to an input or an output, or any other result."""

    def __init__(self, value: Any) -> None:
        self._onnxc_value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        """Shares the array's memory, unless that is strided or the device is a GPU."""
        if (gpu := gpu_named(device_type, device_id)) is not None:
            return cls(DeviceArray.from_numpy(numpy_obj, gpu))
        dtype = element_type_of(numpy_obj.dtype).dtype
        return cls(np.require(numpy_obj, dtype, ["C_CONTIGUOUS", "ALIGNED"]))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Bytes that stand for a type under 8 bits start with its packed elements."""
        element = element_type_of(onnx_element_type)
        if element.packed_bits and data.dtype != element.dtype:
            packed = np.ascontiguousarray(data).reshape(-1).view(np.uint8)
            return cls(from_stored(element.name, list(data.shape), packed))
        return cls.ortvalue_from_numpy(data.view(element.dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        if (gpu := gpu_named(device_type, device_id)) is not None:
            return cls(DeviceArray.zeros(shape, element_type, gpu))
        return cls(np.zeros(shape, element_type_of(element_type).dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        if (array := on_device(data)) is not None:
            return cls(array)
        if _core.DeviceTensor.is_in_capsule(data):
            return cls(DeviceArray.from_dlpack(data))
        return cls.ortvalue_from_numpy(from_dlpack(data))

    def _tensor(self) -> Array | DeviceArray:
        if not isinstance(self._onnxc_value, np.ndarray | DeviceArray):
            raise refusal("bad-argument", "this OrtValue holds no tensor")
        return self._onnxc_value

    def numpy(self) -> Array:
        """Shares the memory, unless that is a GPU's."""
        own = self._tensor()
        return own.numpy() if isinstance(own, DeviceArray) else own

    def update_inplace(self, data: Any) -> None:
        own = self._tensor()
        given = content_of(data) if hasattr(data, "is_tensor") else data
        other = on_device(given) or np.asarray(given)
        if (other.dtype, math.prod(other.shape)) != (own.dtype, math.prod(own.shape)):
            raise refusal(
                "bad-input",
                f"cannot update {own.dtype}{list(own.shape)} from {other.dtype}{list(other.shape)}",
            )
        if isinstance(own, DeviceArray):
            own._for_use_on().copy_from(other)
        else:
            own[...] = np.asarray(other).reshape(own.shape)

    def data_ptr(self) -> int:
        return address_of(self._tensor())

    def device_name(self) -> str:
        return "cuda" if isinstance(self._onnxc_value, DeviceArray) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._onnxc_value:
            return f"seq({OrtValue(self._onnxc_value[0]).data_type()})"
        return f"tensor({element_type_of(self._tensor().dtype).onnx_name})"

    def element_type(self) -> int:
        return element_type_of(self._tensor().dtype).number

    def tensor_size_in_bytes(self) -> int:
        return self._tensor().nbytes

    def has_value(self) -> bool:
        return self._onnxc_value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._onnxc_value, np.ndarray | DeviceArray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        value = self._onnxc_value
        return isinstance(value, list) and all(isinstance(item, np.ndarray) for item in value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        own = self._tensor()
        if isinstance(own, DeviceArray):
            return own.__dlpack__(**options)
        return to_dlpack(own, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        own = self._onnxc_value
        return own.__dlpack_device__() if isinstance(own, DeviceArray) else (1, 0)  # The CPU.


def _array_in(value: Any) -> Any:
    """ONNX Runtime's `numpy` refuses the types that NumPy lacks, or gives their bits."""
    if value.device_name().lower() != "cpu":
        if (array := on_device(value)) is not None:
            return array
        message = f"onnxc cannot reach ONNX Runtime's memory on {value.device_name()!r}"
        raise refusal("bad-argument", message, "Use onnxc.OrtValue.")
    element = BY_ONNX_NAME.get(value.data_type().removeprefix("tensor(").removesuffix(")"))
    if element is None or element.scalar.__module__ == "numpy":
        return value.numpy()
    raw = tensor_at(value.data_ptr(), np.uint8, [value.tensor_size_in_bytes()], "an OrtValue")
    holder = SimpleNamespace(__array_interface__=np.asarray(raw).__array_interface__, owner=value)
    return from_stored(element.name, value.shape(), np.asarray(holder))


def content_of(value: Any) -> Any:
    """Of an OrtValue of either module. ONNX Runtime's own is read in place, and kept alive."""
    if isinstance(value, OrtValue):
        return value._onnxc_value
    if hasattr(value, "is_tensor") and hasattr(value, "numpy"):
        return _array_in(value)
    raise TypeError(f"an OrtValue is needed, not {type(value).__name__}")
