"""Where the package keeps its command, its libraries and its headers."""

from pathlib import Path


def prefix() -> Path:
    """The folder with bin/, lib/ and include/: give it to CMake as CMAKE_PREFIX_PATH."""
    return Path(__file__).parent
