"""Runs `onnxc suite` on a Dask cluster. See docs/suite.md.

    python -m onnxc.cluster --scheduler ADDRESS DIR [the flags of onnxc suite]

The workers need onnxc, and must see DIR and the working folder at the same paths.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distributed import Client, as_completed, get_worker

from onnxc._installation import prefix

RETRIES = 2


def command(*arguments: str) -> list[str]:
    return [str(prefix() / "bin/onnxc"), *arguments]


def environment() -> dict[str, str]:
    """Other engines are looked for in this Python, unless another is named."""
    return {"ONNXC_PYTHON": sys.executable, **os.environ}


def try_model(arguments: list[str], working_folder: str) -> dict[str, Any]:
    """On a worker. A model that fails has a result too: only a failure of the machine raises."""
    worker = get_worker()
    # Dask runs a task on each of a worker's threads. The user's flags come later, and so override.
    share = ["--threads=1"]
    if limit := worker.memory_manager.memory_limit:
        share.append(f"--memory-limit={limit // worker.state.nthreads >> 20}")
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as folder:
        flags = [*arguments[:2], *share, *arguments[2:], f"--run-dir={folder}"]
        ended = subprocess.run(
            command(*flags), cwd=working_folder, env=environment(), capture_output=True, check=False
        )
        for path in Path(folder).glob("onnxc-results/*.json"):
            return dict(json.loads(path.read_text()))
    raise RuntimeError(ended.stderr.decode(errors="replace"))


def store(job: dict[str, Any], result: dict[str, Any]) -> None:
    path = Path(job["result"])
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(result | {"fingerprint": job["fingerprint"]}))
    partial.replace(path)


def run_suite(client: Client, arguments: Sequence[str]) -> int:
    """Takes the arguments of `onnxc suite`, writes its reports, and returns its exit status."""
    listing = command("suite", *arguments, "--list-jobs")
    listed = subprocess.run(listing, env=environment(), stdout=subprocess.PIPE, check=False)
    if listed.returncode != 0:
        return listed.returncode
    jobs = [json.loads(line) for line in listed.stdout.splitlines()]
    folder = str(Path.cwd())
    futures = {
        client.submit(try_model, job["arguments"], folder, retries=RETRIES, pure=False): job
        for job in jobs
    }
    for future in as_completed(futures):
        if future.status == "finished":
            store(futures[future], future.result())
        else:
            name = futures[future]["arguments"][2].removeprefix("--test=")
            print(f"the cluster could not try {name!r}, so it runs here", file=sys.stderr)
    resuming = [word for word in arguments if word != "--restart"]
    return subprocess.run(command("suite", *resuming), env=environment(), check=False).returncode


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m onnxc.cluster",
        description="Runs onnxc suite on a Dask cluster. All other arguments are the suite's.",
        allow_abbrev=False,
    )
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument("--scheduler", metavar="ADDRESS", help="of a cluster that is running")
    where.add_argument("--local", type=int, metavar="N", help="start N workers on this machine")
    args, arguments = parser.parse_known_args()
    local = {"n_workers": args.local, "threads_per_worker": 1, "host": "127.0.0.1"}
    options = {"address": args.scheduler} if args.scheduler else local | {"dashboard_address": None}
    try:
        client = Client(**options)
    except (OSError, ValueError) as error:
        print(f"cannot reach the cluster: {error}", file=sys.stderr)
        return 1
    with client:
        return run_suite(client, arguments)


if __name__ == "__main__":
    sys.exit(main())
