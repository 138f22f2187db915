"""Pre-activation ResNet-50 in the form of the old ONNX model zoo: opset 7, IR version 3."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from models.zoo.exporter import CONVOLUTIONAL, Tests
from models.zoo.torch_tools import feed, pictures

Value = tuple[str, Tensor]
"""A tensor's name in the graph, and what it holds for the calibration batch."""


class Builder:
    """Adds nodes and runs them at once, so that each BatchNormalization gets true statistics."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def node(
        self, op: str, inputs: list[str], weights: dict[str, Tensor], **attributes: Any
    ) -> str:
        name = f"{op.lower()}{len(self.nodes)}"
        own = [numpy_helper.from_array(w.numpy(), f"{name}_{role}") for role, w in weights.items()]
        self.weights += own
        operands = inputs + [weight.name for weight in own]
        self.nodes.append(helper.make_node(op, operands, [name], name, **attributes))
        return name

    def conv(self, x: Value, channels: int, kernel: int, stride: int = 1) -> Value:
        weight = torch.randn(channels, x[1].shape[1], kernel, kernel)
        weight /= weight[0].numel() ** 0.5
        window = {"kernel_shape": [kernel] * 2, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
        name = self.node("Conv", [x[0]], {"weight": weight}, dilations=[1, 1], group=1, **window)
        return name, functional.conv2d(x[1], weight, None, stride, kernel // 2)

    def norm(self, x: Value) -> Value:
        var, mean = torch.var_mean(x[1], dim=(0, 2, 3))
        gamma, beta = torch.empty_like(mean).uniform_(0.6, 1.2), 0.2 * torch.randn_like(mean)
        weights = {"gamma": gamma, "beta": beta, "mean": mean, "var": var}
        name = self.node(
            "BatchNormalization", [x[0]], weights, epsilon=1e-5, momentum=0.9, spatial=1
        )
        return name, functional.batch_norm(x[1], mean, var, gamma, beta)

    def norm_relu(self, x: Value) -> Value:
        name, value = self.norm(x)
        return self.node("Relu", [name], {}), value.relu()

    def max_pool(self, x: Value) -> Value:
        name = self.node("MaxPool", [x[0]], {}, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
        return name, functional.max_pool2d(x[1], 3, 2, 1)

    def block(self, x: Value, width: int, stride: int) -> Value:
        activated = self.norm_relu(x)
        y = self.conv(activated, width, 1)
        y = self.conv(self.norm_relu(y), width, 3, stride)
        y = self.conv(self.norm_relu(y), 4 * width, 1)
        if y[1].shape != x[1].shape:
            x = self.conv(activated, 4 * width, 1, stride)
        return self.node("Add", [y[0], x[0]], {}), y[1] + x[1]


def resnet50_v2_opset7(path: Path, side: int = 224, depths: Sequence[int] = (3, 4, 6, 3)) -> Tests:
    net = Builder()
    x = net.norm(("data", pictures(4, 3, side, side)))
    x = net.max_pool(net.norm_relu(net.conv(x, 64, 7, 2)))
    for stage, blocks in enumerate(depths):
        for index in range(blocks):
            x = net.block(x, 64 << stage, 2 if stage > 0 and index == 0 else 1)
    pooled = net.node("GlobalAveragePool", [net.norm_relu(x)[0]], {})
    flat = net.node("Reshape", [pooled], {"shape": torch.tensor([0, -1])})
    dense = {"weight": torch.randn(1000, 2048) / 2048**0.5, "bias": 0.1 * torch.randn(1000)}
    logits = net.node("Gemm", [flat], dense, alpha=1.0, beta=1.0, transA=0, transB=1)

    describe = helper.make_tensor_value_info
    inputs = [describe("data", onnx.TensorProto.FLOAT, [1, 3, side, side])]
    inputs += [describe(weight.name, weight.data_type, weight.dims) for weight in net.weights]
    outputs = [describe(logits, onnx.TensorProto.FLOAT, [1, 1000])]
    graph = helper.make_graph(net.nodes, "resnet50_v2", inputs, outputs, net.weights)
    onnx.save(
        helper.make_model(graph, ir_version=3, opset_imports=[helper.make_opsetid("", 7)]), path
    )
    return Tests([feed(data=pictures(1, 3, side, side))], CONVOLUTIONAL)
