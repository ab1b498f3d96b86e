"""Which survey's layout a table has, and so which columns hold its optical bands."""

from dataclasses import dataclass, replace
from typing import Any

from photozdb.catalog import surveys
from photozdb.catalog.options import Options
from photozdb.catalog.probe import Probe, Value

PLAIN, SAVED, OWN = "plain", "a photozdb view", "bands of your own"
# No redshift that is estimated from colours is this high, and no survey's median magnitude this low.
_BETWEEN_REDSHIFTS_AND_MAGNITUDES = 8
# How far a band's median may lie from its neighbours'.
_NEAR = 6


@dataclass(frozen=True)
class Layout:
    name: str
    filters: str | None
    state: str
    bands: dict[str, Value]
    is_vetted: bool = False


def typical(probe: Probe, column: Value) -> float | None:
    value = f"TRY_CAST({column.sql} AS DOUBLE)"
    return probe.median(f"CASE WHEN {value} > 0 AND floor({value}) NOT IN (99, 999, 9999) THEN {value} END")


def holds_redshifts(probe: Probe, column: Value) -> bool:
    return not probe.is_array(column) and (typical(probe, column) or 0) < _BETWEEN_REDSHIFTS_AND_MAGNITUDES


def fits(probe: Probe, entry: dict[str, Any]) -> bool:
    """Whether the table has the columns that an entry of surveys.toml asks for, and none that it rules out."""
    wanted = [entry[key] if key == "marks" else [entry[key]] for key in ("marks", "needs") if key in entry]
    ruled_out = "unless" in entry and probe.all(entry["unless"])
    has = (any(probe.all(name) or probe.element(name, 1) for name in names) for names in wanted)
    return all(has) and not ruled_out


def _bands(probe: Probe, entry: dict[str, Any]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for place, band in enumerate(surveys.FILTERS.get(entry.get("filters", ""), surveys.OPTICAL), 1):
        if "array" in entry:
            candidates = [probe.element(entry["array"], place)]
        else:
            named = (column for pattern in entry["patterns"] for column in probe.all(pattern.format(band)))
            candidates = [column for column in named if not probe.is_array(column) and _is_band(probe, column, found)]
        if candidates and candidates[0]:
            found[band] = candidates[0]
    # Beside B and V and no g, the names U, R and I are Johnson's and Cousins's.
    is_johnson = any(probe.all(name.format("b")) and probe.all(name.format("v")) for name in entry.get("patterns", ()))
    return {} if is_johnson and "g" not in found else found


def is_dereddened(band: str, column: Value) -> bool:
    """Whether the column's name is a survey's for this band with extinction removed."""
    patterns = (name for entry in surveys.LAYOUTS if entry.get("state") == "dereddened" for name in entry["patterns"])
    return column.label.lower() in (name.format(band) for name in patterns)


def _is_band(probe: Probe, column: Value, bluer: dict[str, Value]) -> bool:
    """`z` may be a redshift and `y` a place on a detector: they are bands only beside other bands."""
    if column.label.lower() not in ("z", "y"):
        return True
    if not bluer or (column.label.lower() == "z" and typical(probe, column) and holds_redshifts(probe, column)):
        return False
    own, neighbour = typical(probe, column), typical(probe, list(bluer.values())[-1])
    return own is None or neighbour is None or abs(own - neighbour) < _NEAR


def recognise(probe: Probe, options: Options, stamp: dict[str, Any]) -> Layout:
    if options.bands:
        return Layout(OWN, None, "corrected", {})
    found = [(entry, _bands(probe, entry)) for entry in surveys.LAYOUTS if fits(probe, entry)]
    entry, bands = max(found, key=lambda pair: min(len(pair[1]), 3))
    # A lone `r` or `i` is likelier a radius or an index.
    if not bands or (entry["name"] == PLAIN and len(bands) == 1 and not options.columns.keys() & surveys.OPTICAL):
        entry, bands = {"name": PLAIN}, {}
    saved = _saved_bands(probe, stamp)
    if saved.keys() - surveys.WISE.keys() or (saved and not bands):
        # The survey's own columns, which a view passes on, still tell its filters.
        return Layout(SAVED, entry.get("filters"), "corrected", saved)
    return Layout(
        entry["name"], entry.get("filters"), entry.get("state", "published"), bands | saved, "vetted" in entry
    )


def _saved_bands(probe: Probe, stamp: dict[str, Any]) -> dict[str, Value]:
    """The bands that photozdb has corrected already, in a view that was saved or is being queried."""
    names = stamp.get("bands", chained(probe.names) if probe.find("ebv_applied") else [])
    found: dict[str, Value] = {}
    for name in names:
        if (column := probe.find(name)) and ("bands" in stamp or _is_band(probe, column, found)):
            found[name] = column
    return {name: replace(column, is_ab=True, is_dereddened=True) for name, column in found.items()}


def chained(columns: list[str]) -> list[str]:
    """Bands of one's own are known by their colours: `a` and `b` beside `a_b`. Else the bands are the usual ones."""
    present = set(columns)
    halves = ((name[:cut], name[cut + 1 :]) for name in columns for cut in range(len(name)) if name[cut] == "_")
    chain: list[str] = []
    for blue, red in halves:
        if {blue, red} <= present and chain[-1:] in ([], [blue]):
            chain += [red] if chain else [blue, red]
    return chain if len(chain) >= 3 and not set(chain) <= set(surveys.KNOWN_BANDS) else list(surveys.KNOWN_BANDS)
