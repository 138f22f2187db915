"""An output of a convolution depends on its own window alone, whatever algorithm computes it."""

import itertools

import numpy as np
import pytest
from onnx import helper

from harness.command import onnxc
from harness.oracle import check_model, check_node, declare_like, make_model, node_model, staged
from harness.values import read_outputs

# docs/architecture.md: in roundings (2^-24) of the sum of the absolute values of an output's terms.
STATED_ERROR = 256
AMPLE = ("--weight-growth", 16)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def formula(x, w, pads, dilations):
    """Conv in float64, a tap at a time."""
    rank = x.ndim - 2
    x = np.pad(x.astype(float), [(0, 0)] * 2 + list(zip(pads[:rank], pads[rank:], strict=True)))
    sizes = np.array(x.shape[2:]) - (np.array(w.shape[2:]) - 1) * dilations
    y = 0
    with np.errstate(invalid="ignore"):
        for tap in itertools.product(*map(range, w.shape[2:])):
            window = [
                slice(t * d, t * d + n) for t, d, n in zip(tap, dilations, sizes, strict=True)
            ]
            y = y + np.einsum("nc...,fc->nf...", x[..., *window], w[..., *tap].astype(float))
    return y


def hostile_images(channels, sizes):
    """One image for each way of being hard."""
    rng = np.random.default_rng(0)

    def image():
        return rng.standard_normal((channels, *sizes))

    def scattered(value, shape, base):
        return np.where(rng.random(shape) < 4 / np.prod(shape), value, base)

    values = [np.nan, np.inf, -np.inf, 30, 1e3, 1e9, -1e30]
    images = [scattered(v, shape, image()) for v in values for shape in (sizes, (channels, *sizes))]
    images += [scattered(100, sizes, 0 * image()), image() * 10 ** rng.normal(0, 2, sizes)]
    images += [np.where(rng.random(sizes) < 0.3, v, image()) for v in (np.nan, np.inf, 0)]
    images += [np.full((channels, *sizes), v) for v in (0, np.nan, np.inf, 1e-30, 1e30)]
    images += [image() * 1.6 ** np.arange(sizes[-1]).clip(max=100), image(), abs(image()) + 5]
    return np.float32(images)


def check_own_window(x, w, pads, dilations, *, dynamic=False):
    """Returns the program's kernels."""
    model, feeds = node_model("Conv", [x, w], constants=[1], pads=pads, dilations=dilations)
    if dynamic:
        for axis, dim in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
            if axis != 1:
                dim.dim_param = f"d{axis}"
    expected, terms = formula(x, w, pads, dilations), formula(abs(x), abs(w), pads, dilations)
    with staged(model, feeds) as (folder, _):
        onnxc("compile", folder / "model.onnx", *AMPLE, "-o", folder / "m.oxc")
        onnxc("run", folder / "m.oxc", "--inputs", folder, "--outputs", folder / "out")
        declared = declare_like(model.graph.output[0], np.float32(expected))
        [actual] = read_outputs(folder / "out", [declared])
        kernels = onnxc("inspect", folder / "m.oxc").stdout
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite])
    error = abs(actual[finite] - expected[finite])
    assert (error <= STATED_ERROR * 2**-24 * terms[finite]).all()
    return kernels


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("filters", "sizes", "pads", "dilations"),
    [
        ((64, 64, 3, 3), (16, 16), [1, 1, 1, 1], [1, 1]),
        ((35, 33, 3, 3), (13, 15), [0, 2, 0, 4], [1, 1]),
        ((41, 37, 11), (130,), [15, 15], [3]),
        ((67, 48, 7, 1), (17, 9), [3, 0, 3, 0], [1, 1]),
        ((72, 41, 5, 2), (15, 14), [0, 1, 3, 4], [1, 2]),
        ((33, 32, 3, 3, 3), (7, 8, 7), [1] * 6, [1] * 3),
    ],
)
def test_winograd_keeps_each_value_to_its_window(filters, sizes, pads, dilations, dynamic):
    x = hostile_images(filters[1], sizes)
    assert "winograd" in check_own_window(x, noise(*filters), pads, dilations, dynamic=dynamic)


def test_a_small_channel_with_large_weights_counts():
    scales = np.float32([1e-6] + [1] * 63)[:, None, None]
    x, w = noise(1, 64, 16, 16) * scales, noise(64, 64, 3, 3) / scales
    x[0, 0, 5, 5] = 1
    check_own_window(x, w, [1] * 4, [1, 1])


def masked(w):
    return w * np.float32([[1, 1, 1], [1, 0, 0], [0, 0, 0]])


def one_channel_each(w):
    return w * np.eye(64, dtype=np.float32)[:, :, None, None]


def pruned(w):
    return np.where(abs(w) < 1, np.float32(0), w)


