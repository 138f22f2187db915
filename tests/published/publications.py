"""Provides published models in the user's cache folder."""

import shutil
import subprocess
from functools import cache
from pathlib import Path

from models import CACHE, provide_environment

HERE = Path(__file__).resolve().parent


@cache
def provide_exporters():
    """The Python that fetches models. Optimum needs an older Transformers than the zoo has."""
    prefix = CACHE / "published-env"
    python = prefix / "bin/python"
    options = ["--system-site-packages", "--without-pip"]
    subprocess.run([provide_environment(), "-m", "venv", *options, prefix], check=True)
    options = ["--quiet", f"--requirement={HERE / 'requirements.txt'}"]
    subprocess.run([python, "-m", "pip", "install", *options], check=True)
    return python


def provide(name):
    """The folder of one of fetch.py's publications. It appears only when it is complete."""
    folder = CACHE / "published" / name
    if not folder.exists():
        partial = folder.with_name(f".{name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        subprocess.run([provide_exporters(), HERE / "fetch.py", name, partial], check=True)
        partial.rename(folder)
    return folder
