"""Has `export_server.py` build architectures, from a Python that need not have PyTorch."""

import json
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from models.cache import ROOT, provide_environment
from models.zoo.families import Architecture


class Exporter:
    """One PyTorch process for all models. It starts when the first is missing."""

    def __init__(self, parent: Path, stack: ExitStack) -> None:
        self.parent, self.stack = parent, stack
        self.process: subprocess.Popen[str] | None = None

    def provide(self, architecture: Architecture) -> Path | None:
        folder = self.parent / architecture.folder_name
        if not folder.exists():
            self.process = self.process or self.start()
            assert self.process.stdin
            assert self.process.stdout
            print(json.dumps(asdict(architecture)), file=self.process.stdin, flush=True)
            if not self.process.stdout.readline():
                sys.exit("the exporter has ended")
        return folder if folder.exists() else None

    def start(self) -> subprocess.Popen[str]:
        command = [str(provide_environment()), "-m", "models.zoo.export_server", str(self.parent)]
        pipe = subprocess.PIPE
        return self.stack.enter_context(
            subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
        )
