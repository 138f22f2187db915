"""Reads ONNX Runtime's own option objects, which show little of what they hold.

The rest is found by opening tiny models with them: see src/api/compile/ort_options.h.
"""

import gc
import re
import sys
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from onnxc import _core, _plugin
from onnxc._compat.environment import Process
from onnxc._compat.ort_value import content_of
from onnxc._compat.outline import Outline
from onnxc._compat.session_options import (
    ONNXC_PROVIDER,
    USE_THE_PROVIDER,
    SessionOptions,
    adapters_refusal,
)
from onnxc.errors import refusal

_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
_WITHOUT_FILES = {"enable_profiling": False, "optimized_model_filepath": ""}
# With these a probe would read or write a file, or fail for want of one.
_KEYS_OF_FILES = [
    "ep.context_enable",
    "optimization.minimal_build_optimizations",
    "session.collect_node_memory_stats_to_file",
    "session.node_partition_config_file",
    "session.resource_cuda_partitioning_settings",
]
_probing = threading.Lock()


def _runtime_of(options: Any, class_name: str) -> Any:
    for runtime in (sys.modules.get("onnxruntime"), Process.replaced):
        if isinstance(options, getattr(runtime, class_name, ())):
            return runtime
    raise TypeError(f"a {class_name} is needed, not {type(options).__name__}")


def _plain_options(runtime: Any, has_own_threads: bool = True) -> Any:
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.use_per_session_threads = has_own_threads
    return options


def _failure(runtime: Any, model: bytes, options: Any, **more: Any) -> str:
    """Empty if the model opens."""
    try:
        runtime.InferenceSession(model, options, enable_fallback=0, **more)
    except Exception as error:  # ONNX Runtime's classes have no other base.
        return str(error)
    return ""


def _entries_among(keys: Iterable[str], options: Any) -> dict[str, str]:
    entries = {}
    for key in keys:
        with suppress(RuntimeError):
            entries[key] = options.get_session_config_entry(key)
    return entries


@contextmanager
def _writing_no_files(options: Any) -> Iterator[dict[str, str]]:
    """The object cannot be copied. Gives the entries that are emptied meanwhile."""
    with _probing:
        before = {name: value for name in _WITHOUT_FILES if (value := getattr(options, name))}
        entries = _entries_among(_KEYS_OF_FILES, options)
        entries = {key: value for key, value in entries.items() if value not in ("", "0")}
        try:
            for name in before:
                setattr(options, name, _WITHOUT_FILES[name])
            for key in entries:
                options.add_session_config_entry(key, "")
            yield entries
        finally:
            for name, value in before.items():
                setattr(options, name, value)
            for key, value in entries.items():
                options.add_session_config_entry(key, value)


def _listed_keys(runtime: Any, options: Any) -> list[str]:
    """ONNX Runtime lists them only to a provider, and early releases not to one that is named."""
    release = tuple(int(part) for part in runtime.__version__.split(".")[:2])
    if release < (1, 24) or not Path(_plugin.library_path()).exists():
        return []
    with _plugin.registered(runtime, keep=False), warnings.catch_warnings():
        if ONNXC_PROVIDER not in runtime.get_available_providers():
            return []
        warnings.filterwarnings("ignore", "Specified 'providers'")
        asking = [(ONNXC_PROVIDER, {"list_keys": "1"})]
        answer = _failure(runtime, _core.probe_model([], {}, [], []), options, providers=asking)
    return re.findall(r"^ +key (.*)$", answer, re.MULTILINE)


def _refuse_custom_operators(runtime: Any, options: Any, outline: Outline) -> None:
    """A library may bring its own version of any operator."""
    if not _core.has_custom_operator_library():
        return
    plain = _plain_options(runtime, options.use_per_session_threads)
    for domain, op_type, opset, inputs in outline.operators:
        model = _core.operator_model(domain, op_type, opset, inputs)
        failure = _failure(runtime, model, options)
        if "Unrecognized attribute" in failure:
            continue
        if failure != _failure(runtime, model, plain):
            message = f"the options have a custom {op_type}, which only ONNX Runtime can call"
            raise refusal("unsupported-operator", message, USE_THE_PROVIDER)


def _brings_external_data(runtime: Any, options: Any, folder: str) -> bool:
    plain = _plain_options(runtime, options.use_per_session_threads)
    model = _core.absent_data_model()
    if folder:
        plain.add_session_config_entry(_DATA_FOLDER, folder)
    return _failure(runtime, model, options) != _failure(runtime, model, plain)


