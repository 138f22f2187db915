"""ONNX Runtime's InferenceSession, with onnxc inside."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from onnxc import _core
from onnxc._description import ModelMetadata, Port
from onnxc._io_binding import IOBinding
from onnxc._ort_value import OrtValue, content_of
from onnxc._program import ModelSource, read_model
from onnxc._session_options import (
    CPU_PROVIDER,
    ONNXC_PROVIDER,
    SessionOptions,
    settings_of,
    stop_flag_of,
)
from onnxc._variants import Variants
from onnxc.errors import Error, refusal

Provider = str | tuple[str, Mapping[str, Any]]


def own_provider_options(
    providers: Sequence[Provider] | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> list[tuple[str, str]]:
    """Those given for OnnxcExecutionProvider. Warns of providers that cannot be had."""
    listed = [providers] if isinstance(providers, str) else list(providers or [])
    if provider_options and len(provider_options) != len(listed):
        raise refusal("bad-argument", "providers and provider_options differ in length")
    settings = []
    for index, provider in enumerate(listed):
        name, options = (provider, {}) if isinstance(provider, str) else provider
        if name == ONNXC_PROVIDER:
            given = {**options, **(provider_options[index] if provider_options else {})}
            settings += [(key, str(value)) for key, value in given.items()]
        elif name != CPU_PROVIDER:
            warnings.warn(f"provider {name!r} is not available: onnxc uses the CPU", stacklevel=3)
    return settings


class InferenceSession:
    """Takes a model as a path, as bytes or as a ModelProto, or a program in a file named .oxc."""

    def __init__(
        self,
        path_or_bytes: ModelSource,
        sess_options: Any = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: Any,
    ) -> None:
        is_path = isinstance(path_or_bytes, str | os.PathLike)
        self._model_path = os.fspath(path_or_bytes) if is_path else None  # type: ignore[arg-type]
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._sess_options = sess_options or SessionOptions()
        for option in ("enable_profiling", "optimized_model_filepath"):
            if getattr(self._sess_options, option):
                warnings.warn(f"onnxc writes no file for {option}", stacklevel=2)

        own = own_provider_options(providers, provider_options)
        if self._model_path is not None and self._model_path.lower().endswith(".oxc"):
            settings = [*settings_of(self._sess_options, []), *own]
            self._variants = Variants.of_program(self._model_path, settings)
        else:
            model = read_model(path_or_bytes)
            settings = [*settings_of(self._sess_options, model.dimension_names()), *own]
            self._variants = Variants.of_model(model, self._model_path, settings)

        self._usual = self._variants.usual
        self._folded = self._variants.folded_inputs
        inputs = [Port.from_record(*record) for record in self._usual.inputs()]
        self._inputs = [port for port in inputs if not port.has_default]
        self._overridable = [port for port in inputs if port.has_default]
        self._overridable += self._variants.folded_ports
        self._outputs = [Port.from_record(*record) for record in self._usual.outputs()]
        self._input_names = frozenset(port.name for port in self._inputs + self._overridable)
        self._output_names = frozenset(port.name for port in self._outputs)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        session = self._session_for(input_feed) if self._folded else self._usual
        return session.run(
            output_names, input_feed, None, run_options and stop_flag_of(run_options)
        )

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
        overwritten = iobinding._overwritten(self._variants.cache_inputs)
        memory = {name: array for name, array in outputs.items() if array is not None}
        results = self._session_for(inputs, overwritten).run(
            list(outputs), inputs, memory, run_options and stop_flag_of(run_options)
        )
        iobinding._results = dict(zip(outputs, results, strict=True))

    def get_inputs(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._inputs]

    def get_outputs(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._outputs]

    def get_overridable_initializers(self) -> list[Port]:
        return [replace(port, shape=list(port.shape)) for port in self._overridable]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._usual.about())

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
        return self._variants.serving(self._folded.intersection(given), overwritten)
