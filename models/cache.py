"""Provides the zoo, and the Pythons that export models, in the user's cache folder.

A model counts as built once its folder exists. Delete the folder to export it again.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from models.zoo.build import FULL_SIZE

ROOT = Path(__file__).resolve().parents[1]
ZOO = ROOT / "models/zoo"
CONDA = ROOT / "scripts/conda.py"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxc")


def provide_environment() -> Path:
    """The Python that builds models."""
    prefix = CACHE / "zoo-env"
    python = prefix / "bin/python"
    if not python.exists():
        lines = (ZOO / "conda-packages.txt").read_text().splitlines()
        packages = [line for line in lines if not line.startswith("#")]
        print(f"Installing PyTorch into {prefix}", file=sys.stderr)
        subprocess.run([sys.executable, CONDA, f"--environment={prefix}", *packages], check=True)
    pip_options = [
        "--quiet",
        "--root-user-action=ignore",
        f"--requirement={ZOO / 'pip-packages.txt'}",
    ]
    subprocess.run([python, "-m", "pip", "install", *pip_options], stdout=sys.stderr, check=True)
    return python


def provide_layered_environment(name: str, *pip_arguments: str) -> Path:
    """A Python that has more or other packages, on top of those that build models."""
    prefix = CACHE / name
    python = prefix / "bin/python"
    options = ["--system-site-packages", "--without-pip"]
    subprocess.run([provide_environment(), "-m", "venv", *options, prefix], check=True)
    command = [str(python), "-m", "pip", "install", "--quiet", *pip_arguments]
    subprocess.run(command, stdout=sys.stderr, check=True)
    return python


def provide_folder(folder: Path, fill: Callable[[Path], None]) -> Path:
    """Makes `folder` if it is missing. It appears only when it is complete."""
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


def full_size_data_set(folder: Path) -> Path | None:
    """The data set of the model in `folder` that is so large that it is built only on request."""
    return folder / FULL_SIZE[folder.name][0] if folder.name in FULL_SIZE else None


def build_models(zoo: Path, names: Sequence[str], *flags: str) -> None:
    command = [str(provide_environment()), "-m", "models.zoo.build", *flags, str(zoo), *names]
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def provide_small_models(names: Sequence[str]) -> list[Path]:
    """The folders of the models' small instances. Those that are missing are built first."""
    zoo = CACHE / "small-zoo"
    if missing := [name for name in names if not (zoo / name).exists()]:
        build_models(zoo, missing, "--small")
    return [zoo / name for name in names]


def provide_models(names: Sequence[str], *, full_size: bool = False) -> list[Path]:
    """The models' folders. Those that are missing are built first."""
    zoo = CACHE / "zoo"

    def is_built(folder: Path) -> bool:
        last_built = full_size_data_set(folder) if full_size else None
        return (last_built or folder).exists()

    if missing := [name for name in names if not is_built(zoo / name)]:
        build_models(zoo, missing, *(["--full"] if full_size else []))
    return [zoo / name for name in names]
