"""The kit's models, with seeded weights so that nothing is downloaded. Each has a tiny form."""

from dataclasses import dataclass

import torch
import torchvision
import transformers
from torch import nn

from models.tensor_files import Feed
from models.zoo.exporter import CONVOLUTIONAL, PLAIN, Rule
from models.zoo.language import ByKeyword, WithPast, bert_feed, tokens
from models.zoo.torch_tools import feed, pictures, seed_weights, seeded

TINY = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 64}
TINY_ENCODER = TINY | {"intermediate_size": 128}


@dataclass(frozen=True)
class Network:
    module: nn.Module
    feed: Feed
    outputs: list[str]
    rule: Rule  # For float32.
    is_convolutional: bool = False


def images(batch: int, side: int) -> Feed:
    return feed(input=pictures(batch, 3, side, side))


def classifier(module: nn.Module, batch: int, is_tiny: bool) -> Network:
    side = 32 if is_tiny else 224
    return Network(seeded(module, side), images(batch, side), ["logits"], CONVOLUTIONAL["*"], True)


def resnet50(batch: int, is_tiny: bool) -> Network:
    resnet = torchvision.models.resnet
    depths, width = ([1, 1, 1, 1], 16) if is_tiny else ([3, 4, 6, 3], 64)
    return classifier(
        resnet.ResNet(resnet.Bottleneck, depths, width_per_group=width), batch, is_tiny
    )


def mobilenet_v2(batch: int, is_tiny: bool) -> Network:
    blocks = [[1, 16, 1, 1], [6, 24, 2, 2]] if is_tiny else None
    return classifier(
        torchvision.models.MobileNetV2(inverted_residual_setting=blocks), batch, is_tiny
    )


def bert(batch: int, is_tiny: bool) -> Network:
    model = transformers.BertModel(transformers.BertConfig(**TINY_ENCODER if is_tiny else {}))
    seed_weights(model, gain=0.7)
    inputs = bert_feed(batch, 16 if is_tiny else 128)
    outputs = ["last_hidden_state", "pooler_output"]
    return Network(ByKeyword(model, list(inputs), outputs), inputs, outputs, PLAIN["*"])


def vit(batch: int, is_tiny: bool) -> Network:
    sizes = TINY_ENCODER | {"image_size": 48} if is_tiny else {}
    model = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000, **sizes))
    seed_weights(model, gain=0.7)
    module = ByKeyword(model, ["pixel_values"], ["logits"])
    return Network(module, images(batch, model.config.image_size), ["logits"], PLAIN["*"])


def gpt2_step(batch: int, is_tiny: bool) -> Network:
    """One token after others, whose keys and values go in, and come out with its own."""
    config = transformers.GPT2Config(**TINY if is_tiny else {})
    model = transformers.GPT2LMHeadModel(config)
    seed_weights(model)
    past = 7 if is_tiny else 127
    slots = [f"{layer}_{kind}" for layer in range(config.n_layer) for kind in ("key", "value")]
    shape = (batch, config.n_head, past, config.n_embd // config.n_head)
    inputs = feed(
        input_ids=tokens(batch, 1),
        attention_mask=torch.ones(batch, past + 1, dtype=torch.long),
        position_ids=torch.full((batch, 1), past),
        **{f"past_{slot}": torch.randn(shape) for slot in slots},
    )
    outputs = ["logits", *(f"present_{slot}" for slot in slots)]
    return Network(WithPast(model), inputs, outputs, PLAIN["*"])
