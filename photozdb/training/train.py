"""`train`: fit a model to a catalog, score it on held-out rows, and store it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from photozdb import methods
from photozdb.catalog import record, samples
from photozdb.catalog.options import pairs
from photozdb.catalog.samples import Reader
from photozdb.console import notice
from photozdb.database import registry, schema
from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.evaluation import scoring
from photozdb.evaluation.grouping import Groups
from photozdb.methods import settings
from photozdb.methods.interface import FEWEST_ROWS
from photozdb.model.model import Info, fit
from photozdb.model.objects import TrainingIndex
from photozdb.model.sample import Sample
from photozdb.model.signature import Signature
from photozdb.photometry.features import FEWEST_DETECTIONS, is_detected
from photozdb.training import inputs, manage
from photozdb.training.inputs import Names


def train(
    con: Connection,
    catalog: str,
    name: str,
    *,
    method: str = methods.DEFAULT,
    bands: Names = None,
    optional: Names = None,
    features: Names = None,
    where: str | None = None,
    weights: str | None = None,
    params: Mapping[str, Any] | Iterable[str] | None = None,
    templates: bool = False,
    contaminants: str | None = None,
    holdout: float = 0.2,
    tune: bool = False,
    seed: int = 0,
    use: bool = False,
) -> pd.DataFrame:
    """Store the next version of model `name`, and give the scores of the held-out rows, empty if there are none.

    All the catalog's bands are used, with WISE's and any patchy ones optional, unless `bands` and `optional` say
    otherwise.
    """
    registry.check_name(name)
    method_settings = settings.parse(methods.get(method).Settings, dict(pairs(params, "--param")))
    if not 0 <= holdout < 1:
        raise PhotozError(f"--holdout is the share of rows kept for scoring: from 0 to below 1, not {holdout}.")
    if templates and method != "mdn":
        raise PhotozError("--templates simulates several kinds of object, which only mdn learns. Leave out --method.")
    settings.check_seed(seed)
    schema.check_writable(con)
    ready(con)
    source = record.get(con, catalog)
    reader = Reader(con, source)
    if not templates:
        reader.need_labels()
    band_names = inputs.bands(reader, bands)
    conditions = [where] if templates else [where, reader.labelled_sql()]
    info = Info(
        name,
        method,
        band_names,
        inputs.optional(reader, band_names, optional, *conditions),
        source.filters,
        seed,
        aliases=[alias for band, alias in zip(source.bands, source.aliases, strict=False) if band in band_names],
        features=inputs.features(reader, features),
    )
    signature = replace(Signature.of(asdict(info)), takes_errors=True)
    labelled = samples.sample(con, source, signature, where=where, weights=weights)
    is_held_out = labelled.objects.split_keys(seed) < holdout
    training, held_out = labelled[~is_held_out], labelled[is_held_out]
    others = _contaminants(con, contaminants, signature, labelled) if contaminants else None
    _check_features(training, info)
    if templates:
        fitted = _with_templates(reader, signature, training, where, seed)
    else:
        fitted = _checked(reader, info, labelled, training, where)

    taken = ", ".join(band + " (optional)" * (band in info.optional) for band in info.bands)
    simulated = f" and {len(fitted) - len(training):,} simulated ones" * templates
    notice(f"Training {method} on {len(training):,} rows of {source.name!r}{simulated}, with bands {taken}.")
    model = fit(info, method_settings, fitted, others=others, tune=tune)
    if tune and method == "mdn":
        notice("mdn always tunes itself, so --tune changes nothing.")
    elif tune:
        notice("Tuning chose " + "; without optional bands, ".join(map(settings.in_words, model.info.parameters)))

    # A second row of a training object may have fallen in the next cell, and so on the other side.
    held_out = held_out[~model.has_seen(held_out.objects)]
    scored = scoring.score_sample(model, name, held_out)
    table = scoring.table(scored, Groups.of_kinds(held_out.inputs.kinds)).iloc[: None if len(held_out) else 0]
    origin = {"catalog": source.name, "rows": len(training), "where": where, "holdout": holdout, "tuned": tune}
    origin |= {"weights": weights} if weights is not None else {}
    origin |= {"templates": True} if templates else {}
    origin |= {"contaminants": contaminants, "contaminant rows": len(others)} if others else {}
    content = model.to_bytes(source=origin, scores=_total(table))
    del model, scored  # a forest may be half a gigabyte, and DuckDB makes copies of its own as it stores one
    reference = manage.store(con, name, content, use=use)
    if table.empty:
        notice("No rows were held out, so there are no scores. Get them with: photozdb evaluate OTHER_CATALOG")
    return table.assign(model=reference)


def _checked(reader: Reader, info: Info, labelled: Sample, training: Sample, where: str | None) -> Sample:
    """The training rows, if they are enough to learn from."""
    if np.isnan(labelled.z_spec).all():
        raise reader.no_rows(where, labelled=True)
    inputs.check_magnitudes(reader, info.bands, labelled.magnitudes)
    if (count := np.isfinite(training.z_spec).sum()) < FEWEST_ROWS:
        raise PhotozError(
            f"only {count} labelled rows of {reader.name!r} are left to train on, and at least {FEWEST_ROWS} "
            "must be. Load more, loosen --where, lower --holdout or add --templates."
        )
    for band, count in zip(info.bands, is_detected(training.magnitudes).sum(axis=1), strict=True):
        if band in info.optional and count < FEWEST_DETECTIONS:
            notice(f"Only {count} training rows have {band}, too few to learn from: the model will not use it.")
        elif count < FEWEST_ROWS:
            raise PhotozError(
                f"only {count} training rows of {reader.name!r} have band {band}. Leave it out with --bands."
            )
    return training


def _check_features(training: Sample, info: Info) -> None:
    values = () if training.inputs.features is None else training.inputs.features
    for feature, count in zip(info.features, map(np.count_nonzero, np.isfinite(values)), strict=True):
        if count < FEWEST_ROWS:
            raise PhotozError(f"only {count} labelled training rows have {feature!r}. Leave it out of --features.")


def _with_templates(reader: Reader, signature: Signature, training: Sample, where: str | None, seed: int) -> Sample:
    from photozdb.training.templates import CATALOG_ROWS, training_sample

    catalog_rows = samples.sample(reader.con, reader.catalog, signature, where=where, labelled=False, most=CATALOG_ROWS)
    if not len(catalog_rows):
        raise reader.no_rows(where, labelled=False)
    inputs.check_magnitudes(reader, signature.bands, catalog_rows.magnitudes)
    return training_sample(list(map(reader.catalog.band, signature.bands)), catalog_rows, training or None, seed)


def _contaminants(con: Connection, name: str, signature: Signature, labelled: Sample) -> Sample:
    reader = Reader(con, record.get(con, name))
    if lacking := signature.lacking(reader.catalog.bands):
        raise PhotozError(
            f"contaminants need the model's filters and bands, and {name!r} lacks {', '.join(lacking)}: it has "
            f"{', '.join(reader.catalog.bands) or 'none'}. Choose another catalog, or other --bands or --optional."
        )
    is_target = np.isfinite(labelled.z_spec)
    if not is_target.any():
        raise PhotozError("--contaminants are told apart from rows with a redshift, and there are none. Leave it out.")
    others = samples.sample(con, reader.catalog, signature, labelled=False)
    inputs.check_magnitudes(reader, signature.bands, others.magnitudes)
    if (is_labelled := TrainingIndex(labelled.objects[is_target].remember()).has_seen(others.objects)).any():
        notice(f"Left out {is_labelled.sum():,} rows of {name!r} that are among the objects to train on.")
    return others[~is_labelled]


def _total(table: pd.DataFrame) -> dict[str, Any]:
    """The scores that a model keeps."""
    totals = table.head(1).select_dtypes("number").dropna(axis=1).to_dict("records")
    return {name: value for total in totals for name, value in total.items() if not name.endswith(scoring.ERROR)}
