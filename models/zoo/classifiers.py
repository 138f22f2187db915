"""Image classifiers from timm, torchvision and transformers."""

from pathlib import Path

import timm
import torchvision
import transformers

from models.zoo.exporter import CONVOLUTIONAL, PLAIN, Tests
from models.zoo.torch_tools import export, feed, image_model, pictures, seeded


def resnet50(path: Path) -> Tests:
    model = timm.create_model("resnet50.a1_in1k", pretrained=True)
    feeds = [feed(input=pictures(batch, 3, 224, 224)) for batch in (1, 3)]
    axes = {"input": {0: "batch"}, "logits": {0: "batch"}}
    export(model, path, feeds[0], ["logits"], opset=13, axes=axes)
    return Tests(feeds, CONVOLUTIONAL)


def mobilenet_v2(path: Path) -> Tests:
    return image_model(seeded(torchvision.models.mobilenet_v2()), path, opset=12)


def efficientnet_b0(path: Path) -> Tests:
    return image_model(seeded(torchvision.models.efficientnet_b0()), path, dynamo=True)


def vit_base(path: Path) -> Tests:
    model = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return image_model(model, path, rules=PLAIN, opset=20, dynamo=True)


def mvitv2_tiny(path: Path) -> Tests:
    model = seeded(timm.create_model("mvitv2_tiny"))
    for name, parameter in model.named_parameters():
        if "rel_pos" in name:
            parameter.normal_(0, 0.05)
    return image_model(model, path, rules=PLAIN)
