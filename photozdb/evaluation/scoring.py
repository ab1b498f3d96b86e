"""Estimates set against spectroscopic labels: the δ table, the scores of a p(z), and those of the kinds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from photozdb.evaluation.grouping import NULL, Groups
from photozdb.evaluation.statistics import Distribution, Measured, percentage
from photozdb.model.estimates import Estimates
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.model import Model
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry.kinds import KINDS, UNKNOWN
from photozdb.threads import in_threads

TOTAL = "all"
ERROR = "_err"
TOLERANCES = {"delta_0_1": 0.1, "delta_0_2": 0.2, "delta_0_3": 0.3}
_OUTLIER, _MAD_TO_SIGMA = 0.15, 1.4826


@dataclass(frozen=True)
class Scored:
    """One estimator's answer for each row, beside the row's labels. A star's z_spec is NaN."""

    label: str
    z_spec: np.ndarray
    z_phot: np.ndarray
    weights: np.ndarray | None = None
    # For a model with p(z): its probability below z_spec, ∫p² − 2p(z_spec), and its mean.
    pit: np.ndarray | None = None
    cde: np.ndarray | None = None
    z_mean: np.ndarray | None = None
    # For a model with kinds: the true one, and the likeliest.
    kind_spec: np.ndarray | None = None
    kind_phot: np.ndarray | None = None
    # What gave the answers, for figures that need the whole p(z).
    model: Model | None = None
    inputs: Inputs | None = None

    @classmethod
    def of_column(cls, label: str, z_spec: np.ndarray, values: np.ndarray) -> "Scored":
        # Other tools write -1 or -99 for no estimate, but a regressor may dip just below 0.
        return cls(label, z_spec, np.where(np.isfinite(values) & (values > -1), values, np.nan))

    def __getitem__(self, rows: slice | np.ndarray) -> "Scored":
        parts: dict[str, Any] = {name: x[rows] for name, x in vars(self).items() if isinstance(x, np.ndarray | Inputs)}
        return replace(self, **parts)

    @staticmethod
    def concatenate(parts: Sequence["Scored"]) -> "Scored":
        """Of one estimator's parts, which have no `inputs`."""
        names = [name for name, values in vars(parts[0]).items() if isinstance(values, np.ndarray)]
        arrays: dict[str, Any] = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        return replace(parts[0], **arrays)


def score(
    model: Model, label: str, inputs: Inputs, z_spec: np.ndarray, kind_spec: np.ndarray | None, counter: FlagCounter
) -> Scored:
    """The model is told `inputs.kinds`, and never `kind_spec`."""
    parts = []
    for rows in Estimates.chunks(len(inputs)):
        estimates = Estimates(model, inputs[rows], label)
        answers: dict[str, Any] = {}
        counter(estimates)
        if model.signature.has_density:
            answers |= {"pit": estimates.cdf(z_spec[None, rows])[0], "cde": estimates.cde(z_spec[rows])}
            answers |= {"z_mean": estimates.mean()}
        if kind_spec is not None and (shares := estimates.kind_probabilities()) is not None:
            likeliest = np.where(np.isnan(shares[0]), UNKNOWN, shares.argmax(axis=0)).astype(np.int8)
            answers |= {"kind_spec": kind_spec[rows], "kind_phot": likeliest}
        parts.append(Scored(label, z_spec[rows], estimates.z_phot(), **answers, model=model))
    return Scored.concatenate(parts)


def score_sample(model: Model, label: str, sample: Sample) -> Scored:
    """Of rows held out from a training set, whose kinds are labels."""
    inputs = replace(sample.inputs, kinds=None)
    scored = score(model, label, inputs, sample.z_spec, sample.inputs.kinds, FlagCounter())
    return replace(scored, weights=sample.weights, inputs=inputs)


def scores(scored: Scored) -> dict[str, Any]:
    """A row with no estimate is a miss in each percentage, and is left out of the other scores."""
    has_redshift = ~np.isnan(scored.z_spec)
    labelled = scored if has_redshift.all() else scored[np.flatnonzero(has_redshift)]
    return _point_scores(labelled) | _density_scores(labelled) | _mean_scores(labelled) | _kind_scores(scored)


