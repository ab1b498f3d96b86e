"""The experiment of Han et al. (2016): kNN against KNN+SVM for each μ, over several random splits into thirds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from photozdb.console import notice
from photozdb.evaluation import scoring
from photozdb.evaluation.scoring import Scored
from photozdb.methods import knn, knn_svm
from photozdb.model.sample import Sample
from photozdb.papers.cuts import OPTICAL
from photozdb.papers.published import Paper
from photozdb.papers.trial import TEST_SHARE, Outcome, Trial, as_params

ROUNDS = 10
MUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
VARIANTS = {"mean": "as written", "median": "mended"}
_SCORES = ["delta_0_1", "delta_0_2", "delta_0_3", "rms", "svm1_accuracy", "svm2_accuracy"]


def run(paper: Paper, sample: Sample, *, rounds: int, tune: bool, seed: int) -> Outcome:
    """Each score is its mean over the rounds, with its standard deviation. The figures are of the first round."""
    records, figures, notes = [], {}, []
    for number, round_seed in enumerate(map(int, np.random.SeedSequence(seed).generate_state(rounds))):
        # knn-svm itself halves the other two thirds, into the paper's training and validation sets.
        trial = Trial(sample, OPTICAL, sample.objects.split_keys(round_seed) < TEST_SHARE, round_seed)
        notice(
            f"Round {number + 1} of {rounds}: {len(trial.training):,} rows to learn from, {len(trial.test):,} to test."
        )
        variants = [knn_svm.Settings(correction=correction) for correction in VARIANTS]
        if tune:
            # Each round tunes for itself, since its test rows are other rounds' training rows.
            variants = [knn_svm.tune(trial.rows, settings, trial.seed) for settings in variants]
            notes += [f"In round {number + 1}, tuning chose {as_params(settings, 'mu')}." for settings in variants]
        results = list(_round(trial, variants))
        records += [row | scoring.table(scored).iloc[0].to_dict() for row, scored in results]
        if number == 0:
            drawn = [scored for row, scored in results if row.get("mu") in (None, knn_svm.Settings.mu)]
            figures[paper.name] = drawn, trial.test_r

    grouped = pd.DataFrame(records).groupby(paper.keys, dropna=False, sort=False)
    summaries = {"rounds": ("n", "size"), "n": ("n", "mean")}
    for score in _SCORES:
        summaries |= {score: (score, "mean"), f"{score}_sd": (score, "std")}
    table = grouped.agg(**summaries).round({"n": 0}).astype({"n": int})
    return Outcome(table.reset_index(), figures, notes)


def _round(trial: Trial, variants: list[knn_svm.Settings]) -> Iterator[tuple[dict[str, Any], Scored]]:
    first = trial.estimate(knn, knn.fit(trial.rows, knn.Settings(variants[0].k)))
    yield {"method": "knn"}, trial.scored("knn", first)
    for settings in (replace(variant, mu=mu) for variant in variants for mu in MUS):
        predictor = knn_svm.load(knn_svm.fit(trial.rows, settings, trial.seed), len(trial.bands))
        row = {"method": "knn-svm", "correction": settings.correction, "mu": settings.mu}
        scored = trial.scored(f"knn-svm, {VARIANTS[settings.correction]}", predictor(trial.test_features))
        yield row | _accuracies(predictor, trial, first, settings), scored
    yield {"method": "mdn"}, trial.mdn()


def _accuracies(
    predictor: knn_svm.Predictor, trial: Trial, first: np.ndarray, settings: knn_svm.Settings
) -> dict[str, float]:
    """How often each SVM tells a failure from a good estimate, among the test rows in its group."""
    verdicts = predictor.classify(np.column_stack([trial.test_features, first]))
    is_right = (verdicts == knn_svm.GOOD) == (knn_svm.failures(first, trial.test.z_spec, settings) == knn_svm.GOOD)
    return {
        f"svm{number}_accuracy": 100 * is_right[members].mean() if members.any() else np.nan
        for number, members in enumerate(knn_svm.in_groups(first), 1)
    }
