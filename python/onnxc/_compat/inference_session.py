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
from onnxc._compat.opening import Opened, open_model_file, open_program
from onnxc._compat.ort_value import OrtValue, content_of
from onnxc._compat.providers import CPU, Provider, Providers, Settings
from onnxc._compat.session_options import CPU_PROVIDER, CUDA_PROVIDER, RunOptions, SessionOptions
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

        listed = Providers()
        if isinstance(self._sess_options, SessionOptions):
            listed.add(self._sess_options._providers)
        listed.add(providers, provider_options)
        self._open(path_or_bytes, listed)

    def _open(self, source: ModelSource, listed: Providers) -> None:
        def open_with(settings: Settings) -> Opened:
            path = self._model_path
            if path is not None and path.lower().endswith(".oxc"):
                return open_program(path, self._sess_options, settings)
            return open_model_file(source, path, self._sess_options, settings)

        (self._own, self._model, folded_ports), self._device = listed.open_first(open_with)
        self._settings = listed.settings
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
        return session.run(output_names, input_feed, None, (), stop, False, self._device.stream)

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
            list(outputs),
            inputs,
            memory,
            reused,
            run_options and _stop_of(run_options),
            iobinding._kept_on_device,
            self._device.stream,
        )
        iobinding._take(dict(zip(outputs, results, strict=True)))
        if not (isinstance(run_options, RunOptions) and run_options._returns_early()):
            iobinding.synchronize_outputs()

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
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        """As in ONNX Runtime, the CPU's provider is always the last."""
        gpu = self._own.gpu
        first = {} if gpu is None else {CUDA_PROVIDER: self._device.cuda_options(gpu)}
        return first | {CPU_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Opens the model again, if they ask for another device."""
        listed = Providers()
        listed.add(providers, provider_options)
        if listed.settings:
            raise refusal("bad-argument", "onnxc's options cannot change once a model is compiled")
        current = CPU if self._own.gpu is None else self._device
        if not listed.devices or listed.devices[0] == current:
            return
        source = self._model_path or self._model_bytes
        if source is None:
            message = "only a session of a path or of bytes can move to another device"
            raise refusal("bad-argument", message, "Make a new session.")
        self._open(source, Providers(listed.devices, self._settings))

    def disable_fallback(self) -> None:
        """A run never falls back to another provider."""

    def enable_fallback(self) -> None:
        """It still does not."""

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
