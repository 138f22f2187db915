"""Checks that the folders of src/ depend on each other only as the architecture allows."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import closure, includes

# A folder may use those on earlier lines.
LAYERS = """
    support
    tensor
    target
    onnx
    ir
    kernels
    eval
    ops
    program
    runtime
    fallback
    standalone
    api
    shell
    passes
    loop
    generators
    schedule
    llvm
    compiler
    driver
    cases
    peers
    suite debug
    cli ort onednn
"""
LEVEL = {name: level for level, line in enumerate(LAYERS.splitlines()) for name in line.split()}

LLVM_HEADER = re.compile(r"(llvm|llvm-c|lld)(-\d+)?/")
LLVM_LIBRARIES = "onnxc_llvm_libraries"
KEPT_FROM_RUNTIME = {"eval", "ops", LLVM_LIBRARIES}

Uses = dict[str, dict[str, str]]
"""For each folder, what it uses, and a place that shows it."""


def sources(root: Path) -> list[Path]:
    return sorted(path for path in (root / "src").rglob("*") if path.suffix in (".h", ".cpp"))


def folder_of(root: Path, file: Path) -> str:
    return file.relative_to(root).parts[1]


def find_uses(root: Path) -> Uses:
    """Counts both what a folder includes and what it links."""
    uses: Uses = {}
    for file in sources(root):
        used = uses.setdefault(folder_of(root, file), {})
        for name, header in includes(root, file).items():
            if header and header.is_relative_to(root / "src"):
                used.setdefault(folder_of(root, header), f"{file.relative_to(root)}: {name}")
    cmake = (root / "CMakeLists.txt").read_text(encoding="utf-8")
    for folder, arguments in re.findall(r"^ *onnxc_folder\((\w+)([^)]*)\)", cmake, re.MULTILINE):
        for library in arguments.split():
            if library in LEVEL or library == LLVM_LIBRARIES:
                uses.setdefault(folder, {}).setdefault(library, "CMakeLists.txt")
    return uses


def check_order(uses: Uses) -> Iterator[str]:
    for folder, used in uses.items():
        if folder not in LEVEL:
            yield f"src/{folder} has no place in LAYERS"
            continue
        for other, place in used.items():
            if other != folder and LEVEL.get(other, -1) >= LEVEL[folder]:
                yield f"src/{folder} may not use src/{other} ({place})"


def check_llvm_headers(root: Path) -> Iterator[str]:
    for file in sources(root):
        if folder_of(root, file) == "llvm":
            continue
        for reached in closure(root, file):
            for name, header in includes(root, reached).items():
                if header is None and LLVM_HEADER.match(name):
                    yield f"only src/llvm may see LLVM ({file.relative_to(root)}: {name})"


def check_runtime(uses: Uses) -> Iterator[str]:
    needed = ["runtime"]
    for folder in needed:
        for other, place in uses.get(folder, {}).items():
            if other in KEPT_FROM_RUNTIME:
                yield f"the runtime may not need {other} ({place})"
            elif other not in needed:
                needed.append(other)


def violations(root: Path) -> list[str]:
    uses = find_uses(root)
    return [*check_order(uses), *check_llvm_headers(root), *check_runtime(uses)]


def main() -> int:
    found = violations(Path(__file__).resolve().parents[1])
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
