"""Operators that sample or rearrange images, against ONNX Runtime, beyond ONNX's own tests."""

import numpy as np
import pytest

from harness.oracle import check_node, check_refused


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


IMAGES = noise(2, 4, 6, 9)
BOXES = np.float32([[1, 2, 13, 9], [-6, -5, 7, 30], [5, 5, 5, 5], [9, 8, 3, 1], [40, 40, 50, 50]])
BATCH = np.int64([1, 0, 1, 0, 1])


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, align):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align}
    check_node("GridSample", [IMAGES, 1.5 * noise(2, 5, 7, 2)], dynamic=bool(align), **attributes)


def test_grid_sample_keeps_wild_coordinates_inside():
    x, grid = np.float32([[[1, 2, 3]]]), np.float32([[[np.inf], [-np.inf], [1e30], [0]]])
    check_node("GridSample", [x, grid], oracle=[np.float32([[[0, 0, 0, 2]]])])
    check_node("GridSample", [x, grid], padding_mode="border", oracle=[x[..., [2, 0, 2, 1]]])


@pytest.mark.parametrize("align", [0, 1])
@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 1, 2, 3, 5)])
def test_affine_grid(size, align):
    theta = noise(2, len(size) - 2, len(size) - 1)
    check_node("AffineGrid", [theta, np.int64(size)], align_corners=align)


@pytest.mark.parametrize("dynamic", [False, True])
def test_deform_conv(dynamic):
    inputs = [IMAGES, noise(6, 2, 2, 3), 2 * noise(2, 24, 3, 6), noise(6), noise(2, 12, 3, 6)]
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check_node("DeformConv", inputs, dynamic=dynamic, group=2, offset_group=2, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"opset": 10},
        {"opset": 16, "sampling_ratio": 2},
        {"opset": 16, "mode": "max"},
        {"opset": 16, "mode": "max", "coordinate_transformation_mode": "output_half_pixel"},
    ],
)
def test_roi_align(attributes):
    bins = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    check_node("RoiAlign", [IMAGES, BOXES, BATCH], dynamic=True, **bins, **attributes)


def test_the_largest_of_a_bin_with_a_nan_is_nan():
    x, box = np.float32([[[[1, np.nan], [2, 3]]]]), np.float32([[0, 0, 0, 1, 1]])
    nan = np.full((1, 1, 1, 1), np.nan, np.float32)
    check_node("MaxRoiPool", [x, box], opset=21, pooled_shape=[1, 1], oracle=nan)
    check_node("RoiAlign", [x, box[:, 1:], BATCH[1:2]], mode="max", oracle=nan)


def test_max_roi_pool():
    regions = np.column_stack([BATCH, BOXES]).astype(np.float32)
    check_node("MaxRoiPool", [IMAGES, regions], opset=21, pooled_shape=[2, 3], spatial_scale=0.5)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("DepthToSpace", [IMAGES], {"blocksize": 2}),
        ("DepthToSpace", [noise(1, 18, 2, 3)], {"blocksize": 3, "mode": "CRD"}),
        ("SpaceToDepth", [IMAGES], {"blocksize": 3}),
        ("CenterCropPad", [IMAGES, np.int64([4, 9])], {"axes": [-1, 2]}),
    ],
)
def test_rearrangements_of_dynamic_shapes(op_type, inputs, attributes):
    check_node(op_type, inputs, dynamic=True, **attributes)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "saying"),
    [
        ("GridSample", [IMAGES, noise(2, 5, 7, 3)], {}, "2 coordinates"),
        ("AffineGrid", [noise(2, 2, 3), np.int64([3, 1, 2, 2])], {}, "call for matrices"),
        ("DeformConv", [IMAGES, noise(2, 4, 2, 2), noise(2, 8, 5, 9)], {}, "[2,8,5,8]"),
        ("RoiAlign", [IMAGES, BOXES, BATCH + 1], {}, "in image 2"),
        ("RoiAlign", [IMAGES, BOXES, BATCH[:2]], {}, "'batch_indices' has 2"),
        ("RoiAlign", [IMAGES, BOXES * 1e20, BATCH], {}, "a box spans"),
        (
            "RoiAlign",
            [IMAGES, BOXES, BATCH],
            {"output_height": 5000, "sampling_ratio": 1000},
            "5000 bins",
        ),
        ("DepthToSpace", [IMAGES], {"blocksize": 3}, "from 4 channels"),
        ("SpaceToDepth", [IMAGES], {"blocksize": 2}, "6x9 image"),
    ],
)
def test_bad_operands_are_refused(op_type, inputs, attributes, saying):
    check_refused(op_type, inputs, dynamic=True, saying=saying, **attributes)
