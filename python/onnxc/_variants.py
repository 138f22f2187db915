"""The programs behind one InferenceSession.

Initializers are constants, and inputs are read-only. A run that overrides an initializer, or lets
a cache be updated in place, needs the model compiled again for that. Its files may have been
written into by then. An override cannot do without the model, so that is copied beforehand. A cache
can, so a large model with one stays mapped, and is used only if it is still the same.
"""

from dataclasses import dataclass, field
from typing import Self

from onnxc import _core
from onnxc._description import Port
from onnxc.errors import NoSuchFile

Settings = list[tuple[str, str]]
Key = tuple[frozenset[str], frozenset[str]]
MOST_VARIANTS = 4  # Each holds the weights anew.


@dataclass
class Variants:
    usual: _core.Session
    folded_ports: list[Port] = field(default_factory=list)
    folded_inputs: frozenset[str] = frozenset()
    cache_inputs: frozenset[str] = frozenset()
    _model: _core.Model | None = None  # Kept only if another compile may be needed.
    _fingerprint: str | None = None  # Of a model that may change.
    _settings: Settings = field(default_factory=list)
    _kept: frozenset[str] = frozenset()
    _others: dict[Key, _core.Session] = field(default_factory=dict)

    @classmethod
    def of_model(
        cls, model: _core.Model, is_lasting: bool, settings: Settings, stop: _core.StopFlag
    ) -> Self:
        """A model `is_lasting` if nothing can write into the memory that it lies in."""
        usual = model.compile(settings, (), None, stop)
        taken = {record[0] for record in usual.inputs()}
        ports = [Port.from_record(*r) for r in model.initialized_inputs() if r[0] not in taken]
        folded, caches = frozenset(port.name for port in ports), frozenset(model.cache_inputs())
        made = cls(usual, ports, folded, caches, _settings=settings)
        if caches and not folded and model.is_mapped():
            made._model, made._fingerprint = model, model.fingerprint()
        elif caches or folded:
            made._model = model if is_lasting else model.set_aside()
        return made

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
        if self._has_changed(self._model):
            return self.usual
        settings = [*self._settings, *(("keep_input", name) for name in sorted(kept))]
        try:
            session = self._model.compile(settings, sorted(overwritten), self.usual, None)
        except NoSuchFile:
            if not self._has_changed(self._model):
                raise
            return self.usual
        return self.usual if self._has_changed(self._model) else session

    def _has_changed(self, model: _core.Model) -> bool:
        then = self._fingerprint
        return then is not None and (not then or model.fingerprint() != then)
