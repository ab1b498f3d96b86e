"""The experiment of Zhang et al. (2019): one, two and four redshift bins, with and without WISE."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from photozdb import methods
from photozdb.console import notice
from photozdb.evaluation import scoring
from photozdb.evaluation.grouping import Groups
from photozdb.evaluation.scoring import Scored
from photozdb.methods import knn, rf, routing, trees
from photozdb.methods.settings import parse
from photozdb.model.sample import Sample
from photozdb.papers.cuts import BANDS, FEWEST_ROWS, OPTICAL
from photozdb.papers.published import Paper
from photozdb.papers.trial import TEST_SHARE, Outcome, Trial, as_params
from photozdb.photometry.features import is_detected

CUTOFF, SUMMARY = 0.3, 6
_SAMPLES = {"SDSS": OPTICAL, "SDSS-WISE": BANDS}
_REGRESSORS = {"rf-knn": knn, "rf-rf": rf}
# The paper's table for each method and number of bins.
_TABLES = {("knn", 1): 1, ("rf", 1): 1, ("rf-knn", 2): 2, ("rf-rf", 2): 3, ("rf-knn", 4): 4, ("rf-rf", 4): 5}
_SCORES = ["n", "delta_0_1", "delta_0_2", "delta_0_3", "mae", "rms"]


@dataclass(frozen=True)
class _Result:
    method: str
    scored: Scored
    parameters: str | None = None
    cuts: tuple[float, ...] = ()
    cutoff: float = 0.0


def run(paper: Paper, sample: Sample, *, tune: bool, seed: int) -> Outcome:
    parts, figures, notes = [], {}, []
    for name, bands in _SAMPLES.items():
        detected = sample[np.asarray(is_detected(sample.magnitudes[: len(bands)]).all(axis=0))]
        if len(detected) < FEWEST_ROWS:
            notes.append(f"The {name} sample is left out: {len(detected)} rows have WISE, and it needs {FEWEST_ROWS}.")
            continue
        trial = Trial(detected, bands, _test_rows(detected, seed), seed)
        notice(f"{name}: {len(trial.training):,} rows to learn from, {len(trial.test):,} to test.")
        results = list(_results(trial, paper.settings[name], tune))
        parts += [rows for result in results for rows in _table_rows(name, result)]
        figures[f"{paper.name}_{name.lower().replace('-', '_')}"] = [item.scored for item in results], trial.test_r
    return Outcome(pd.concat(parts).sort_values("table", kind="stable", ignore_index=True), figures, notes)


def _test_rows(sample: Sample, seed: int) -> np.ndarray:
    """A third of each of the four redshift bins."""
    keys, bins = sample.objects.split_keys(seed), routing.bins_of(sample.z_spec, routing.Settings.cuts)
    is_test = np.zeros(len(sample), bool)
    for members in (bins == which for which in np.unique(bins)):
        is_test[members] = keys[members] < np.sort(keys[members])[round(TEST_SHARE * members.sum())]
    return is_test


def _results(trial: Trial, params: dict[str, Any], tune: bool) -> Iterator[_Result]:
    one, two, four = (
        {name: parse(methods.get(name).Settings, given) for name, given in params[bins].items()} for bins in "124"
    )
    plain = {result.method: result for result in _unrouted(trial, one, tune)}
    yield from plain.values()
    yield from _routed(trial, two, tune)
    routed = {result.method: result for result in _routed(trial, four, tune)}
    yield from routed.values()

    best = routed["rf-rf"]
    is_near = routing.is_near_cut(best.scored.z_phot, best.cuts, CUTOFF)
    z_phot = np.where(is_near, plain["rf"].scored.z_phot, best.scored.z_phot)
    yield replace(best, scored=trial.scored(f"{best.scored.label}, cutoff {CUTOFF}", z_phot), cutoff=CUTOFF)
    yield _Result("mdn", trial.mdn())


def _unrouted(trial: Trial, chosen: dict[str, Any], tune: bool) -> Iterator[_Result]:
    for name, settings in chosen.items():
        method = methods.get(name)
        settings = method.tune(trial.rows, settings, trial.seed) if tune else settings
        z_phot = trial.estimate(method, method.fit(trial.rows, settings, trial.seed))
        yield _Result(name, trial.scored(name, z_phot), as_params(settings))


def _routed(trial: Trial, chosen: dict[str, Any], tune: bool) -> Iterator[_Result]:
    """The methods that have the same cuts. Their routers are tuned once, and are parts of one forest."""
    cuts = chosen["rf-rf"].cuts
    binned = trial.rows.with_targets(routing.bins_of(trial.training.z_spec, cuts))
    sizes = {name: (settings.router_trees, settings.router_depth) for name, settings in chosen.items()}
    if tune:
        sizes = dict.fromkeys(sizes, trees.tune(binned, trial.seed, sizes["rf-rf"]))
    routers = trees.fit_nested(binned, list(sizes.values()), trial.seed)
    for name, (count, depth) in sizes.items():
        regressor, settings = _REGRESSORS[name], replace(chosen[name], router_trees=count, router_depth=depth)
        settings = routing.tune_bins(regressor, trial.rows, settings, trial.seed) if tune else settings
        arrays = {
            "router": routers[count, depth],
            "bins": routing.fit_bins(regressor, trial.rows, settings, trial.seed),
        }
        scored = trial.scored(f"{name}, {len(cuts) + 1} bins", trial.estimate(methods.get(name), arrays))
        yield _Result(name, scored, as_params(settings, "cutoff"), cuts)


def _table_rows(sample: str, result: _Result) -> Iterator[pd.DataFrame]:
    """A result's rows in its own table, if the paper has one for it, and its total in the summary."""
    by_bin = Groups.of_bins("z_spec", result.scored.z_spec, result.cuts) if result.cuts else None
    scores, bins = scoring.table(result.scored, by_bin), len(result.cuts) + 1
    scores = scores if by_bin else scores.assign(z_spec=scoring.TOTAL)
    keys = {"table": SUMMARY, "sample": sample, "method": result.method, "bins": bins, "cutoff": result.cutoff}
    rows = scores.assign(**keys, parameters=result.parameters)[[*keys, "z_spec", *_SCORES, "parameters"]]
    if not result.cutoff and (result.method, bins) in _TABLES:
        yield rows.assign(table=_TABLES[result.method, bins])
    yield rows.head(1)
