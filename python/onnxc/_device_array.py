"""Tensors in a GPU's memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from onnxc import _core
from onnxc._element_types import BY_NAME, element_type

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
LEGACY_STREAM = 1
"""CUDA's default stream, as the driver and DLPack both number it."""


class DeviceArray:
    """A dense tensor on a GPU. Other libraries share its memory by `from_dlpack`."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: _core.DeviceTensor) -> None:
        self._tensor = tensor

    @classmethod
    def from_numpy(cls, array: NDArray[Any], device_id: int = 0) -> Self:
        made = cls.zeros(array.shape, array.dtype, device_id)
        made._tensor.copy_from(array)
        return made

    @classmethod
    def zeros(cls, shape: Sequence[int], dtype: Any, device_id: int = 0) -> Self:
        return cls(_core.DeviceTensor.zeros(element_type(dtype).name, shape, device_id))

    @classmethod
    def from_dlpack(cls, tensor: Any, stream: int = LEGACY_STREAM) -> Self:
        """Shares the memory of a tensor or a capsule. A tensor's maker has `stream` wait for it."""
        if hasattr(tensor, "__dlpack__"):
            try:
                tensor = tensor.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:  # It is older than DLPack 1.0.
                tensor = tensor.__dlpack__(stream=stream)
        return cls(_core.DeviceTensor.from_capsule(tensor))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._tensor.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return BY_NAME[self._tensor.type_name].dtype

    @property
    def nbytes(self) -> int:
        return self._tensor.nbytes

    @property
    def device_id(self) -> int:
        return self._tensor.device

    def data_ptr(self) -> int:
        return self._tensor.address

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        return self._tensor.to_host()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor on a GPU reaches NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Work on the consumer's `stream` waits for onnxc's, unless that is -1."""
        if stream is not None and (stream == 0 or stream < -1):
            raise ValueError(f"DLPack has no CUDA stream {stream}: the default one is 1")
        if dl_device is not None and dl_device[0] == _DLPACK_CPU and copy is not False:
            return self.numpy().__dlpack__(max_version=max_version)
        shared = self
        if copy:
            shared = self.zeros(self.shape, self.dtype, self.device_id)
            shared._tensor.copy_from(self)
        if stream != -1:
            shared._tensor.lend(stream or LEGACY_STREAM)
        return shared._tensor.share().__dlpack__(max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device_id

    def __repr__(self) -> str:
        return f"<onnxc.DeviceArray {self.dtype}{list(self.shape)} on cuda://{self.device_id}>"


def on_device(value: Any, stream: int = LEGACY_STREAM) -> DeviceArray | None:
    """None unless it is a tensor on a GPU, of any library."""
    value = getattr(value, "_onnxc_value", value)
    if isinstance(value, DeviceArray):
        return value
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA:
        return DeviceArray.from_dlpack(value, stream)
    return None
