"""What `annotate` was asked to do, and the checks to pass before it starts."""

from dataclasses import dataclass

from photozdb import columns
from photozdb.annotation.annotator import Annotator, Plan
from photozdb.catalog import samples
from photozdb.catalog.probe import render
from photozdb.catalog.reading import Reading
from photozdb.database.registry import Entry
from photozdb.database.schema import Connection, value
from photozdb.errors import PhotozError
from photozdb.formats.metadata import distinct_names
from photozdb.model.model import Model

_GUARD_ROWS = 4_000


@dataclass(frozen=True)
class Job:
    entry: Entry
    model: Model
    # Whether the user named the model, and so vouches for it.
    is_named: bool
    prefix: str
    keep: list[str] | None

    def __post_init__(self) -> None:
        if not self.prefix.strip() or not self.prefix.isprintable() or len(self.prefix) > 50:
            raise PhotozError(f"{self.prefix!r} cannot name a column. Give --as a short name, such as z_phot.")

    def annotator(self, con: Connection, query: str, reading: Reading, label: str) -> Annotator:
        """The annotator for the rows of `query`, if the model fits them."""
        info, name = self.model.info, self.entry.name
        samples.check_bands(info, name, label, reading.filters, list(reading.bands))
        if not self.is_named:
            names = distinct_names(reading.names)
            bands = [f"CAST({render(template, names)} AS DOUBLE)" for template in samples.templates(reading, info)]
            percent = min(100, 100 * _GUARD_ROWS / max(1, value(con, f"SELECT count(*) FROM ({query})")))
            sampled = f"SELECT {', '.join(bands)} FROM ({query}) USING SAMPLE {percent:.9f} PERCENT (bernoulli, 0)"
            magnitudes = columns.stack(con.sql(sampled).to_arrow_table().columns)
            samples.check_unnamed(self.model, name, label, reading.filters, magnitudes)
        return Annotator(Plan.of(reading, self.model, self.entry, self.prefix, self.keep), self.model)
