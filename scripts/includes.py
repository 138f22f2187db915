"""Follows #include lines through the project's C++ files."""

import re
from functools import cache
from pathlib import Path

INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@cache
def includes(root: Path, file: Path) -> dict[str, Path | None]:
    """Maps each name that `file` includes to the project's file, or to None if it is not ours."""

    def find(name: str) -> Path | None:
        folders = (file.parent, root / "src", root / "include", root / "plugins", root / "tests")
        candidates = (folder / name for folder in folders)
        return next((path.resolve() for path in candidates if path.is_file()), None)

    return {name: find(name) for name in INCLUDE.findall(file.read_text(encoding="utf-8"))}


def closure(root: Path, file: Path) -> list[Path]:
    """`file`, and every file of the project that it includes, directly or not."""
    reached = [file]
    for current in reached:
        reached += {path for path in includes(root, current).values() if path} - set(reached)
    return sorted(reached)
