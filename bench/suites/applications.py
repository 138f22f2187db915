"""Usage: applications.py PACKAGE MODULE

Runs an unchanged package with MODULE as its `onnxruntime`. Prints the package's answer as JSON, and
then, for each line that it reads, the best time of a few more answers.
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

Answer = dict[str, Any]
"""What must be equal, as "exact", and what may differ by rounding, as "numbers"."""
Task = Callable[[], Answer]
ROOT = Path(__file__).resolve().parents[2]
LINES = [
    "A model goes in, and machine code comes out.",
    "Every valid model runs, with the right numbers.",
    "A failure explains itself: stage, node and operator.",
    "The quick brown fox jumps over 13 lazy dogs.",
]


def magika() -> Task:
    from magika import Magika

    reader = Magika()
    names = ["LICENSE", "Makefile", "README.md", "pyproject.toml", "docs/speed.svg", ".ci/run"]
    files = [(ROOT / name).read_bytes() for name in names]

    def task() -> Answer:
        found = [reader.identify_bytes(contents) for contents in files]
        return {"exact": [str(f.output.label) for f in found], "numbers": [f.score for f in found]}

    return task


def rapidocr() -> Task:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page, reader = Image.new("RGB", (800, 600), "white"), RapidOCR()
    for row, line in enumerate(LINES):
        ImageDraw.Draw(page).text((30, 60 + 120 * row), line, "black", font_size=28)

    def task() -> Answer:
        found = reader(page)
        return {"exact": [found.txts, found.boxes.tolist()], "numbers": found.scores}

    return task


def piper() -> Task:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + ending) for ending in ("", ".json")]
    voice = PiperVoice.load(*files)
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)

    def task() -> Answer:
        [sentence] = voice.synthesize(LINES[0], without_noise)
        return {"exact": sentence.phoneme_ids, "numbers": sentence.audio_float_array}

    return task


def fastembed() -> Task:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name)
    return lambda: {"exact": None, "numbers": list(model.embed(LINES * 4))}


APPLICATIONS = {"magika": magika, "rapidocr": rapidocr, "piper-tts": piper, "fastembed": fastembed}


def best_time(call: Callable[[], object], repeats: int = 1, seconds: float = 0.5) -> float:
    best, end = float("inf"), time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        for _ in range(repeats):
            call()
        best = min(best, (time.perf_counter() - start) / repeats)
    return best


def main() -> None:
    name, module = sys.argv[1:]
    sys.modules["onnxruntime"] = importlib.import_module(module)
    task = APPLICATIONS[name]()
    print(json.dumps(task(), default=lambda array: array.tolist()), flush=True)
    for _ in sys.stdin:
        print(best_time(task), flush=True)


if __name__ == "__main__":
    main()
