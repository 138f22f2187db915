"""NumPy's .npz files as the inputs of `onnxc run`."""

import zipfile

import numpy as np
import pytest

from harness.command import assert_refused, onnxc
from harness.small_models import identity, parse, random, save

A, B = random(2, 3), random(2, 3, seed=1)


@pytest.fixture
def difference(tmp_path):
    graph = 'g (float[2, 3] "left/x:0", float[2, 3] b) => (y) { y = Sub("left/x:0", b) }'
    return save(parse(graph), tmp_path / "m.onnx")


def result(model, *flags):
    onnxc("run", model, *flags, f"--output=@{model.parent}/y.npy")
    return np.load(model.parent / "y.npy")


@pytest.mark.parametrize("flag", ["--input=@", "--inputs="])
@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    ("unnamed", "named"),
    [([], {"b": B, "left/x:0": np.asfortranarray(A)}), ([A, B], {}), ([B], {"left/x:0": A})],
    ids=["by name", "in order", "mixed"],
)
def test_arrays_find_their_inputs(difference, unnamed, named, write, flag, tmp_path):
    write(tmp_path / "in.npz", *unnamed, **named)
    np.testing.assert_array_equal(result(difference, f"{flag}{tmp_path}/in.npz"), A - B)


def test_other_specs_give_the_rest(difference, tmp_path):
    np.savez(tmp_path / "in.npz", b=B)
    flags = [f"--input=@{tmp_path}/in.npz", "--input=2x3xf32=1"]
    np.testing.assert_array_equal(result(difference, *flags), 1 - B)


def test_more_than_ten_arrays_keep_their_order(tmp_path):
    names = [f"x{i}" for i in range(12)]
    inputs = ", ".join(f"int64[1] {name}" for name in names)
    model = parse(f"g ({inputs}) => (y) {{ y = Concat<axis = 0>({', '.join(names)}) }}")
    np.savez(tmp_path / "in.npz", *np.arange(12).reshape(12, 1))
    y = result(save(model, tmp_path / "m.onnx"), f"--input=@{tmp_path}/in.npz")
    np.testing.assert_array_equal(y, np.arange(12))


def test_an_array_that_shrinks_a_thousandfold(tmp_path):
    model = parse("g (uint8[n] x) => (y) { y = Size(x) }")
    np.savez_compressed(tmp_path / "in.npz", x=np.zeros(70 << 20, "B"))
    flags = [save(model, tmp_path / "m.onnx"), f"--input=@{tmp_path}/in.npz"]
    assert result(*flags) == 70 << 20
    assert_refused("run", *flags, saying=["in.npz", "MB"], under=["env", "ONNXC_MEMORY_MB=100"])


def flip_a_bit(path):
    np.savez(path, x=A.ravel())
    data = bytearray(path.read_bytes())
    data[data.index(A.tobytes())] ^= 1
    path.write_bytes(data)


def cut_short(path):
    np.savez_compressed(path, x=A.ravel())
    path.write_bytes(path.read_bytes()[:100])


def hold_text(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", "some text")


@pytest.mark.parametrize(
    ("write", "saying"),
    [
        (lambda path: np.savez(path, other=A), ["'other'", "no such input", "'x'"]),
        (lambda path: np.savez(path, A, B), ["takes 1 input"]),
        (lambda path: np.savez(path, x=np.array([None])), ["in.npz", "entry 'x.npy'"]),
        (lambda path: np.savez(path), ["'x'"]),
        (lambda path: None, ["in.npz", "does not exist"]),
        (flip_a_bit, ["bad-tensor-file", "in.npz", "CRC"]),
        (cut_short, ["bad-tensor-file", "in.npz"]),
        (hold_text, ["in.npz", "not a .npy file"]),
    ],
)
def test_what_is_refused(write, saying, tmp_path):
    write(tmp_path / "in.npz")
    model = save(identity("float"), tmp_path / "m.onnx")
    assert_refused("run", model, f"--input=@{tmp_path}/in.npz", saying=saying)
