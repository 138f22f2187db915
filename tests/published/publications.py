"""Provides published models in the user's cache folder."""

import subprocess
from functools import cache
from pathlib import Path

from models import CACHE, provide_folder, provide_layered_environment

HERE = Path(__file__).resolve().parent


@cache
def provide_exporters():
    """The Python that fetches models. Optimum needs an older Transformers than the zoo has."""
    return provide_layered_environment("published-env", f"--requirement={HERE / 'requirements.txt'}")


def provide(name):
    """The folder of one of fetch.py's publications."""

    def fetch(folder):
        subprocess.run([provide_exporters(), HERE / "fetch.py", name, folder], check=True)

    return provide_folder(CACHE / "published" / name, fetch)
