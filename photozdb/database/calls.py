"""A SQL call, settled once as DuckDB plans its query: which model answers, and which argument is which input."""

import functools
import itertools
import json
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from photozdb.database import arguments
from photozdb.database.arguments import Argument
from photozdb.database.registry import Entry
from photozdb.database.session import CLOSED, Session, in_state
from photozdb.errors import PhotozError
from photozdb.model import built_in
from photozdb.model.signature import Binding, Signature
from photozdb.photometry import surveys
from photozdb.photometry.bands import FILTER_SETS, error_name
from photozdb.photometry.kinds import KINDS, SPELLINGS, UNKNOWN

_RANGE_BY_NAME = "photoz_prob takes its range by name, after the magnitudes: z_min := 3, z_max := 4."
# No object is this bright, so a constant below it that follows a band's column is a redshift.
_HIGHEST_REDSHIFT = 10
# One for each kind, and one for none.
KEYS_PER_CALL = len(KINDS) + 1
_REMEMBERED_PLANS = 1_000
T = TypeVar("T")
_numbers, _lock = itertools.count(), threading.Lock()
# Each is kept alive by its session.
_by_number: "weakref.WeakValueDictionary[int, Call]" = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class Call:
    # A proxy, so that a session and its models go as soon as its connection does.
    session: Session
    entry: Entry
    binding: Binding
    # For each of the binding's columns, the index of its argument, or None.
    places: tuple[int | None, ...]
    # For a whole row, the column that each argument is taken from.
    columns: tuple[str, ...] = ()
    number: int = 0

    @property
    def key(self) -> tuple[object, ...]:
        """All that its answers depend on."""
        return self.entry.hash, self.entry.reference, self.binding.columns, *self.binding.passed, self.places


def _whole_names(signature: Signature, names: Sequence[str]) -> list[str]:
    """Columns of a view of schema version 1, such as g for ps1_g, under the names that the signature has."""
    aliases = dict(zip(map(str.lower, signature.aliases), signature.bands, strict=False))
    aliases |= {error_name(alias): error_name(band) for alias, band in aliases.items()}
    renamed = [aliases.get(name.lower(), name) for name in names]
    return renamed if signature.lacking(names) and not signature.lacking(renamed) else list(names)


def _of_magnitudes(session: Session, function: str, given: Sequence[Argument], reference: str | None) -> Call:
    if len(given) == 1:
        raise PhotozError(
            f"{function} got one number, not a row. If that is a table's alias, a column has the same name: "
            "choose another alias, as in FROM sky AS obj."
        )
    ends = [argument.number for argument in given[-2:] if argument.number is not None]
    if function == "photoz_prob" and given[2:] and given[-3].bands and ends[1:] and ends[0] < _HIGHEST_REDSHIFT:
        raise PhotozError(_RANGE_BY_NAME)
    mentioned = [band for argument in given for band in argument.bands]
    names = [argument.bands[0] for argument in given if len(argument.bands) == 1]
    if reference or session.default or len(names) == len(given):
        entry = session.choose(reference, names, "this call")
    else:
        entry = session.entry(built_in.for_bands(_with_their_filter_set(mentioned), "this call"))

    signature = entry.signature
    whole_names = [name.lower() for name in _whole_names(signature, names)]
    bands = [band.lower() for band in signature.bands]
    is_named = len(set(whole_names)) == len(given) and set(whole_names) <= set(bands)
    if is_named and not signature.lacking(whole_names):
        passed = sorted(map(bands.index, whole_names))
        places = [whole_names.index(bands[index]) for index in passed]
    else:
        passed, places = _in_order(entry, given), list(range(len(given)))
    for argument in given:
        if argument.uncorrected:
            session.warn_once(
                "uncorrected",
                f"{argument.uncorrected} is a magnitude as its survey published it, and is uncorrected. "
                "Load the table with photozdb load and query its view, or correct it with ab().",
            )
    return Call(
        session, entry, Binding(np.array(passed), tuple(signature.bands[index] for index in passed)), tuple(places)
    )


def _with_their_filter_set(bands: Sequence[str]) -> list[str]:
    """Arguments that name no band are taken to be in the filters of those that do, or else in SDSS's."""
    optical = set(bands) - FILTER_SETS["wise"].keys()
    sets = [[band.name for band in known.values()] for known in FILTER_SETS.values()]
    return [name for names in sets if optical & set(names) for name in names] or list(optical or FILTER_SETS["sdss"])


def _in_order(entry: Entry, given: Sequence[Argument]) -> list[int]:
    """The bands that arguments stand for by their order: all the model's, or its required ones."""
    signature = entry.signature

    def mistake(what: str) -> PhotozError:
        return PhotozError(
            f"model {entry.name!r} takes {signature}, but got {what}. "
            "Pass its bands, or name another model with model := 'name'."
        )

    choices = {len(indices): indices for indices in (signature.required.tolist(), list(range(len(signature.bands))))}
    if len(given) not in choices:
        raise mistake(f"{len(given)} magnitudes")
    spellings = [
        {name.lower() for name in (band, *signature.aliases[index : index + 1])}
        for index, band in enumerate(signature.bands)
    ]
    for argument, index in zip(given, choices[len(given)], strict=True):
        allowed = spellings[index] if len(argument.bands) == 1 else set().union(*spellings)
        for band in set(argument.bands) - allowed:
            raise mistake(f"{band} in the place of {signature.bands[index]}")
    return list(choices[len(given)])


