"""Three dialects of QDQ: ONNX Runtime's, Vitis AI's, and the fake quantisation of MLPerf's BERT."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torchvision
import transformers
from onnx import helper, numpy_helper
from onnxruntime import quantization

from models.tensor_files import Feed
from models.zoo.classifiers import resnet50
from models.zoo.exporter import Tests, reference_session, rms
from models.zoo.language import ByKeyword, bert_feed
from models.zoo.torch_tools import BATCH_NORMS, calibrate, export, feed, pictures, seed_weights


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def resnet50_int8(
    path: Path, side: int = 224, batches: Sequence[int] = (1, 3), depth: int = 6
) -> Tests:
    feeds = resnet50(path, side, batches, depth).feeds
    quantization.quantize_static(
        onnx.load(path),
        path,
        Samples(feed(input=pictures(1, 3, side, side)) for _ in range(8)),
        quant_format=quantization.QuantFormat.QDQ,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    return Tests(feeds, {"*": rms(0.018)})


def peaks(model: onnx.ModelProto, names: set[str], sample: Feed) -> dict[str, float]:
    """The largest magnitude in each named tensor when the model runs on `sample`."""
    outputs = model.graph.output
    count = len(outputs)
    outputs.extend(
        map(helper.make_empty_tensor_value_info, names - {value.name for value in outputs})
    )
    values = reference_session(model.SerializeToString()).run(list(names), sample)
    del outputs[count:]
    return {name: float(np.abs(value).max()) for name, value in zip(names, values, strict=True)}


def insert_qdq(
    model: onnx.ModelProto,
    names: set[str],
    sample: Feed,
    scale_for: Callable[[float], float],
    *,
    int8_weights: bool,
) -> None:
    """Rounds each named tensor to symmetric int8. Weights become int8, or get a QDQ pair."""
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer if weight.name in names}
    peak = peaks(model, names - weights.keys(), sample)

    def rounded(name: str, source: str, result: str) -> list[onnx.NodeProto]:
        weight = numpy_helper.to_array(weights[name]) if name in weights else None
        scale = np.float32(scale_for(peak[name] if weight is None else float(np.abs(weight).max())))
        grid = [f"{name}_scale", f"{name}_zero_point"]
        graph.initializer.append(numpy_helper.from_array(np.array(scale), grid[0]))
        graph.initializer.append(numpy_helper.from_array(np.array(0, np.int8), grid[1]))
        dequantize = helper.make_node(
            "DequantizeLinear", [f"{name}_int8", *grid], [result], f"{name}_dq"
        )
        if weight is not None and int8_weights:
            integers = np.rint(weight / scale).clip(-128, 127).astype(np.int8)
            weights[name].CopyFrom(numpy_helper.from_array(integers, f"{name}_int8"))
            return [dequantize]
        return [
            helper.make_node("QuantizeLinear", [source, *grid], [f"{name}_int8"], f"{name}_q"),
            dequantize,
        ]

    # An input or weight keeps its name. A node's result hands its name to the rounded value.
    sources = [value.name for value in [*graph.input, *graph.initializer] if value.name in names]
    nodes = [node for name in sources for node in rounded(name, name, f"{name}_rounded")]
    for node in graph.node:
        node.input[:] = [f"{name}_rounded" if name in sources else name for name in node.input]
        nodes.append(node)
        if (name := node.output[0]) in names:
            node.output[0] = f"{name}_float"
            nodes += rounded(name, node.output[0], name)
    graph.ClearField("node")
    graph.node.extend(nodes)


def deeplabv3_int8(path: Path, side: int = 224) -> Tests:
    network = torchvision.models.segmentation.deeplabv3_resnet50(weights_backbone=None)
    seed_weights(network)
    # Small residual branches and mostly open ReLUs keep one flipped rounding from growing.
    for name, layer in network.named_modules():
        if isinstance(layer, BATCH_NORMS):
            layer.bias += 0.8 * layer.weight
            if name.endswith(("bn3", "convs.4.2")):  # The second is the pooled branch.
                layer.weight *= 0.3
                layer.bias *= 0.3
    calibrate(network, pictures(2, 3, side, side))
    sample, example = (feed(input=pictures(1, 3, side, side)) for _ in range(2))
    export(ByKeyword(network, ["x"], ["out"]), path, example, ["output"], opset=13)

    model = onnx.load(path)
    nodes = model.graph.node
    rounding = {"Conv", "Relu", "Add", "MaxPool", "GlobalAveragePool", "Resize"}
    names = {node.output[0] for node in nodes if node.op_type in rounding}
    names |= {name for node in nodes if node.op_type == "Conv" for name in node.input}
    names -= {node.input[0] for node in nodes if node.op_type == "Relu"}
    insert_qdq(
        model, names, sample, lambda peak: 2 ** math.ceil(math.log2(peak / 127)), int8_weights=True
    )
    onnx.save(model, path)
    return Tests([example], {"*": rms(0.05)})


def export_bert_large(path: Path, example: Feed, layers: int, width: int) -> None:
    sizes = {
        "hidden_size": width,
        "num_hidden_layers": layers,
        "num_attention_heads": width // 64,
        "intermediate_size": 4 * width,
    }
    config = transformers.BertConfig(attn_implementation="eager", **sizes)
    model = transformers.BertForQuestionAnswering(config)
    seed_weights(model, gain=0.5)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):  # Through 24 layers, larger biases drown the input.
            parameter *= 0.2
        elif "LayerNorm" in name:  # These scales compound over the layers into outliers.
            parameter.uniform_(0.95, 1.05)
        elif "query" in name or "key" in name:  # Attention that is far from uniform.
            parameter *= 2
    inputs, outputs = list(example), ["start_logits", "end_logits"]
    axes = dict.fromkeys(inputs + outputs, {0: "batch"})
    export(ByKeyword(model, inputs, outputs), path, example, outputs, opset=13, axes=axes)


def bert_large_qdq(path: Path, layers: int = 24, width: int = 1024) -> Tests:
    sample, example = bert_feed(1, 384), bert_feed(1, 384)
    export_bert_large(path, example, layers, width)
    model = onnx.load(path)
    matmuls = [
        node for node in model.graph.node if node.op_type == "MatMul" and "encoder" in node.name
    ]
    names = {name for node in matmuls for name in node.input}
    insert_qdq(model, names, sample, lambda peak: peak / 127, int8_weights=False)
    for node in model.graph.node:
        if node.op_type == "Add":  # Residual connections bypass the rounding.
            node.input[:] = [f"{name}_float" if name in names else name for name in node.input]
    onnx.save(model, path)
    return Tests([example], {"*": rms(0.055)})
