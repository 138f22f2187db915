"""onnxc's own interface: compile a model, or load a program, and call it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, TypedDict, Unpack

from onnxc import _core
from onnxc._description import ModelMetadata, Port
from onnxc.errors import refusal

FilePath = str | os.PathLike[str]


class ModelProto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelSource = FilePath | bytes | bytearray | memoryview | ModelProto


class RunSettings(TypedDict, total=False):
    """docs/options.md explains these, and those below."""

    threads: int | None
    timeout: float | None
    map: bool
    seed: int | None
    flush_denormals: bool


class CompileSettings(RunSettings, total=False):
    shapes: Mapping[str, Sequence[int | None]]
    dims: Mapping[str, int]
    keep_inputs: Iterable[str]
    target: str
    precision: Literal["f32", "bf16"]
    weight_growth: float
    offload: str
    offload_threshold: float
    optimize: bool
    dump_ir: FilePath
    cache: bool
    tag: str
    shell: FilePath


def as_text(options: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The options in the form that the native code checks."""
    for name, value in options.items():
        if value is None:
            continue
        if name == "shapes":
            for port, shape in value.items():
                sizes = "x".join("-1" if size is None else str(size) for size in shape)
                yield "shape", f"{port}={sizes}"
        elif name == "dims":
            yield from (("dim", f"{dim}={size}") for dim, size in value.items())
        elif name == "keep_inputs":
            yield from (("keep_input", n) for n in ([value] if isinstance(value, str) else value))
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


def read_model(source: ModelSource) -> _core.Model:
    return open_model(source).parse("", {}, {})


class Program:
    """A compiled model. Any number of threads may call it at once."""

    def __init__(self, session: _core.Session) -> None:
        self._session = session
        self.inputs = [Port.from_record(*record) for record in session.inputs()]
        self.outputs = [Port.from_record(*record) for record in session.outputs()]
        self.metadata = ModelMetadata(*session.about())
        in_order = sorted(self.inputs, key=lambda port: port.has_default)
        self._input_names = [port.name for port in in_order]
        self._output_names = [port.name for port in self.outputs]

    def __call__(self, /, *by_position: Any, **by_name: Any) -> Any:
        """Returns the one output, or else a tuple of all."""
        inputs = dict(zip(self._input_names, by_position, strict=False), **by_name)
        if len(inputs) != len(by_position) + len(by_name):
            self._refuse_arguments(len(by_position), by_name)
        outputs = self._session.run(None, inputs, None, (), None)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(
        self, inputs: Mapping[str, Any], outputs: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """Returns the outputs by name: all, or those that are listed."""
        values = self._session.run(outputs, inputs, None, (), None)
        return dict(zip(outputs or self._output_names, values, strict=True))

    def save(self, path: FilePath, *, tag: str | None = None) -> None:
        """Writes a shared library if `path` ends in ".so", and else a .oxc file."""
        self._session.save(path, as_text({"tag": tag}))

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


def compile(model: ModelSource, **options: Unpack[CompileSettings]) -> Program:
    """Compiles a model for this CPU, or finds it in the compile cache."""
    return Program(read_model(model).compile(as_text(options), (), None, None))


def compile_to_file(model: ModelSource, path: FilePath, **options: Unpack[CompileSettings]) -> None:
    """As `compile(model).save(path)`, but for any `target`, and in less memory."""
    read_model(model).compile_to_file(as_text(options), path)


def load(path: FilePath, **options: Unpack[RunSettings]) -> Program:
    """Reads a .oxc file. It is native code, as trusted as an extension module."""
    return Program(_core.Session.load(path, as_text(options)))
