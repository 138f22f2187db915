from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

_Path: TypeAlias = str | PathLike[str]
_Settings: TypeAlias = Iterable[tuple[str, str]]
# Name, containers, element type, key type, inferred sizes, declared axes, whether it is optional.
_PortRecord: TypeAlias = tuple[
    str, list[str], str, str, list[int] | None, list[tuple[int, str]], bool
]

# The fields of onnxc._compat.outline.Outline.
_OutlineRecord: TypeAlias = tuple[
    dict[str, list[tuple[str, str]]],
    list[str],
    dict[str, bytes],
    list[tuple[str, str, int, int]],
    bool,
]
_Stop: TypeAlias = StopFlag | Any | None  # Or ONNX Runtime's own RunOptions.

version: str
absent_shape: list[int]  # Of what a probe gives for a constant that was not given.

def set_seed(seed: int, /) -> None: ...
def mismatch(
    actual: NDArray[Any],
    gold: NDArray[Any],
    rule: str,
    relative_to_max: float = 0,
    relative: float = 0,
    share: float = 1,
) -> str | None: ...
def view_dlpack(tensor: object, /) -> tuple[NDArray[Any], str]: ...
def share_by_dlpack(array: NDArray[Any], type_name: str, /) -> Any: ...

# Gives settings, the folder of external data, and warnings.
def read_entries(entries: _Settings, /) -> tuple[list[tuple[str, str]], str, list[str]]: ...
def known_keys() -> list[str]: ...
def probe_model(
    constants: Iterable[str],
    external: dict[str, bytes],
    dimension_names: Iterable[str],
    denotations: Iterable[str],
    /,
) -> bytes: ...
def absent_data_model() -> bytes: ...
def random_model() -> bytes: ...
def operator_model(domain: str, op_type: str, opset: int, inputs: int, /) -> bytes: ...
def has_custom_operator_library() -> bool: ...

@final
class StopFlag:
    set: bool

@final
class ModelFile:
    @staticmethod
    def open(path: _Path, /) -> ModelFile: ...
    @staticmethod
    def holding(contents: bytes, /) -> ModelFile: ...
    def outline(self) -> _OutlineRecord: ...
    # The model borrows from the arrays: do not change the dicts afterwards.
    def parse(
        self,
        data_folder: str,
        data_files: dict[str, NDArray[Any]],
        constants: dict[str, NDArray[Any]],
        /,
    ) -> Source: ...

@final
class Source:
    @staticmethod
    def parse(contents: bytes, /) -> Source: ...
    def initialized_inputs(self) -> list[_PortRecord]: ...

# As in src/api/compile/model.h.
@final
class Model:
    # It takes the contents out of `source`.
    def __init__(self, source: Source, settings: _Settings, /) -> None: ...
    def session(
        self, given: Iterable[str], overwritten: Iterable[str], stop: _Stop, /
    ) -> Session: ...
    def updated_inputs(self) -> list[str]: ...
    def release_source(self, is_lasting: bool, /) -> None: ...
    def save(self, path: _Path, /) -> None: ...

@final
class Session:
    @staticmethod
    def load(path: _Path, settings: _Settings, /) -> Session: ...
    def inputs(self) -> list[_PortRecord]: ...
    def outputs(self) -> list[_PortRecord]: ...
    def constant_names(self) -> list[str]: ...
    def about(self) -> tuple[str, str, str, str, str, int, dict[str, str]]: ...
    def save(self, path: _Path, settings: _Settings, /) -> None: ...
    def run(
        self,
        names: Sequence[str] | None,
        inputs: Mapping[str, Any],
        destinations: Mapping[str, NDArray[Any]] | None,
        if_they_fit: Iterable[str],
        stop: _Stop,
        /,
    ) -> list[Any]: ...
