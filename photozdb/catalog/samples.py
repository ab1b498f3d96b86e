"""A catalog's rows as arrays: a model's inputs, their labels and weights, and who they are."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from duckdb.sqltypes import DuckDBPyType

from photozdb.catalog import file_checks
from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, explained
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import Binding, Inputs, Signature
from photozdb.photometry.kinds import UNKNOWN, code_sql
from photozdb.sqltext import quote

# The values of some SQL expressions over a view, by their text: float64, with NaN for NULL.
Table = dict[str, np.ndarray]
_BATCH_ROWS = 64_000
_NUMBERS = ("int", "integer", "float", "double", "decimal", "boolean")


class Reader:
    """SQL over a catalog's view, and the rows that it gives."""

    def __init__(self, con: Connection, catalog: Catalog) -> None:
        self.con, self.catalog, self.name = con, catalog, catalog.name
        file_checks.check_added(con, catalog)
        view = con.sql(f"FROM {catalog.view}")
        self.types = dict(zip(map(str.lower, view.columns), view.types, strict=True))
        loaded = set(map(str.lower, [*catalog.stored, *catalog.view_bands, *catalog.colours, *catalog.provides]))
        # What a model may take by name, with the columns that were added since loading.
        self.columns = {name: catalog.view_sql(name) for name in catalog.provides}
        self.columns |= {name: quote(name) for name in view.columns if name.lower() not in loaded}
        self._by_lower_name = {name.lower(): sql for name, sql in self.columns.items()}
        self.z_spec, self._kind_text = self.role_sql("z_spec", "kind_spec")
        self.kind_spec = code_sql(self._kind_text)

    def has(self, role: str) -> bool:
        return role in self.catalog.column_map.roles

    def column_sql(self, names: Iterable[str | None]) -> list[str]:
        """A column that the catalog lacks is NULL."""
        return [self._by_lower_name.get((name or "").lower(), "NULL") for name in names]

    def role_sql(self, *roles: str) -> list[str]:
        return self.column_sql(role if self.has(role) else None for role in roles)

    def object_sql(self, signature: Signature) -> list[str]:
        """What a model knows an object by: its position, and the required bands."""
        return [*self.role_sql("ra", "dec"), *self.column_sql(signature.bands[index] for index in signature.required)]

    def weight_sql(self, weights: str | None) -> list[str]:
        if weights is None:
            return []
        if not is_number(sql_type := self.type_of(str(weights), "--weights")):
            raise PhotozError(f"--weights must give a number for each row, and {weights!r} is {sql_type}.")
        return [str(weights)]

    def labelled_sql(self, *, kinds: bool = False) -> str:
        """The condition that a row has a redshift, or, with `kinds`, at least a kind."""
        return f"{self.z_spec} NOTNULL" + f" OR {self._kind_text} NOTNULL" * kinds

    def rows_sql(self, *conditions: str | None) -> str:
        """What follows FROM. A line ends after each condition, which may end in a comment."""
        sql = f"{self.catalog.view} WHERE true" + "".join(f" AND ({each}\n)" for each in conditions if each)
        with explained("--where"):
            self.con.sql(f"FROM {sql}")
        return sql

    def type_of(self, expression: str, option: str) -> DuckDBPyType:
        """The type of a user's SQL, which must give a value for each row. A mistake in it is blamed on its option."""
        with explained(option):
            return self.con.sql(f"SELECT ({expression}\n), * FROM {self.catalog.view}").types[0]

    def column_type(self, column: str) -> DuckDBPyType:
        if column.lower() not in self.types:
            raise PhotozError(
                f"catalog {self.name!r} has no column {column!r}. See them with: DESCRIBE {self.catalog.view}"
            )
        return self.types[column.lower()]

    def need_labels(self) -> None:
        if not self.has("z_spec"):
            raise PhotozError(
                f"no redshift column in {self.name!r}. Name it with: photozdb load ... --column z_spec=NAME"
            )

    def no_rows(self, where: str | None, *, labelled: bool) -> PhotozError:
        fix = "Loosen --where." if where else "Load a file that has some, or name its redshifts: --column z_spec=NAME"
        return PhotozError(f"catalog {self.name!r} has no rows{' with a redshift above 0' * labelled} to use. {fix}")

    def batches(self, expressions: Iterable[str], *conditions: str | None, most: int | None = None) -> Iterator[Table]:
        """The rows that meet the conditions; if `most` is given, that many, chosen by a hash of their values."""
        names = {sql: f"_photoz_{place}" for place, sql in enumerate(dict.fromkeys(expressions))}
        selected = ", ".join(f"CAST(({sql}\n) AS DOUBLE) AS {name}" for sql, name in names.items())
        query = f"SELECT {selected} FROM {self.rows_sql(*conditions)}"
        if most:
            query = f"FROM ({query}) ORDER BY hash({', '.join(names.values())}) LIMIT {most}"
        with explained(f"reading {self.name!r}"):
            for batch in self.con.sql(query).to_arrow_reader(_BATCH_ROWS):
                yield {sql: batch[name].to_numpy(zero_copy_only=False) for sql, name in names.items()}

    def fetch(self, expressions: Sequence[str], *conditions: str | None, most: int | None = None) -> Table:
        """All of `batches` as one table."""
        tables = list(self.batches(expressions, *conditions, most=most))
        return concatenate(tables) if tables else dict.fromkeys(expressions, np.empty(0))

    def inputs(self, table: Table, binding: Binding, kinds: np.ndarray) -> Inputs:
        """From the values of the binding's columns."""
        codes = None if (kinds == UNKNOWN).all() else kinds.astype(np.int8)
        return binding.inputs(stack(table, self.column_sql(binding.columns)), codes)


