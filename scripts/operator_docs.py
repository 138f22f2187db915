"""Writes the lists of docs/operators.md from what `onnxc operators` lists.

Usage: operator_docs.py ONNXC
"""

import subprocess
import sys
import textwrap
from itertools import groupby
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs/operators.md"
MARK = "<!-- scripts/operator_docs.py writes all that follows. -->\n"
COLUMNS = 110


def by_opset(operators: list[list[str]]) -> str:
    """A bullet for each first opset."""
    names: dict[int, list[str]] = {}
    for _, name, first_opset in operators:
        names.setdefault(int(first_opset), []).append(name)
    bullets = (f"- **{opset}:** {', '.join(names[opset])}" for opset in sorted(names))
    return "".join(textwrap.fill(each, COLUMNS, subsequent_indent="  ") + "\n" for each in bullets)


def current_page(listing: str) -> str:
    """The page, with its lists made from the output of `onnxc operators`."""
    text = PAGE.read_text().partition(MARK)[0] + MARK
    operators = [line.split() for line in listing.splitlines()]
    for domain, group in groupby(operators, key=lambda operator: operator[0]):
        members = list(group)
        text += f"\n### {domain} ({len(members)})\n\n{by_opset(members)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page(subprocess.check_output([sys.argv[1], "operators"], text=True)))
