"""`evaluate --by`: rows in groups, by a column's values or by its bins."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from photozdb.catalog import samples
from photozdb.catalog.samples import Reader
from photozdb.database.schema import rows
from photozdb.errors import PhotozError, explained
from photozdb.photometry.bands import short_name
from photozdb.photometry.kinds import KINDS, UNKNOWN
from photozdb.sqltext import literal, quote

NULL = "NULL"
# Zhang et al.'s bins, for samples that reach past the second of them.
_QUASAR_CUTS = [1.5, 2.2, 3.5]
_FEW_NUMBERS, _MOST_GROUPS = 12, 200


@dataclass(frozen=True)
class Groups:
    """Each row's index in `labels`, or UNKNOWN where its value is NULL."""

    name: str
    indices: np.ndarray
    labels: Sequence[str]

    @classmethod
    def of_kinds(cls, kind_spec: np.ndarray | None) -> "Groups | None":
        """None unless the rows are of several kinds."""
        if kind_spec is None or sum((kind_spec == code).any() for code in range(len(KINDS))) < 2:
            return None
        return cls("kind_spec", kind_spec, KINDS)

    @classmethod
    def of_bins(cls, name: str, values: np.ndarray, edges: Sequence[float] | None = None) -> "Groups":
        """Bins are closed above."""
        edges = edges or _natural_edges(name, values[np.isfinite(values)])
        # In float32, so that a value stored as 2.2 is at the edge in any file.
        exact = np.float32 if max(map(abs, edges)) < 1e5 else np.float64
        indices = np.digitize(values.astype(exact), np.array(edges, exact), right=True)
        labels = [f"<= {edges[0]:g}", *(f"({low:g}, {high:g}]" for low, high in pairwise(edges)), f"> {edges[-1]:g}"]
        return cls(name, np.where(np.isnan(values), UNKNOWN, indices), labels)

    def members(self) -> Iterator[tuple[str, np.ndarray]]:
        """The label of each group that has any rows, and their indices."""
        for index, label in [*enumerate(self.labels), (UNKNOWN, NULL)]:
            if len(members := np.flatnonzero(self.indices == index)):
                yield label, members


@dataclass(frozen=True)
class Grouping:
    name: str
    # A number for each row: its value if that is to be binned, else its index in `labels`. None stands for each
    # estimator's own z_phot.
    sql: str | None
    labels: Sequence[str] | None = None
    edges: list[float] | None = None

    @classmethod
    def of(cls, reader: Reader, by: str, edges: list[str] | None, where: str | None) -> "Grouping":
        cuts = None if edges is None else _rising(edges)
        if by == "z_phot" and by not in reader.types:
            return cls(by, None, None, cuts)
        bands = [band for band in reader.catalog.view_bands if short_name(band) == by]
        by = bands[0] if len(bands) == 1 and by not in reader.types else by
        sql_type = reader.column_type(by)
        is_numeric = samples.is_number(sql_type) and sql_type.id != "boolean"
        if cuts is not None and not is_numeric:
            raise PhotozError(f"column {by!r} is {sql_type}, which --edges cannot cut. Leave them out.")
        if by == "kind_spec" and reader.has(by):
            return cls(by, reader.kind_spec, KINDS)
        if cuts is None and sql_type.id not in ("float", "double"):
            distinct = f"SELECT DISTINCT {quote(by)} AS x FROM {reader.rows_sql(where)}"
            query = f"SELECT x::VARCHAR FROM ({distinct}) WHERE x NOTNULL ORDER BY x LIMIT {_MOST_GROUPS + 1}"
            with explained("--where"):
                labels = [text for (text,) in rows(reader.con, query)]
            if len(labels) <= (_FEW_NUMBERS if is_numeric else _MOST_GROUPS):
                return cls(by, f"list_position([{', '.join(map(literal, labels))}], {quote(by)}::VARCHAR) - 1", labels)
            if not is_numeric:
                raise PhotozError(f"column {by!r} has more than {_MOST_GROUPS} values. Group --by another.")
        return cls(by, quote(by), None, cuts)

    def groups(self, numbers: np.ndarray) -> Groups:
        """From the values of `sql`."""
        if self.labels is None:
            return Groups.of_bins(self.name, numbers, self.edges)
        return Groups(self.name, np.nan_to_num(numbers, nan=UNKNOWN), self.labels)


def _natural_edges(name: str, values: np.ndarray) -> list[float]:
    if not len(values):
        return [0.0]
    if name.lower() in ("z_spec", "z_phot") and np.mean(values > _QUASAR_CUTS[1]) > 0.05:
        return _QUASAR_CUTS
    fifths = np.percentile(values, [20, 40, 60, 80])
    digits = 1 - int(np.floor(np.log10(np.ptp(fifths) or 1)))
    return sorted({round(float(edge), digits) for edge in fifths})


def _rising(edges: list[str]) -> list[float]:
    try:
        cuts = [float(edge) for edge in edges]
    except ValueError:
        cuts = []
    if not cuts or not all(low < high for low, high in pairwise([-np.inf, *cuts, np.inf])):
        raise PhotozError(f"--edges takes rising numbers, such as 1.5,2.2,3.5, not {','.join(edges)!r}.")
    return cuts