@contextmanager
def _finding_data_in(folder: str, options: Any) -> Iterator[None]:
    """An entry cannot be removed, but an empty one has no effect."""
    if folder:
        options.add_session_config_entry(_DATA_FOLDER, folder)
    try:
        yield
    finally:
        if folder:
            options.add_session_config_entry(_DATA_FOLDER, "")


def _read_probe(
    runtime: Any, options: Any, outline: Outline, external: dict[str, bytes], own: SessionOptions
) -> None:
    names, denotations = outline.dimension_names, outline.denotations
    model = _core.probe_model(outline.constants, external, names, denotations)
    try:
        session = runtime.InferenceSession(model, options, enable_fallback=0)
        inputs = {port.name: port.shape[0] for port in session.get_inputs()}
        feed = {name: np.empty(n if isinstance(n, int) else 0, "f") for name, n in inputs.items()}
        feed = {name: runtime.OrtValue.ortvalue_from_numpy(array) for name, array in feed.items()}
        values = session.run_with_ort_values(None, feed)
    except Exception as error:
        message = f"ONNX Runtime cannot apply the session's options to this model: {error}"
        raise refusal("bad-argument", message) from None
    for name, value in zip(outline.constants, values, strict=False):
        if name in external or value.shape() != _core.absent_shape:
            own._initializers[name] = content_of(value).copy()  # Its memory may be the session's.
    places = [(own._dims, name) for name in names] + [(own._denoted_dims, d) for d in denotations]
    for (sizes, key), size in zip(places, inputs.values(), strict=True):
        if isinstance(size, int):
            sizes[key] = size


def as_own(options: Any, outline: Outline, path: str | None) -> SessionOptions:
    """All in ONNX Runtime's SessionOptions that bears on the model, which lies at `path`."""
    runtime = _runtime_of(options, "SessionOptions")
    public = [each.name for each in fields(SessionOptions) if each.init]
    own = SessionOptions(**{n: getattr(options, n) for n in public if hasattr(options, n)})
    with _writing_no_files(options) as emptied:
        keys = sorted(_listed_keys(runtime, options) or _core.known_keys())
        own._entries = _entries_among(keys, options) | emptied
        _, folder, _ = _core.read_entries(own._entries.items())  # It names what it refuses.
        _refuse_custom_operators(runtime, options, outline)
        if outline.external and _brings_external_data(runtime, options, folder):
            # It cannot be asked which, so all of the external data is read through it.
            beside = str(Path(path).absolute().parent) if path and not folder else ""
            with _finding_data_in(beside, options):
                _read_probe(runtime, options, outline, outline.external, own)
        else:
            _read_probe(runtime, options, outline, {}, own)
    return own


def brings_weights(options: Any, names: list[str]) -> bool:
    """Whether ONNX Runtime's SessionOptions have external data, or one of these initializers."""
    runtime, own = _runtime_of(options, "SessionOptions"), SessionOptions()
    with _writing_no_files(options):
        _read_probe(runtime, options, Outline(constants=names), {}, own)
        return bool(own._initializers) or _brings_external_data(runtime, options, "")


def may_bring_initializers(options: Any) -> bool:
    """They can be asked for only by name. But whoever adds one must keep its OrtValue alive."""
    kind = _runtime_of(options, "SessionOptions").OrtValue

    def any_lives() -> bool:
        return any(isinstance(each, kind) for each in gc.get_referrers(kind))

    if any_lives():
        gc.collect()
    return any_lives()


@cache
def _session_without_inputs(runtime: Any) -> Any:
    model, options = _core.probe_model([], {}, [], []), _plain_options(runtime)
    # A process that has global thread pools takes no session with its own.
    options.use_per_session_threads = not _failure(runtime, model, options)
    return runtime.InferenceSession(model, options)


def stop_of(options: Any) -> Any:
    """For `_core`, from ONNX Runtime's RunOptions. An adapter's weights would be inputs."""
    session = _session_without_inputs(_runtime_of(options, "RunOptions"))
    try:
        session.run(None, {}, options)
    except Exception as error:
        if "Invalid input name" in str(error):
            raise adapters_refusal() from None
        if not options.terminate and "terminate" not in str(error):
            message = f"ONNX Runtime cannot apply the run's options: {error}"
            raise refusal("bad-argument", message) from None
    if not options.terminate:
        return options
    flag = _core.StopFlag()
    flag.set = True
    return flag
