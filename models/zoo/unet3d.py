"""MLPerf's 3D U-Net: the nnU-Net for brain tumour segmentation."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn

from models.tensor_files import Feed
from models.zoo.exporter import Tests, close
from models.zoo.torch_tools import export, feed, pictures, seed_weights

WIDTHS = (32, 64, 128, 256, 320, 320)
SHAPES = ((1, 4, 128, 128, 128), (2, 4, 64, 64, 96))


def stage(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    layers = []
    for channels, step in ((inputs, stride), (outputs, 1)):
        conv = nn.Conv3d(channels, outputs, 3, step, 1)
        layers += [conv, nn.InstanceNorm3d(outputs, affine=True), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class UNet3d(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        levels = list(pairwise(widths))
        self.stem = stage(4, widths[0])
        self.down = nn.ModuleList(stage(fine, coarse, 2) for fine, coarse in levels)
        self.up = nn.ModuleList(
            nn.ConvTranspose3d(coarse, fine, 2, 2, bias=False) for fine, coarse in levels
        )
        self.merge = nn.ModuleList(stage(2 * fine, fine) for fine, _ in levels)
        self.head = nn.Conv3d(widths[0], 4, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.stem(x), []
        for down in self.down:
            skips.append(x)
            x = down(x)
        for level in reversed(range(len(skips))):
            x = self.merge[level](torch.cat([self.up[level](x), skips[level]], dim=1))
        return self.head(x)


def unet3d(
    path: Path, widths: Sequence[int] = WIDTHS, shapes: Sequence[Sequence[int]] = SHAPES
) -> Tests:
    model = UNet3d(widths)
    seed_weights(model)
    axes = dict.fromkeys(["input", "output"], {0: "batch", 2: "height", 3: "width", 4: "depth"})
    export(model, path, feed(input=pictures(1, 4, 64, 32, 32)), ["output"], opset=11, axes=axes)
    # InstanceNormalization sums millions of values, so the order of summation shows.
    return Tests([feed(input=pictures(*shape)) for shape in shapes], {"*": close(3e-3)})


def full_size() -> Feed:
    return feed(input=pictures(1, 4, 224, 224, 160))
