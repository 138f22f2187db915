"""Which operators may round, and by how much."""

from collections.abc import Iterator

import onnx


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SELECTING = names("""
    Abs ArgMax ArgMin ArrayFeatureExtractor Binarizer BitCast Ceil CenterCropPad Clip Compress
    Concat ConcatFromSequence Constant ConstantOfShape DepthToSpace Dropout Equal Expand EyeLike
    Flatten Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax
    Identity If Imputer IsInf IsNaN Less LessOrEqual Loop Max MaxPool MaxUnpool Min Neg NonZero
    OneHot Optional OptionalGetElement Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round
    Scan SequenceAt SequenceConstruct SequenceInsert Shape Sign Size Slice SpaceToDepth Split
    SplitToSequence Squeeze TensorScatter ThresholdedRelu Tile TopK Transpose Trilu Unique
    Unsqueeze Where
""")
"""They move, compare or choose numbers, and so have one right result."""

ONE_OPERATION = names("""
    Add Cast CastLike Cos DequantizeLinear Div Exp LeakyRelu Mod Mul PRelu Pow QuantizeLinear
    Reciprocal Sin Sqrt Sub
""")
"""Their errors are relative to their results, since nothing cancels inside them."""


def keeps_bits(node: onnx.NodeProto) -> bool:
    if node.op_type in ("ScatterElements", "ScatterND"):
        return not any(each.s in (b"add", b"mul") for each in node.attribute)
    return node.op_type in SELECTING


def bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def with_inner_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    yield node
    for body in bodies(node):
        for inner in body.node:
            yield from with_inner_nodes(inner)
