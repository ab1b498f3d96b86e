"""`train --templates`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import photozdb
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry import noise, population
from photozdb.photometry.bands import KNOWN, Band
from photozdb.photometry.kinds import GALAXY, QUASAR, STAR
from photozdb.photometry.noise import Fluxes
from photozdb.training.templates import training_sample

GRIZ = [KNOWN[f"decam_{band}"] for band in "griz"]
QUICK = {"steps": 500, "nets": 1, "jitter": 0.02}


def survey(bands=GRIZ, *, rows=3000, depths=24.0, offsets=0.0, kinds=None, threshold=1):
    """Labelled rows with errors, and without kinds. `depths` are 5σ."""
    true, z, _ = population.draw(bands, rows, kinds=kinds or {GALAXY: 1}, seed=7)
    sigma = noise.to_flux(np.resize(depths, (len(bands), 1))) / 5
    true += np.resize(offsets, (len(bands), 1))
    magnitudes, errors = noise.observe(
        true, sigma, noise.softening(bands), np.random.default_rng(0), threshold=threshold
    )
    return Sample(Inputs(magnitudes, np.arange(len(bands)), errors), z, Objects.simulated(rows, 99))


def shares(sample):
    return np.bincount(sample.inputs.kinds, sample.weights) / sample.weights.sum()


def colours(sample):
    return np.nanmedian(-np.diff(sample.magnitudes, axis=0), axis=1)


def test_simulated_rows_have_the_catalogs_magnitudes_gaps_errors_and_kinds(capsys):
    real = survey(depths=[23, 24, 25, 23.5], threshold=2)
    real = real[real.magnitudes[2] < 23]
    real.magnitudes[3, ::4] = real.inputs.errors[3, ::4] = np.nan
    sample = training_sample(GRIZ, real, None, 0)
    assert shares(sample)[GALAXY] > 0.85
    assert np.bincount(sample.inputs.kinds).min() > 3000

    galaxies = sample[sample.inputs.kinds == GALAXY]
    for statistic, tolerance in [
        (lambda rows: np.percentile(rows.magnitudes[2], [10, 50, 90]), 0.3),
        (lambda rows: np.isnan(rows.magnitudes).mean(axis=1), 0.02),
        (lambda rows: (rows.magnitudes == 99).mean(axis=1), 0.04),
        (
            lambda rows: np.nanmedian(noise.to_magnitude(Fluxes.of(rows.magnitudes, rows.inputs.errors, 0).sigma), 1),
            0.02,
        ),
    ]:
        assert statistic(galaxies) == pytest.approx(statistic(real), abs=tolerance)
    assert not re.search("[Bb]eyond|Narrower|no errors", capsys.readouterr().err)


def test_without_errors_the_depth_comes_from_the_magnitudes(capsys):
    real = survey(depths=[23.0, 25.5, 25.5, 21.5], kinds={GALAXY: 1, STAR: 1})
    sample = training_sample(GRIZ, replace(real, inputs=replace(real.inputs, errors=None)), None, 0)
    g, r, i, z = map(float, re.findall(r"decam_. (\d+\.\d)", re.search("5σ depths.*", capsys.readouterr().err)[0]))
    assert (g, z) == pytest.approx((23.0, 21.5), abs=0.8)
    assert min(r, i) > 23.5
    assert sample.inputs.errors is None
    assert shares(sample) == pytest.approx([0.5, 0.5, 0], abs=0.12)


def test_sdss_magnitudes_below_the_noise_are_read_and_simulated_as_asinh_ones(capsys):
    bands = [KNOWN[band] for band in "ugri"]
    real = survey(bands, rows=500, depths=[21, 24, 24, 24])
    sample = training_sample(bands, real, None, 0)
    assert np.percentile(sample.magnitudes[0], [70, 90]) == pytest.approx(
        np.percentile(real.magnitudes[0], [70, 90]), abs=0.4
    )
    assert "Check the filters" not in capsys.readouterr().err


def test_labelled_rows_correct_the_zero_points_and_join(capsys):
    real = survey(offsets=[0.5, 0, 0, -0.1], depths=26)
    sample = training_sample(GRIZ, real, real[:100], 0)
    simulated, labelled = sample[:-100], sample[-100:]
    assert colours(simulated[simulated.inputs.kinds == GALAXY]) == pytest.approx(colours(real), abs=0.06)
    assert np.array_equal(labelled.z_spec, real.z_spec[:100])
    assert (labelled.inputs.kinds == GALAXY).mean() > 0.9
    assert np.median(labelled.weights) > 5 * np.median(simulated.weights)
    assert "Check the filters" not in capsys.readouterr().err


def test_the_labels_of_other_rows_are_never_read():
    real = survey(rows=40, kinds={QUASAR: 1})
    first, second = (training_sample(GRIZ, rows, real[:1], 3) for rows in (real, replace(real, z_spec=real.z_spec + 1)))
    assert np.array_equal(first.magnitudes, second.magnitudes, equal_nan=True)
    assert np.array_equal(first.z_spec, second.z_spec, equal_nan=True)


def test_many_labelled_rows_outweigh_the_simulated_ones_of_their_kind():
    real = survey(rows=15_000)
    real = replace(real, inputs=replace(real.inputs, kinds=np.full(len(real), GALAXY, np.int8)))
    sample = training_sample(GRIZ, real[:200], real, 0)
    is_galaxy, is_real = sample.inputs.kinds == GALAXY, np.arange(len(sample)) >= len(sample) - len(real)
    assert sample.weights[is_galaxy & is_real].sum() > 0.95 * sample.weights[is_galaxy].sum()
    assert (sample.inputs.kinds == QUASAR).sum() > 3000


def test_a_band_that_no_row_has_is_left_out_unless_too_few_remain(capsys):
    real = survey(rows=6)
    real.magnitudes[3] = np.nan
    sample = training_sample(GRIZ, real, real[:2], 0)
    assert np.isfinite(sample.magnitudes).mean(axis=1) == pytest.approx([1, 1, 1, 0], abs=0.05)
    assert "No row has a magnitude in decam_z," in capsys.readouterr().err
    real.magnitudes[0] = 99
    with pytest.raises(photozdb.PhotozError, match="no row has one with decam_g, decam_z"):
        training_sample(GRIZ, real, None, 0)


def test_it_says_what_lies_beyond_the_population(capsys):
    narrow = Band.with_curve("nb816", [8100, 8110, 8210, 8220], [0, 1, 1, 0])
    bands = [*GRIZ[:3], narrow, KNOWN["euclid_j"]]
    real = survey(bands, rows=150, depths=29, offsets=[3, 3, 3, 4.5, 3])
    training_sample(bands, real, None, 0)
    notices = capsys.readouterr().err
    assert re.search(r"Beyond the wavelengths .*: euclid_j\.", notices)
    assert re.search(r"Narrower .*: nb816\.", notices)
    assert re.search(r"\d+% of the rows are fainter than decam_i = 24.5", notices)
    assert re.search(r"differ from the population's .*nb816", notices)


def test_a_band_needs_a_curve_and_may_have_its_own(cli):
    rows = photozdb.simulate(400, filters="ps1", kinds="galaxy").to_pandas()
    rows[["ps1_g", "ps1_r", "ps1_i"]].assign(mine=rows.ps1_z).to_parquet("t.parquet")
    bands = ["--band=ps1_g=ps1_g", "--band=ps1_r=ps1_r", "--band=ps1_i=ps1_i", "--band=red=mine"]
    cli("load", "t.parquet", *bands)
    assert "load --curve red=FILE" in cli.fails("train", "t", "--name", "m", "--templates")

    np.savetxt("red.txt", KNOWN["ps1_z"].response().T)
    cli("load", "t.parquet", *bands, "--curve", "red=red.txt", "--replace")
    quick = [f"--param={name}={value}" for name, value in (QUICK | {"steps": 300}).items()]
    assert "no scores" in cli("train", "t", "--name", "m", "--templates", "--use", *quick).stderr
    Path("red.txt").unlink()
    z_phot = np.array(cli("sql", "SELECT photoz(t) FROM t", "--format", "csv").stdout.split()[1:], float)
    assert np.mean(np.abs(z_phot - rows.z_spec) < 0.1 * (1 + rows.z_spec)) > 0.8


def test_real_galaxies_of_another_survey_get_redshifts_and_only_they_are_scored(con, real_data):
    photozdb.load(con, real_data / "galaxies_des_train.parquet", name="des", filters="decam")
    query = "SELECT * REPLACE (CASE WHEN id % 400 = 0 THEN z_spec END AS z_spec) FROM des"
    photozdb.load(con, query=query, name="few")
    [(labelled,)] = con.sql("SELECT count(z_spec) FROM few").fetchall()
    held_out = photozdb.train(con, "few", "m", bands="g,r,i,z", templates=True, holdout=0.5, params=QUICK).iloc[0]
    scores = photozdb.evaluate(con, "des", model="m", kind="galaxy").iloc[0]
    assert 0 < held_out.n < labelled
    assert scores.n == pytest.approx(17_747 - labelled + held_out.n, abs=3)
    assert scores.nmad < 0.035
    assert scores.outliers < 4
