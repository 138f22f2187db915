"""Failures, as exceptions that carry their diagnostics. Most have ONNX Runtime's names."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Diagnostic:
    """One error. Texts that do not apply are empty. docs/errors.md lists the kinds and stages."""

    kind: str
    stage: str
    message: str
    found: str = ""
    expected: str = ""
    advice: str = ""
    node: str = ""
    op_type: str = ""
    opset: int = 0


class Error(Exception):
    """Any failure of onnxc. `diagnostics` has every error, and `diagnostic` the first."""

    def __init__(self, text: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = tuple(diagnostics) or (Diagnostic("invalid-value", "unknown", text),)

    @property
    def diagnostic(self) -> Diagnostic:
        return self.diagnostics[0]

    @property
    def kind(self) -> str:
        return self.diagnostic.kind


class Fail(Error):
    """What has no class of its own."""


class InvalidArgument(Error, ValueError):
    """An input or an option is wrong. ONNX Runtime raises ValueError for a missing input."""


class NoSuchFile(Error):
    """A file cannot be read."""


class InvalidProtobuf(Error):
    """A file is damaged, or is no model."""


class InvalidGraph(Error):
    """The model breaks ONNX's rules."""


class Unsupported(Error):
    """The model needs an operator, an opset or a type that onnxc lacks."""


class Cancelled(Fail):
    """The caller stopped the work, or its time limit passed."""


class InternalError(Fail):
    """A bug in onnxc."""


_CLASSES: dict[str, type[Error]] = {
    **dict.fromkeys(["bad-input", "bad-argument", "index-out-of-range"], InvalidArgument),
    **dict.fromkeys(["not-onnx", "damaged-model", "damaged-program"], InvalidProtobuf),
    **dict.fromkeys(["invalid-graph", "invalid-attribute", "type-mismatch"], InvalidGraph),
    **dict.fromkeys(["unsupported-operator", "unsupported-opset", "unsupported-type"], Unsupported),
    **dict.fromkeys(["cancelled", "timed-out"], Cancelled),
    "file-unreadable": NoSuchFile,
    "internal": InternalError,
}


def from_records(text: str, records: Iterable[tuple[Any, ...]]) -> Error:
    """The exception for a failure of the native code."""
    diagnostics = [Diagnostic(*record) for record in records]
    return _CLASSES.get(diagnostics[0].kind, Fail)(text, diagnostics)


def refusal(kind: str, message: str, advice: str = "") -> Error:
    """The exception for a failure that the Python code finds itself."""
    text = f"error[{kind}]: {message}" + (f"\n  {advice}" if advice else "")
    return from_records(text, [(kind, "unknown", message, "", "", advice)])
