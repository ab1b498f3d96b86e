"""`evaluate --by`: rows in groups, by a column's values or by its bins."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from photozdb.catalog.record import Catalog
from photozdb.database.schema import Connection, rows
from photozdb.errors import PhotozError, explained
from photozdb.sqltext import literal, quote

# Zhang et al.'s bins, for samples that reach past the second of them.
_QUASAR_CUTS = [1.5, 2.2, 3.5]
_FEW_NUMBERS, _MOST_GROUPS = 12, 200


@dataclass(frozen=True)
class Grouping:
    name: str
    # A number for each row: its value if that is to be binned, else its index in `values`.
    sql: str
    values: list[str] | None = None
    edges: list[float] | None = None
    # Whether to bin each model's own estimate, since the catalog has no z_phot.
    is_estimate: bool = False

    @classmethod
    def of(cls, con: Connection, catalog: Catalog, by: str, edges: list[str] | None, where: str | None) -> "Grouping":
        relation, cuts = con.sql(f"FROM {catalog.view}"), None if edges is None else _rising(edges)
        kinds = dict(zip(map(str.lower, relation.columns), map(str, relation.types), strict=True))
        if by.lower() not in kinds:
            if by == "z_phot":
                return cls(by, "NULL", None, cuts, is_estimate=True)
            raise PhotozError(f"catalog {catalog.name!r} has no column {by!r}. See them with: DESCRIBE {catalog.view}")
        kind = kinds[by.lower()]
        is_numeric = not kind.endswith("]") and any(part in kind for part in ("INT", "FLOAT", "DOUBLE", "DECIMAL"))
        if cuts is not None and not is_numeric:
            raise PhotozError(f"column {by!r} is {kind}, which --edges cannot cut. Leave them out.")
        if cuts is None and kind not in ("FLOAT", "DOUBLE"):
            with explained("--where"):
                distinct = f"SELECT DISTINCT {quote(by)} AS x FROM {catalog.view} WHERE ({where or 'true'}\n)"
                found = rows(
                    con,
                    f"SELECT x::VARCHAR FROM ({distinct}) WHERE x NOTNULL ORDER BY x LIMIT {_MOST_GROUPS + 1}",
                )
            if len(found) <= (_FEW_NUMBERS if is_numeric else _MOST_GROUPS):
                values = [text for (text,) in found]
                return cls(
                    by,
                    f"list_position([{', '.join(map(literal, values))}], {quote(by)}::VARCHAR) - 1",
                    values,
                )
            if not is_numeric:
                raise PhotozError(f"column {by!r} has more than {_MOST_GROUPS} values. Group --by another.")
        return cls(by, quote(by), None, cuts)

    def split(self, numbers: np.ndarray, z_phot: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
        """Each row's group, from the values of `sql`, and the groups' labels. Bins are closed above."""
        numbers = z_phot if self.is_estimate and z_phot is not None else numbers
        if self.values is not None:
            groups, labels = np.nan_to_num(numbers).astype(int), self.values
        else:
            edges = self.edges or self._natural_edges(numbers[np.isfinite(numbers)])
            # In float32, so that a value stored as 2.2 is at the edge in any file.
            exact = np.float32 if max(map(abs, edges)) < 1e5 else np.float64
            groups = np.digitize(numbers.astype(exact), np.array(edges, exact), right=True)
            labels = [
                f"<= {edges[0]:g}",
                *(f"({low:g}, {high:g}]" for low, high in pairwise(edges)),
                f"> {edges[-1]:g}",
            ]
        return np.where(np.isnan(numbers), len(labels), groups), [*labels, "NULL"]

    def _natural_edges(self, numbers: np.ndarray) -> list[float]:
        if not len(numbers):
            return [0.0]
        if self.name.lower() in ("z_spec", "z_phot") and np.mean(numbers > _QUASAR_CUTS[1]) > 0.05:
            return _QUASAR_CUTS
        fifths = np.percentile(numbers, [20, 40, 60, 80])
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
