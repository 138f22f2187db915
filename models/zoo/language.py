"""Text models. All have dynamic batch and length."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import Tensor, nn

from models.tensor_files import Feed
from models.zoo.exporter import PLAIN, Tests
from models.zoo.torch_tools import export, feed, seed_weights

Shapes = Sequence[tuple[int, int]]  # Batch and length.

TOKEN_AXES = {0: "batch", 1: "length"}
BERT_SHAPES = ((1, 128), (3, 7), (1, 1), (1, 384))


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(1000, 30000, (batch, length))


def padding_mask(batch: int, length: int) -> Tensor:
    """Ones and then zeros; each row is shorter than the one before."""
    kept = (length - length // 8 - 2 * torch.arange(batch)).clamp(min=1)
    return (torch.arange(length) < kept[:, None]).long()


def bert_feed(batch: int, length: int) -> Feed:
    return feed(
        input_ids=tokens(batch, length),
        attention_mask=padding_mask(batch, length),
        token_type_ids=(torch.arange(length) > length // 2).long().expand(batch, length),
    )


class ByKeyword(nn.Module):
    """Calls a transformers model with named inputs, and returns the named outputs."""

    def __init__(self, model: nn.Module, inputs: list[str], outputs: list[str]) -> None:
        super().__init__()
        self.model, self.inputs, self.outputs = model, inputs, outputs

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.outputs)


def bert(model: transformers.BertModel, path: Path) -> Tests:
    feeds = [bert_feed(*shape) for shape in BERT_SHAPES]
    inputs, outputs = list(feeds[0]), ["last_hidden_state", "pooler_output"]
    axes = dict.fromkeys([*inputs, outputs[0]], TOKEN_AXES) | {outputs[1]: {0: "batch"}}
    export(ByKeyword(model, inputs, outputs), path, feeds[1], outputs, axes=axes)
    return Tests(feeds, PLAIN)


def bert_base(path: Path) -> Tests:
    return bert(transformers.BertModel.from_pretrained("google-bert/bert-base-uncased"), path)


def minilm_l6(path: Path, shapes: Shapes = BERT_SHAPES) -> Tests:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
    return Tests([bert_feed(*shape) for shape in shapes], PLAIN)


def bart_base(path: Path, layers: int = 6, width: int = 768) -> Tests:
    sizes = {"layers": layers, "attention_heads": width // 64, "ffn_dim": 4 * width}
    halves = {
        f"{half}_{key}": size for half in ("encoder", "decoder") for key, size in sizes.items()
    }
    config = transformers.BartConfig(d_model=width, use_cache=False, **halves)
    model = transformers.BartModel(config)
    seed_weights(model, gain=0.7)
    feeds = [
        feed(
            input_ids=tokens(batch, source),
            attention_mask=padding_mask(batch, source),
            decoder_input_ids=tokens(batch, target),
        )
        for batch, source, target in ((1, 128, 128), (2, 19, 5), (1, 40, 1))
    ]
    inputs, outputs = list(feeds[0]), ["last_hidden_state", "encoder_last_hidden_state"]
    axes = dict.fromkeys(inputs + outputs, TOKEN_AXES)
    axes |= dict.fromkeys(["decoder_input_ids", "last_hidden_state"], {0: "batch", 1: "target"})
    export(ByKeyword(model, inputs, outputs), path, feeds[1], outputs, opset=14, axes=axes)
    return Tests(feeds, PLAIN)


class WithPast(nn.Module):
    """A causal language model whose key-value cache goes in and out as plain tensors."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys[:, :, :0], values[:, :, :0], layer)
            cache.layers[layer].keys, cache.layers[layer].values = keys, values
        result = self.model(ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return [result.logits, *(t for layer in cache.layers for t in (layer.keys, layer.values))]


def decoder_with_past(model: nn.Module, path: Path, heads: int, head_size: int) -> Tests:
    """Exports a causal language model. `heads` counts the heads that the cache holds."""
    decoder = WithPast(model).eval()
    slots = [
        f"{n}.{kind}" for n in range(model.config.num_hidden_layers) for kind in ("key", "value")
    ]
    pasts, presents = [f"past_key_values.{s}" for s in slots], [f"present.{s}" for s in slots]

    def step(batch: int, seen: int, length: int) -> Feed:
        ids = tokens(batch, seen + length)
        mask, positions = torch.ones_like(ids), torch.arange(seen + length).expand_as(ids)
        past = [torch.zeros(batch, heads, 0, head_size) for _ in slots]
        if seen > 0:
            mask[1:, 1:3] = 0
            past = decoder(ids[:, :seen], mask[:, :seen], positions[:, :seen], *past)[1:]
        new = feed(input_ids=ids[:, seen:], attention_mask=mask, position_ids=positions[:, seen:])
        return new | feed(**dict(zip(pasts, past, strict=True)))

    feeds = [step(1, 127, 1), step(1, 0, 32), step(2, 5, 3)]
    axes = dict.fromkeys(["input_ids", "position_ids", "logits"], TOKEN_AXES)
    axes |= {"attention_mask": {0: "batch", 1: "past + length"}}
    axes |= dict.fromkeys(pasts, {0: "batch", 2: "past"})
    axes |= dict.fromkeys(presents, {0: "batch", 2: "past + length"})
    export(decoder, path, feeds[2], ["logits", *presents], axes=axes)
    return Tests(feeds, PLAIN)


def distilgpt2(path: Path) -> Tests:
    model = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    return decoder_with_past(model, path, heads=12, head_size=64)


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30000, 256)
        self.lstm = nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(512, 17)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.embedding(ids))[0])


def lstm_tagger(path: Path, shapes: Shapes = BERT_SHAPES[:3]) -> Tests:
    model = Tagger()
    for parameter in model.lstm.parameters():
        parameter.normal_(0, 0.08)
    feeds = [feed(input_ids=tokens(*shape)) for shape in shapes]
    axes = dict.fromkeys(["input_ids", "logits"], TOKEN_AXES)
    export(model, path, feeds[0], ["logits"], opset=14, axes=axes)
    return Tests(feeds, PLAIN)
