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

version: str

def view_dlpack(tensor: object, /) -> tuple[NDArray[Any], str]: ...

@final
class StopFlag:
    set: bool

@final
class Model:
    @staticmethod
    def read(path: _Path, /) -> Model: ...
    @staticmethod
    def parse(contents: bytes, /) -> Model: ...
    def initialized_inputs(self) -> list[_PortRecord]: ...
    def dimension_names(self) -> list[str]: ...
    def cache_inputs(self) -> list[str]: ...
    def compile(self, settings: _Settings, overwritten: Iterable[str], /) -> Session: ...
    def compile_to_file(self, settings: _Settings, path: _Path, /) -> None: ...

@final
class Session:
    @staticmethod
    def load(path: _Path, settings: _Settings, /) -> Session: ...
    def inputs(self) -> list[_PortRecord]: ...
    def outputs(self) -> list[_PortRecord]: ...
    def about(self) -> tuple[str, str, str, str, str, int, dict[str, str]]: ...
    def save(self, path: _Path, settings: _Settings, /) -> None: ...
    def run(
        self,
        names: Sequence[str] | None,
        inputs: Mapping[str, Any],
        destinations: Mapping[str, NDArray[Any]] | None,
        stop: StopFlag | None,
        /,
    ) -> list[Any]: ...
