"""onnxc as an execution provider inside the stock ONNX Runtime. See docs/provider.md."""

import os
import threading
from typing import Any
from weakref import WeakKeyDictionary

import onnxruntime

from onnxc._installation import prefix
from onnxc._program import ModelSource, as_text
from onnxc._session_options import ONNXC_PROVIDER
from onnxc.errors import refusal

NAME = ONNXC_PROVIDER
_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_registering = threading.Lock()
_written: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()


def library_path() -> str:
    """Of the plugin, which ONNX Runtime can load from any language."""
    return str(prefix() / "lib/libonnxc_ort.so")


def devices() -> list[Any]:
    """For `SessionOptions.add_provider_for_devices`. Registers the plugin if need be."""
    if not hasattr(onnxruntime, "get_ep_devices"):
        raise refusal(
            "outside-library",
            "the provider needs ONNX Runtime 1.24 or later, and not onnxc in its place",
        )

    def registered() -> list[Any]:
        return [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]

    with _registering:
        if not registered():
            onnxruntime.register_execution_provider_library(NAME, library_path())
        return registered()


def write_entries(sess_options: Any, entries: dict[str, str]) -> None:
    """Entries cannot be removed, so those of an earlier session on these options are emptied."""
    earlier = _written.get(sess_options, {})
    for key, value in (dict.fromkeys(earlier, "") | entries).items():
        if earlier.get(key, "") != value:
            sess_options.add_session_config_entry(key, value)
    _written[sess_options] = entries


def session(
    model: ModelSource, sess_options: Any = None, *, cpu_fallback: bool = True, **options: Any
) -> Any:
    """An `onnxruntime.InferenceSession` in which onnxc runs all the nodes that it can.

    `options` are the provider's. Without `cpu_fallback`, a node that it leaves is an error.
    """
    offered = devices()
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
        # ONNX Runtime's own rewrites take time, and change the results of quantised models.
        sess_options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if sess_options.intra_op_num_threads > 0:
        options.setdefault("threads", sess_options.intra_op_num_threads)
    if not sess_options.has_providers():
        sess_options.add_provider_for_devices(offered, {})
    entries = {f"ep.{NAME.lower()}.{name}": value for name, value in as_text(options)}
    write_entries(sess_options, entries if cpu_fallback else entries | {_NO_FALLBACK: "1"})

    if isinstance(model, bytearray | memoryview):
        model = bytes(model)
    elif not isinstance(model, str | os.PathLike | bytes):
        model = model.SerializeToString()
    made = onnxruntime.InferenceSession(model, sess_options, enable_fallback=0)
    if NAME not in made.get_providers():
        raise refusal(
            "bad-argument",
            "the session's options name other providers already",
            "Add onnxc.ort.devices() to them with add_provider_for_devices.",
        )
    return made
