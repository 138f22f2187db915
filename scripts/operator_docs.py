"""Writes the tables of docs/operators.md from what `onnxc operators` lists.

Usage: operator_docs.py ONNXC
"""

import subprocess
import sys
from itertools import groupby
from pathlib import Path

PAGE = Path(__file__).resolve().parents[1] / "docs/operators.md"
MARK = "<!-- scripts/operator_docs.py writes all that follows. -->\n"
COLUMNS = 4


def table(cells: list[str]) -> str:
    """Filled row by row."""
    cells = cells + [""] * (-len(cells) % COLUMNS)
    rows = [[""] * COLUMNS, ["---"] * COLUMNS]
    rows += [cells[start : start + COLUMNS] for start in range(0, len(cells), COLUMNS)]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def current_page(listing: str) -> str:
    """The page, with its tables made from the output of `onnxc operators`."""
    text = PAGE.read_text().partition(MARK)[0] + MARK
    operators = [line.split() for line in listing.splitlines()]
    for domain, members in groupby(operators, key=lambda operator: operator[0]):
        cells = [f"{name} ({first_opset})" for _, name, first_opset in members]
        text += f"\n### {domain} ({len(cells)})\n\n{table(cells)}"
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page(subprocess.check_output([sys.argv[1], "operators"], text=True)))
