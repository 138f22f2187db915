"""The `onnxc` command of the wheel. It is outside the package, so that it starts without NumPy."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> None:
    package = find_spec("onnxc")
    assert package is not None
    os.environ.setdefault("ONNXC_PYTHON", sys.executable)  # Where other engines may be.
    os.execv(Path(str(package.origin)).with_name("bin") / "onnxc", sys.argv)
