"""Queries that work on this service's own tables, for the page and for TAP clients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from photozdb.catalog.column_map import ROLES
from photozdb.database.registry import Entry
from photozdb.database.session import Session
from photozdb.errors import PhotozError
from photozdb.formats.metadata import free_name
from photozdb.model import built_in
from photozdb.service.holdings import Table
from photozdb.service.tapschema import adql_name, table_name
from photozdb.sqltext import literal

# The roles and outputs that are worth a column at first sight, as the lines of a select list.
_SHOWN = (("id", "z", "z_spec", "odds"), ("p_star", "p_galaxy", "p_quasar"), ("flag", "ra", "dec"))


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

    def call(self, function: str, *arguments: str) -> str:
        model = [literal(self.entry.name)] if self.entry and self.is_named else []
        return f"{function}({', '.join([*model, *arguments])})"

    @property
    def selected(self) -> str:
        """A select list of each object's roles and estimates, or of everything if no model fits."""
        if self.entry is None:
            return f"{self.alias}.*"
        fields = [output.field for output in self.entry.signature.outputs]
        items = {role: f"{self.alias}.{role}" for role in ROLES if role in self.table.loaded}
        items |= {field: f"{self.call(f'photoz_{field}', self.alias)} AS {field}" for field in fields}
        items["z"] = f"{self.call('photoz', self.alias)} AS z_estimate"
        lines = [", ".join(items[name] for name in line if name in items) for line in _SHOWN]
        # With no id, a row is known by its own columns.
        return ",\n  ".join(filter(None, [*lines, f"{self.alias}.*" * ("id" not in items)]))


def queries(suggestions: Sequence[Suggestion], *, by_row: bool) -> dict[str, str]:
    """By title, for the first catalog that a model fits. TAP clients' validators do not know the row form."""
    examples = {}
    for best in sorted(suggestions, key=lambda suggestion: (not suggestion.entry, suggestion.is_named))[:1]:
        table, columns = table_name(best.table), best.table.columns.names
        roles = ", ".join(role for role in ROLES if role in columns) or adql_name(columns[0])
        if best.entry and (by_row or not best.entry.signature.lacking(columns)):
            # TOPCAT's validator finds the form of a call with three bands only if it names its model.
            signature, best = best.entry.signature, replace(best, is_named=best.is_named or not by_row)
            inputs = [best.alias] if by_row else [adql_name(band) for band in signature.bands if band in columns]
            selected = best.selected if by_row else f"{roles}, {best.call('photoz', *inputs)} AS z_estimate"
            examples["Photometric redshifts"] = f"SELECT TOP 100 {selected}\nFROM {best.source}"
            if signature.has_density:
                examples["Likeliest from z = 3 to 4"] = (
                    f"SELECT TOP 100 {roles}, {best.call('photoz_prob', '3', '4', *inputs)} AS p\n"
                    f"FROM {best.source}\nWHERE BIT_AND({best.call('photoz_flag', *inputs)}, 96) = 0\nORDER BY p DESC"
                )
        examples["First rows"] = f"SELECT TOP 20 *\nFROM {table}"
        if best.table.position:
            inside = "1 = CONTAINS(POINT('ICRS', ra, dec), CIRCLE('ICRS', {:.3f}, {:.3f}, 1))".format(
                *best.table.position
            )
            examples["Cone search"] = f"SELECT TOP 100 {roles}\nFROM {table}\nWHERE {inside}"
    model = literal(built_in.for_bands("ugriz", "the example"))
    examples["SDSS magnitudes"] = (
        f"SELECT TOP 1 photoz({model}, 19.5, 19.2, 19.1, 19.0, 18.9) AS z_estimate\nFROM TAP_SCHEMA.schemas"
    )
    examples["Columns and units"] = "SELECT table_name, column_name, unit, ucd, description\nFROM TAP_SCHEMA.columns"
    return examples
