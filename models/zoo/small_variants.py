"""The exporter for the architectures of `families.py`."""

import inspect
from pathlib import Path

import timm
import torch
import transformers
from torch import Tensor, nn

from models.zoo.exporter import CONVOLUTIONAL, PLAIN, Tests
from models.zoo.families import Architecture
from models.zoo.language import ByKeyword, padding_mask
from models.zoo.torch_tools import calibrate, export, feed, pictures, seed_weights

LAYERS = 2
VOCABULARY = 2000
LAYER_COUNTS = ("num_hidden_layers", "num_decoder_layers", "encoder_layers", "decoder_layers")
SPECIAL_TOKENS = ("pad", "bos", "eos", "cls", "sep", "decoder_start")
SAMPLES_PER_TOKEN = 250
# Batch and length. A dynamic model is traced at the second shape and timed at the first.
SHAPES = ((1, 64), (2, 19))


def seed_all_weights(model: nn.Module, gain: float) -> None:
    """Also varies what `seed_weights` leaves constant: a layer scale of 1e-6 hides its branch."""
    seed_weights(model, gain)
    for parameter in model.parameters():
        if parameter.numel() > 0 and parameter.min() == parameter.max():
            parameter.add_(0.1 * torch.randn_like(parameter))


def from_timm(architecture: Architecture, path: Path) -> Tests:
    model = timm.create_model(architecture.name, exportable=True, **architecture.settings)
    channels, *sides = model.pretrained_cfg["input_size"]
    if architecture.side:
        sides = [architecture.side] * 2
    seed_all_weights(model, architecture.gain or 1.0)
    calibrate(model, pictures(3, channels, *sides))
    batches = (1, 2) if architecture.dynamic else (1,)
    feeds = [feed(input=pictures(batch, channels, *sides)) for batch in batches]
    axes = {"input": {0: "batch"}} if architecture.dynamic else None
    export(model, path, feeds[-1], ["logits"], axes=axes, dynamo=architecture.dynamo)
    return Tests(feeds, CONVOLUTIONAL)


def small_config(architecture: Architecture) -> transformers.PretrainedConfig:
    usual = transformers.AutoConfig.for_model(architecture.name).to_dict()
    cuts = dict.fromkeys([*LAYER_COUNTS, "num_layers", "n_layer"], LAYERS)
    cuts |= dict.fromkeys(["vocab_size", "decoder_vocab_size"], VOCABULARY)
    cuts |= {f"{token}_token_id": 1 for token in SPECIAL_TOKENS}
    settings = {key: value for key, value in cuts.items() if usual.get(key) is not None}
    config = transformers.AutoConfig.for_model(
        architecture.name, **(settings | architecture.settings)
    )
    config.use_cache = False
    return config


def inputs_for(model: nn.Module, batch: int, length: int) -> dict[str, Tensor]:
    config, kind = model.config, model.main_input_name
    parameters = inspect.signature(model.forward).parameters
    if kind == "pixel_values":
        size = getattr(config, "image_size", 224)
        sides = size if isinstance(size, list | tuple) else (size, size)
        inputs = {kind: pictures(batch, 3, *sides)}
    elif kind == "input_features":
        inputs = {kind: pictures(batch, config.num_mel_bins, 2 * config.max_source_positions)}
    elif kind == "input_values" and hasattr(config, "num_mel_bins"):
        inputs = {kind: pictures(batch, config.max_length, config.num_mel_bins)}
    elif kind == "input_values":
        inputs = {kind: pictures(batch, 1, length * SAMPLES_PER_TOKEN)[:, 0]}
    else:
        inputs = {"input_ids": torch.randint(2, VOCABULARY, (batch, length))}
        if "attention_mask" in parameters:
            inputs["attention_mask"] = padding_mask(batch, length)
    if "decoder_input_ids" in parameters:
        inputs["decoder_input_ids"] = torch.randint(2, VOCABULARY, (batch, length))
    return inputs


def from_transformers(architecture: Architecture, path: Path) -> Tests:
    model = transformers.AutoModel.from_config(small_config(architecture)).float()
    seed_all_weights(model, architecture.gain or 0.7)
    shapes = SHAPES if architecture.dynamic else SHAPES[:1]
    feeds = [feed(**inputs_for(model, *shape)) for shape in shapes]
    names, outputs = list(feeds[0]), ["last_hidden_state"]
    wrapped = ByKeyword(model, names, outputs)
    is_image = names == ["pixel_values"]
    if is_image:
        calibrate(wrapped, inputs_for(model, 3, 0)["pixel_values"])
    free = {0: "batch"} if is_image else {0: "batch", 1: "length"}
    axes = dict.fromkeys(names, free) if architecture.dynamic else None
    export(wrapped, path, feeds[-1], outputs, axes=axes, dynamo=architecture.dynamo)
    return Tests(feeds, CONVOLUTIONAL if is_image else PLAIN)


def small_variant(architecture: Architecture, path: Path) -> Tests:
    return {"timm": from_timm, "hf": from_transformers}[architecture.library](architecture, path)
