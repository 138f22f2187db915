"""The functions that programs call on ONNX Runtime's module itself."""

import sys
from types import ModuleType

from onnxc import _core
from onnxc._compat.session_options import CPU_PROVIDER, CUDA_PROVIDER

ONNXRUNTIME_VERSION = "1.32.0"
"""The release whose interface onnxc follows."""


class Process:
    """What the functions here have done to it."""

    seed: int | None = None
    replaced: ModuleType | None = None  # ONNX Runtime itself, whose objects may still be about.


def set_seed(seed: int) -> None:
    """Seeds the random operators that have no seed of their own, in sessions made from now on."""
    _core.set_seed(seed)
    Process.seed = seed
    if provider := sys.modules.get("onnxc.ort"):
        provider.pass_on_seed()


def get_device() -> str:
    """It opens NVIDIA's driver, if there is one, and so does `get_available_providers`."""
    return "GPU" if _core.usable_gpus() else "CPU"


def get_available_providers() -> list[str]:
    return get_all_providers() if _core.usable_gpus() else [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER]


def get_version_string() -> str:
    return ONNXRUNTIME_VERSION


def disable_telemetry_events() -> None:
    """onnxc sends no usage data."""


def enable_telemetry_events() -> None:
    """It still sends none."""


def set_default_logger_severity(severity: int) -> None:
    """onnxc keeps no log: it raises exceptions and warnings."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """As above."""


def preload_dlls(*arguments: object, **options: object) -> None:
    """A GPU needs no library but its driver."""


def replace_onnxruntime() -> None:
    """Makes every later `import onnxruntime` give onnxc, for packages that you cannot edit."""
    own = sys.modules["onnxc"]
    stand_in = ModuleType("onnxruntime")
    vars(stand_in).update(vars(own), __version__=ONNXRUNTIME_VERSION)  # Packages compare it.
    if hasattr(real := sys.modules.get("onnxruntime"), "get_build_info"):
        Process.replaced = real
    for name in [name for name in sys.modules if name.startswith("onnxruntime.")]:
        del sys.modules[name]
    sys.modules["onnxruntime"] = stand_in
