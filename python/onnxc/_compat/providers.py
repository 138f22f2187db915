"""Reads ONNX Runtime's list of providers, and takes the first that can be used."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, TypeVar

from onnxc._compat.session_options import CPU_PROVIDER, CUDA_PROVIDER, ONNXC_PROVIDER
from onnxc.errors import Error, refusal

Provider = str | tuple[str, Mapping[str, Any]]
Settings = list[tuple[str, str]]
Opened = TypeVar("Opened")

# The keys are those of cuda_execution_provider_info.cc. These choose among ONNX Runtime's
# allocators, streams and library kernels, and none changes what the model computes.
_CUDA_KEYS_WITHOUT_EFFECT = frozenset(
    [
        "arena_extend_strategy",
        "cudnn_conv1d_pad_to_nc1d",
        "cudnn_conv_algo_search",
        "cudnn_conv_use_max_workspace",
        "do_copy_in_default_stream",
        "enable_cuda_graph",
        "enable_cudnn",
        "enable_skip_layer_norm_strict_mode",
        "external_data_loader_reading_threads",
        "fuse_conv_bias",
        "gpu_device_mem_limit",
        "gpu_external_alloc",
        "gpu_external_empty_cache",
        "gpu_external_free",
        "gpu_mem_limit",
        "has_user_compute_stream",
        "prefer_nhwc",
        "sdpa_kernel",
        "tunable_op_enable",
        "tunable_op_max_tuning_duration_ms",
        "tunable_op_tuning_enable",
        "use_ep_level_unified_stream",
    ]
)
# The last is for a program or an option that is the CPU's alone.
_KINDS_THAT_RULE_OUT_A_GPU = {"unsupported-gpu", "gpu-failed", "out-of-memory", "bad-argument"}


def _whole_number(options: Mapping[str, str], key: str) -> int:
    text = options.get(key, "0")
    if not (text.isascii() and text.isdecimal() and int(text) < 2**64):
        message = f"{CUDA_PROVIDER}'s option {key!r} cannot be {text!r}"
        raise refusal("bad-argument", message, "expected: a whole number from 0 up")
    return int(text)


def _warn_of(failures: Iterable[str]) -> None:
    for failure in failures:
        message = f"{CUDA_PROVIDER} cannot be used, so onnxc takes the next provider: {failure}"
        warnings.warn(message, stacklevel=5)  # Of whoever makes the session.


@dataclass(frozen=True)
class Device:
    """Where a provider runs a session. With no settings, that is left to the program."""

    settings: tuple[tuple[str, str], ...] = ()
    stream: int = 0
    given: Mapping[str, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of_cuda(cls, given: Mapping[str, str]) -> Self:
        known = _CUDA_KEYS_WITHOUT_EFFECT | {"device_id", "user_compute_stream", "use_tf32"}
        for key in sorted(given.keys() - known):
            message = f"{CUDA_PROVIDER} has no option {key!r}"
            raise refusal("bad-argument", message, f"onnxc's own go with {ONNXC_PROVIDER}.")
        settings = [("device", f"cuda://{_whole_number(given, 'device_id')}")]
        use_tf32 = given.get("use_tf32", "0").lower()
        if use_tf32 in ("1", "true"):
            settings.append(("precision", "tf32"))
        elif use_tf32 not in ("0", "false"):
            message = f"{CUDA_PROVIDER}'s option 'use_tf32' cannot be {given['use_tf32']!r}"
            raise refusal("bad-argument", message, "expected: 0 or 1")
        return cls(tuple(settings), _whole_number(given, "user_compute_stream"), given)

    def cuda_options(self, gpu: int) -> dict[str, str]:
        """For `get_provider_options`."""
        return {
            **self.given,
            "device_id": str(gpu),
            "has_user_compute_stream": str(int(self.stream != 0)),
            "user_compute_stream": str(self.stream),
            "use_tf32": str(int(("precision", "tf32") in self.settings)),
        }


CPU = Device((("device", "cpu"),))


@dataclass
class Providers:
    devices: list[Device] = field(default_factory=list)  # In the order in which to try them.
    settings: Settings = field(default_factory=list)  # onnxc's own, for whichever is taken.

    def add(
        self,
        providers: Sequence[Provider] | None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Warns of those that onnxc lacks."""
        listed = [providers] if isinstance(providers, str) else list(providers or [])
        if provider_options and len(provider_options) != len(listed):
            raise refusal("bad-argument", "providers and provider_options differ in length")
        for index, provider in enumerate(listed):
            name, options = (provider, {}) if isinstance(provider, str) else provider
            merged = {**options, **(provider_options[index] if provider_options else {})}
            given = {key: str(value) for key, value in merged.items()}
            if name == ONNXC_PROVIDER:
                self.settings += given.items()
            elif name == CUDA_PROVIDER:
                self.devices.append(Device.of_cuda(given))
            elif name == CPU_PROVIDER:
                self.devices.append(CPU)
            else:
                message = f"provider {name!r} is not available: onnxc has the CPU's and CUDA's"
                warnings.warn(message, stacklevel=3)

    def open_first(self, open_with: Callable[[Settings], Opened]) -> tuple[Opened, Device]:
        """Passes over a GPU that cannot be used, with a warning, if another device is listed."""
        devices = self.devices or [Device()]
        if "device" in dict(self.settings) and any(each is not CPU for each in self.devices):
            message = f"{CUDA_PROVIDER} and onnxc's option 'device' both choose the device"
            raise refusal("bad-argument", message, "Leave out 'device', and use 'device_id'.")
        failures: list[str] = []
        for device in devices:
            try:
                opened = open_with([*device.settings, *self.settings])
                break
            except Error as error:
                is_last = device is devices[-1] or device is CPU
                if is_last or error.kind not in _KINDS_THAT_RULE_OUT_A_GPU:
                    # It may come only from the fall back, as when an option needs the GPU.
                    _warn_of(failure for failure in failures if failure != str(error))
                    raise
                failures.append(str(error))
        _warn_of(failures)
        return opened, device
