"""Makes the programs of an InferenceSession, as its options say."""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from onnxc import _core
from onnxc._compat import foreign_options
from onnxc._compat.outline import Outline
from onnxc._compat.providers import Settings
from onnxc._compat.session_options import SessionOptions
from onnxc._description import Port
from onnxc._program import ModelSource, as_text, open_model
from onnxc.errors import refusal


class Opened(NamedTuple):
    session: _core.Session
    model: _core.Model | None  # None for a program, which has no variants.
    folded_ports: list[Port]  # The inputs whose initializers the session holds as constants.


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=8)  # Of whoever makes the session.


def _settings_of(options: SessionOptions) -> tuple[Settings, str]:
    """With the folder of external data."""
    entries, folder, notes = _core.read_entries(options._entries.items())
    for name in ("enable_profiling", "optimized_model_filepath"):
        if getattr(options, name):
            notes.append(f"onnxc writes no file for {name}")
    for note in notes:
        _warn(note)
    threads = ("threads", str(max(options.intra_op_num_threads, 0)))
    return [threads, *entries], folder


def _overrides(options: SessionOptions, outline: Outline) -> Iterator[tuple[str, str]]:
    known = outline.dimension_names
    dims = {name: size for name, size in options._dims.items() if name in known}
    shapes = {
        name: [options._denoted_dims.get(denotation.lower()) for _, denotation in axes]
        for name, axes in outline.inputs.items()
    }
    shapes = {name: sizes for name, sizes in shapes.items() if set(sizes) != {None}}
    return as_text({"dims": dims, "shapes": shapes})


def open_model_file(source: ModelSource, path: str | None, given: Any, more: Settings) -> Opened:
    file, options = open_model(source), given
    is_own = isinstance(given, SessionOptions)
    refers = not is_own or given._dims or given._denoted_dims or given._external_initializers
    outline = Outline(*file.outline()) if refers else Outline()
    if not is_own:
        options = foreign_options.as_own(given, outline, path)
    settings, folder = _settings_of(options)
    constants = options._external_initializers | options._initializers
    parsed = file.parse(folder, dict(options._data_files), constants)
    for name in options._external_initializers.keys() - outline.constants:
        raise refusal("bad-argument", f"the model has no initializer named {name!r}")

    is_lasting = path is None and not (folder or constants or options._data_files)
    settings += [*_overrides(options, outline), *more]
    initialized = parsed.initialized_inputs()
    model = _core.Model(parsed, settings)
    session = model.session((), (), options._stop)
    model.release_source(is_lasting)
    taken = {record[0] for record in session.inputs()}
    return Opened(session, model, [Port.from_record(*r) for r in initialized if r[0] not in taken])


def open_program(path: str, given: Any, more: Settings) -> Opened:
    is_own = isinstance(given, SessionOptions)
    options = given if is_own else foreign_options.as_own(given, Outline(), None)
    settings, folder = _settings_of(options)
    program = _core.Session.load(path, [*settings, *more])
    names = program.constant_names()  # None at all in format 1, and else at least an empty one.
    if is_own:
        has_weights = bool(given._initializers | given._external_initializers | given._data_files)
    else:
        has_weights = foreign_options.brings_weights(given, [name for name in names if name])
    if folder or has_weights:
        message = f"the options bring weights, and {path!r} is compiled with its own"
        raise refusal("bad-argument", message, "Give the session the model.")
    if not is_own and not names and foreign_options.may_bring_initializers(given):
        message = (
            f"ONNX Runtime's options may bring weights, and {path!r} does not name its own, "
            "as it was compiled to format 1"
        )
        advice = "Give the session an onnxc.SessionOptions, or compile the model again."
        raise refusal("bad-argument", message, advice)
    return Opened(program, None, [])
