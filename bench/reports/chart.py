"""Draws onnxc's speed over each peer's as an SVG: a panel of bars for each thread count."""

import math
from collections.abc import Iterator
from html import escape

from bench.reports.ratios import TITLES, peers_in, ratio, runs_with, thread_counts, threads_title
from bench.reports.results import Result

COLOURS = {"onnxruntime": "#1f6feb", "openvino": "#e08a1e"}
LABELS_WIDTH, PANEL_WIDTH, VALUE_WIDTH = 170, 320, 50
TOP, BAR, GAP, BOTTOM = 74, 11, 7, 24
LONGEST_BAR = 3  # One vast ratio would leave the others too short to tell apart.


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} fill="{colour}"/>'


class Chart:
    def __init__(self, results: dict[str, Result]) -> None:
        self.names = list(results)
        self.panels = {threads: runs_with(results, threads) for threads in thread_counts(results)}
        runs = [run for panel in self.panels.values() for run in panel.values()]
        self.peers = peers_in(runs)
        if not self.peers:
            raise ValueError("no peer was timed, so there is nothing to draw")
        largest = max(ratio(run, [peer]) or 1 for run in runs for peer in self.peers)
        self.limit = min(max(math.ceil(2 * largest) / 2, 1), LONGEST_BAR)
        self.unit = (PANEL_WIDTH - VALUE_WIDTH) / self.limit
        self.row_height = BAR * len(self.peers) + GAP
        self.bottom = TOP + self.row_height * len(self.names)

    def labels(self) -> Iterator[str]:
        yield text(12, 22, "onnxc's speed, in multiples of", 'font-size="14" font-weight="bold"')
        for index, peer in enumerate(self.peers):
            yield box(270 + 130 * index, 11, 12, 12, COLOURS[peer])
            yield text(288 + 130 * index, 22, TITLES[peer], 'font-size="14"')
        for row, name in enumerate(self.names):
            y = TOP + (row + 0.5) * self.row_height + 4
            yield text(LABELS_WIDTH - 8, y, name, 'text-anchor="end"')

    def grid(self, left: float) -> Iterator[str]:
        for half in range(int(2 * self.limit) + 1):
            x = left + half * self.unit / 2
            yield box(x, TOP - 4, 1, self.bottom - TOP + 4, "#e1e4e8")
            yield text(x, self.bottom + 14, f"{half / 2:g}", 'text-anchor="middle"')

    def bars(self, left: float, runs: dict[str, Result]) -> Iterator[str]:
        for name, run in runs.items():
            for index, peer in enumerate(self.peers):
                y = TOP + self.names.index(name) * self.row_height + GAP / 2 + index * BAR
                if value := ratio(run, [peer]):
                    length = min(value, self.limit) * self.unit
                    yield box(left, y, length, BAR - 1, COLOURS[peer])
                    yield text(left + length + 4, y + 9, f"{value:.2f}", 'font-size="10"')
                elif peer in run["engines"]:
                    how = "is wrong" if "min_ms" in run["engines"][peer] else "fails"
                    yield text(left + 4, y + 9, f"{TITLES[peer]} {how}", 'font-size="10"')

    def svg(self) -> str:
        width, height = LABELS_WIDTH + PANEL_WIDTH * len(self.panels), self.bottom + BOTTOM
        width = max(width, 540)  # For the legend.
        parts = [box(0, 0, width, height, "#fff"), *self.labels()]
        for index, (threads, runs) in enumerate(self.panels.items()):
            left = LABELS_WIDTH + index * PANEL_WIDTH
            parts += [text(left, TOP - 14, threads_title(threads), 'font-weight="bold"')]
            parts += [*self.grid(left), *self.bars(left, runs)]
            parts += [box(left + self.unit, TOP - 4, 1, self.bottom - TOP + 4, "#24292f")]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" '
            'fill="#24292f">\n' + "\n".join(parts) + "\n</svg>\n"
        )


def chart(results: dict[str, Result]) -> str:
    return Chart(results).svg()
