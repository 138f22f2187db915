"""Checks that the folders of src/ depend on each other only in the order of CMakeLists.txt."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from includes import includes

FOLDER = re.compile(r"^ *onnxc_folder\(([\w/]+)", re.MULTILINE)
LLVM_HEADER = re.compile(r"(llvm|llvm-c|lld)(-\d+)?/")
# The rest of the compiler reaches the targets through these alone.
TARGET_INTERFACE = re.compile(r"src/codegen/[cg]pu/[^/]+")
# A program runs without these.
COMPILER = ("src/opt/", "src/codegen/")
RUNS_PROGRAMS = ("src/api/session/", "src/api/stub/")


def folder_of(name: str, order: list[str]) -> str | None:
    return max((folder for folder in order if name.startswith(folder + "/")), key=len, default=None)


def check_include(source: str, header: str, order: list[str]) -> str | None:
    user, used = folder_of(source, order), folder_of(header, order)
    if user and used and order.index(used) > order.index(user):
        return f"{user} may not use {used}"
    if source.startswith(RUNS_PROGRAMS) and header.startswith(COMPILER):
        return f"{user} may not need the compiler"
    is_private = header.startswith("src/codegen/") and not TARGET_INTERFACE.fullmatch(header)
    if is_private and not source.startswith("src/codegen/"):
        return "only src/codegen may see the generators, the loop IR and their lowering"
    if source.startswith("src/codegen/gpu/") and header.startswith("src/codegen/cpu/"):
        return "one target may not use another"
    return None


def check_file(root: Path, file: Path, order: list[str]) -> Iterator[str]:
    source = file.relative_to(root).as_posix()
    if source.startswith("src/") and not folder_of(source, order):
        yield f"{source} is in no folder of CMakeLists.txt"
    for name, header in includes(root, file).items():
        if header:
            problem = check_include(source, header.relative_to(root).as_posix(), order)
        elif LLVM_HEADER.match(name) and not source.startswith("src/codegen/llvm/"):
            problem = "only src/codegen/llvm may see LLVM"
        else:
            problem = None
        if problem:
            yield f"{problem} ({source}: {name})"


def violations(root: Path) -> list[str]:
    cmake = (root / "CMakeLists.txt").read_text(encoding="utf-8")
    order = [f"src/{path}" for path in FOLDER.findall(cmake)]
    files = [file for top in ("src", "plugins", "python") for file in (root / top).rglob("*")]
    return [
        problem
        for file in sorted(files)
        if file.suffix in (".h", ".cpp")
        for problem in check_file(root, file, order)
    ]


def main() -> int:
    found = violations(Path(__file__).resolve().parents[1])
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
