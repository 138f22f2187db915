"""The provider's library, as ONNX Runtime loads it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from onnxc._compat.session_options import ONNXC_PROVIDER
from onnxc._installation import prefix

_registering = threading.Lock()


def library_path() -> str:
    """Of the plugin, which ONNX Runtime can load from any language."""
    return str(prefix() / "lib/libonnxc_ort.so")


@contextmanager
def registered(runtime: Any, *, keep: bool) -> Iterator[list[Any]]:
    """Gives its devices. Without `keep`, ONNX Runtime's list of providers ends as it began."""

    def devices() -> list[Any]:
        return [device for device in runtime.get_ep_devices() if device.ep_name == ONNXC_PROVIDER]

    with _registering:
        is_new = not devices()
        if is_new:
            runtime.register_execution_provider_library(ONNXC_PROVIDER, library_path())
        try:
            yield devices()
        finally:
            if is_new and not keep:
                runtime.unregister_execution_provider_library(ONNXC_PROVIDER)
