"""ONNX Runtime's IOBinding: inputs and outputs that stay bound from one run to the next."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import pairwise
from typing import Any

import numpy as np

from onnxc import _core
from onnxc._arrays import Array, view_of
from onnxc._compat.ort_value import OrtValue, address_of, content_of, gpu_named, tensor_at
from onnxc._device_array import LEGACY_STREAM, DeviceArray, on_device
from onnxc._element_types import element_type as element_type_of
from onnxc.errors import refusal

Span = tuple[int, int]
"""Where the memory of a dense array starts and ends. The host and its GPUs share one space."""


def span_of(array: Array | DeviceArray) -> Span:
    start = address_of(array)
    return start, start + array.nbytes


class IOBinding:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._input_names: frozenset[str] = session._input_names
        self._output_names: frozenset[str] = session._output_names
        self._plain_outputs = {
            port.name
            for port in session._outputs
            if port.type.startswith("tensor(")
            and port.type != "tensor(string)"
            and not element_type_of(port.dtype).packed_bits
        }
        self._inputs: dict[str, Any] = {}
        # None leaves the memory to the first run.
        self._outputs: dict[str, Array | DeviceArray | None] = {}
        self._kept_on_device: set[str] = set()
        self._input_spans: dict[str, Span] = {}
        self._output_spans: dict[str, Span] = {}
        self._results: dict[str, Any] = {}

    # `set_providers` may move the session while the binding lives.
    @property
    def _gpu(self) -> int | None:
        gpu: int | None = self._session._own.gpu
        return gpu

    @property
    def _stream(self) -> int:
        return int(self._session._device.stream)

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        self._check_name(name, self._input_names, "input")
        if isinstance(arr_on_cpu, OrtValue):
            arr_on_cpu = content_of(arr_on_cpu)
        view = on_device(arr_on_cpu, self._stream or LEGACY_STREAM) or view_of(arr_on_cpu)
        if view is not None:  # To see where it lies.
            arr_on_cpu = view
        self._inputs[name] = arr_on_cpu
        self._input_spans.pop(name, None)
        # Any other array is copied before the run starts.
        if isinstance(view, DeviceArray) or (view is not None and view.flags.c_contiguous):
            self._input_spans[name] = span_of(view)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        subject, gpu = f"input {name!r}", gpu_named(device_type, device_id)
        self._check_device(subject, gpu)
        self.bind_cpu_input(name, tensor_at(buffer_ptr, element_type, shape, subject, gpu))

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self.bind_cpu_input(name, content_of(ortvalue))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        subject, gpu = f"output {name!r}", gpu_named(device_type, device_id)
        self._check_device(subject, gpu)
        if buffer_ptr is None:
            self._bind_output(name, None)
            if gpu is not None:
                self._kept_on_device.add(name)
        elif element_type is None or shape is None:
            raise refusal("bad-input", f"the memory for output {name!r} needs a type and a shape")
        else:
            self._bind_output(name, tensor_at(buffer_ptr, element_type, shape, subject, gpu))

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._bind_output(name, content_of(ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound. One with no memory is empty until a run.

        Later runs write into the same memory, until the output is bound again or changes its shape.
        """
        return [OrtValue(result) for result in self._results.values()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [
            each.numpy() if isinstance(each, DeviceArray) else copy(each)
            for each in self._results.values()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()
        self._input_spans.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._output_spans.clear()
        self._kept_on_device.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's GPU, whoever has queued it."""
        if self._gpu is not None:
            _core.wait_for_gpu(self._gpu, 0)

    def synchronize_outputs(self) -> None:
        """Only a run on the caller's stream can return before it has ended."""
        if self._gpu is not None and self._stream:
            _core.wait_for_gpu(self._gpu, self._stream)

    def _check_device(self, subject: str, gpu: int | None) -> None:
        if gpu is not None and gpu != self._gpu:
            own = "the CPU" if self._gpu is None else f"cuda://{self._gpu}"
            message = f"{subject} is bound to cuda://{gpu}, and the session runs on {own}"
            raise refusal("bad-input", message, "Use the host's memory or the session's device.")

    def _bind_output(self, name: str, array: Array | DeviceArray | None) -> None:
        self._check_name(name, self._output_names, "output")
        if isinstance(array, DeviceArray):
            self._check_device(f"output {name!r}", array.device_id)
            if not array._tensor.is_writable:
                raise refusal("bad-input", f"output {name!r} needs writable memory")
        elif array is not None:
            element = element_type_of(array.dtype)
            if not array.flags.carray or array.dtype != element.dtype or element.packed_bits:
                message = f"output {name!r} needs dense, writable memory of whole bytes"
                raise refusal("bad-input", message)
        self._outputs[name] = self._results[name] = array
        self._kept_on_device.discard(name)
        self._output_spans.pop(name, None)
        if array is not None:
            self._output_spans[name] = span_of(array)

    def _reusable(self) -> dict[str, Array | DeviceArray]:
        """The memory that earlier runs have chosen, as far as a run can write straight into it."""
        return {
            name: result
            for name, result in self._results.items()
            if self._outputs[name] is None and name in self._plain_outputs and result is not None
        }

    def _take(self, results: dict[str, Any]) -> None:
        for name, new in results.items():
            old = self._results[name]
            if new is old:
                continue
            are_arrays = isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
            if are_arrays and old.shape == new.shape:
                old[...] = new
            elif isinstance(old, list) and isinstance(new, list):
                old[:] = new
            else:
                self._results[name] = new

    def _overwritten(self, candidates: Iterable[str]) -> frozenset[str]:
        """Those inputs whose very memory an output is to take. None if any inputs overlap."""
        taken = set(self._output_spans.values())
        names = frozenset(name for name in candidates if self._input_spans.get(name) in taken)
        spans = sorted(span for span in self._input_spans.values() if span[0] != span[1])
        apart = all(first[1] <= second[0] for first, second in pairwise(spans))
        return names if apart else frozenset()

    @staticmethod
    def _check_name(name: str, known: frozenset[str], what: str) -> None:
        if name not in known:
            message = f"the model has no {what} named {name!r}"
            raise refusal("bad-input", message, f"expected: {sorted(known)}")
