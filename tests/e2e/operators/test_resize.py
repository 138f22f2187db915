"""Resize and Upsample against ONNX Runtime, beyond ONNX's own tests."""

import numpy as np
import pytest
from onnx import helper

from harness.oracle import check_model, check_node, check_refused, make_model

TRANSFORMS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
IMAGE = np.random.default_rng(0).standard_normal((1, 3, 10, 6), np.float32)


def scales(*spatial):
    return np.float32([1, 1, *spatial])


def check_many(variants, *, dynamic, opset=19):
    """One model with a Resize of IMAGE for each pair of scales or sizes, and attributes."""
    nodes, constants = [], {}
    for i, (amounts, attributes) in enumerate(variants):
        constants[f"c{i}"] = amounts
        inputs = ["x", "", f"c{i}"] if amounts.dtype == np.float32 else ["x", "", "", f"c{i}"]
        nodes.append(helper.make_node("Resize", inputs, [f"y{i}"], **attributes))
    outputs = [node.output[0] for node in nodes]
    feeds = {"x": IMAGE}
    model = make_model(
        nodes, feeds, outputs, constants=constants, opsets={"": opset}, dynamic=dynamic
    )
    check_model(model, feeds)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_nearest_neighbours_break_ties_alike(transform, dynamic):
    variants = [
        (amounts, {"nearest_mode": mode, "coordinate_transformation_mode": transform})
        for mode in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
        for amounts in [scales(0.7, 2), np.int64([1, 3, 1, 20]), np.int64([1, 3, 15, 4])]
    ]
    check_many(variants, dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        *({"mode": "linear", "coordinate_transformation_mode": t} for t in TRANSFORMS),
        {"mode": "cubic"},
        {"mode": "cubic", "cubic_coeff_a": -0.5, "exclude_outside": 1},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
    ],
)
def test_filters(attributes, dynamic):
    amounts = [scales(0.35, 1.7), np.int64([1, 3, 23, 1])]
    check_many([(each, attributes) for each in amounts], dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_nearest_neighbours_round_alike_at_any_size(dynamic):
    modes = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    variants = [(np.int64([1, 3, n, n]), {"nearest_mode": modes[n % 4]}) for n in range(5, 45)]
    check_many(variants, dynamic=dynamic)


@pytest.mark.parametrize("constants", [[], [2]])
def test_a_resize_that_keeps_the_size_copies(constants):
    x = IMAGE.copy()
    x[0, 1, 2, 3] = np.inf
    inputs = [x, None, scales(1.05, 1.1)]
    check_node("Resize", inputs, mode="linear", constants=constants, oracle=[x])


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio_with_axes_out_of_order(policy):
    inputs = [IMAGE, None, None, np.int64([9, 7])]
    attributes = {"axes": [3, 2], "keep_aspect_ratio_policy": policy, "mode": "linear"}
    check_node("Resize", inputs, constants=[3], dynamic=True, **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_extrapolate(mode):
    roi = np.float32([0, 0, -0.2, 0.9, 1, 1, 0.7, 0.1])
    check_node(
        "Resize",
        [IMAGE, roi, None, np.int64([1, 3, 7, 5])],
        constants=[3],
        mode=mode,
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_old_opsets(mode):
    empty = np.float32([])
    check_node("Upsample", [IMAGE], opset=7, mode=mode, scales=[1.0, 1.0, 1.5, 3.0])
    check_node("Upsample", [IMAGE, scales(2, 2.5)], opset=9, mode=mode, dynamic=True)
    check_node("Resize", [IMAGE, scales(0.6, 1.5)], opset=10, mode=mode, constants=[1])
    check_node(
        "Resize",
        [IMAGE, empty, empty, np.int64([1, 3, 4, 9])],
        opset=11,
        constants=[3],
        mode=mode,
        dynamic=True,
        coordinate_transformation_mode="tf_half_pixel_for_nn",
    )


def test_first_upsample():
    expected = IMAGE.repeat(2, axis=2).repeat(3, axis=3)
    check_node("Upsample", [IMAGE], opset=1, height_scale=2.0, width_scale=3.0, oracle=[expected])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32])
def test_linear_cuts_integers_towards_zero(dtype):
    x = (IMAGE * 40).astype(np.int32).astype(dtype)
    check_node("Resize", [x, None, scales(2, 4)], mode="linear", constants=[2])


def test_cubic_saturates_integers():
    inputs = [np.uint8([0, 0, 255, 255]), None, np.float32([2])]
    check_node("Resize", inputs, mode="cubic", oracle="reference")


def test_strings_and_empty_tensors():
    words = np.array(["a", "b"], object)
    check_node("Resize", [words, None, np.float32([2])], oracle=[words.repeat(2)])
    for x, shape in [(IMAGE[:0], (0, 3, 5, 5)), (IMAGE, (1, 3, 0, 5))]:
        inputs, nothing = [x, None, None, np.int64(shape)], np.zeros(shape, np.float32)
        check_node("Resize", inputs, mode="linear", antialias=1, dynamic=True, oracle=[nothing])


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize(
    ("inputs", "saying"),
    [
        ([IMAGE, None, scales(2)], "'scales' has 3 values"),
        ([IMAGE, None, scales(-1, 2)], "axis 2 must be positive"),
        ([IMAGE, None, scales(2, np.nan)], "axis 3 must be positive"),
        ([IMAGE, None, scales(2, np.inf)], "Resize"),
        ([IMAGE, None, None, np.int64([1, 3, -2, 2])], "no size may be negative"),
        ([IMAGE, None, scales(2, 2), np.int64([1, 3, 2, 2])], "only one of"),
        ([IMAGE[:, :, :0], None, None, np.int64([1, 3, 2, 2])], "is empty"),
    ],
)
def test_bad_amounts_are_refused(inputs, saying, constant):
    constants = [len(inputs) - 1] if constant else []
    check_refused("Resize", inputs, constants=constants, dynamic=not constant, saying=saying)
