"""onnxc compiles ONNX models to machine code, and runs them.

    program = onnxc.compile("model.onnx")
    logits = program(image)

It also has ONNX Runtime's interface, so `import onnxc as onnxruntime` is enough for most programs.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from onnxc import _core
from onnxc._compat.environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_all_providers,
    get_available_providers,
    get_device,
    get_version_string,
    preload_dlls,
    replace_onnxruntime,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from onnxc._compat.inference_session import InferenceSession
from onnxc._compat.io_binding import IOBinding
from onnxc._compat.ort_value import OrtValue
from onnxc._compat.session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from onnxc._description import ModelMetadata, Port
from onnxc._description import Port as NodeArg
from onnxc._device_array import DeviceArray
from onnxc._installation import prefix
from onnxc._program import Program, compile, compile_to_file, export_qdq, load
from onnxc._tuning import OutputLoss, TunedLayer, Tuning, tune
from onnxc.errors import Diagnostic, Error

__version__ = _core.version
__all__ = [
    "DeviceArray",
    "Diagnostic",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "OutputLoss",
    "Port",
    "Program",
    "RunOptions",
    "SessionOptions",
    "TunedLayer",
    "Tuning",
    "compile",
    "compile_to_file",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "export_qdq",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_version_string",
    "load",
    "prefix",
    "preload_dlls",
    "replace_onnxruntime",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "tune",
]


def __getattr__(name: str) -> _ModuleType:
    """These need onnx or onnxruntime, so they are imported on first use."""
    if name in ("backend", "capi", "ort"):
        return _import_module(f"onnxc.{name}")
    raise AttributeError(f"module 'onnxc' has no attribute {name!r}")
