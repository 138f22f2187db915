"""The options as keywords: see docs/cli.md#options. scripts/flag_docs.py writes this file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TypedDict

FilePath = str | os.PathLike[str]


class RunKeywords(TypedDict, total=False):
    threads: int | None
    device: str | None
    timeout: float | None
    map: bool | None
    seed: int | None
    flush_denormals: bool | None


class LibraryKeywords(TypedDict, total=False):
    tag: str | None
    shell: FilePath | None


class CompileKeywords(RunKeywords, LibraryKeywords, total=False):
    cache: bool | None
    shapes: Mapping[str, Sequence[int | None]]
    dims: Mapping[str, int]
    keep_inputs: Iterable[str]
    target: str | None
    shared_memory: int | None
    precision: FilePath | None
    weight_growth: float | None
    offload: str | None
    offload_threshold: float | None
    optimize: bool | None
    dump_ir: FilePath | None
    verify_ir: bool | None
