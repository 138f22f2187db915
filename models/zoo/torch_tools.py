"""Seeded inputs, seeded weights and export, for the exporters that start from PyTorch."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.tensor_files import Feed
from models.zoo.exporter import CONVOLUTIONAL, Rule, Tests

BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
NORMS = (*BATCH_NORMS, nn.InstanceNorm3d, nn.GroupNorm, nn.LayerNorm)
CONTRACTIONS = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def pictures(batch: int, channels: int, *size: int) -> Tensor:
    """Noise with structure at every scale, so that pooled features differ between samples."""
    mode = {1: "linear", 2: "bilinear", 3: "trilinear"}[len(size)]
    total = torch.zeros(batch, channels, *size)
    for step in (1, 4, 16, 64):
        coarse = torch.randn(batch, channels, *(max(2, extent // step) for extent in size))
        total += 0.7 * functional.interpolate(coarse, size, mode=mode)
    return total


def feed(**tensors: Tensor) -> Feed:
    return {name: tensor.contiguous().numpy() for name, tensor in tensors.items()}


def seed_weights(model: nn.Module, gain: float = 1.0) -> None:
    """Replaces the libraries' initial values, whose zero biases and unit scales hide faults."""
    for layer in model.modules():
        if isinstance(layer, CONTRACTIONS):
            weight = layer.weight
            fan_in = len(weight) if getattr(layer, "transposed", False) else weight[0].numel()
            weight.normal_(0, gain / fan_in**0.5)
        elif isinstance(layer, NORMS) and layer.weight is not None:
            layer.weight.uniform_(0.6, 1.2)
        else:
            continue
        if layer.bias is not None:
            layer.bias.normal_(0, 0.2 if isinstance(layer, NORMS) else 0.1)


def calibrate(model: nn.Module, samples: Tensor) -> None:
    """Sets each BatchNorm's statistics to those that `samples` produce."""
    norms = [layer for layer in model.eval().modules() if isinstance(layer, BATCH_NORMS)]
    if not norms:
        return

    def measure(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), dim=1)
        norm.running_mean.copy_(mean)
        # The floor keeps a nearly constant channel from amplifying rounding errors.
        norm.running_var.copy_(variance + 0.1 * variance.mean())

    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    model(samples)
    for hook in hooks:
        hook.remove()


def seeded(model: nn.Module, size: int = 224) -> nn.Module:
    """Gives an RGB image model seeded weights and calibrated statistics."""
    seed_weights(model)
    calibrate(model, pictures(4, 3, size, size))
    return model


def dynamic_shapes(
    model: nn.Module, tensors: Mapping[str, Tensor], axes: Mapping[str, Mapping[int, str]]
) -> object:
    """`axes` for the dynamo exporter, whose own conversion fails if `forward` takes `*tensors`."""
    shapes = torch.export.ShapesCollection()
    for name, tensor in tensors.items():
        shapes[tensor] = dict.fromkeys(axes.get(name, ()), torch.export.Dim.DYNAMIC)
    return shapes.dynamic_shapes(model, tuple(tensors.values()))


def export(
    model: nn.Module,
    path: Path,
    example: Feed,
    outputs: Sequence[str],
    *,
    opset: int = 17,
    axes: Mapping[str, Mapping[int, str]] | None = None,
    dynamo: bool = False,
) -> None:
    """Exports with no simplifier. `example` names the arguments of `forward`, in order."""
    tensors = {name: torch.from_numpy(array) for name, array in example.items()}
    torch.onnx.export(
        model.eval(),
        tuple(tensors.values()),
        path,
        input_names=list(example),
        output_names=list(outputs),
        opset_version=max(opset, 18) if dynamo else opset,
        dynamic_axes=None if dynamo else axes,
        dynamic_shapes=dynamic_shapes(model, tensors, axes) if dynamo and axes else None,
        dynamo=dynamo,
        external_data=False,
        verbose=False,
    )


def image_model(
    model: nn.Module,
    path: Path,
    *,
    size: int = 224,
    output: str = "logits",
    rules: dict[str, Rule] = CONVOLUTIONAL,
    opset: int = 17,
    dynamo: bool = False,
) -> Tests:
    """Exports a model of one RGB image, with static shapes."""
    example = feed(input=pictures(1, 3, size, size))
    export(model, path, example, [output], opset=opset, dynamo=dynamo)
    return Tests([example], rules)
