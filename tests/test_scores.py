"""The formulas of the scores, their sampling errors, and weights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from photozdb.evaluation import report, scoring
from photozdb.evaluation.grouping import Groups
from photozdb.evaluation.scoring import Scored
from photozdb.evaluation.weighting import match


def made_up(rows, seed=0):
    """Answers of every sort: good, far off, missing, and for stars."""
    rng = np.random.default_rng(seed)
    kinds = rng.integers(0, 3, rows).astype(np.int8)
    z_spec = np.where(kinds == 0, np.nan, rng.uniform(0.1, 3, rows))
    missing = np.where(rng.random(rows) < 0.03, np.nan, 0)
    z_phot = np.abs(z_spec + (1 + z_spec) * 0.07 * rng.standard_t(5, rows)) + missing
    return Scored(
        "m",
        z_spec,
        z_phot,
        pit=rng.beta(0.9, 1, rows) + missing,
        cde=rng.normal(-3, 2, rows) + missing,
        z_mean=z_phot + 0.01,
        kind_spec=kinds,
        kind_phot=np.where(rng.random(rows) < 0.8, kinds, 1),
    )


def values(table):
    return table.filter(regex="^(?!n$|n_|model|.*_err$)")


@pytest.mark.parametrize("rows", [2, 101, 1000])
def test_the_scores_are_those_of_photoz_metrics(con, rows):
    scored = made_up(rows, seed=1)
    z_phot = np.select([np.arange(rows) % 50 == step for step in (7, 8, 9)], [-99, np.inf, -0.01], scored.z_phot)
    con.register("pairs", pd.DataFrame({"z_spec": scored.z_spec, "z_phot": z_phot}))
    expected = con.sql("FROM photoz_metrics('pairs', z_spec, z_phot)").df()
    table = scoring.table(Scored.of_column("m", scored.z_spec, z_phot))
    assert expected["n"][0] > 0
    pd.testing.assert_frame_equal(table.iloc[:, 1 : 1 + expected.shape[1]], expected, rtol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_whole_weights_give_the_scores_of_repeated_rows(seed):
    scored, weights = made_up(40, seed), np.random.default_rng(seed).integers(1, 4, 40)
    weighted = scoring.table(replace(scored, weights=weights.astype(float)))
    repeated = scoring.table(scored[np.repeat(np.arange(40), weights)])
    pd.testing.assert_frame_equal(values(weighted), values(repeated), rtol=1e-12)
    assert not values(weighted).equals(values(scoring.table(scored)))


@pytest.mark.parametrize("spread", [0, 0.8])
def test_each_error_is_the_scatter_between_samples(spread):
    weights = np.random.default_rng(0).lognormal(0, spread, 1500) if spread else None
    scores = [scoring.scores(replace(made_up(1500, seed), weights=weights)) for seed in range(200)]
    with_errors = [name for name, score in scores[0].items() if isinstance(score, tuple)]
    assert {"delta_0_1", "nmad", "bias", "rms", "coverage_68", "cde_loss", "mean_z_bias"} < set(with_errors)
    for name in with_errors:
        measured, errors = np.array([each[name] for each in scores]).T
        assert errors.mean() == pytest.approx(measured.std(), rel=0.2), name


def test_the_rows_of_each_kind_are_the_confusion_matrix():
    true, named = np.array([0, 0, 0, 0, 1, 1, 2, -1]), np.array([0, 0, 0, 2, 1, -1, 1, 1])
    z_spec = np.where(true == 0, np.nan, 1)
    table = scoring.table(Scored("m", z_spec, np.ones(8), kind_spec=true, kind_phot=named), Groups.of_kinds(true))
    assert table["kind_spec"].tolist() == ["all", "star", "galaxy", "quasar", "NULL"]
    assert table["n"].tolist() == [4, 0, 2, 1, 1] and table["n_kind"].tolist() == [7, 4, 2, 1, 0]
    assert table.filter(regex="^as_")[1:4].to_numpy().tolist() == [
        [75, 0, 25],
        [0, 50, 0],
        [0, 100, 0],
    ]
    assert table["kinds_right"][0] == pytest.approx(100 * 4 / 7)


def test_the_printed_sections_hold_every_score():
    scored = made_up(300)
    table = scoring.table(scored, Groups.of_kinds(scored.kind_spec))
    sections = [section for _, section in report.sections(table)]
    assert {name for section in sections for name in section} == {name for name in table if "_err" not in name}
    assert sections[0]["kind_spec"].tolist() == ["all", "galaxy", "quasar"]
    assert sections[0]["nmad"][0] == f"{table['nmad'][0]:.4f} ± {table['nmad_err'][0]:.4f}"


def photometry(rows, seed, faintest=22.0, redder=0.0):
    rng = np.random.default_rng(seed)
    colours = rng.normal([[redder], [0], [0]], 0.3, (3, rows))
    return np.cumsum([rng.uniform(18, faintest, rows), *colours], axis=0)


@pytest.mark.parametrize(("rows", "target_rows"), [(1000, 1000), (200, 2000), (2000, 200)])
def test_rows_are_unmatched_only_where_the_other_catalog_goes_beyond(rows, target_rows):
    assert match(photometry(rows, 0), None, photometry(target_rows, 1))[1] < 0.01
    deeper = photometry(target_rows, 1, faintest=24)
    one_cell = 20 / min(rows, target_rows)
    assert match(photometry(rows, 0), None, deeper)[1] == pytest.approx(np.mean(deeper[0] > 22), abs=one_cell)


def test_matching_gives_the_rows_the_other_catalogs_magnitudes_and_colours():
    magnitudes, target = photometry(2500, 0), photometry(2500, 1, faintest=20, redder=0.25)
    weights, unmatched = match(magnitudes, None, target)
    assert unmatched < 0.02
    assert np.average(magnitudes[0], weights=weights) == pytest.approx(19, abs=0.05)
    assert np.average(magnitudes[1] - magnitudes[0], weights=weights) == pytest.approx(0.25, abs=0.04)
