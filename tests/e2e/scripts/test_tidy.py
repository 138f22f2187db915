"""A remembered pass must never stand for code that has changed since."""

import pytest

from includes import closure
from tidy import Unit, fingerprint

TREE = {
    ".clang-tidy": "Checks: bugprone-*",
    "src/a/a.cpp": '#include "a/a.h"',
    "src/a/a.h": '#include "b/b.h"',
    "src/b/b.h": "",
    "src/b/unrelated.h": "",
}


def fingerprint_of(root, changes, flags="-O2", version="22"):
    for name, text in (TREE | changes).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    root = root.resolve()
    source = root / "src/a/a.cpp"
    unit = Unit(source, f"c++ -I{root}/src {flags} {source}", closure(root, source))
    return fingerprint(root, unit, version)


def test_the_folder_and_unrelated_files_do_not_count(tmp_path):
    moved = fingerprint_of(tmp_path / "there", {"src/b/unrelated.h": "int x;"})
    assert moved == fingerprint_of(tmp_path / "here", {})


@pytest.mark.parametrize("file", [".clang-tidy", "src/.clang-tidy", "src/a/a.cpp", "src/b/b.h"])
def test_sources_headers_and_configuration_count(tmp_path, file):
    changed = fingerprint_of(tmp_path / "after", {file: TREE.get(file, "") + "\n"})
    assert changed != fingerprint_of(tmp_path / "before", {})


@pytest.mark.parametrize("change", [{"flags": "-DX"}, {"version": "23"}])
def test_flags_and_the_tool_count(tmp_path, change):
    assert fingerprint_of(tmp_path, {}, **change) != fingerprint_of(tmp_path, {})
