"""`train`: fit a model to a catalog, score it on held-out rows, and store it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from photozdb import methods
from photozdb.catalog import record, samples
from photozdb.catalog.options import listed, pairs
from photozdb.catalog.record import Catalog
from photozdb.catalog.surveys import WISE
from photozdb.console import notice
from photozdb.database import registry, schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.evaluation import scoring
from photozdb.methods import settings
from photozdb.methods.stages import FEWEST_ROWS
from photozdb.model import modelfile
from photozdb.model.model import Info, Sample, fit
from photozdb.photometry.features import FEWEST_BANDS, FEWEST_DETECTIONS, MOST_BANDS, is_detected
from photozdb.training import manage

Bands = str | Iterable[str] | None


def train(
    con: Connection,
    catalog: str,
    name: str,
    *,
    method: str = methods.DEFAULT,
    bands: Bands = None,
    optional: Bands = None,
    where: str | None = None,
    params: Mapping[str, Any] | Iterable[str] | None = None,
    contaminants: str | None = None,
    holdout: float = 0.2,
    tune: bool = False,
    seed: int = 0,
    use: bool = False,
) -> pd.DataFrame:
    """Store the next version of model `name`, and give the δ table of the held-out rows, empty if there are none.

    All the catalog's bands are used, with w1 and w2 optional, unless `bands` and `optional` say otherwise.
    """
    registry.check_name(name)
    chosen = settings.parse(methods.get(method).Settings, dict(pairs(params, "--param")))
    if not 0 <= holdout < 1:
        raise PhotozError(f"--holdout is the share of rows kept for scoring: from 0 to below 1, not {holdout}.")
    settings.check_seed(seed)
    schema.check_writable(con)
    ready(con)
    source = record.get(con, catalog)
    samples.need_labels(source)
    info = describe(source, name, method, bands, optional, seed)
    others = _contaminants(con, contaminants, info) if contaminants else None
    labelled = samples.sample(con, source, info, where)
    if others and (is_target := np.isin(others.objects.photometric, labelled.objects.photometric)).any():
        notice(f"Left out {is_target.sum():,} rows of {contaminants!r} that are among the objects to train on.")
        others = others[~is_target]
    is_held_out = labelled.objects.lots(seed) < holdout
    training, held_out = labelled[~is_held_out], labelled[is_held_out]
    _check_rows(training, info, source.name)

    notice(f"Training {method} on {len(training):,} rows of {source.name!r}, with bands {', '.join(info.bands)}.")
    model = fit(info, chosen, training, others=others, tune=tune)
    if tune and method == "mdn":
        notice("mdn always tunes itself, so --tune changes nothing.")
    elif tune:
        notice("Tuning chose " + "; without optional bands, ".join(map(settings.in_words, model.info.parameters)))

    # A second row of a training object may have fallen in the next cell, and so on the other side.
    held_out = held_out[~model.has_seen(held_out.objects)]
    table = scoring.table(con, scoring.score(model, name, held_out))
    scores = table.drop(columns="model").dropna(axis=1).to_dict("records")
    origin = {
        "catalog": source.name,
        "rows": len(training),
        "where": where,
        "holdout": holdout,
        "tuned": tune,
    }
    origin |= {"contaminants": contaminants, "contaminant rows": len(others)} if others else {}
    final = replace(model.info, source=origin, scores=scores[0] if scores else {})
    content = modelfile.pack(asdict(final), model.arrays)
    del model  # a forest may be half a gigabyte, and DuckDB makes copies of its own as it stores one
    reference = manage.store(con, name, content, use=use)
    if table.empty:
        notice("No rows were held out, so there are no scores. Get them with: photozdb evaluate OTHER_CATALOG")
    return table.assign(model=reference)


def describe(catalog: Catalog, name: str, method: str, bands: Bands, optional: Bands, seed: int) -> Info:
    """The Info of a model yet to be fitted, with its bands in the catalog's order, from blue to red."""

    def among(wanted: list[str], available: list[str], owner: str) -> list[str]:
        found = samples.band_columns(available, wanted)
        if None in found:
            raise PhotozError(
                f"{owner} has no band {wanted[found.index(None)]!r}. It has: {', '.join(available) or 'none'}."
            )
        return [band for band in available if band in found]

    used = catalog.bands if bands is None else among(listed(bands), catalog.bands, f"catalog {catalog.name!r}")
    if optional is None:
        spare = [band for band in used if band in WISE] if len(set(used) - WISE.keys()) >= FEWEST_BANDS else []
    else:
        spare = [] if listed(optional) == ["none"] else among(listed(optional), used, "the model")
    if len(used) - len(spare) < FEWEST_BANDS or len(used) > MOST_BANDS:
        raise PhotozError(
            f"a model needs {FEWEST_BANDS} to {MOST_BANDS} required bands, not {len(used) - len(spare)}. "
            "Choose more with --bands, or name the catalog's with: photozdb load ... --column or --band"
        )
    return Info(name, method, used, spare, catalog.filters, seed)


def _check_rows(training: Sample, info: Info, catalog: str) -> None:
    if len(training) < FEWEST_ROWS:
        raise PhotozError(
            f"only {len(training)} labelled rows of {catalog!r} are left to train on, and at least {FEWEST_ROWS} "
            "must be. Load more, loosen --where or lower --holdout."
        )
    for band, count in zip(info.bands, is_detected(training.magnitudes).sum(axis=1), strict=True):
        if band in info.optional and count < FEWEST_DETECTIONS:
            notice(f"Only {count} training rows have {band}, too few to learn from: the model will not use it.")
        elif count < FEWEST_ROWS:
            raise PhotozError(f"only {count} training rows of {catalog!r} have band {band}. Leave it out with --bands.")


def _contaminants(con: Connection, name: str, info: Info) -> Sample:
    catalog = record.get(con, name)
    required = [info.bands[index] for index in info.required]
    found = samples.band_columns(catalog.bands, required)
    if None in found or (catalog.filters and info.filters and catalog.filters != info.filters):
        raise PhotozError(
            f"contaminants need the model's filters ({info.filters}) and bands ({', '.join(required)}), and {name!r} "
            f"has {catalog.filters} ({', '.join(catalog.bands)}). Choose another catalog, or other --bands."
        )
    return samples.sample(con, catalog, info, labelled=False)
