"""Packs the kit into an archive, or gives a kit of the build folder's programs its dry run."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from models.cache import CACHE, CONDA, ROOT, provide_environment

NAME = "onnxc-gpu-kit"
MOST_BYTES = 50_000_000
# With these alone it starts, and makes and repairs a wheel.
PACKAGES = ("auditwheel", "patchelf", "numpy", "ml_dtypes")


def add_scripts(kit: Path) -> None:
    for package in ("bench", "models"):
        for source in (ROOT / package).rglob("*.py"):
            copy = kit / source.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
    for name in ("bench/gpu_kit/run", "bench/README.md", "LICENSE"):
        shutil.copy(ROOT / name, kit)


def run_kit(kit: Path, python: Path, *arguments: str, **environment: str) -> None:
    """With nothing of the checkout on Python's path."""
    environment = os.environ | {"PYTHON": str(python), "PYTHONPATH": ""} | environment
    subprocess.run([kit / "run", *arguments], cwd=kit.parent, env=environment, check=True)


def provide_python(version: str) -> Path:
    prefix = CACHE / f"python-{version}"
    python = prefix / "bin/python"
    if not python.exists():
        packages = [f"python {version}.*", "pip"]
        subprocess.run([sys.executable, CONDA, f"--environment={prefix}", *packages], check=True)
    pins = f"--constraint={ROOT / 'scripts/requirements.txt'}"
    options = ["--quiet", "--root-user-action=ignore", pins]
    subprocess.run([python, "-m", "pip", "install", *options, *PACKAGES], check=True)
    return python


def check_archive(archive: Path, python: Path, scratch: Path) -> None:
    """As far as that can be done without a card and PyTorch."""
    if (size := archive.stat().st_size) >= MOST_BYTES:
        sys.exit(f"{archive} has {size} bytes, and must have under {MOST_BYTES}")
    subprocess.run(["tar", "--extract", "--file", archive, "--directory", scratch], check=True)
    kit = scratch / NAME
    run_kit(kit, python, "--help")
    programs, digits = kit / "onnxc/bin", ROOT / "examples/digits/digits.onnx"
    flags = ["--target=sm_90", "-o", str(scratch / "digits.oxc")]
    subprocess.run([programs / "onnxc", "compile", digits, *flags], check=True)
    subprocess.check_output([programs / "gpu_tests", "--gtest_list_tests"])
    print(f"{archive}: {size / 1e6:.1f} MB")


def pack(archive: Path, version: str, scratch: Path) -> None:
    """The kit holds the wheel, so that what is tried on the card is what users get."""
    python, kit = provide_python(version), scratch / "packed" / NAME
    with_tests = os.environ | {"ONNXC_GPU_KIT": "ON"}
    subprocess.run([ROOT / "scripts/wheel.sh", python, scratch], env=with_tests, check=True)
    [wheel] = scratch.glob("*.whl")
    options = ["--quiet", "--root-user-action=ignore", "--no-deps", "--no-compile"]
    subprocess.run([python, "-m", "pip", "install", *options, f"--target={kit}", wheel], check=True)
    shutil.rmtree(kit / "bin")  # Its script names this machine's Python.
    add_scripts(kit)
    archive.parent.mkdir(parents=True, exist_ok=True)
    flags = ["--create", "--gzip", "--owner=0", "--group=0", f"--directory={kit.parent}"]
    subprocess.run(["tar", *flags, "--file", archive, NAME], check=True)
    check_archive(archive, python, scratch)


def dry_run(build: Path, scratch: Path, arguments: list[str]) -> None:
    kit = scratch / NAME
    add_scripts(kit)
    (kit / "onnxc").symlink_to(build / "python/onnxc")
    double = str(build / "cuda-double")
    run_kit(kit, provide_environment(), "--dry-run", *arguments, LD_LIBRARY_PATH=double)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.12", help="the version on the machine with the card")
    parser.add_argument("--dry-run", nargs=argparse.REMAINDER, help="the rest is for the kit")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if arguments.dry_run is None:
                pack(ROOT / f"dist/{NAME}.tar.gz", arguments.python, Path(scratch))
            else:
                dry_run(ROOT / "build", Path(scratch), arguments.dry_run)
        except subprocess.CalledProcessError as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
