"""Runs clang-tidy on the sources that it has not already passed in their present state."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from includes import closure

CLANG_TIDY = "clang-tidy-22"


@dataclass(frozen=True)
class Unit:
    source: Path
    command: str
    files: list[Path]  # The source, and the project's headers that it includes.


def read_units(root: Path) -> list[Unit]:
    entries = json.loads((root / "build/compile_commands.json").read_text(encoding="utf-8"))
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    return [
        Unit(source, command, closure(root, source))
        for source, command in commands.items()
        if source.is_relative_to(root) and not source.is_relative_to(root / "build")
    ]


def fingerprint(root: Path, unit: Unit, tool_version: str) -> str:
    """Covers what the verdict depends on, but not where the checkout lies."""
    configs = [folder / ".clang-tidy" for folder in unit.source.parents]
    configs = [path for path in configs if path.is_relative_to(root) and path.exists()]
    parts = [tool_version, unit.command.replace(str(root), "")]
    for file in configs + unit.files:
        parts += [str(file.relative_to(root)), file.read_text(encoding="utf-8")]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def check(root: Path, unit: Unit, stamp: Path) -> bool:
    command = [CLANG_TIDY, "--quiet", "-p", str(root / "build"), str(unit.source)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or f"{unit.source}: {result.stderr}", flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="*", help="files or folders; default: all")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()

    root = Path(__file__).resolve().parents[1]
    units = read_units(root)
    if paths := [path.resolve() for path in args.paths]:
        # A header is checked through the sources that include it.
        units = [
            unit
            for unit in units
            if any(path in unit.files or unit.source.is_relative_to(path) for path in paths)
        ]
    if not units:
        parser.error("build/compile_commands.json has no such source; `make lint` refreshes it")

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxc", "tidy")
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([CLANG_TIDY, "--version"], text=True).strip().splitlines()[0]
    stamped = [(unit, cache / fingerprint(root, unit, version)) for unit in units]
    pending = [(unit, stamp) for unit, stamp in stamped if not stamp.exists()]
    with ThreadPoolExecutor(args.jobs) as pool:
        failed = list(pool.map(lambda job: check(root, *job), pending)).count(False)
    print(f"clang-tidy: {len(units)} sources, {len(pending)} checked anew, {failed} with findings")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