def is_number(sql_type: DuckDBPyType) -> bool:
    return sql_type.id.endswith(_NUMBERS)


def stack(table: Table, expressions: Iterable[str]) -> np.ndarray:
    return np.array([table[sql] for sql in expressions])


def concatenate(tables: Sequence[Table]) -> Table:
    return {sql: np.concatenate([table[sql] for table in tables]) for sql in tables[0]}


def subset(table: Table, is_kept: np.ndarray) -> Table:
    return table if is_kept.all() else {sql: values[is_kept] for sql, values in table.items()}


def objects_of(table: Table, expressions: list[str]) -> Objects:
    """From the values of `object_sql`."""
    ra, dec, *bands = expressions
    return Objects.of(table[ra], table[dec], stack(table, bands))


def weights_of(table: Table, expressions: list[str]) -> np.ndarray | None:
    """From the values of `weight_sql`."""
    if not expressions:
        return None
    sql, weights = expressions[0], table[expressions[0]]
    faults = {"NULL or NaN": np.isnan(weights), "negative": weights < 0, "infinite": weights == np.inf}
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            raise PhotozError(
                f"--weights {sql!r} is {fault} in {is_faulty.sum():,} of {len(weights):,} rows. Give each row a "
                "weight of 0 or more, as with coalesce(..., 0), or leave those rows out with --where."
            )
    if len(weights) and not weights.any():
        raise PhotozError(f"--weights {sql!r} is 0 in every row. Give some rows a weight above 0.")
    return weights


def sample(
    con: Connection,
    catalog: Catalog,
    signature: Signature,
    *,
    where: str | None = None,
    weights: str | None = None,
    labelled: bool = True,
    most: int | None = None,
) -> Sample:
    """Rows to train on, with every band of the signature, and with kind_spec as their kinds. There may be none.

    A signature with p(z) counts a row as labelled if it has just a kind, as a star does. Weights of 0 are left out.
    """
    reader = Reader(con, catalog)
    binding = signature.bind([*reader.columns, *signature.bands], "", catalog.name)
    identity, weight, (identifier,) = reader.object_sql(signature), reader.weight_sql(weights), reader.role_sql("id")
    # Ids are often unique only within a field, so rows are one object only if their redshift is the same too.
    name = f"CASE WHEN {identifier} NOTNULL THEN hash({identifier}, {reader.z_spec}) >> 11 END"
    expressions = [*reader.column_sql(binding.columns), reader.z_spec, reader.kind_spec, *identity, name, *weight]
    condition = reader.labelled_sql(kinds=signature.has_density) if labelled else None
    table = reader.fetch(expressions, where, condition, most=most)
    inputs, objects = reader.inputs(table, binding, table[reader.kind_spec]), objects_of(table, identity)
    rows = Sample(inputs, table[reader.z_spec], objects.linked(table[name]), weights_of(table, weight))
    return rows if rows.weights is None else rows[rows.weights > 0]
