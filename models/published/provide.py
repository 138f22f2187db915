"""Provides published models in the user's cache folder."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from models.cache import CACHE, ROOT, provide_folder, provide_layered_environment


@cache
def provide_exporters() -> Path:
    """The Python that fetches models. Optimum needs an older Transformers than the zoo has."""
    requirements = Path(__file__).with_name("requirements.txt")
    return provide_layered_environment("published-env", f"--requirement={requirements}")


def provide(name: str) -> Path:
    """The folder of one of the publications in fetch.py."""

    def fetch(folder: Path) -> None:
        command = [str(provide_exporters()), "-m", "models.published.fetch", name, str(folder)]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)

    return provide_folder(CACHE / "published" / name, fetch)
