"""Queries that work on this service's own tables, for the page and for TAP clients."""

from collections.abc import Sequence
from dataclasses import dataclass

from photozdb.database.registry import Entry
from photozdb.database.session import Session
from photozdb.errors import PhotozError
from photozdb.formats.metadata import free_name
from photozdb.model import built_in
from photozdb.service.holdings import Table
from photozdb.service.tapschema import table_name
from photozdb.sqltext import literal

_ROLES = ("id", "ra", "dec", "z_spec")
# The outputs that are worth a column at first sight.
_SHOWN = ("odds", "p_star", "p_galaxy", "p_quasar", "flag")


@dataclass(frozen=True)
class Suggestion:
    """How to estimate a table's rows: with `entry` if any model fits, which `is_named` unless it answers anyway."""

    table: Table
    entry: Entry | None = None
    is_named: bool = False

    @classmethod
    def of(cls, session: Session, table: Table) -> "Suggestion":
        # No reference, then the newest of the operator's own, then the built-in ones.
        for reference in [None, *(entry.reference for entry in reversed(session.entries))]:
            try:
                entry = session.choose(reference, table.loaded, table.name)
            except PhotozError:
                continue
            if entry.signature.fits(table.loaded):
                return cls(table, entry, reference is not None)
        return cls(table)

    @property
    def alias(self) -> str:
        return free_name("s", set(map(str.lower, self.table.columns.names)))

    @property
    def source(self) -> str:
        return f"{table_name(self.table)} AS {self.alias}"

    def call(self, function: str, *leading: str) -> str:
        model = [literal(self.entry.name)] if self.entry and self.is_named else []
        return f"{function}({', '.join([*model, *leading, self.alias])})"

    @property
    def selected(self) -> str:
        """A select list of each object's roles and estimates, or of everything if no model fits."""
        if self.entry is None:
            return f"{self.alias}.*"
        roles = [f"{self.alias}.{role}" for role in _ROLES if role in self.table.loaded]
        fields = [output.field for output in self.entry.signature.outputs]
        calls = [f"{self.call('photoz')} AS z_estimate"]
        calls += [f"{self.call(f'photoz_{field}')} AS {field}" for field in _SHOWN if field in fields]
        pairs = [", ".join(calls[start : start + 2]) for start in range(0, len(calls), 2)]
        return ",\n  ".join([", ".join(roles) or f"{self.alias}.*", *pairs])


def queries(suggestions: Sequence[Suggestion]) -> dict[str, str]:
    """By title, for the first catalog that a model fits."""
    examples = {}
    for best in sorted(suggestions, key=lambda suggestion: (not suggestion.entry, suggestion.is_named))[:1]:
        roles = ", ".join(role for role in _ROLES if role in best.table.columns.names) or "*"
        if best.entry:
            examples["Photometric redshifts"] = f"SELECT TOP 100 {best.selected}\nFROM {best.source}"
        if best.entry and best.entry.signature.has_density:
            examples["Likeliest beyond z = 3"] = (
                f"SELECT TOP 100 {roles}, {best.call('photoz_prob', '3', 'NULL')} AS p_beyond_3\n"
                f"FROM {best.source}\nWHERE BIT_AND({best.call('photoz_flag')}, 96) = 0\nORDER BY p_beyond_3 DESC"
            )
        examples["First rows"] = f"SELECT TOP 20 *\nFROM {table_name(best.table)}"
        if best.table.position:
            cone = "CIRCLE('ICRS', {:.3f}, {:.3f}, 1)".format(*best.table.position)
            inside = f"1 = CONTAINS(POINT('ICRS', ra, dec), {cone})"
            examples["Cone search"] = f"SELECT TOP 100 {roles}\nFROM {table_name(best.table)}\nWHERE {inside}"
    model = literal(built_in.for_bands("ugriz", "the example"))
    examples["SDSS magnitudes"] = (
        f"SELECT TOP 1 photoz({model}, 19.5, 19.2, 19.1, 19.0, 18.9) AS z_estimate\nFROM TAP_SCHEMA.schemas"
    )
    examples["Columns and units"] = "SELECT table_name, column_name, unit, ucd, description\nFROM TAP_SCHEMA.columns"
    return examples
