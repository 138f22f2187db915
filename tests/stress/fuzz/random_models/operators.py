"""What the tester needs to know of operators."""

from collections.abc import Iterator

import onnx


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


ONE_RIGHT_RESULT = names("""
    Abs Add ArgMax ArgMin ArrayFeatureExtractor Binarizer BitCast Cast CastLike Ceil CenterCropPad
    Clip Compress Concat ConcatFromSequence DepthToSpace DequantizeLinear Div Dropout Equal Expand
    Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax
    Identity Imputer Less LessOrEqual Max MaxPool MaxUnpool Min Mod Mul Neg NonZero Pad
    QuantizeLinear ReduceMax ReduceMin Relu Reshape ReverseSequence Round Sign Slice SpaceToDepth
    Split Squeeze Sub TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique Unsqueeze Where
""")
"""They move, compare or round once, so every implementation must start from the very operands."""

RANDOM = names("RandomNormal RandomNormalLike RandomUniform RandomUniformLike")
"""Other implementations give other numbers."""


def name_of(node: onnx.NodeProto) -> str:
    """As `onnxc operators` has it."""
    return f"{node.domain or 'ai.onnx'} {node.op_type}"


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for body in bodies(node):
        for inner in body.node:
            yield from with_inner_nodes(inner)


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for top in model.graph.node for node in with_inner_nodes(top)]
