"""What one attached connection knows: its models by name, and its default.

The UDFs belong to a whole database instance, so each call carries the number of the session it came from.
"""

import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from photozdb.database import macros, registry
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, warn
from photozdb.model import built_in

if TYPE_CHECKING:
    from photozdb.model.flag_counter import FlagCounter
    from photozdb.model.model import Model

CLOSED = "this call was set up for a connection that has closed. Call photozdb.attach on this one."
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
        self.default: str | None = None
        # Every name that a model has for a band, in lower case.
        self.bands = frozenset[str]()
        self._is_attached = self.has_macros = False
        # The SQL calls that have been planned, by their keys.
        self.calls: dict[Hashable, Any] = {}
        self._held: dict[str, Model] = {}
        self._used: set[str] = set()
        # Each list of models and default that it has known, and which is current.
        self._states: list[tuple[list[Entry], str | None]] = [([], None)]
        self._state = 0
        self.warn_with(None)

    def define_macros(self, con: Connection) -> None:
        """Tell SQL calls of the current state, from now on. A rollback undoes that, along with the models."""
        self._is_attached = True
        if self.entries:
            con.execute(macros.for_models(f"{self.number}.{self._state}", [entry.signature for entry in self.entries]))

    def enter(self, state: int) -> None:
        if state != self._state:
            self.entries, self.default = self._states[state]
            signatures = [entry.signature for entry in self.entries]
            self.bands = frozenset(band.lower() for each in signatures for band in each.bands + each.aliases)
            self._state = state

    def refresh(self, con: Connection) -> None:
        stored, default = registry.stored(con)
        if (state := ([*registry.built_ins(), *stored, *self.files], default)) != self._states[self._state]:
            self._states.append(state)
            self.enter(len(self._states) - 1)
            if self._is_attached:
                self.define_macros(con)
        hashes = {entry.hash for entry in self.entries}
        self._held = {digest: model for digest, model in self._held.items() if digest in hashes}

    def entry(self, reference: str) -> Entry:
        """The newest version of 'name', or the version 'name@3'."""
        return registry.matching(self.entries, reference)[-1]

    def choose(self, reference: str | None, columns: Iterable[str], table: str) -> Entry:
        """The model that is named, else the default, else the built-in one for these columns of `table`."""
        if reference := reference or self.default:
            return self.entry(reference)
        columns = list(columns)
        fitting = list(dict.fromkeys(entry.name for entry in self.entries if entry.signature.fits(columns)))
        if fitting and not any(entry.signature.fits(columns) for entry in registry.built_ins()):
            raise PhotozError(
                f"no built-in model takes the bands of {table}, and no default is set. Name {' or '.join(fitting)} "
                "with model := 'name' or --model, or make another model with train --templates."
            )
        return registry.built_in(built_in.for_bands(columns, table))

    def model(self, entry: Entry, con: Connection | None = None) -> "Model":
        """`con` is None inside a UDF, which cannot query the connection that it runs on."""
        self._used.add(entry.reference)
        if entry.hash not in self._held:
            owner = self._con()
            if con is not None or owner is None or entry.database is None:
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

    def warn_with(self, callback: Callable[[str], None] | None) -> None:
        """From here on, warn afresh of each cause: through `callback`, or else with a PhotozWarning."""
        self._warn, self._warned = callback or warn, set[str]()
        self._flag_counter: FlagCounter | None = None
        # What has been worked out of calls' texts, and each thread's last answers. Neither would warn again.
        self.plans: dict[Hashable, Any] = {}
        self.last_chunks: dict[Hashable, Any] = {}

    def warn_once(self, cause: str, message: str) -> None:
        if cause not in self._warned:
            self._warned.add(cause)
            self._warn(message)

    @property
    def flag_counter(self) -> "FlagCounter":
        if self._flag_counter is None:
            from photozdb.model.flag_counter import FlagCounter

            with _lock:
                self._flag_counter = self._flag_counter or FlagCounter(warn=self._warn)
        return self._flag_counter


def session(con: Connection, *, refresh: bool = True) -> Session:
    """The connection's session, brought up to date with the registry."""
    if not isinstance(con, Connection):
        raise PhotozError(
            f"the first argument is a connection, not a {type(con).__name__}. Use photozdb.connect(path)."
        )
    with _lock:
        if con not in _by_connection:
            current = _by_connection[con] = Session(con)
            _by_number[current.number] = current
        current = _by_connection[con]
    if refresh:
        current.refresh(con)
    return current


def in_state(text: str) -> Session:
    """The session that `Session.define_macros` names, in the state that it names."""
    number, state = map(int, text.split("."))
    if number not in _by_number:
        raise PhotozError(CLOSED)
    _by_number[number].enter(state)
    return _by_number[number]
