"""The types of random_models/probe.cpp."""

import enum
from collections.abc import Callable

from onnxc import _core

class Mutation(enum.Enum):
    LOST_STORE = 0
    LOST_TERM = 1

def target_names() -> list[str]: ...
def compile(
    model: _core.Source,
    target: str,
    is_small: bool,
    threads: int,
    weight_growth: float,
    precisions: int | None,
    mutation_in: Callable[[str], Mutation | None],
    /,
) -> tuple[_core.Session, list[str]]: ...
def evaluate(
    model: _core.Source, target: str, precisions: int | None, at_random: bool, /
) -> _core.Session: ...
def precisions_in(model: _core.Source, target: str, seed: int, /) -> list[str]: ...
