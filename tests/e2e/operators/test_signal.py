"""Fourier transforms against NumPy's, and the mel scale."""

import numpy as np
import pytest

from harness.oracle import check_model, check_node, check_refused, node_model


def noise(*shape, dtype=np.float64):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def to_complex(x):
    return x[..., 0] + 1j * x[..., 1]


def to_parts(x):
    return np.stack([x.real, x.imag], -1)


@pytest.mark.parametrize("length", [1, 32, 37, 400, 2 * 3 * 7 * 31, 100_003])
def test_any_length(length):
    x = noise(2, length, 2)
    check_node("DFT", [x], oracle=[to_parts(np.fft.fft(to_complex(x)))], rtol=0, atol=1e-10)


@pytest.mark.parametrize("length", [5, 8, 41])
def test_length_cuts_or_pads(length):
    x = noise(9, 3, 2)
    inputs, options = [x, length, 0], {"dynamic": True, "constants": [2], "inverse": 1}
    whole = to_parts(np.fft.ifft(to_complex(x), length, 0))
    check_node("DFT", inputs, oracle=[whole], **options)
    real = np.fft.irfft(to_complex(x), length, 0)[..., None]
    check_node("DFT", inputs, oracle=[real], onesided=1, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("DFT", [noise(2, 7, 3, 1)], {"opset": 17, "onesided": 1}),
        ("STFT", [noise(2, 63, dtype=np.float32), 5, noise(20, dtype=np.float32)], {}),
        ("STFT", [noise(1, 30, 2), 4, None, 9], {"onesided": 0}),
        ("HammingWindow", [9], {"periodic": 0, "output_datatype": 11}),
        ("MelWeightMatrix", [80, 400, 16000, np.float32(20), np.float32(7600)], {}),
    ],
)
def test_matches_onnx_runtime(op, inputs, options):
    check_node(op, inputs, dynamic=True, **options)


@pytest.mark.parametrize(
    ("op", "inputs", "saying"),
    [
        ("DFT", [noise(4, 3)], "1 for real numbers or 2"),
        ("DFT", [noise(4, 2), 0], "must be positive, but is 0"),
        ("DFT", [noise(4, 2), None, -1], "cannot be transformed"),
        ("STFT", [noise(1, 8, 1), 0], "step between frames"),
        ("STFT", [noise(1, 8, 1), 1, None, 9], "shorter than a frame of 9"),
        ("STFT", [noise(1, 8, 1), 1, noise(3), 4], "does not match frames of 4"),
        ("HannWindow", [-1], "cannot have -1 elements"),
    ],
)
def test_refuses(op, inputs, saying):
    check_refused(op, inputs, saying=saying)


def test_an_axis_whose_shape_is_not_declared():
    x = np.arange(24, dtype=np.float32).reshape(1, 4, 6, 1)
    model, feeds = node_model("DFT", [x, None, np.int64(1)])
    model.graph.input[1].type.tensor_type.ClearField("shape")
    spectrum = np.fft.fft(x[..., 0], axis=1)
    check_model(model, feeds, oracle=[np.stack([spectrum.real, spectrum.imag], -1).astype("f")])
