"""The programs behind one InferenceSession.

Initializers are constants, and inputs are read-only. A run that overrides an initializer, or lets
a cache be updated in place, needs the model compiled again for that.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from onnxc import _core
from onnxc._description import Port
from onnxc.errors import refusal

Settings = list[tuple[str, str]]
Key = tuple[frozenset[str], frozenset[str]]
Identity = tuple[int, int, int, int] | None
MOST_VARIANTS = 4  # Each holds the weights anew.


def identity_of(path: Path) -> Identity:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@dataclass
class Variants:
    usual: _core.Session
    folded_ports: list[Port] = field(default_factory=list)
    folded_inputs: frozenset[str] = frozenset()
    cache_inputs: frozenset[str] = frozenset()
    _model: _core.Model | None = None  # Kept only if another compile may be needed.
    _settings: Settings = field(default_factory=list)
    _files: dict[Path, Identity] = field(default_factory=dict)
    _kept: frozenset[str] = frozenset()
    _others: dict[Key, _core.Session] = field(default_factory=dict)

    @classmethod
    def of_program(cls, path: str, settings: Settings) -> Self:
        return cls(_core.Session.load(path, settings))

    @classmethod
    def of_model(cls, model: _core.Model, path: str | None, settings: Settings) -> Self:
        usual = model.compile(settings, ())
        taken = {record[0] for record in usual.inputs()}
        ports = [Port.from_record(*r) for r in model.initialized_inputs() if r[0] not in taken]
        folded, caches = frozenset(port.name for port in ports), frozenset(model.cache_inputs())
        paths = [Path(each).resolve() for each in (path, *model.data_paths()) if each]
        files = {each: identity_of(each) for each in paths}
        kept_model = model if folded or caches else None
        return cls(usual, ports, folded, caches, kept_model, settings, files)

    def serving(self, overridden: frozenset[str], overwritten: frozenset[str]) -> _core.Session:
        if not overridden and not overwritten:
            return self.usual
        # One program serves every subset of the inputs that it keeps.
        kept = self._kept = self._kept | overridden
        key = (kept if overridden else frozenset(), overwritten)
        session = self._others.get(key)
        if session is None:
            session = self._compile(*key)
            self._others = dict([*self._others.items(), (key, session)][-MOST_VARIANTS:])
        return session

    def _compile(self, kept: frozenset[str], overwritten: frozenset[str]) -> _core.Session:
        assert self._model is not None
        # The files are mapped: removing or replacing one does no harm, but writing into it does.
        for path, then in self._files.items():
            now = identity_of(path)
            if now and then and now[:2] == then[:2] and now != then:
                message = f"this run needs the model again, and {str(path)!r} has been written to"
                raise refusal("file-unreadable", message, "Make a new session.")
        keeping = [("keep_input", name) for name in sorted(kept)]
        return self._model.compile([*self._settings, *keeping], sorted(overwritten))
