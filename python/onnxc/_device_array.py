"""Tensors in a GPU's memory."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from onnxc import _core
from onnxc._element_types import BY_NAME, element_type

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_DLPACK_CUDA_MANAGED = 13
LEGACY_STREAM = 1
"""CUDA's default stream, as the driver and DLPack both number it."""


class DeviceArray:
    """A dense tensor on a GPU. Other libraries share its memory by `from_dlpack`."""

    __slots__ = ("_only_stream", "_tensor")

    def __init__(self, tensor: _core.DeviceTensor, only_stream: int | None = None) -> None:
        self._tensor = tensor
        self._only_stream = only_stream  # The one that is known to wait for another library's work.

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
        stream = stream or LEGACY_STREAM  # CUDA's runtime calls it 0, which DLPack forbids.
        if hasattr(tensor, "__dlpack__"):
            try:
                tensor = tensor.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:  # It is older than DLPack 1.0.
                tensor = tensor.__dlpack__(stream=stream)
        return cls(_core.DeviceTensor.from_capsule(tensor), stream)

    def _for_use_on(self, stream: int = LEGACY_STREAM) -> _core.DeviceTensor:
        if self._only_stream not in (None, stream):
            _core.wait_for_gpu(self.device_id, 0)  # That stream may be gone by now.
            self._only_stream = None
        return self._tensor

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
        return self._for_use_on().to_host()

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
            stream = stream or LEGACY_STREAM
            shared._for_use_on(stream).lend(stream)
        return shared._tensor.share().__dlpack__(max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device_id

    def __repr__(self) -> str:
        return f"<onnxc.DeviceArray {self.dtype}{list(self.shape)} on cuda://{self.device_id}>"


def wait_if_managed(tensor: Any) -> None:
    """The host can read managed memory, though a GPU may not have finished writing it."""
    kind, gpu = tensor.__dlpack_device__() if hasattr(tensor, "__dlpack_device__") else (None, 0)
    if kind == _DLPACK_CUDA_MANAGED and gpu in _core.usable_gpus():
        _core.wait_for_gpu(gpu, 0)


def on_device(value: Any, stream: int = LEGACY_STREAM) -> DeviceArray | None:
    """None unless it is a tensor on a GPU, of any library."""
    value = getattr(value, "_onnxc_value", value)
    if isinstance(value, DeviceArray):
        value._for_use_on(stream)
        return value
    if hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _DLPACK_CUDA:
        return DeviceArray.from_dlpack(value, stream)
    return None
