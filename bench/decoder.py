"""Times onnxc and ONNX Runtime in turn on SmolLM2-135M with 4-bit weights, and prints the ratios."""

import os
import sys
import tempfile
from pathlib import Path

import onnx

from benchmark import (
    Row,
    Settings,
    alternate,
    cost_of,
    describe_setting,
    markdown_table,
    parse_settings,
    settings_parser,
    speed_cells,
)
from smollm import Feed, made_up_feed, provide_smollm

# Name -> how many tokens are in the cache, and how many are new.
CASES = {
    "512-token prompt": (0, 512),
    "1 token, context 16": (16, 1),
    "1 token, context 2048": (2048, 1),
}


def write_inputs(folder: Path, feed: Feed) -> None:
    for index, (name, array) in enumerate(feed.items()):
        onnx.save_tensor(onnx.numpy_helper.from_array(array, name), folder / f"input_{index}.pb")


def measure(settings: Settings, folder: Path, scratch: Path) -> str:
    model, program = folder / "model.onnx", scratch / "model.oxc"
    compiling = cost_of(settings.onnxc, "compile", model, "-o", program)
    rows: list[Row] = []
    for name, (past, new) in CASES.items():
        print(f"Timing {name}", file=sys.stderr)
        write_inputs(scratch, made_up_feed(folder, past, new))
        for threads in settings.threads:
            ours, theirs = alternate(settings, model, program, scratch, threads)
            rows.append({"Case": name, "Threads": str(threads)} | speed_cells(ours, theirs))
    return (
        f"{markdown_table(rows)}\n\n"
        f"Compiling once for all cases took {compiling.seconds:.2f} s and {compiling.peak_mb:.0f} MB."
    )


def main() -> None:
    settings, _ = parse_settings(settings_parser(__doc__))
    folder = provide_smollm()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ONNXC_CACHE_DIR"] = scratch  # Compiling is timed from cold.
        print(describe_setting(settings), measure(settings, folder, Path(scratch)), sep="\n\n")


if __name__ == "__main__":
    main()
