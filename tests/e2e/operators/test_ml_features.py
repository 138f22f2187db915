"""The operators of ai.onnx.ml that prepare features, and those on maps."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness.command import onnxc
from harness.oracle import check_model, check_node, check_refused, node_model, staged

ML = "ai.onnx.ml"
X = np.array([[1, -2, 0], [0, 0, 0], [-3, -0.5, -4]], np.float32)
HOLES = np.where(X < 0, np.nan, X)
INTEGERS = np.array([[7, 0], [2**40, -2]])
NAMES = np.array([["b", "é"], ["", "z"]], object)
BY_NUMBER = {5: np.float32(1.5), 0: np.float32(-2.75), 2: np.float32(3)}


def tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("ArrayFeatureExtractor", [X[None], [[2], [0]]], {}),
        ("ArrayFeatureExtractor", [NAMES[0], np.array([1, 1, 0])], {}),
        ("Binarizer", [X], {"threshold": -0.5}),
        ("FeatureVectorizer", [X, X[:, :1], X], {"inputdimensions": [2, 3, 3]}),
        ("FeatureVectorizer", [INTEGERS[0]], {"inputdimensions": [2]}),
        ("Imputer", [HOLES], {"imputed_value_floats": [7.0, 8, 9], "replaced_value_float": np.nan}),
        ("Imputer", [INTEGERS], {"imputed_value_int64s": [4], "replaced_value_int64": 2**40}),
        ("Normalizer", [X], {"norm": "MAX"}),
        ("Normalizer", [X.astype(np.int32)], {"norm": "L1"}),
        ("Normalizer", [X[0].astype(np.float64)], {"norm": "L2"}),
        ("Scaler", [X.astype(np.float64)], {"offset": [1.0, 2, 3], "scale": [0.5, 2, -1]}),
        ("Scaler", [INTEGERS], {"offset": [0.5], "scale": [3.0]}),
        ("CategoryMapper", [NAMES], {"cats_strings": ["é", "b"], "cats_int64s": [4, 9]}),
        ("CategoryMapper", [INTEGERS], {"cats_strings": ["é", "b"], "cats_int64s": [7, -2]}),
        ("LabelEncoder", [NAMES], {"opset": 1, "classes_strings": ["z", "b"], "default_int64": 8}),
        ("LabelEncoder", [INTEGERS], {"opset": 1, "classes_strings": ["z", "b"]}),
        ("LabelEncoder", [X], {"opset": 2, "keys_floats": [1.0, -4], "values_strings": ["p", "q"]}),
        ("LabelEncoder", [HOLES], {"keys_floats": [np.nan, 1], "values_floats": [5.0, 6]}),
        (
            "LabelEncoder",
            [X.astype(np.float64)],
            {
                "keys_tensor": tensor([0, -2], np.float64),
                "values_tensor": tensor([3, 4], np.int64),
                "default_tensor": tensor([9], np.int64),
            },
        ),
        ("OneHotEncoder", [NAMES], {"cats_strings": ["z", "b", "c"]}),
        ("OneHotEncoder", [X], {"cats_int64s": [0, 1, -2, -3, -4], "zeros": 0}),
        ("CastMap", [BY_NUMBER], {"cast_to": "TO_INT64"}),
        ("CastMap", [BY_NUMBER], {"map_form": "SPARSE", "max_map": 4}),
        ("DictVectorizer", [BY_NUMBER], {"int64_vocabulary": [2, 3, 5]}),
        ("DictVectorizer", [{"b": np.float32(2)}], {"string_vocabulary": ["c", "b"]}),
    ],
)
def test_against_onnx_runtime(op_type, inputs, attributes):
    inputs = [x if isinstance(x, dict) else np.asarray(x) for x in inputs]
    check_node(op_type, inputs, domain=ML, dynamic=True, **attributes)


def test_the_last_of_equal_keys_counts():
    attributes = {"keys_int64s": [1, 0, 1], "values_int64s": [3, 4, 5]}
    check_node(
        "LabelEncoder", [np.arange(3)], domain=ML, oracle=[np.array([4, 5, -1])], **attributes
    )


def test_dictionary_of_strings():
    expected = [np.array([["", "x"]], object)]
    items = {4: np.array("x", object), 9: np.array("y", object)}
    check_node("DictVectorizer", [items], domain=ML, int64_vocabulary=[1, 4], oracle=expected)


def test_empty_dictionary():
    model, _ = node_model(
        "DictVectorizer", [{"a": np.int64(1)}], domain=ML, string_vocabulary=["a"]
    )
    empty = onnx.MapProto(name="x0", key_type=onnx.TensorProto.STRING)
    check_model(model, {"x0": empty}, oracle=[np.zeros((1, 1), np.int64)])


def zip_map(key_type, x, **labels):
    model, feeds = node_model("ZipMap", [x], domain=ML, dynamic=True, **labels)
    item = helper.make_map_type_proto(
        key_type, helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    )
    model.graph.output[0].type.CopyFrom(helper.make_sequence_type_proto(item))
    return model, feeds


def test_maps_are_saved():
    check_model(*zip_map(onnx.TensorProto.STRING, X, classlabels_strings=["z", "é", "a"]))
    check_model(*zip_map(onnx.TensorProto.INT64, X[0], classlabels_int64s=[3, -1, 2]))


def test_maps_are_printed():
    with staged(*zip_map(onnx.TensorProto.INT64, X, classlabels_int64s=[3, 4, 5])) as (_, run):
        printed = onnxc(*run).stdout
    assert "a sequence of 3\n  a map of 3\n    3xi64=3 4 5\n    3xf32=1 -2 0\n" in printed


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "saying"),
    [
        ("ArrayFeatureExtractor", [X, np.array([3])], {}, "index"),
        ("CastMap", [{-1: np.float32(1)}], {"map_form": "SPARSE"}, "negative key -1"),
        ("CategoryMapper", [NAMES], {"cats_strings": ["a"]}, "cats_int64s"),
        ("DictVectorizer", [X], {"int64_vocabulary": [1]}, "a map"),
        ("FeatureVectorizer", [X], {"inputdimensions": [-1]}, "no width"),
        ("LabelEncoder", [NAMES], {"keys_int64s": [1], "values_int64s": [1]}, "cannot look up"),
        ("LabelEncoder", [NAMES], {"keys_strings": ["a"]}, "values_"),
        ("OneHotEncoder", [NAMES], {"cats_strings": ["b"], "zeros": 0}, "'é' is not among"),
        ("Scaler", [X], {"offset": [1.0, 2]}, "2 features"),
        ("ZipMap", [X], {"classlabels_int64s": [1, 2]}, "2 labels"),
    ],
)
def test_refused(op_type, inputs, attributes, saying):
    check_refused(op_type, inputs, domain=ML, dynamic=True, saying=saying, **attributes)
