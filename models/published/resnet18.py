"""Exports a trained ResNet-18, and quantises it with ONNX Runtime's tool in both of its formats.

It writes float.onnx, QDQ.onnx, QOperator.onnx, and pictures.npy: inputs not used to calibrate.
"""

from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from onnxruntime import quantization
from sklearn.datasets import load_sample_images
from torchvision import transforms

COUNT = 8


class Samples(quantization.CalibrationDataReader):
    def __init__(self, pictures: torch.Tensor) -> None:
        self.feeds = ({"input": picture[None].numpy()} for picture in pictures)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def crops(config: dict[str, Any]) -> torch.Tensor:
    """Random parts of the two photographs that scikit-learn ships."""
    steps = [
        transforms.ToTensor(),
        transforms.RandomResizedCrop(224),
        transforms.Normalize(config["mean"], config["std"]),
    ]
    crop, photographs = transforms.Compose(steps), load_sample_images().images
    return torch.stack([crop(photographs[index % 2].copy()) for index in range(COUNT)])


def write_resnet18(folder: Path) -> None:
    torch.manual_seed(0)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    calibration = crops(model.pretrained_cfg)
    np.save(folder / "pictures.npy", crops(model.pretrained_cfg).numpy())
    torch.onnx.export(
        model,
        (calibration[:1],),
        folder / "float.onnx",
        input_names=["input"],
        output_names=["logits"],
        dynamic_axes={"input": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        dynamo=False,
    )
    for form in quantization.QuantFormat:
        quantization.quantize_static(
            folder / "float.onnx",
            folder / f"{form.name}.onnx",
            Samples(calibration),
            quant_format=form,
            # With QOperator, ONNX Runtime 1.26 fails on this model's weights by channel.
            per_channel=form == quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