@functools.lru_cache(maxsize=64)
def _columns_of(row_type: str) -> tuple[list[str], list[str]]:
    """A row's columns, and those of them that hold extinction still to be removed."""
    if not row_type.startswith("STRUCT("):
        raise PhotozError(f"got a {row_type}, where a table's alias or magnitudes belong.")
    columns = arguments.fields(row_type)
    return columns, [] if "ebv_applied" in map(str.lower, columns) else surveys.extinction_columns(columns)


def _of_row(session: Session, row_type: str, reference: str | None) -> Call:
    columns, extinction = _columns_of(row_type)
    advice = "Make a catalog of the table with photozdb load, and pass a row of its view."
    if extinction:
        raise PhotozError(f"this row has {extinction[0]}, so its magnitudes may not be corrected. {advice}")
    if arguments.number(reference or "") is not None and all(entry.name != reference for entry in session.entries):
        raise PhotozError(f"after a row, the other arguments go by name. {_RANGE_BY_NAME}")
    reference = reference or session.default
    names = _whole_names(session.entry(reference).signature, columns) if reference else columns
    if "y" in map(str.lower, names):
        raise PhotozError(f"this row has a plain y, so its bands are not SDSS's, and do not say whose. {advice}")
    entry = session.choose(reference, names, "this row")
    binding = entry.signature.bind(names, entry.name, "this row")
    read = [name for name in binding.columns if name]
    places = tuple(read.index(name) if name else None for name in binding.columns)
    return Call(session, entry, binding, places, tuple(columns[names.index(name)] for name in read))


def _check_constants(call: Call, function: str, kind: str, ends: Sequence[str]) -> None:
    """Constants may be mistakes, where a row's values never are. `kind` and `ends` are the arguments' texts."""
    if (word := arguments.string(kind)) is not None:
        if word.strip().lower() not in SPELLINGS:
            raise PhotozError(f"there is no kind {word!r}. Choose galaxy, quasar or star, or NULL for unknown.")
        call.session.model(call.entry).check_kind(SPELLINGS[word.strip().lower()], call.entry.name)
    constants = [end for end in map(arguments.number, ends) if end is not None]
    if function == "photoz_prob" and constants[1:] and constants[0] > constants[1]:
        raise PhotozError(f"photoz_prob got a range from {constants[0]:g} down to {constants[1]:g}. Swap its ends.")


def _remembered(plan: Callable[..., T]) -> Callable[..., T]:
    """DuckDB asks at each mention of a call, and for each row if the model differs by row. It passes a state first."""

    def planner(state: str, *given: Any) -> T:
        session = in_state(state)
        key = plan, state, session.default, *(tuple(part) if isinstance(part, list) else part for part in given)
        if (planned := session.plans.get(key)) is None:
            if len(session.plans) > _REMEMBERED_PLANS:
                session.plans.clear()
            planned = session.plans[key] = plan(session, *given)
        return planned

    return planner


@_remembered
def describe_arguments(session: Session, texts: list[str]) -> str:
    """A step of its own, since the texts can be long, and the next is made for each row if the model differs by row."""
    return json.dumps(arguments.magnitudes(texts, session.bands))


@_remembered
def number_of_call(
    session: Session, function: str, given: str, reference: str | None, kind: str, ends: list[str]
) -> int:
    """`given` is a row's type, or the result of `describe_arguments`."""
    if given.startswith("["):
        described = [Argument(tuple(bands), *rest) for bands, *rest in json.loads(given)]
        call = _of_magnitudes(session, function, described, reference)
    else:
        call = _of_row(session, given, reference)
    _check_constants(call, function, kind, ends)
    return _key_of(call)


def _key_of(call: Call) -> int:
    """What a kind's code is added to, to make a row's key."""
    session = call.session
    with _lock:
        if call.key not in session.calls:
            number = KEYS_PER_CALL * next(_numbers)
            session.calls[call.key] = _by_number[number] = replace(call, session=weakref.proxy(session), number=number)
        return int(session.calls[call.key].number - UNKNOWN)


def full_sql(session: Session, entry: Entry, binding: Binding, inputs: Sequence[str], kind_code: str) -> str:
    """`photoz_full` for a caller that has bound the model itself, and has each of the binding's columns as a DOUBLE."""
    key = _key_of(Call(session, entry, binding, tuple(range(len(inputs)))))
    return f"_photoz_full(CAST({key} AS BIGINT) + {kind_code}, row({', '.join(inputs)}))"


@_remembered
def column_of_row(session: Session, row_type: str, reference: str | None, place: int) -> str:
    """The column that is a row's argument number `place`. A model that takes fewer gets its first again."""
    columns = _of_row(session, row_type, reference).columns
    return columns[place if place < len(columns) else 0]


def numbered(key: int) -> tuple[Call, int]:
    """The call and the kind that a key stands for."""
    number, kind = key - key % KEYS_PER_CALL, key % KEYS_PER_CALL + UNKNOWN
    if number not in _by_number:
        raise PhotozError(CLOSED)
    return _by_number[number], kind


def grid(state: str, reference: str | None) -> list[float]:
    from photozdb.model import estimates

    session = in_state(state)
    entry = session.choose(reference, FILTER_SETS["sdss"], "this call")
    return list(estimates.grid(session.model(entry), entry.name).tolist())
