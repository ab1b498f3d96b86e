"""Estimates set against spectroscopic redshifts: the δ table, and the scores of a p(z)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from photozdb import columns
from photozdb.database.schema import Connection
from photozdb.model.estimates import Estimates, grid
from photozdb.model.model import Model, Sample
from photozdb.model.watch import Watch
from photozdb.threads import in_threads

TOTAL = "all"


@dataclass(frozen=True)
class Scored:
    """One estimator's answer for each row. `pit` and `cde` are there for a model with p(z)."""

    label: str
    z_spec: np.ndarray
    z_phot: np.ndarray
    pit: np.ndarray | None = None
    cde: np.ndarray | None = None
    # What gave the answers, unless they came from a column.
    model: Model | None = None
    magnitudes: np.ndarray | None = None


def score(model: Model, label: str, sample: Sample) -> Scored:
    watch = Watch()

    def on_chunk(rows: slice) -> list[np.ndarray]:
        estimates, z_spec = Estimates(model, sample.magnitudes[:, rows], label), sample.z_spec[rows]
        watch(estimates)
        if model.density is None:
            return [estimates.z_phot()]
        return [
            estimates.z_phot(),
            estimates.cdf(z_spec[None])[0],
            _cde(grid(model, label), estimates.pdf(), z_spec),
        ]

    parts = map(np.concatenate, zip(*in_threads(on_chunk, Estimates.chunks(len(sample))), strict=True))
    z_phot, pit, cde = (*parts, None, None)[:3]
    assert z_phot is not None
    return Scored(label, sample.z_spec, z_phot, pit, cde, model, sample.magnitudes)


def _cde(points: np.ndarray, pdf: np.ndarray, z_spec: np.ndarray) -> np.ndarray:
    """∫p² − 2p(z_spec) for each row, from the p(z) that `photoz_pdf` gives."""
    place = np.minimum(z_spec / points[1], len(points) - 1)
    left, rows = np.minimum(place.astype(int), len(points) - 2), np.arange(len(pdf))
    at_truth = pdf[rows, left] + (place - left) * (pdf[rows, left + 1] - pdf[rows, left])
    squares = np.einsum("ij,ij->i", pdf, pdf) - (pdf[:, 0] ** 2 + pdf[:, -1] ** 2) / 2
    return squares * points[1] - 2 * at_truth * (z_spec <= points[-1])


def _density_scores(pit: np.ndarray, cde: np.ndarray) -> dict[str, float]:
    """A row with no estimate is not covered, and is left out of the other two."""
    ordered = np.sort(pit[~np.isnan(pit)])
    steps = np.arange(len(ordered) + 1) / max(len(ordered), 1)
    return {
        "coverage_68": 100 * float(np.mean(np.abs(pit - 0.5) <= 0.34)),
        "coverage_95": 100 * float(np.mean(np.abs(pit - 0.5) <= 0.475)),
        "pit_ks": float(np.maximum(ordered - steps[:-1], steps[1:] - ordered).max()) if len(ordered) else np.nan,
        "cde_loss": float(np.nanmean(cde)) if len(ordered) else np.nan,
    }


def table(
    con: Connection,
    scored: Scored,
    by: str | None = None,
    groups: np.ndarray | None = None,
    labels: Sequence[str] = (),
) -> pd.DataFrame:
    """The total, then a row for each group that has any. `groups` holds each row's index in `labels`."""
    parts = [_rows(con, scored, np.zeros(len(scored.z_spec), np.int32), [TOTAL])]
    if groups is not None:
        parts.append(_rows(con, scored, groups.astype(np.int32), labels))
    frame = pd.concat(parts, ignore_index=True)
    group = frame.pop("_group")
    frame.insert(0, "model", scored.label)
    if by:
        frame.insert(1, f"by_{by}" if by in frame else by, group)
    return frame


def _rows(con: Connection, scored: Scored, groups: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    pairs = pa.table([columns.column(part) for part in (groups, scored.z_spec, scored.z_phot)], names=["g", "s", "p"])
    con.register("_photoz_scored", pairs)
    try:
        frame = con.sql("FROM _photoz_metrics_by('_photoz_scored', g, s, p) ORDER BY 1").df()
    finally:
        con.unregister("_photoz_scored")
    if scored.pit is not None and scored.cde is not None:
        extra = [_density_scores(scored.pit[groups == group], scored.cde[groups == group]) for group in frame["_group"]]
        frame = frame.join(pd.DataFrame(extra))
    return frame.assign(_group=[labels[group] for group in frame["_group"]])
