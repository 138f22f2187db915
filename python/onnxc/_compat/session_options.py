"""ONNX Runtime's option classes. docs/python.md says what each setting does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from onnxc import _core
from onnxc._arrays import Array
from onnxc._compat.ort_value import OrtValue, content_of
from onnxc.errors import Error, refusal

CPU_PROVIDER = "CPUExecutionProvider"
CUDA_PROVIDER = "CUDAExecutionProvider"
ONNXC_PROVIDER = "OnnxcExecutionProvider"
USE_THE_PROVIDER = "Use onnxc.ort.session, which leaves that to it and compiles the rest."
_RETURN_EARLY = "disable_synchronize_execution_providers"
# Those of onnxruntime_run_options_config_keys.h. None changes a result.
_RUN_KEYS = frozenset(
    [
        _RETURN_EARLY,
        "gpu_graph_id",
        "memory.enable_memory_arena_shrinkage",
        "qnn.htp_perf_mode",
        "qnn.htp_perf_mode_post_run",
        "qnn.lora_config",
        "qnn.rpc_control_latency",
    ]
)


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry {key!r}")
    return entries[key]


def _same_length(first: Sequence[Any], *others: Sequence[Any]) -> None:
    if any(len(other) != len(first) for other in others):
        raise refusal("bad-argument", "the lists of names and of values differ in length")


def adapters_refusal() -> Error:
    return refusal("bad-argument", "only ONNX Runtime can apply a LoRA adapter", USE_THE_PROVIDER)


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    execution_order: int = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    optimized_model_filepath: str = ""
    profile_file_prefix: str = "onnxruntime_profile_"
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denoted_dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _external_initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _data_files: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _providers: list[tuple[str, Mapping[str, Any]]] = field(
        default_factory=list, init=False, repr=False
    )
    _stop: _core.StopFlag = field(default_factory=_core.StopFlag, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """A key "onnxc.NAME" sets onnxc's option NAME."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denoted_dims[denotation.lower()] = size

    def add_initializer(self, name: str, value: Any) -> None:
        """It is read when a session is made. A model that has no such name does without it."""
        if name in self._initializers:
            raise refusal("bad-argument", f"initializer {name!r} has been added already")
        self._initializers[name] = OrtValue(content_of(value)).numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        _same_length(names, values)
        for name, value in zip(names, values, strict=True):
            self._external_initializers[name] = OrtValue(content_of(value)).numpy()

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        _same_length(names, buffers, lengths)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = np.frombuffer(buffer, np.uint8)
            if not 0 <= length <= contents.size:
                message = f"the buffer for {name!r} has {contents.size} bytes, not {length}"
                raise refusal("bad-argument", message)
            self._data_files[os.path.normpath(name)] = contents[:length]

    def register_custom_ops_library(self, path: str) -> None:
        message = f"only ONNX Runtime can call the custom operators of {path!r}"
        raise refusal("unsupported-operator", message, USE_THE_PROVIDER)

    def add_provider(self, name: str, options: Mapping[str, Any]) -> None:
        self._providers.append((name, dict(options)))

    def add_provider_for_devices(self, devices: Sequence[Any], options: Mapping[str, Any]) -> None:
        for name in {device.ep_name for device in devices}:
            self.add_provider(name, options)

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_provider_selection_policy(self, policy: Any) -> None:
        """Only a list of providers chooses a device."""

    def set_provider_selection_policy_delegate(self, delegate: Any) -> None:
        """As above."""

    def set_ep_context_data_read_func(self, read_func: Any, max_data_size: int) -> None:
        """It is never called: onnxc refuses a model that has an EPContext node."""

    def clear_ep_context_data_read_func(self) -> None:
        """As above."""

    def set_load_cancellation_flag(self, value: bool) -> None:
        """While it is true, sessions that are being made with these options fail."""
        self._stop.set = bool(value)


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._unknown_keys: list[str] = []
        self._stop = _core.StopFlag()

    @property
    def terminate(self) -> bool:
        """While it is true, the runs that have these options stop, and new ones fail."""
        return self._stop.set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.set = bool(value)

    def add_active_adapter(self, adapter: Any) -> None:
        raise adapters_refusal()

    def add_run_config_entry(self, key: str, value: str) -> None:
        if key not in _RUN_KEYS and key not in self._entries:
            self._unknown_keys.append(key)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def _returns_early(self) -> bool:
        """Whether a run on the caller's stream need not wait for the GPU."""
        return self._entries.get(_RETURN_EARLY) == "1"
