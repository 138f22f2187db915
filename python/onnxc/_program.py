"""onnxc's own interface: compile a model, or load a program, and call it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, Unpack, get_origin

import numpy as np

from onnxc import _core
from onnxc._description import ModelMetadata, Port
from onnxc._device_array import LEGACY_STREAM
from onnxc._keywords import CompileKeywords, FilePath, LibraryKeywords, RunKeywords
from onnxc.errors import refusal


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = FilePath | bytes | bytearray | memoryview | ModelProto


def _sizes_text(sizes: Any) -> str:
    listed = sizes if np.iterable(sizes) and not isinstance(sizes, str) else [sizes]
    return "x".join("-1" if size is None else str(size) for size in listed)


def as_text(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The options as the settings that the native code checks. A plural gives one for each item."""
    for name, value in options.items():
        if value is None:
            continue
        collection = get_origin(CompileKeywords.__annotations__.get(name))
        if collection is Mapping:
            yield from ((name[:-1], f"{key}={_sizes_text(each)}") for key, each in value.items())
        elif collection is Iterable:
            yield from (
                (name[:-1], each) for each in ([value] if isinstance(value, str) else value)
            )
        else:
            yield name, os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def open_model(source: ModelSource) -> _core.ModelFile:
    if isinstance(source, str | os.PathLike):
        return _core.ModelFile.open(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return _core.ModelFile.holding(bytes(source))
    if hasattr(source, "SerializeToString"):
        return _core.ModelFile.holding(source.SerializeToString())
    raise TypeError(f"a model is a path, bytes or a ModelProto, not {type(source).__name__}")


def _model_of(source: ModelSource, options: CompileKeywords) -> _core.Model:
    return _core.Model(open_model(source).parse("", {}, {}), as_text(options))


class Program:
    """A compiled model. Any number of threads may call it at once."""

    def __init__(self, session: _core.Session) -> None:
        self._session = session
        self.inputs = [Port.from_record(*record) for record in session.inputs()]
        self.outputs = [Port.from_record(*record) for record in session.outputs()]
        self.metadata = ModelMetadata(*session.about())
        self.device = "cpu" if session.gpu is None else f"cuda://{session.gpu}"
        in_order = sorted(self.inputs, key=lambda port: port.has_default)
        self._input_names = [port.name for port in in_order]
        self._output_names = [port.name for port in self.outputs]

    def __call__(self, /, *by_position: Any, **by_name: Any) -> Any:
        """Returns the one output, or else a tuple of all: on the GPU, if an input is there."""
        inputs = dict(zip(self._input_names, by_position, strict=False), **by_name)
        if len(inputs) != len(by_position) + len(by_name):
            self._refuse_arguments(len(by_position), by_name)
        outputs = self._session.run(None, inputs, None, (), None, None, 0)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        keep_on_device: bool | None = None,
        stream: int | None = None,
    ) -> dict[str, Any]:
        """Returns the outputs by name: all, or those that are listed.

        Tensors stay on the GPU, as `DeviceArray`s, with `keep_on_device`, and by default if an
        input is there. The work follows what is queued on the CUDA `stream`, and may still be under
        way there when this returns, so the inputs must live until it has ended.
        """
        if stream is not None and self._session.gpu is None:
            raise refusal("bad-argument", "a stream needs a GPU, and the program is for the CPU")
        handle = 0 if stream is None else stream or LEGACY_STREAM
        keeps = None if keep_on_device is None else bool(keep_on_device)
        values = self._session.run(outputs, inputs, None, (), None, keeps, handle)
        return dict(zip(outputs or self._output_names, values, strict=True))

    def save(self, path: FilePath, **options: Unpack[LibraryKeywords]) -> None:
        """Writes a shared library if `path` ends in ".so", and else a .oxc file."""
        self._session.save(path, as_text(options))

    def __repr__(self) -> str:
        def listed(ports: list[Port]) -> str:
            return ", ".join(f"{port.name!r}: {port.type}{port.shape}" for port in ports)

        return f"<onnxc.Program ({listed(self.inputs)}) -> ({listed(self.outputs)})>"

    def _refuse_arguments(self, count: int, by_name: Mapping[str, Any]) -> None:
        for name in self._input_names[:count]:
            if name in by_name:
                raise refusal("bad-input", f"input {name!r} is given by position and by name")
        names = self._input_names
        raise refusal("bad-input", f"the model takes {len(names)} inputs, not {count}: {names}")


def compile(model: ModelSource, **options: Unpack[CompileKeywords]) -> Program:
    """Compiles a model for this CPU or a GPU (JIT), or finds it in the compile cache."""
    return Program(_model_of(model, options).session((), (), None))


def compile_to_file(model: ModelSource, path: FilePath, **options: Unpack[CompileKeywords]) -> None:
    """AOT: as `compile(model).save(path)`, but for any `target`, and in less memory."""
    _model_of(model, options).save(path)


def export_qdq(model: ModelSource, path: FilePath, **options: Unpack[CompileKeywords]) -> None:
    """Writes the model in the `precision` that is given as standard ONNX, for other runtimes."""
    _model_of(model, options).save_as_qdq(path)


def load(path: FilePath, **options: Unpack[RunKeywords]) -> Program:
    """Reads a .oxc file. It is native code, as trusted as an extension module."""
    return Program(_core.Session.load(path, as_text(options)))