def _point_scores(scored: Scored) -> dict[str, Any]:
    """Those of `photoz_metrics`."""
    weights, offsets = scored.weights, scored.z_phot - scored.z_spec
    scaled = offsets / (1 + scored.z_spec)
    distances, bias = np.abs(scaled), Distribution(scaled, weights).median()
    square = Distribution(scaled**2, weights).mean()
    rms = np.sqrt(square.value)
    return {
        "n": len(scaled),
        "n_null": np.count_nonzero(np.isnan(scaled)),
        **{name: percentage(distances < tolerance, weights) for name, tolerance in TOLERANCES.items()},
        "mae": Distribution(np.abs(offsets), weights).mean(),
        "rms": Measured(rms, square.error / (2 * rms) if rms else 0.0),
        "bias": bias,
        "nmad": Distribution(np.abs(scaled - bias.value), weights).median().times(_MAD_TO_SIGMA),
        "outliers": percentage(~(distances <= _OUTLIER), weights),
    }


def _density_scores(scored: Scored) -> dict[str, Any]:
    if scored.pit is None or scored.cde is None:
        return {}
    off_centre = np.abs(scored.pit - 0.5)
    return {
        "coverage_68": percentage(off_centre <= 0.34, scored.weights),
        "coverage_95": percentage(off_centre <= 0.475, scored.weights),
        "pit_ks": Distribution(scored.pit, scored.weights).distance_from_uniform(),
        "cde_loss": Distribution(scored.cde, scored.weights).mean(),
    }


def _mean_scores(scored: Scored) -> dict[str, Any]:
    """How far the mean of the stacked p(z), or else of the estimates, lies from that of the same rows' z_spec."""
    offsets = (scored.z_phot if scored.z_mean is None else scored.z_mean) - scored.z_spec
    true_mean = Distribution(np.where(np.isnan(offsets), np.nan, scored.z_spec), scored.weights).mean().value
    return {
        "mean_z_spec": true_mean,
        "mean_z_bias": Distribution(offsets, scored.weights).mean().times(1 / (1 + true_mean)),
    }


def _kind_scores(scored: Scored) -> dict[str, Any]:
    """For the rows of one true kind, the `as_` scores are their line of the confusion matrix."""
    if scored.kind_spec is None or scored.kind_phot is None:
        return {}
    is_known = scored.kind_spec != UNKNOWN
    true, named = scored.kind_spec[is_known], scored.kind_phot[is_known]
    weights = None if scored.weights is None else scored.weights[is_known]
    shares = {f"as_{kind}": percentage(named == code, weights).value for code, kind in enumerate(KINDS)}
    return {"n_kind": len(true), "kinds_right": percentage(named == true, weights)} | shares


def table(scored: Scored, groups: Groups | None = None) -> pd.DataFrame:
    scored = replace(scored, inputs=None)
    frame = by_group(lambda members: scores(scored[members]), groups)
    frame.insert(0, "model", scored.label)
    return frame


def by_group(scores_of: Callable[[slice | np.ndarray], Mapping[str, Any]], groups: Groups | None) -> pd.DataFrame:
    """The scores of all rows, then those of each group that has any. The errors are the last columns."""
    labels, members = zip((TOTAL, slice(None)), *(groups.members() if groups else ()), strict=True)
    frame = pd.DataFrame(in_threads(lambda rows: _flat(scores_of(rows)), members))
    if groups is None:
        return frame
    frame.insert(0, f"by_{groups.name}" if groups.name in (*frame, "model") else groups.name, labels)
    # Stars, which only the scores of kinds count, make no group for their want of a z_spec.
    return frame[(frame["n"] > 0) | (frame.iloc[:, 0] != NULL)]


def _flat(measured: Mapping[str, Any]) -> dict[str, Any]:
    """Each score's value, and then the errors of those that have one."""
    values = {name: x.value if isinstance(x, Measured) else x for name, x in measured.items()}
    return values | {name + ERROR: x.error for name, x in measured.items() if isinstance(x, Measured)}
