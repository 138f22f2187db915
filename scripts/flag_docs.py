"""Writes the manual's tables of flags and options from what `onnxc flags` lists.

Usage: flag_docs.py ONNXC

It fills each block between `<!-- flags: NAME -->` and `<!-- end of flags -->`. NAME is a command,
`options`, or `all` for the flags that the commands have in common.
"""

import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
BLOCK = re.compile(r"(<!-- flags: (\w+) -->\n).*?(<!-- end of flags -->)", re.DOTALL)
COMMON_GROUP = "Options"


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
            is_key = "yes" if group == "key" else ""
            rows[command] += row(f"`{option}={form}`", f"`{flag}`", text, is_key)
        elif (group, names, text) not in seen:
            seen.add((group, names, text))
            spelled = f"{names.replace(',', '`, `')} {form}".strip()
            rows["all" if group == COMMON_GROUP else command] += row(f"`{spelled}`", text)
    return dict(rows)


def current_pages(listing: str) -> dict[Path, str]:
    """Every page, with its blocks filled. Each table must have exactly one block."""
    left = tables(listing)
    pages = {
        page: BLOCK.sub(lambda block: block[1] + left.pop(block[2]) + block[3], page.read_text())
        for page in sorted(DOCS.rglob("*.md"))
    }
    if left:
        raise ValueError(f"no page has a block for the flags of {sorted(left)}")
    return pages


if __name__ == "__main__":
    flags = subprocess.check_output([sys.argv[1], "flags"], text=True)
    for path, contents in current_pages(flags).items():
        path.write_text(contents)
