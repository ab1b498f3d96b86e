"""What a table's columns mean.

SQL about a table is kept as *templates*, in which `{3}` is its fourth column. What that column is called depends on
where the SQL runs: `u` in a Parquet file is `raw_u` in a catalog's table.
"""

import functools
import itertools
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from photozdb.catalog import dust_map
from photozdb.formats.metadata import distinct_names, free_name
from photozdb.photometry.bands import KNOWN, PLAIN, Band, band_name, colour_name, error_name
from photozdb.photometry.formulas import Measurement
from photozdb.photometry.surveys import extinction_columns
from photozdb.sqltext import quote

ROLES = ("id", "ra", "dec", "z_spec", "kind_spec")
# Whether extinction was removed from a band, here or before; or taken to have been; or is known to remain.
Dereddening = Literal["removed", "assumed", "none"]
# Wavelengths in Å, and responses.
Curve = list[list[float]]


def render(template: str, columns: Iterable[str]) -> str:
    return template.format(*map(quote, columns))


def places_in(template: str) -> set[int]:
    return {int(place) for _, place, _, _ in string.Formatter().parse(template) if place}


def colour_sql(blue: str, red: str) -> str:
    return f"nullif({blue}, 99) - nullif({red}, 99)"


def band_of(name: str, curves: dict[str, Curve]) -> Band:
    return Band.with_curve(name, *curves[name]) if name in curves else KNOWN.get(name, Band(name))


@dataclass(frozen=True)
class ColumnMap:
    """Plain data. `roles`, `ebv_applied` and the texts of each measurement are templates over the columns `names`."""

    names: list[str]
    roles: dict[str, str]
    # By whole band name, from blue to red.
    measurements: dict[str, Measurement]
    dereddening: dict[str, Dereddening]
    ebv_applied: str
    # The filter set of the main bands; and "vega" or "ab", if the WISE columns could be either.
    filters: str | None
    wise: str | None
    curves: dict[str, Curve] = field(default_factory=dict)
    # Whether the table is a saved view, whose own bands, errors and colours a new view replaces.
    is_saved_view: bool = False
    # The magnitudes on whose colours `wise` rests, if it does. Another file with the same columns may then differ.
    wise_evidence: list[str] = field(default_factory=list)
    reasons: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_json(cls, parts: dict[str, Any]) -> "ColumnMap":
        measurements = {band: Measurement(**entry) for band, entry in parts["measurements"].items()}
        return replace(cls(**parts), measurements=measurements)

    @property
    def bands(self) -> list[str]:
        return list(self.measurements)

    def band(self, name: str) -> Band:
        return band_of(name, self.curves)

    @property
    def errors(self) -> dict[str, Measurement]:
        return {error_name(band): measured for band, measured in self.measurements.items() if measured.error}

    @property
    def colours(self) -> dict[str, tuple[str, str]]:
        """Those of adjacent bands. Where two surveys' bands interleave, each survey keeps its own colours too."""
        sets = {KNOWN[band].filters for band in self.bands if band in KNOWN}
        runs = [[band for band in self.bands if band in KNOWN and KNOWN[band].filters == name] for name in sets]
        pairs = {pair for run in (self.bands, *runs) for pair in itertools.pairwise(run)}
        return {colour_name(*pair): pair for pair in itertools.combinations(self.bands, 2) if pair in pairs}

    @property
    def uses_dust_map(self) -> bool:
        return dust_map.LOOKUP in self.ebv_applied

    @functools.cached_property
    def computed(self) -> dict[str, str]:
        """The template of each column that a view works out from the table's, but for the colours."""
        bands = {band: measured.magnitude_sql() for band, measured in self.measurements.items()}
        errors = {name: measured.error_sql() for name, measured in self.errors.items()}
        return self.roles | bands | errors | {"ebv_applied": self.ebv_applied}

    @functools.cached_property
    def stored(self) -> list[str]:
        """What a catalog calls each of the table's columns: raw_<name> if a view has another use for the name."""
        bands = {*KNOWN, *PLAIN, *self.bands}
        reserved = {*ROLES, *bands, *map(error_name, bands), *self.colours, "ebv_applied"}
        reserved = set(map(str.lower, [*reserved, *extinction_columns(self.names)]))
        aliases = distinct_names(self.names)
        taken = reserved | set(map(str.lower, aliases))
        # A role's own column, which the view shows but for the labels and sentinels that it leaves out.
        kept = {
            place
            for place, alias in enumerate(map(str.lower, aliases))
            if self.roles.get(alias) == f"{{{place}}}"
            or (alias in ("z_spec", "kind_spec", "ebv_applied") and place in places_in(self.computed.get(alias, "")))
        }
        return [
            free_name(f"raw_{name}", taken) if {name.lower(), alias.lower()} & reserved and place not in kept else alias
            for place, (name, alias) in enumerate(zip(self.names, aliases, strict=True))
        ]

    @functools.cached_property
    def _templates(self) -> dict[str, str]:
        # A file's own mag_g is no band, once its filters are known.
        unknown = {band_name(short, None) for short in PLAIN}
        taken = {*map(str.lower, self.computed), *unknown}
        colours = {name: colour_sql(*(self.computed[band] for band in pair)) for name, pair in self.colours.items()}
        others = {name: f"{{{place}}}" for place, name in enumerate(self.stored) if name.lower() not in taken}
        return self.computed | colours | others

    @property
    def provides(self) -> list[str]:
        """The names that a view of the table gives."""
        return list(self._templates)

    @functools.cached_property
    def _by_lower_name(self) -> dict[str, str]:
        return {name.lower(): template for name, template in self._templates.items()}

    def template(self, name: str) -> str:
        return self._by_lower_name[name.lower()]

    def sql(self, name: str, columns: Sequence[str]) -> str:
        """The SQL of a provided name, over a table whose columns are called `columns`."""
        return render(self.template(name), columns)

    def inputs(self, names: Iterable[str]) -> list[int]:
        """The places of the columns that these provided names read."""
        return sorted(set().union(*(places_in(self.template(name)) for name in names)))

    def place_of(self, name: str) -> int | None:
        """That of the column which a provided name shows as it is, as `id` may show `objID`."""
        template = self._by_lower_name.get(name.lower(), "")
        return next((place for place in places_in(template) if template == f"{{{place}}}"), None)

    def decisions(self) -> dict[str, str]:
        """How the table was read, in words. They are for printing only."""
        return dict(self.reasons)

    def differences(self, other: "ColumnMap") -> str:
        """How another table's bands are read otherwise, whatever the order and case of its columns; or nothing."""
        ours, theirs = (
            {name: each.sql(name, [*map(str.lower, each.names)]) for name in (*each.bands, *each.errors)}
            for each in (self, other)
        )
        if not (differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]):
            return ""
        told = [
            f'{topic} is "{other.reasons.get(topic, "absent")}", not "{self.reasons.get(topic, "absent")}"'
            for topic in self.reasons | other.reasons
            if self.reasons.get(topic) != other.reasons.get(topic)
        ]
        return "; ".join(told) or f"{', '.join(differing)} would differ"
