"""Models that come quantised, as ONNX Runtime's tool writes them with its default settings."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx

from bench.timing.cases import FINITE, Case, data_sets_in, write_data_sets
from bench.timing.tflite import write_tflite
from models.cache import CACHE, provide_folder, provide_models
from models.tensor_files import Feed, read_feed
from models.trained.provide import provide, read_samples

FOLDER = CACHE / "bench/quantised"


def gold_of(folder: Path, model: Path, feed: Feed) -> np.ndarray:
    write_data_sets(folder, model, [feed], FINITE)
    return onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))


def provide_gold(name: str, floats: Path, model: Path, feed: Feed) -> list[Path]:
    """One flipped rounding spreads, so an engine may be as far from the gold as float32 is."""

    def fill(folder: Path) -> None:
        exact, gold = (gold_of(folder, each, feed) for each in (floats, model))
        distance = float(np.linalg.norm(exact - gold) / np.linalg.norm(gold))
        first = onnx.load_tensor(folder / "test_data_set_0/output_0.pb").name
        rules = {first: {"rule": "rms", "relative": distance}, "*": FINITE}
        (folder / "tolerance.json").write_text(json.dumps({"outputs": rules}))

    return data_sets_in(provide_folder(CACHE / "bench/cases" / name, fill))


def reviews(batch: int, length: int) -> Feed:
    """Real texts, cut to one length. BERT has the vocabulary of MiniLM."""
    samples = read_samples(provide(["minilm-l6"])[0] / "tune")
    long = [sample for sample in samples if sample["input_ids"].size >= length][:batch]
    kept = [*range(length - 1), -1]  # The last token ends the text.
    return {name: np.concatenate([sample[name][:, kept] for sample in long]) for name in long[0]}


def dynamic(source: str, batch: int, length: int, name: str) -> Case:
    from onnxruntime import quantization

    floats = provide_models([source])[0] / "model.onnx"

    def quantise(folder: Path) -> None:
        quantization.quantize_dynamic(floats, folder / "model.onnx")

    model = provide_folder(FOLDER / source, quantise) / "model.onnx"
    feed = reviews(batch, length)
    return Case(model, provide_gold(name, floats, model, feed), transformer="bert", quantised=True)


def mobilenet(name: str) -> Case:
    from onnxruntime import quantization

    [source] = provide_models(["mobilenet-v2"])
    floats, feed = source / "model.onnx", read_feed(source / "test_data_set_0")

    def quantise(folder: Path) -> None:
        quantization.quantize_static(
            onnx.version_converter.convert_version(onnx.load(floats), 13),
            folder / "model.onnx",
            SimpleNamespace(get_next=partial(next, iter([feed]), None)),
            per_channel=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        write_tflite(folder / "model.onnx", folder / "model.tflite")

    model = provide_folder(FOLDER / source.name, quantise) / "model.onnx"
    data_sets = provide_gold(name, floats, model, feed)
    return Case(model, data_sets, quantised=True, tflite=model.with_suffix(".tflite"))


def from_zoo(name: str) -> Case:
    [folder] = provide_models([name])
    return Case(folder / "model.onnx", [folder / "test_data_set_0"], quantised=True)


CASES: dict[str, Callable[[str], Case]] = {
    "minilm-dynamic": partial(dynamic, "minilm-l6", 1, 128),
    "minilm-dynamic-16": partial(dynamic, "minilm-l6", 1, 16),
    "minilm-dynamic-32x128": partial(dynamic, "minilm-l6", 32, 128),
    "bert-dynamic": partial(dynamic, "bert-base", 1, 128),
    "mobilenet-int8": mobilenet,
    "resnet50-int8": from_zoo,
}
