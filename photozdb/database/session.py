"""What one attached connection knows: its models by name, and its default.

The UDFs belong to a whole database instance, so each call carries the number of the session it came from.
"""

import itertools
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from photozdb.database import registry
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError

if TYPE_CHECKING:
    from photozdb.model.model import Model
    from photozdb.model.watch import Watch

_numbers = itertools.count()
_by_connection: "weakref.WeakKeyDictionary[Connection, Session]" = weakref.WeakKeyDictionary()
_by_number: "weakref.WeakValueDictionary[int, Session]" = weakref.WeakValueDictionary()
# By hash, so that a model is held once for all the connections and threads that use it.
_models: "weakref.WeakValueDictionary[str, Model]" = weakref.WeakValueDictionary()
_lock = threading.RLock()


def load(entry: Entry, con: Connection | None = None, *, origin: str | None = None) -> "Model":
    from photozdb.model.model import Model

    with _lock:
        # A file named by `origin` is always checked: its header may give the hash of a sound model.
        model = None if origin else _models.get(entry.hash)
        if model is None:
            model = _models[entry.hash] = Model.from_bytes(entry.read(con), origin or f"model {entry.reference!r}")
        return model


class Session:
    def __init__(self, con: Connection) -> None:
        self.number = next(_numbers)
        # A strong reference would keep the connection open, and the file locked, for good.
        self._con = weakref.ref(con)
        self.files: list[Entry] = []
        self.entries: list[Entry] = []
        self.default = registry.BUILT_IN
        # Those of every model, in lower case.
        self.bands = frozenset[str]()
        self.has_macros = False
        self.watch: Watch | None = None
        self._held: dict[str, Model] = {}
        self._used: set[str] = set()
        # Each list of models and default that it has known, and which is current.
        self._states: list[tuple[list[Entry], str]] = [([], self.default)]
        self._state = 0

    @property
    def macro(self) -> str:
        """The statement that tells SQL calls of the current state. A rollback undoes it, along with the models."""
        return f"CREATE OR REPLACE TEMP MACRO _photoz_session() AS '{self.number}.{self._state}';"

    def enter(self, state: int) -> None:
        if state != self._state:
            self.entries, self.default = self._states[state]
            self.bands = frozenset(band.lower() for entry in self.entries for band in entry.info["bands"])
            self._state = state

    def refresh(self, con: Connection) -> None:
        stored, default = registry.stored(con)
        if (found := ([registry.built_in(), *stored, *self.files], default)) != self._states[self._state]:
            self._states.append(found)
            self.enter(len(self._states) - 1)
            con.execute(self.macro)
        hashes = {entry.hash for entry in self.entries}
        self._held = {digest: model for digest, model in self._held.items() if digest in hashes}

    def entry(self, reference: str | None) -> Entry:
        """The newest version of 'name', the version 'name@3', or the default."""
        return registry.matching(self.entries, reference or self.default)[-1]

    def model(self, entry: Entry, con: Connection | None = None) -> "Model":
        """`con` is None inside a UDF, which cannot query the connection that it runs on."""
        self._used.add(entry.reference)
        if entry.hash not in self._held:
            owner = self._con()
            if con is not None or owner is None:
                self._held[entry.hash] = load(entry, con)
            else:
                with owner.cursor() as cursor:
                    self._held[entry.hash] = load(entry, cursor)
        return self._held[entry.hash]

    @contextmanager
    def recording(self, default: str | None = None) -> Iterator[set[str]]:
        """The references of the models that are used within the block, under another default if one is given."""
        usual, self.default, self._used = self.default, default or self.default, set()
        try:
            yield self._used
        finally:
            self.default = usual


def session(con: Connection, *, refresh: bool = True) -> Session:
    """The connection's session, brought up to date with the registry."""
    if not isinstance(con, Connection):
        raise PhotozError(
            f"the first argument is a connection, not a {type(con).__name__}. Use photozdb.connect(path)."
        )
    with _lock:
        if con not in _by_connection:
            found = _by_connection[con] = Session(con)
            _by_number[found.number] = found
        found = _by_connection[con]
    if refresh:
        found.refresh(con)
    return found


def numbered(text: str) -> Session:
    """The session that `Session.macro` names, in the state that it names."""
    number, state = map(int, text.split("."))
    if number not in _by_number:
        raise PhotozError("this call was set up for a connection that has closed. Call photozdb.attach on this one.")
    _by_number[number].enter(state)
    return _by_number[number]
