"""ONNX values in .pb files, and their comparison."""

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

BFLOAT16_RTOL = 2**-6  # Two steps, as onnx.backend.test.runner allows whatever a test asks for.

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


def is_inexact(dtype):
    try:
        ml_dtypes.finfo(dtype)  # Unlike NumPy, it knows bfloat16 and the smaller floats.
    except ValueError:
        return False
    return True


class WrongElementsError(AssertionError):
    """Structure, types and shapes are right, and so are all elements but `count`."""

    def __init__(self, message, count):
        super().__init__(message)
        self.count = count


def paired_tensors(actual, expected, where):
    """Structure, types and shapes must be equal."""
    assert type(actual) is type(expected), where
    if isinstance(expected, list):
        assert len(actual) == len(expected), where
        for index, item in enumerate(expected):
            yield from paired_tensors(actual[index], item, f"{where}[{index}]")
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key, item in expected.items():
            yield from paired_tensors(actual[key], item, f"{where}[{key!r}]")
    elif expected is not None:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        yield actual, expected, where


def is_wrong(actual, expected, rtol, atol):
    if not is_inexact(expected.dtype):
        return actual != expected
    if expected.dtype == ml_dtypes.bfloat16 and rtol > 0:
        rtol = max(rtol, BFLOAT16_RTOL)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    return ~np.isclose(actual.astype(wide), expected.astype(wide), rtol, atol, equal_nan=True)


def assert_same(actual, expected, rtol, atol, where="outputs"):
    """Structure, types and shapes must be equal, and so must all but floats. NaN equals NaN."""
    count, lines = 0, []
    for found, wanted, name in paired_tensors(actual, expected, where):
        places = [tuple(at.tolist()) for at in np.argwhere(is_wrong(found, wanted, rtol, atol))]
        if places:
            count += len(places)
            lines.append(
                f"{name}: {len(places)} of {wanted.size} elements differ ({rtol=}, {atol=})"
            )
            lines += [f"  {list(at)} is {found[at]!s}, not {wanted[at]!s}" for at in places[:5]]
    if count:
        raise WrongElementsError("\n".join(lines), count)
