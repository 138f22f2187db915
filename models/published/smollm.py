"""Provides SmolLM2-135M-Instruct with 4-bit weights, as onnxruntime-genai builds it for CPUs."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from models.cache import CACHE, provide_folder, provide_layered_environment
from models.tensor_files import Feed


def build(folder: Path) -> None:
    # Only its builder is used, and the zoo's environment has all that the builder imports.
    python = provide_layered_environment("genai-env", "--no-deps", "onnxruntime-genai==0.18.0")
    [builder] = python.parents[1].glob("lib/*/site-packages/onnxruntime_genai/models/builder.py")
    with tempfile.TemporaryDirectory() as downloads:
        command = [python, builder, "-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", folder]
        flags = ["-p", "int4", "-e", "cpu", "-c", downloads, "--extra_options", "hf_token=false"]
        quiet = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        subprocess.run([*map(str, command), *flags], env=quiet, stdout=sys.stderr, check=True)


def provide_smollm() -> Path:
    return provide_folder(CACHE / "published/smollm", build)


def made_up_feed(folder: Path, past: int, new: int) -> Feed:
    """Seeded inputs, in the model's order: `new` tokens, and a cache of `past` before them."""
    config = json.loads((folder / "genai_config.json").read_text())["model"]
    decoder, random = config["decoder"], np.random.default_rng(0)
    shape = (1, decoder["num_key_value_heads"], past, decoder["head_size"])
    return {
        "input_ids": random.integers(0, config["vocab_size"], (1, new)),
        "attention_mask": np.ones((1, past + new), np.int64),
    } | {
        f"past_key_values.{layer}.{part}": random.standard_normal(shape, np.float32)
        for part in ("key", "value")
        for layer in range(decoder["num_hidden_layers"])
    }
