"""The wheel, an install from git, and the runtime for Arm. Each is a whole build."""

import os
import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from harness.command import ROOT, onnxc
from harness.native import (
    EXAMPLES,
    assert_classifies,
    build_classifier,
    build_for_onnx_mlir,
    install,
    run,
)

pytestmark = pytest.mark.slow
HOUR = 3600


def environment_with(folder, *packages):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", *packages, timeout=HOUR)
    return folder


def assert_runs_the_digit_reader(environment, digit):
    model, image, scores = digit
    script = EXAMPLES / "python/compile_and_call.py"
    assert run(environment / "bin/python", script, cwd="/") == "class 3\nclass 3\n"
    run(environment / "bin/onnxc", "compile", model, "-o", environment / "model.oxc")
    prefix = Path(
        run(environment / "bin/python", "-c", "import onnxc; print(onnxc.prefix())").strip()
    )
    classify = build_classifier(prefix, environment / "classify")
    assert_classifies(run(classify, environment / "model.oxc", image), scores)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(ROOT / "scripts/wheel.sh", sys.executable, folder, timeout=HOUR)
    [path] = folder.iterdir()
    return path


@pytest.fixture(scope="module")
def with_wheel(wheel, tmp_path_factory):
    peers = ["onnxruntime", "onnx", "iree-base-compiler==3.14.0"]
    return environment_with(tmp_path_factory.mktemp("environment"), wheel, *peers)


def test_the_wheel_is_manylinux(wheel):
    assert "manylinux" in wheel.name
    assert wheel.stat().st_size < 100e6  # What package indexes usually allow.


def test_the_wheel_needs_nothing_of_nvidia(wheel, tmp_path):
    """The driver is opened when a program for a GPU is loaded, and no other library ever is."""
    with zipfile.ZipFile(wheel) as archive:
        files = [Path(archive.extract(name, tmp_path)) for name in archive.namelist()]
    binaries = [path for path in files if path.is_file() and path.read_bytes()[:4] == b"\x7fELF"]
    assert {"onnxc", "libonnxc.so", "libonnxc_runtime.so"} <= {path.name for path in binaries}
    for path in binaries:
        needed = re.findall(r"\(NEEDED\).*\[(.+)\]", run("readelf", "--dynamic", path))
        assert needed
        assert not [name for name in [path.name, *needed] if re.match("libcu(?!rl)|libnv", name)]
    [metadata] = tmp_path.glob("*.dist-info/METADATA")
    required = re.findall(r"^Requires-Dist: ([\w-]+)[^;\n]*$", metadata.read_text(), re.MULTILINE)
    assert sorted(name.replace("-", "_") for name in required) == ["ml_dtypes", "numpy"]


def test_the_wheel_runs_a_model(with_wheel, digit):
    assert_runs_the_digit_reader(with_wheel, digit)


@pytest.mark.parametrize("first", ["onnxc", "iree.compiler.ir, onnxruntime"])
def test_the_wheel_works_beside_its_peers(with_wheel, digit, first):
    code = f"""
import {first}, sys, numpy as np, onnxc, onnxc.ort, onnxruntime
from iree.compiler import api
def compile_with_iree():
    session = api.Session()
    session.set_flags("--iree-hal-target-device=local", "--iree-llvmcpu-target-cpu=generic",
                      "--iree-hal-local-target-device-backends=llvm-cpu")
    call = session.invocation()
    call.parse_source(api.Source.wrap_buffer(session, b'''func.func @f(%x: tensor<4xf32>)
        -> tensor<4xf32> {{ %y = math.absf %x : tensor<4xf32>  return %y : tensor<4xf32> }}'''))
    assert call.execute()
feed = {{"image": np.fromfile(sys.argv[2], np.float32).reshape(1, 1, 8, 8)}}
compile_with_iree()
print(onnxc.compile(sys.argv[1], cache=False)(**feed).argmax())
compile_with_iree()
print(onnxc.ort.session(sys.argv[1], cpu_fallback=False, cache=False).run(None, feed)[0].argmax())
print(onnxruntime.InferenceSession(sys.argv[1]).run(None, feed)[0].argmax())
"""
    assert run(with_wheel / "bin/python", "-c", code, *digit[:2], cwd="/") == "3\n3\n3\n"


def test_the_wheel_runs_in_a_root_that_has_no_llvm(with_wheel, tmp_path):
    """The root has Python, the packages, and the C and C++ runtimes with zlib and libffi."""

    def bring(path):
        inside = tmp_path / Path(path).relative_to("/")
        inside.parent.mkdir(parents=True, exist_ok=True)
        skipped = shutil.ignore_patterns("site-packages", "test", "*.a", "iree", "onnx", "pip")
        shutil.copytree(path, inside, ignore=skipped) if Path(path).is_dir() else shutil.copy(
            path, inside
        )

    python, library = Path(sys.executable).resolve(), Path(os.__file__).parent
    [packages] = with_wheel.glob("lib/*/site-packages")
    system = re.findall(r"(/\S+) \(0x", run("ldd", python))
    wanted = r"=> (/\S+/lib(?:stdc\+\+|gcc_s|m|z|ffi|dl|pthread|rt)\.so\.\d+)$"
    system += re.findall(wanted, run("/sbin/ldconfig", "-p"), re.MULTILINE)
    for path in {python, library, packages, EXAMPLES, *map(Path, system)}:
        bring(path)
    assert not [path for path in tmp_path.rglob("*.so*") if "llvm" in path.name.lower()]
    enter = ["unshare", "--map-root-user", f"--root={tmp_path}"]
    env = {"PYTHONPATH": packages, "TMPDIR": "/", "ONNXC_CACHE_DIR": "/cache"}
    assert run(*enter, python, EXAMPLES / "python/compile_and_call.py", env=env) == "class 3\n" * 2


def test_an_install_from_git_runs_a_model(tmp_path, digit):
    assert_runs_the_digit_reader(environment_with(tmp_path, f"git+file://{ROOT}"), digit)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it is no cross build here")
def test_the_runtime_for_arm_runs_under_qemu(tmp_path, digit):
    model, image, scores = digit
    run(ROOT / "scripts/setup.sh", "cross")
    flags = [
        "--toolchain",
        ROOT / "cmake/aarch64.cmake",
        "-DONNXC_COMPILER=OFF",
        "-DONNXC_EVALUATOR=OFF",
    ]
    build = ROOT / "build-aarch64"
    run("cmake", "-S", ROOT, "-B", build, "-GNinja", *flags)
    run("cmake", "--build", build, timeout=HOUR)
    prefix = install(tmp_path / "arm", build)
    for_arm = ["--target=aarch64-linux-gnu", "-fuse-ld=lld"]
    qemu = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]

    onnxc("compile", model, "--target=neon", "-o", tmp_path / "model.oxc")
    classify = build_classifier(prefix, tmp_path / "classify", *for_arm)
    assert_classifies(run(*qemu, classify, tmp_path / "model.oxc", image), scores)

    shell = prefix / "lib/onnxc_shell.so"
    onnxc("compile", model, "--target=neon", "--shell", shell, "-o", tmp_path / "model.so")
    classify = build_for_onnx_mlir(tmp_path / "model.so", tmp_path / "with-library", *for_arm)
    assert_classifies(run(*qemu, classify, 1, 8, input=image.read_bytes()), scores)
