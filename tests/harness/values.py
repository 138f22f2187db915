"""ONNX values in .pb files."""

import onnx
from onnx import numpy_helper

# For each kind of ONNX type: its message, and the conversions from and to Python values.
KINDS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.from_array, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.from_list, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.from_optional, numpy_helper.to_optional),
    "map_type": (onnx.MapProto, numpy_helper.from_dict, numpy_helper.to_dict),
}


def kind_of(declaration):
    return KINDS[declaration.type.WhichOneof("value") or "tensor_type"]


def write_values(folder, prefix, declarations, values):
    """Writes PREFIX_0.pb, PREFIX_1.pb and so on, for a graph's inputs or outputs."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, value in enumerate(values):
        message_type, encode, _ = kind_of(declarations[index])
        if not isinstance(value, message_type):
            value = encode(value, declarations[index].name)
        (folder / f"{prefix}_{index}.pb").write_bytes(value.SerializeToString())


def read_outputs(folder, declarations):
    values = []
    for index, declaration in enumerate(declarations):
        message_type, _, decode = kind_of(declaration)
        values.append(decode(message_type.FromString((folder / f"output_{index}.pb").read_bytes())))
    return values
