"""Converts MobileNetV2 with QDQ pairs for XNNPACK, which reads no ONNX.

SAME pads a strided convolution on the other side than the model does, so the filters are flipped,
and the caller flips the image.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

CHANNELS_LAST, DEPTHWISE = (0, 2, 3, 1), (1, 2, 3, 0)


class Converter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        from ai_edge_litert import schema_py_generated

        self.schema = schema_py_generated
        self.values = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        ports = [*graph.value_info, *graph.input, *graph.output]
        self.shapes = {p.name: [d.dim_value for d in p.type.tensor_type.shape.dim] for p in ports}
        self.roots: dict[str, str] = {}  # A tensor and its quantised forms are one.
        self.scales: dict[str, list[np.ndarray]] = {}
        for node in graph.node:
            if node.op_type in ("QuantizeLinear", "DequantizeLinear", "Identity"):
                root = self.roots[node.output[0]] = self.roots.get(node.input[0], node.input[0])
                if node.op_type == "DequantizeLinear":
                    self.scales[root] = [self.values[name].ravel() for name in node.input[1:]]
        self.numbers: dict[str, int] = {}
        self.body = self.make("SubGraph", tensors=[], operators=[])
        buffers = [self.make("Buffer")]
        self.model = self.make(
            "Model", version=3, subgraphs=[self.body], operatorCodes=[], buffers=buffers
        )

    def make(self, table: str, **fields: Any) -> Any:
        made = getattr(self.schema, f"{table}T")()
        vars(made).update(fields)
        return made

    def add_tensor(self, name: str, order: Sequence[int], *, quantised: bool) -> int:
        value = self.values.get(name)
        shape = self.shapes[name] if value is None else value.shape
        order = order if len(shape) == len(order) else range(len(shape))
        tensor = self.make("Tensor", name=name, shape=[shape[axis] for axis in order])
        if quantised:
            scale, zeros = self.scales[name]
            tensor.type = self.schema.TensorType.INT8
            tensor.quantization = self.make(
                "QuantizationParameters",
                scale=scale,
                zeroPoint=zeros.astype(np.int64) - (128 if value is None else 0),
                quantizedDimension=order.index(0),
            )
        if value is not None:
            flipped = value[..., ::-1, ::-1] if value.ndim == 4 else value
            data = np.frombuffer(flipped.transpose(*order).tobytes(), np.uint8)
            tensor.type = getattr(self.schema.TensorType, value.dtype.name.upper())
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(self.make("Buffer", data=data))
        self.body.tensors.append(tensor)
        return len(self.body.tensors) - 1

    def tensor(self, name: str, order: Sequence[int] = CHANNELS_LAST) -> int:
        root = self.roots.get(name, name)
        if root not in self.numbers:
            self.numbers[root] = self.add_tensor(root, order, quantised=root in self.scales)
        return self.numbers[root]

    def operator(
        self, name: str, inputs: list[int], output: int, options: str = "", **fields: Any
    ) -> None:
        code, codes = getattr(self.schema.BuiltinOperator, name), self.model.operatorCodes
        operator = self.make("Operator", opcodeIndex=len(codes), inputs=inputs, outputs=[output])
        codes.append(self.make("OperatorCode", builtinCode=code, deprecatedBuiltinCode=code))
        if options:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, options)
            operator.builtinOptions = self.make(options, **fields)
        self.body.operators.append(operator)

    def convolution(self, node: onnx.NodeProto) -> None:
        """The quantiser has folded each Clip into its output's range."""
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        fields = dict(zip(("strideH", "strideW"), attributes["strides"], strict=True))
        x, weights, bias = node.input
        name, options, order = "CONV_2D", "Conv2DOptions", CHANNELS_LAST
        if attributes["group"] > 1:
            name, options, order = "DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", DEPTHWISE
            fields["depthMultiplier"] = 1
        inputs = [self.tensor(x), self.tensor(weights, order), self.tensor(bias)]
        self.operator(name, inputs, self.tensor(node.output[0]), options, **fields)

    def convert(self, graph: onnx.GraphProto) -> None:
        first, last = graph.input[0].name, graph.output[0].name
        self.body.inputs = [self.add_tensor(first, CHANNELS_LAST, quantised=False)]
        self.body.outputs = [self.add_tensor(last, CHANNELS_LAST, quantised=False)]
        self.values["axes"] = np.array([1, 2], np.int32)
        self.operator("QUANTIZE", self.body.inputs, self.tensor(first))
        simple = {
            "Add": ("ADD", "AddOptions"),
            "Gemm": ("FULLY_CONNECTED", "FullyConnectedOptions"),
        }
        for node in graph.node:
            if node.op_type == "Conv":
                self.convolution(node)
            elif node.op_type in simple:
                name, options = simple[node.op_type]
                inputs = list(map(self.tensor, node.input))
                self.operator(name, inputs, self.tensor(node.output[0]), options)
            elif node.op_type == "GlobalAveragePool":
                pooled = [self.tensor(node.input[0]), self.tensor("axes")]
            elif node.op_type == "Flatten":
                self.operator("MEAN", pooled, self.tensor(node.output[0]), "ReducerOptions")
        self.operator("DEQUANTIZE", [self.tensor(last)], self.body.outputs[0])


def write_tflite(source: Path, path: Path) -> None:
    import flatbuffers

    graph = onnx.shape_inference.infer_shapes(onnx.load(source)).graph
    converter = Converter(graph)
    converter.convert(graph)
    builder = flatbuffers.Builder(0)
    builder.Finish(converter.model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
