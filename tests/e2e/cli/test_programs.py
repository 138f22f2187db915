"""What a .oxc file needs, what it does not need, and when it is refused."""

import platform
import shutil
import subprocess

import pytest

from harness.command import assert_refused, onnxc
from harness.small_models import assert_computes, dense, parse, random, save, with_external_data

RUN_DENSE = ["--input=1x37xf32"]
ON_X86 = platform.machine() == "x86_64"


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["compiled", "O0"])
def test_it_runs_without_its_sources(flags, tmp_path):
    model, data = with_external_data(dense(), "weights.bin")
    path = save(model, tmp_path / "sources/model.onnx")
    path.with_name("weights.bin").write_bytes(data)
    onnxc("compile", path, *flags, "-o", path.with_suffix(".oxc"))
    program = path.with_suffix(".oxc").rename(tmp_path / "moved.oxc")
    shutil.rmtree(path.parent)
    assert_computes(program, dense(), tmp_path, random(5, 37))


def test_it_loads_from_a_noexec_mount(dense_oxc, tmp_path):
    mount = tmp_path / "mount"
    mount.mkdir()
    script = 'mount -t tmpfs -o noexec tmpfs "$1" && cp "$2" "$1" && shift 2 && exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    under = [*in_namespace, mount, dense_oxc]
    trial = subprocess.run([*under, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        pytest.skip(f"this system allows no private mount: {trial.stderr}")
    assert_computes(mount / dense_oxc.name, dense(), tmp_path, random(5, 37), under=under)


def test_one_program_serves_every_shape(tmp_path):
    graph = """attention (float[batch, length, 24] x) => (float[batch, length, 24] y) {
        queries = MatMul(x, weight)
        keys = Transpose <perm = [0, 2, 1]> (x)
        scores = MatMul(queries, keys)
        shares = Softmax(scores)
        y = MatMul(shares, x)
    }"""
    model = parse(graph, weight=random(24, 24) / 24)
    onnxc("compile", save(model, tmp_path / "model.onnx"), "-o", tmp_path / "model.oxc")
    for batch, length in [(1, 1), (3, 7), (1, 128), (2, 65), (0, 5)]:
        assert_computes(tmp_path / "model.oxc", model, tmp_path, random(batch, length, 24))


@pytest.mark.parametrize("fix", ["--dim=batch=8", "--shape=features=8x37"])
def test_a_fixed_shape_is_the_only_one_taken(fix, dense_onnx, tmp_path):
    program = tmp_path / "fixed.oxc"
    onnxc("compile", dense_onnx, fix, "-o", program)
    assert_computes(program, dense(), tmp_path, random(8, 37))
    assert_refused("run", program, "--input=9x37xf32", saying=["features", "8", "9"])


def test_compiling_twice_gives_the_same_bytes(dense_onnx, dense_oxc, tmp_path):
    onnxc("compile", dense_onnx, "-o", tmp_path / "again.oxc")
    assert (tmp_path / "again.oxc").read_bytes() == dense_oxc.read_bytes()


@pytest.mark.parametrize("share", [0, 0.001, 0.3, 0.6, 0.999])
def test_a_truncated_program(share, dense_oxc):
    content = dense_oxc.read_bytes()
    dense_oxc.write_bytes(content[: int(share * len(content))])
    assert_refused("run", dense_oxc, *RUN_DENSE, saying=["damaged-program", "dense.oxc"])


# A node's name lies in the plan, and a return instruction (after vzeroupper, on x86) in the code.
LANDMARKS = {"plan": b"projection", "code": b"\xc5\xf8\x77\xc3" if ON_X86 else b"\xc0\x03\x5f\xd6"}


@pytest.mark.parametrize("landmark", LANDMARKS.values(), ids=LANDMARKS)
def test_a_flipped_bit(landmark, dense_oxc):
    content = bytearray(dense_oxc.read_bytes())
    content[content.index(landmark)] ^= 1
    dense_oxc.write_bytes(content)
    assert_refused("run", dense_oxc, *RUN_DENSE, saying=["damaged-program", "dense.oxc"])


def test_a_program_for_another_architecture(dense_onnx, tmp_path):
    program = tmp_path / "foreign.oxc"
    onnxc("compile", dense_onnx, "--target", "neon" if ON_X86 else "avx2", "-o", program)
    assert_refused("run", program, *RUN_DENSE, saying=["unsupported-cpu"])


@pytest.mark.skipif(not ON_X86, reason="qemu-x86_64 needs an x86 build of onnxc")
@pytest.mark.unsanitized(reason="qemu-user cannot map the shadow memory")
def test_a_program_runs_only_where_the_cpu_has_its_features(dense_onnx, tmp_path):
    on_avx2_cpu = ["qemu-x86_64", "-cpu", "Haswell"]
    avx2, avx512 = tmp_path / "narrow.oxc", tmp_path / "wide.oxc"
    onnxc("compile", dense_onnx, "--target=avx2", "-o", avx2)
    onnxc("compile", dense_onnx, "--target=avx512", "-o", avx512)
    assert_computes(avx2, dense(), tmp_path, random(5, 37), under=on_avx2_cpu)
    cause = ["unsupported-cpu", "avx512f"]
    assert_refused("run", avx512, *RUN_DENSE, saying=cause, under=on_avx2_cpu)
