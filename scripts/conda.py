"""Fetches packages of conda-forge, each without those that it depends on, and prints where to."""

import argparse
import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "onnxc")


async def install_with_rattler(packages: list[str], prefix: Path, alone: bool) -> None:
    this_system = rattler.VirtualPackage.detect()
    specs = [rattler.MatchSpec(package, strict=False) for package in packages]  # NAME=VERSION=BUILD
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=this_system)
    if alone:
        names = {package.partition("=")[0] for package in packages}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(records, prefix, show_progress=False)


def create_environment(packages: list[str], prefix: Path, *, alone: bool = False) -> None:
    """Prefixes are written into the files, so it works in place."""
    try:
        if shutil.which("micromamba"):
            options = ["--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
            options += ["--no-deps"] if alone else []
            command = ["micromamba", "create", *options, f"--prefix={prefix}", *packages]
            subprocess.run(command, stdout=sys.stderr, check=True)
        else:
            asyncio.run(install_with_rattler(packages, prefix, alone))
    except BaseException:
        shutil.rmtree(prefix, ignore_errors=True)
        raise


def provide_package(package: str) -> Path:
    prefix = CACHE / re.sub(r"[^\w.]+", "-", package).strip("-")
    complete = prefix / "complete"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "conda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Fetching {package} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            create_environment([package], prefix, alone=True)
            complete.touch()
    return prefix


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="+")
    parser.add_argument("--environment", type=Path, help="install them here, with all they need")
    args = parser.parse_args()
    if args.environment:
        create_environment(args.packages, args.environment)
    else:
        print(*map(provide_package, args.packages), sep="\n")


if __name__ == "__main__":
    main()
