"""ONNX Runtime's InferenceSession, with onnxc inside."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnxc import _core
from onnxc._compat import foreign_options
from onnxc._compat.io_binding import IOBinding
from onnxc._compat.opening import Provider, open_model_file, open_program, own_provider_options
from onnxc._compat.ort_value import OrtValue, content_of
from onnxc._compat.session_options import CPU_PROVIDER, RunOptions, SessionOptions
from onnxc._description import ModelMetadata, Port
from onnxc._program import ModelSource
from onnxc.errors import Error, refusal

# They choose among ONNX Runtime's providers, rewrites and thread counts.
_KEYWORDS_WITHOUT_EFFECT = {"disabled_optimizers", "enable_fallback", "read_config_from_model"}


def _stop_of(options: Any) -> Any:
    """From a RunOptions of either module."""
    if not isinstance(options, RunOptions):
        return foreign_options.stop_of(options)
    for key in options._unknown_keys:
        message = f"onnxc does not know config entry {key!r}, and does not follow it"
        warnings.warn(message, stacklevel=3)
    return options._stop


class InferenceSession:
    """Takes a model as a path, as bytes or as a ModelProto, or a program in a file named .oxc."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **keywords: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None  # type: ignore[arg-type]
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        for name in sorted(keywords.keys() - _KEYWORDS_WITHOUT_EFFECT):
            warnings.warn(
                f"a session has no keyword {name!r}, and does not follow it", stacklevel=2
            )

        path, own = self._model_path, own_provider_options(providers, provider_options)
        if path is not None and path.lower().endswith(".oxc"):
            opened = open_program(path, self._sess_options, own)
        else:
            opened = open_model_file(path_or_bytes, path, self._sess_options, own)

        self._own, self._model, folded_ports = opened
        self._folded = frozenset(port.name for port in folded_ports)
        self._updated = frozenset(self._model.updated_inputs() if self._model else ())
        inputs = [Port.from_record(*record) for record in self._own.inputs()]
        self._inputs = [port for port in inputs if not port.has_default]
        self._overridable = [port for port in inputs if port.has_default]
        self._overridable += folded_ports
        self._outputs = [Port.from_record(*record) for record in self._own.outputs()]
        self._input_names = frozenset(port.name for port in self._inputs + self._overridable)
        self._output_names = frozenset(port.name for port in self._outputs)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        session = self._session_for(input_feed) if self._folded else self._own
        stop = run_options and _stop_of(run_options)
        return session.run(output_names, input_feed, None, (), stop)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[OrtValue]:
        inputs = {name: content_of(value) for name, value in input_dict_ort_values.items()}
        return [OrtValue(value) for value in self.run(output_names, inputs, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: Any = None,
    ) -> None:
        """Calls `callback(outputs, user_data, error)` on another thread."""

        def work(inputs: Mapping[str, Any]) -> None:
            try:
                outputs, error = self.run(output_names, inputs, run_options), ""
            except (Error, TypeError) as failure:
                outputs, error = [], str(failure)
            callback(outputs, user_data, error)

        threading.Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: Any = None) -> None:
        if not iobinding._outputs:
            raise refusal("bad-input", "no output is bound")
        inputs, outputs = iobinding._inputs, iobinding._outputs
        overwritten = iobinding._overwritten(self._updated)
        reused = iobinding._reusable()
        memory = {name: array for name, array in outputs.items() if array is not None} | reused
        results = self._session_for(inputs, overwritten).run(
            list(outputs), inputs, memory, reused, run_options and _stop_of(run_options)
        )
        iobinding._take(dict(zip(outputs, results, strict=True)))

    def get_inputs(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._inputs]

    def get_outputs(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._outputs]

    def get_overridable_initializers(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._own.about())

    def get_session_options(self) -> Any:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        if own_provider_options(providers, provider_options):
            raise refusal("bad-argument", "onnxc's options cannot change once a model is compiled")

    def disable_fallback(self) -> None:
        """onnxc never falls back."""

    def enable_fallback(self) -> None:
        """There is nothing to fall back to."""

    def end_profiling(self) -> str:
        """No file is written: `onnxc bench --profile` and `--trace` do that job."""
        return ""

    def _session_for(
        self, given: Iterable[str], overwritten: frozenset[str] = frozenset()
    ) -> _core.Session:
        overridden = self._folded.intersection(given)
        if self._model is None or not (overridden or overwritten):
            return self._own
        return self._model.session(overridden, overwritten, None)
