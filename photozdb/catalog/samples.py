"""A catalog's rows as arrays, and the checks that keep a model from what it does not fit."""

from collections.abc import Iterable, Sequence

import numpy as np

from photozdb import columns
from photozdb.catalog.reading import Reading
from photozdb.catalog.record import Catalog
from photozdb.console import notice
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, explained
from photozdb.model.estimates import Estimates
from photozdb.model.model import Info, Model, Sample
from photozdb.model.objects import Objects
from photozdb.photometry.features import FEWEST_BANDS, Flag
from photozdb.sqltext import quote


def band_columns(available: Iterable[str], wanted: Sequence[str]) -> list[str | None]:
    """For each band wanted, its name among those available, or None."""
    by_name = {band.lower(): band for band in available}
    return [by_name.get(band.lower()) for band in wanted]


def band_sql(catalog: Catalog, bands: Sequence[str]) -> list[str]:
    return [quote(band) if band else "NULL" for band in band_columns(catalog.bands, bands)]


def templates(reading: Reading, info: Info) -> list[str]:
    """A model's bands in a table that has this reading: just the required ones, if it has none of the others."""
    wanted = info.bands if any(band_columns(reading.bands, info.optional)) else [info.bands[n] for n in info.required]
    return [reading.bands[band] if band else "NULL" for band in band_columns(reading.bands, wanted)]


def fetch(
    con: Connection, catalog: Catalog, expressions: Sequence[str], where: str | None, rest: str = ""
) -> np.ndarray:
    """(expressions, rows) of float64 from the view, with NaN for NULL."""
    selected = ", ".join(f"CAST({sql} AS DOUBLE) AS _{place}" for place, sql in enumerate(expressions))
    with explained("--where"):
        query = f"SELECT {selected} FROM {catalog.view} WHERE ({where or 'true'}\n) {rest}"
        return columns.stack(con.sql(query).to_arrow_table().columns)


def need_labels(catalog: Catalog) -> None:
    if "z_spec" not in catalog.reading.roles:
        raise PhotozError(
            f"no redshift column in {catalog.name!r}. Name it with: photozdb load ... --column z_spec=NAME"
        )


def role_sql(catalog: Catalog) -> list[str]:
    return [quote(role) if role in catalog.reading.roles else "NULL" for role in ("z_spec", "ra", "dec")]


def sample_of(roles: np.ndarray, magnitudes: np.ndarray, info: Info) -> Sample:
    """From the values of `role_sql` and `band_sql`."""
    return Sample(magnitudes, roles[0], Objects.of(roles[1], roles[2], magnitudes[info.required]))


def sample(con: Connection, catalog: Catalog, info: Info, where: str | None = None, *, labelled: bool = True) -> Sample:
    if labelled:
        need_labels(catalog)
    table = fetch(
        con,
        catalog,
        role_sql(catalog) + band_sql(catalog, info.bands),
        where,
        "AND z_spec NOTNULL" * labelled,
    )
    if not table.shape[1]:
        raise no_rows(catalog, where, labelled=labelled)
    return sample_of(table[:3], table[3:], info)


def no_rows(catalog: Catalog, where: str | None, *, labelled: bool) -> PhotozError:
    fix = "Loosen --where." if where else "Load a file that has some, or name its redshifts with --column z_spec=NAME."
    return PhotozError(f"catalog {catalog.name!r} has no rows{' with a redshift above 0' * labelled} to use. {fix}")


def check_bands(info: Info, name: str, label: str, filters: str | None, bands: Sequence[str]) -> None:
    """Refuse a model whose filters are known to differ from a catalog's, or that it lacks the bands for."""
    if info.filters and filters and info.filters != filters:
        raise PhotozError(
            f"model {name!r} was trained on {info.filters} filters, and {label} has {filters}. "
            f"Train a model on {filters} data with: photozdb train CATALOG --name M --use"
        )
    found = band_columns(bands, info.bands)
    lacking = [info.bands[index] for index in info.required if found[index] is None]
    if lacking and (info.method != "mdn" or sum(map(bool, found)) < FEWEST_BANDS):
        raise PhotozError(
            f"model {name!r} needs the bands {', '.join(lacking)}, which {label} lacks. "
            "Name them with --column when loading, or train a model on the bands that it has."
        )
    if lacking:
        notice(f"There is no {', '.join(lacking)} in {label}, so its estimates will be poorer.")


def check_unnamed(model: Model, name: str, label: str, filters: str | None, magnitudes: np.ndarray) -> None:
    """Refuse a model that the user did not name, if a sample of rows looks like something else."""
    ways_on = f"Train a model that fits (photozdb train), or use this one anyway with --model {name}"
    if model.info.filters and not filters:
        raise PhotozError(
            f"model {name!r} was trained on {model.info.filters} filters, and those of {label} are not known "
            f"(--filters names them). {ways_on}"
        )
    estimates = Estimates(model, magnitudes, name)
    flags, required = estimates.full()["flag"], estimates.clean[model.required]
    is_odd = model.novelty.is_outlying(model.encode_required(required)[: len(required)])
    is_odd = (is_odd | (flags & int(Flag.CONTAMINANT) > 0))[flags & int(Flag.NO_ESTIMATE) == 0]
    if 2 * is_odd.sum() > len(is_odd):
        raise PhotozError(
            f"{is_odd.mean():.0%} of a sample of {label} is unlike what model {name!r} was trained on "
            f"(see flag 32 or 64). {ways_on}"
        )
