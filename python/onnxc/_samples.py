"""Finds the feeds in whatever `onnxc.tune` is given as samples."""

import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from onnxc._keywords import FilePath
from onnxc.errors import refusal

Samples = FilePath | Mapping[str, Any] | Iterable[Any]
Values = list[tuple[str | None, Any]]
"""Each with its input's name, or with none for the next input. A path is that of a .pb file."""
Feed = tuple[str, Values]
"""Where it comes from, for messages, and its values."""

_INPUT_FILE = re.compile(r"input_(\d+)\.(pb|npy|npz)|inputs?\.npz")


def _read_file(path: Path) -> Values:
    if path.suffix == ".pb":
        return [(None, path)]
    try:
        if path.suffix == ".npy":
            return [(None, np.load(path))]
        with np.load(path) as arrays:
            return [(None if re.fullmatch(r"arr_\d+", n) else n, arrays[n]) for n in arrays]
    except OSError as error:
        raise refusal("file-unreadable", f"cannot read '{path}': {error}") from None
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise refusal("bad-tensor-file", f"cannot read '{path}': {error}") from None


def _input_files(folder: Path) -> list[Path]:
    found = [(m, path) for path in folder.iterdir() if (m := _INPUT_FILE.fullmatch(path.name))]
    return [path for _, path in sorted((int(match[1] or 0), path) for match, path in found)]


def _holds_arrays(path: Path) -> bool:
    return path.suffix in (".npy", ".npz") and not path.is_dir()


def _read_folder(folder: Path, has_one_input: bool) -> Iterator[Feed]:
    """For a model with one input, input_0.npy and input_1.npy are two samples."""
    visible = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    files = [p for p in visible if _holds_arrays(p) and not re.match(r"output_|outputs\.", p.name)]
    are_samples = bool(files) and (has_one_input or files[0].suffix == ".npz")
    folders = [*([] if are_samples else [folder]), *filter(Path.is_dir, visible)]
    sets = [(each, inputs) for each in folders if (inputs := _input_files(each))]
    for each, inputs in sets:
        yield f"'{each}'", [value for path in inputs for value in _read_file(path)]
    if are_samples or not sets:
        yield from ((f"'{path}'", _read_file(path)) for path in files)


def _read_path(path: Path, has_one_input: bool) -> Iterator[Feed]:
    if _holds_arrays(path):
        yield f"'{path}'", _read_file(path)
        return
    if not path.exists():
        raise refusal("file-unreadable", f"cannot read '{path}': there is no such file or folder")
    count = 0
    for feed in _read_folder(path, has_one_input) if path.is_dir() else ():
        count += 1
        yield feed
    if count == 0:
        raise refusal(
            "bad-input",
            f"there are no samples in '{path}'",
            "Give .npy or .npz files, a folder of them, or a folder of folders of test data.",
        )


def _values_of(sample: Any, has_one_input: bool) -> Values:
    if isinstance(sample, Mapping):
        return list(sample.items())
    if isinstance(sample, tuple) or (isinstance(sample, list) and not has_one_input):
        return [(None, value) for value in sample]
    return [(None, sample)]


def _is_one_stack(samples: Samples) -> bool:
    return isinstance(samples, Mapping) or hasattr(samples, "__array__")


def may_borrow(samples: Samples) -> bool:
    """A generator may fill one array again and again."""
    return _is_one_stack(samples) or isinstance(samples, list | tuple | str | os.PathLike)


def feeds_in(samples: Samples, has_one_input: bool) -> Iterator[Feed]:
    if isinstance(samples, str | os.PathLike):
        yield from _read_path(Path(samples), has_one_input)
    elif _is_one_stack(samples):
        yield "the samples", _values_of(samples, has_one_input)
    else:
        for number, sample in enumerate(samples):
            if isinstance(sample, str | os.PathLike):
                yield from _read_path(Path(sample), has_one_input)
            else:
                yield f"sample {number}", _values_of(sample, has_one_input)
