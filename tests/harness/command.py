"""Runs the onnxc program: $ONNXC, or else the one in build/."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ONNXC = Path(os.environ.get("ONNXC") or ROOT / "build/bin/onnxc").resolve()


class ExitStatusError(AssertionError):
    def __init__(self, message, result):
        super().__init__(message)
        self.result = result


def onnxc(*arguments, status=0, under=(), timeout=120):
    """Fails the test unless onnxc ends with `status`. `under` is a command that wraps it."""
    command = [str(word) for word in (*under, ONNXC, *arguments)]
    result = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        check=False,
    )
    if result.returncode != status:
        raise ExitStatusError(
            f"exit status {result.returncode}, not {status}: {result.stderr}"
            f"{result.stdout[-1000:]}\n{shlex.join(command)}",
            result,
        )
    return result


def assert_refused(*arguments, saying, under=()):
    """onnxc must end with status 1, and say each of `saying`, in any letter case."""
    message = onnxc(*arguments, status=1, under=under).stderr
    if missing := [text for text in saying if text.lower() not in message.lower()]:
        raise AssertionError(f"the message lacks {missing}: {message}")
