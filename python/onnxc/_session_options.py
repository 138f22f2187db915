"""ONNX Runtime's option classes. All are accepted; docs/python.md says which have an effect."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from onnxc import _core
from onnxc.errors import refusal

CPU_PROVIDER = "CPUExecutionProvider"
ONNXC_PROVIDER = "OnnxcExecutionProvider"
_OWN_ENTRY = "onnxc."
_OPTION_NAMES = _core.option_names()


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

    def add_session_config_entry(self, key: str, value: str) -> None:
        """A key "onnxc.NAME" sets onnxc's option NAME."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """The dimensions stay dynamic."""

    def register_custom_ops_library(self, path: str) -> None:
        raise refusal(
            "unsupported-operator",
            f"only ONNX Runtime can call the custom operators of {path!r}",
            "Use onnxc.ort.session, which leaves those to it and compiles the rest.",
        )


def settings_of(options: Any, dimension_names: list[str]) -> Iterator[tuple[str, str]]:
    """From a SessionOptions of either module."""
    yield "threads", str(max(options.intra_op_num_threads, 0))
    if not isinstance(options, SessionOptions):
        for name in _OPTION_NAMES:  # ONNX Runtime's object cannot list its entries.
            with suppress(RuntimeError):
                yield name, options.get_session_config_entry(_OWN_ENTRY + name)
        return
    yield from (("dim", f"{k}={size}") for k, size in options._dims.items() if k in dimension_names)
    for key, value in options._entries.items():
        if key.startswith(_OWN_ENTRY):
            yield key.removeprefix(_OWN_ENTRY), value


class RunOptions:
    def __init__(self) -> None:
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._stop = _core.StopFlag()

    @property
    def terminate(self) -> bool:
        """While it is true, the runs that have these options stop, and new ones fail."""
        return self._stop.set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._stop.set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def stop_flag_of(options: Any) -> _core.StopFlag:
    """From a RunOptions of either module. ONNX Runtime's own is read only when the run starts."""
    if isinstance(options, RunOptions):
        return options._stop
    flag = _core.StopFlag()
    flag.set = options.terminate
    return flag
