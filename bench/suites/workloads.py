"""Work as users send it: batches, several callers, and shapes that change from call to call."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import onnx

from bench.timing.cases import (
    CONVOLUTIONAL,
    FINITE,
    PLAIN,
    Case,
    noise,
    provide_data_sets,
    sentences,
    tokens,
)
from models.cache import provide_models
from models.published.provide import provide
from models.published.smollm import made_up_feed, provide_smollm
from models.tensor_files import Feed


def minilm(name: str, batch: int, lengths: list[int], callers: int = 1) -> Case:
    model = provide_models(["minilm-l6"])[0] / "model.onnx"
    sets = provide_data_sets(name, model, lambda: [sentences(batch, n) for n in lengths], PLAIN)
    return Case(model, sets, callers, transformer="bert")


def piper(name: str) -> Case:
    def feeds() -> Iterator[Feed]:
        for length in (25, 61, 12, 40):
            yield {
                "input": tokens(130, 1, length),
                "input_lengths": np.array([length]),
                "scales": np.array([0, 1, 0], np.float32),  # No noise, so that outputs compare.
            }

    model = provide("piper") / "model.onnx"
    return Case(model, provide_data_sets(name, model, feeds, CONVOLUTIONAL))


def kokoro(name: str) -> Case:
    def feeds() -> Iterator[Feed]:
        for length in (6, 18):
            yield {
                "input_ids": np.pad(tokens(150, 1, length), [(0, 0), (1, 1)]),
                "style": noise(1, 256) / 10,
                "speed": np.ones(1, np.float32),
            }

    model = provide("kokoro") / "model.onnx"
    return Case(model, provide_data_sets(name, model, feeds, FINITE))


def whisper_encoder(name: str) -> Case:
    """Its input is always padded to 30 seconds."""
    model = provide("whisper-tiny") / "encoder_model.onnx"
    feeds = [{"input_features": noise(1, 80, 3000) / 2}]
    return Case(model, provide_data_sets(name, model, lambda: feeds, PLAIN), transformer="bart")


def whisper_decoder(name: str) -> Case:
    """Six steps of one token, with a cache that grows."""
    model = provide("whisper-tiny") / "decoder_with_past_model.onnx"

    def feeds() -> Iterator[Feed]:
        names = [value.name for value in onnx.load(model).graph.input]
        for past in range(20, 26):
            caches = {
                name: noise(1, 6, past if ".decoder." in name else 1500, 64) for name in names
            }
            yield caches | {"input_ids": np.array([[past]]), "cache_position": np.array([past])}

    return Case(model, provide_data_sets(name, model, feeds, PLAIN), transformer="bart")


def forest(name: str, kind: str) -> Case:
    """Eight batches of 100: on one alone, the CPU would learn which way the branches go."""
    model = provide("forests") / f"{kind}.onnx"
    batches = np.load(model.with_suffix(".npy"))[:800].reshape(8, 100, -1)
    return Case(model, provide_data_sets(name, model, lambda: [{"X": x} for x in batches], PLAIN))


def smollm(name: str, past: int, new: int) -> Case:
    """`new` tokens after `past` in the cache. It rounds activations, so values do not compare."""
    folder = provide_smollm()
    model = folder / "model.onnx"
    sets = provide_data_sets(name, model, lambda: [made_up_feed(folder, past, new)], FINITE)
    return Case(model, sets)


WORKLOADS: dict[str, Callable[[str], Case]] = {
    "minilm-batches-of-32": partial(minilm, batch=32, lengths=[24, 45]),
    "minilm-two-callers": partial(minilm, batch=1, lengths=[128], callers=2),
    "piper": piper,
    "kokoro": kokoro,
    "whisper-tiny-encoder": whisper_encoder,
    "whisper-tiny-decoder": whisper_decoder,
    "forest-digits": partial(forest, kind="digits"),
    "forest-deep": partial(forest, kind="deep"),
}

DECODING: dict[str, Callable[[str], Case]] = {
    "smollm-prompt-512": partial(smollm, past=0, new=512),
    "smollm-token-after-16": partial(smollm, past=16, new=1),
    "smollm-token-after-2048": partial(smollm, past=2048, new=1),
}
