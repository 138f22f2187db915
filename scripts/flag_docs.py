"""Writes the manual's tables of flags and options, and Python's keywords, from `onnxc flags`.

Usage: flag_docs.py ONNXC

It fills each block between `<!-- flags: NAME -->` and `<!-- end of flags -->`. NAME is a command,
`options`, or `all` for the flags that the commands have in common.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
BLOCK = re.compile(r"(<!-- flags: (\w+) -->\n).*?(<!-- end of flags -->)", re.DOTALL)
COMMON_GROUP = "Options"

KEYWORDS = ROOT / "python/onnxc/_keywords.py"
KEYWORDS_TEXT = '''\
"""The options as keywords: see docs/cli.md#options. scripts/flag_docs.py writes this file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

FilePath = str | os.PathLike[str]


class RunKeywords(TypedDict, total=False):
{run}

class LibraryKeywords(TypedDict, total=False):
{library}

class CompileKeywords(RunKeywords, LibraryKeywords, total=False):
{compile}'''
# By the form of the value. All others are texts.
TYPES = {
    "0|1": "bool",
    "N": "int",
    "BYTES": "int",
    "S": "float",
    "X": "float",
    "DIR": "FilePath",
    "FILE": "FilePath",
}
REPEATED_TYPES = {
    "NAME...": "Iterable[str]",
    "NAME=8...": "Mapping[str, int]",
    "NAME=1x3x224x224...": "Mapping[str, Sequence[int | None]]",
}


def row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"


def tables(listing: str) -> dict[str, str]:
    """By the name of the block. A flag stands under the first command that has it."""
    rows: dict[str, str] = defaultdict(lambda: row("Flag", "Does (default)") + "|---|---|\n")
    rows["options"] = (
        row("Option", "Flag", "Does (default)", "In the cache key") + "|---|---|---|---|\n"
    )
    seen = set()
    for line in listing.splitlines():
        command, group, names, form, text = line.split("\t")
        if command == "options":
            option, flag = names.split(",")
            is_key = "yes" if group == "program" else ""
            rows[command] += row(f"`{option}={form.rstrip('.')}`", f"`{flag}`", text, is_key)
        elif (group, names, text) not in seen:
            seen.add((group, names, text))
            spelled = f"{names.replace(',', '`, `')} {form}".strip()
            rows["all" if group == COMMON_GROUP else command] += row(f"`{spelled}`", text)
    return dict(rows)


def keywords(listing: str) -> str:
    """An option that may be repeated has a plural, for a dict or a list."""
    fields = {"run": "", "library": "", "compile": ""}
    for line in listing.splitlines():
        command, scope, names, form, _ = line.split("\t")
        if command != "options":
            continue
        name = names.split(",")[0]
        if form.endswith("..."):
            field = f"{name}s: {REPEATED_TYPES[form]}"
        else:
            kind = "FilePath" if form.startswith("FILE|") else TYPES.get(form, "str")
            field = f"{name}: {kind} | None"
        fields[scope if scope in fields else "compile"] += f"    {field}\n"
    return KEYWORDS_TEXT.format(**fields)


def current_pages(listing: str) -> dict[Path, str]:
    """The keywords, and every page with its blocks filled. Each table needs exactly one block."""
    left = tables(listing)
    pages = {
        page: BLOCK.sub(lambda block: block[1] + left.pop(block[2]) + block[3], page.read_text())
        for page in sorted(DOCS.rglob("*.md"))
    }
    if left:
        raise ValueError(f"no page has a block for the flags of {sorted(left)}")
    return pages | {KEYWORDS: keywords(listing)}


if __name__ == "__main__":
    flags = subprocess.check_output([sys.argv[1], "flags"], text=True)
    for path, contents in current_pages(flags).items():
        path.write_text(contents)
