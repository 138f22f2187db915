"""The types of random_models/probe.cpp."""

import enum
from collections.abc import Callable

from onnxc import _core

class Fault(enum.Enum):
    LOST_STORE = 0
    LOST_TERM = 1

def target_names() -> list[str]: ...
def compile(
    model: _core.Model,
    target: str,
    threads: int,
    weight_growth: float,
    fault_in: Callable[[str], Fault | None],
    /,
) -> tuple[_core.Session, list[str]]: ...
def round_at_random(model: _core.Model, /) -> _core.Session: ...
