"""The backend tests that do not pass. Each must fail in the one way that excused.toml names."""

import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest

from harness.command import ExitStatusError
from harness.comparison import WrongElementsError
from harness.folders import MODES


@dataclass(frozen=True)
class Excuse:
    reason: str
    refusal: str | None = None  # A part of the message with which onnxc refuses the model.
    wrong: range = range(0)  # Or how many elements may differ.

    @contextmanager
    def outcome(self):
        """Passes on every failure but the named one, and fails if there is none."""
        count = 0
        try:
            yield
        except ExitStatusError as error:
            is_refusal = error.result.returncode == 1 and self.refusal is not None
            if is_refusal and self.refusal in error.result.stderr:
                return
            raise
        except WrongElementsError as error:
            count = error.count
        assert count in self.wrong, f"{count} elements differ, unlike in {self}"


def read_group(group):
    for name, saying in group.get("refused", {}).items():
        yield name, Excuse(group["reason"], refusal=saying)
    for name, count in group.get("wrong", {}).items():
        least, most = count if isinstance(count, list) else (count, count)
        yield name, Excuse(group["reason"], wrong=range(least, most + 1))


@cache
def excuses():
    """Maps (test name, mode) to its Excuse."""
    groups = tomllib.loads(Path(__file__).with_name("excused.toml").read_text())
    return {
        (name, mode): excuse
        for group in groups.values()
        for name, excuse in read_group(group)
        for mode in group.get("modes", MODES)
    }


@contextmanager
def as_excused(name, mode):
    """Around a check of a backend test."""
    if not (excuse := excuses().get((name, mode))):
        yield
        return
    with excuse.outcome():
        yield
    pytest.xfail(excuse.reason)