def with_an_infinity(w):
    w[3, 5, 0, 1] = np.inf
    return w


def with_one_shift(w):
    w[3, 7] = np.float32([[1, 0, 0], [0, 0, 0], [0, 0, 0]])
    return w


def with_a_dominant_weight(w):
    w[3, 5, 0, 0] = 1e5
    return w


@pytest.mark.parametrize("change", [with_one_shift, with_a_dominant_weight])
def test_one_uneven_kernel_among_ordinary_ones(change):
    x = noise(2, 64, 16, 16)
    x[1] = 0
    x[1, 7] = np.indices((16, 16)).sum(0) % 2
    check_own_window(x, change(noise(64, 64, 3, 3)), [1] * 4, [1, 1])


@pytest.mark.parametrize("change", [masked, one_channel_each, pruned, with_an_infinity])
def test_filters_that_ignore_part_of_their_window(change):
    x = noise(1, 64, 16, 16)
    x[0, 7, ::2, ::2] = 1e9
    check_own_window(x, change(noise(64, 64, 3, 3)), [0] * 4, [1, 1])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((1, 16, 12, 12), (16, 16, 3, 3), {"strides": [2, 2], "output_padding": [1, 1]}),
        ((1, 32, 20, 20), (32, 32, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((2, 6, 9), (6, 2, 7), {"strides": [3], "pads": [4, 1], "group": 3}),
        ((1, 9, 6, 6), (9, 1, 3, 5), {"strides": [2, 3], "group": 9}),
        ((1, 4, 6, 6), (4, 3, 3, 2), {"strides": [2, 3], "dilations": [3, 2], "group": 2}),
        ((1, 4, 6, 6), (4, 3, 1, 2), {"strides": [2, 3]}),
        ((1, 3, 4, 4, 4), (3, 2, 3, 3, 3), {"strides": [2, 2, 2]}),
    ],
)
def test_conv_transpose_keeps_each_value_to_its_window(x, w, attributes, value, dynamic):
    image = noise(*x)
    image[0, 0, *[2] * (len(x) - 2)] = value
    inputs = [image, noise(*w), noise(w[1] * attributes.get("group", 1))]
    check_node("ConvTranspose", inputs, constants=[1, 2], dynamic=dynamic, atol=1e-4, **attributes)


@pytest.mark.parametrize("constants", [[], [1]])
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(("stride", "group"), [(1, 1), (2, 1), (2, 4)])
def test_conv_transpose_keeps_a_weight_to_its_places(stride, group, value, constants):
    w = noise(4, 1, 4, 3)
    w[1, 0, 3, 0] = value
    options = {"strides": [stride] * 2, "group": group, "dynamic": not constants}
    check_node("ConvTranspose", [noise(2, 4, 5, 6), w], constants=constants, **options)


def test_conv_transpose_of_one_pixel_with_vast_strides():
    x, w = noise(1, 2, 1, 1), noise(2, 3, 2, 2)
    expected = np.einsum("nchw,cfij->nfij", x, w)
    check_node("ConvTranspose", [x, w], constants=[1], strides=[10**6] * 2, oracle=[expected])


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("groups", [1, 16])
@pytest.mark.parametrize("value", [1, np.inf, -np.inf, np.nan])
def test_added_branches_cancel_infinities(value, groups, dynamic):
    x = noise(2, 16, 9, 10)
    x[1, 3, 4, 4] = value
    shape = (16, 16 // groups)
    weights = {"u": noise(*shape, 3, 3), "v": noise(*shape, 1, 1), "w": -noise(*shape, 3, 1)}
    nodes = [
        helper.make_node("Conv", ["x", "u"], ["a"], pads=[1, 1, 1, 1], group=groups),
        helper.make_node("Conv", ["x", "v"], ["b"], group=groups),
        helper.make_node("Conv", ["x", "w"], ["c"], pads=[1, 0, 1, 0], group=groups),
        helper.make_node("Sum", ["b", "a", "c"], ["y"]),
    ]
    model = make_model(nodes, {"x": x}, ["y"], constants=weights, dynamic=dynamic)
    check_model(model, {"x": x}, atol=1e-4)


@pytest.mark.parametrize("value", [np.nan, 1e9])
def test_one_pixel_of_no_data_under_default_settings(value):
    rng = np.random.default_rng(0)
    x = np.float32(rng.standard_normal((1, 64, 32, 32)))
    x[0, :, 13, 13] = value
    w = np.float32(rng.standard_normal((64, 64, 3, 3))) / 24
    expected = np.float32(formula(x, w, [1] * 4, [1, 1]))
    check_node("Conv", [x, w], constants=[1], pads=[1] * 4, oracle=[expected], rtol=1e-3, atol=1e-3)
