"""Usage: python -m models.zoo.unseen timm|hf ARCHITECTURE FOLDER. Exports it with seeded weights.

The sizes are the library's defaults, at batch 1. Text has 128 tokens, and sound lasts two seconds.
"""

import inspect
import os
import sys
import warnings
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

import timm
import torch
import transformers
from torch import Tensor, nn

from models.tensor_files import Feed
from models.zoo.exporter import CONVOLUTIONAL, PLAIN, Tests, make_model
from models.zoo.language import ByKeyword, padding_mask
from models.zoo.torch_tools import calibrate, export, feed, pictures, seed_weights

LENGTH = 128
SOUND_SAMPLES = 32000
MOST_PARAMETERS = 500_000_000  # An ONNX file holds 2 GB.


def export_either_way(model: nn.Module, path: Path, example: Feed, output: str) -> None:
    try:
        export(model, path, example, [output])
    except Exception as error:  # Each exporter fails on some models, with all kinds of errors.
        print(f"Trying the dynamo exporter after: {str(error)[:200]}", file=sys.stderr)
        export(model, path, example, [output], dynamo=True)


def from_timm(architecture: str, path: Path) -> Tests:
    if not timm.is_model(architecture):
        sys.exit(f"timm has no architecture named {architecture}")
    model = timm.create_model(architecture, exportable=True)
    shape = model.pretrained_cfg["input_size"]
    seed_weights(model)
    calibrate(model, pictures(4, *shape))
    example = feed(input=pictures(1, *shape))
    export_either_way(model, path, example, "logits")
    return Tests([example], CONVOLUTIONAL)


def inputs_for(model: nn.Module) -> dict[str, Tensor]:
    config, kind = model.config, model.main_input_name
    if kind == "pixel_values":
        size = getattr(config, "image_size", 224)
        sides = size if isinstance(size, list | tuple) else (size, size)
        return {kind: pictures(1, getattr(config, "num_channels", 3), *sides)}
    if kind == "input_values":
        return {kind: pictures(1, 1, SOUND_SAMPLES)[0]}
    if kind != "input_ids":
        sys.exit(f"cannot make up {kind} for {config.model_type}: only text, images and waveforms")
    inputs = {kind: torch.randint(config.vocab_size, (1, LENGTH))}
    if "attention_mask" in inspect.signature(model.forward).parameters:
        inputs["attention_mask"] = padding_mask(1, LENGTH)
    if config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.randint(config.vocab_size, (1, LENGTH))
    return inputs


def from_transformers(model_type: str, path: Path) -> Tests:
    if model_type not in transformers.CONFIG_MAPPING:
        sys.exit(f"transformers has no model type named {model_type}")
    config = transformers.AutoConfig.for_model(model_type)
    config.use_cache = False
    with torch.device("meta"):
        count = transformers.AutoModel.from_config(config).num_parameters()
    if count > MOST_PARAMETERS:
        sys.exit(
            f"{model_type} has {count:,} parameters by default, which is too many for one file"
        )
    model = transformers.AutoModel.from_config(config).float()
    seed_weights(model, gain=0.7)
    inputs = inputs_for(model)
    wrapped = ByKeyword(model, list(inputs), ["last_hidden_state"])
    if "pixel_values" in inputs:
        calibrate(wrapped, pictures(4, *inputs["pixel_values"].shape[1:]))
    export_either_way(wrapped, path, feed(**inputs), "last_hidden_state")
    return Tests([feed(**inputs)], PLAIN if "input_ids" in inputs else CONVOLUTIONAL)


if __name__ == "__main__":
    library, name, folder = sys.argv[1:]
    warnings.simplefilter("ignore")  # The exporters warn hundreds of times per model.
    make_model(partial({"timm": from_timm, "hf": from_transformers}[library], name), Path(folder))
