"""Image classifiers from timm, torchvision and transformers."""

from collections.abc import Sequence
from pathlib import Path

import timm
import torchvision
import transformers

from models.zoo.exporter import CONVOLUTIONAL, PLAIN, Tests
from models.zoo.torch_tools import export, feed, image_model, pictures, seeded


def resnet50(path: Path, side: int = 224, batches: Sequence[int] = (1, 3), depth: int = 6) -> Tests:
    """Each stage keeps at most `depth` blocks."""
    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    for stage in (model.layer1, model.layer2, model.layer3, model.layer4):
        del stage[depth:]
    feeds = [feed(input=pictures(batch, 3, side, side)) for batch in batches]
    axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
    export(model, path, feeds[0], ["logits"], opset=13, axes=axes)
    return Tests(feeds, CONVOLUTIONAL)


def mobilenet_v2(path: Path, side: int = 224) -> Tests:
    return image_model(seeded(torchvision.models.mobilenet_v2(), side), path, size=side, opset=12)


def efficientnet_b0(path: Path, side: int = 224) -> Tests:
    model = seeded(torchvision.models.efficientnet_b0(), side)
    return image_model(model, path, size=side, dynamo=True)


def vit(model: transformers.ViTForImageClassification, path: Path) -> Tests:
    side = model.config.image_size
    return image_model(model, path, size=side, rules=PLAIN, opset=20, dynamo=True)


def vit_base(path: Path) -> Tests:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return vit(model, path)


def mvitv2_tiny(path: Path, side: int = 224) -> Tests:
    model = seeded(timm.create_model("mvitv2_tiny", img_size=(side, side)), side)
    for name, parameter in model.named_parameters():
        if "rel_pos" in name:
            parameter.normal_(0, 0.05)
    return image_model(model, path, size=side, rules=PLAIN)
