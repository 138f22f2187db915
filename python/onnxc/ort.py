"""onnxc as an execution provider inside the stock ONNX Runtime. See docs/provider.md."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import onnxruntime

from onnxc import _core
from onnxc._compat.environment import Process
from onnxc._compat.outline import Outline
from onnxc._compat.session_options import ONNXC_PROVIDER
from onnxc._plugin import library_path, registered
from onnxc._program import ModelSource, as_text, open_model
from onnxc.errors import Error, refusal

__all__ = ["NAME", "devices", "library_path", "session"]

NAME = ONNXC_PROVIDER
_PREFIX = f"ep.{NAME.lower()}."
_NO_FALLBACK = "session.disable_cpu_ep_fallback"
_written: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()


def devices() -> list[Any]:
    """For `SessionOptions.add_provider_for_devices`. Registers the plugin if need be."""
    if not hasattr(onnxruntime, "get_ep_devices"):
        raise refusal(
            "outside-library",
            "the provider needs ONNX Runtime 1.24 or later, and not onnxc in its place",
        )
    with registered(onnxruntime, keep=True) as offered:
        return offered


def pass_on_seed() -> None:
    """The provider's sessions are ONNX Runtime's, so `onnxc.set_seed` reaches them through that."""
    if Process.seed is not None and hasattr(onnxruntime, "get_ep_devices"):
        onnxruntime.set_seed(Process.seed)


pass_on_seed()


def seed_of_onnx_runtime(sess_options: Any) -> int:
    """A number that follows from `onnxruntime.set_seed`, which a plugin cannot read."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.use_per_session_threads = sess_options.use_per_session_threads
    with suppress(RuntimeError):  # The first session of a process sets the thread's mode for good.
        key = "session.set_denormal_as_zero"
        options.add_session_config_entry(key, sess_options.get_session_config_entry(key))
    made = onnxruntime.InferenceSession(_core.random_model(), options, ["CPUExecutionProvider"])
    return int(made.run(None, {})[0][0] * 2**53)


def has_own_seed(sess_options: Any) -> bool:
    for key in {"onnxc.seed", f"{_PREFIX}seed"} - _written.get(sess_options, {}).keys():
        with suppress(RuntimeError):
            return bool(sess_options.get_session_config_entry(key))
    return False


def has_plain_strings(model: ModelSource) -> bool:
    """A plugin cannot tell a zero in an attribute's string from the string's end."""
    if isinstance(model, str | os.PathLike) and not Path(model).is_file():
        return False
    with suppress(Error):  # It is for ONNX Runtime to report.
        return Outline(*open_model(model).outline()).plain_strings
    return False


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
    if isinstance(model, bytearray | memoryview):
        model = bytes(model)
    elif not isinstance(model, str | os.PathLike | bytes):
        model = model.SerializeToString()
    if sess_options is None:
        sess_options = onnxruntime.SessionOptions()
        # ONNX Runtime's own rewrites take time, and change the results of quantised models.
        sess_options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if sess_options.intra_op_num_threads > 0:
        options.setdefault("threads", sess_options.intra_op_num_threads)
    if options.get("seed") is None and not has_own_seed(sess_options):
        options["seed"] = seed_of_onnx_runtime(sess_options)
    if has_plain_strings(model):
        options.setdefault("plain_strings", True)
    if not sess_options.has_providers():
        sess_options.add_provider_for_devices(offered, {})
    entries = {_PREFIX + name: value for name, value in as_text(options)}
    write_entries(sess_options, entries if cpu_fallback else entries | {_NO_FALLBACK: "1"})

    made = onnxruntime.InferenceSession(model, sess_options, enable_fallback=0)
    if NAME not in made.get_providers():
        raise refusal(
            "bad-argument",
            "the session's options name other providers already",
            "Add onnxc.ort.devices() to them with add_provider_for_devices.",
        )
    return made
