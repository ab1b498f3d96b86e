"""What mdn does beyond the other methods: kinds, errors, and p(z) that stays calibrated."""

from dataclasses import replace

import numpy as np
import pytest

from photozdb import PhotozError
from photozdb.methods import mdn
from photozdb.model.estimates import Estimates
from photozdb.model.flag_counter import FlagCounter
from photozdb.model.model import Info, Model, fit
from photozdb.model.objects import Objects
from photozdb.model.sample import Sample
from photozdb.model.signature import Inputs
from photozdb.photometry import population
from photozdb.photometry.bands import KNOWN
from photozdb.photometry.features import Flag
from photozdb.photometry.kinds import GALAXY, KINDS, QUASAR, STAR, UNKNOWN

BANDS = ["u", "g", "r", "i", "z", "w1", "w2"]
INFO = Info("m", "mdn", BANDS, ["w1", "w2"], "sdss", 0)
QUICK = mdn.Settings(steps=600, nets=1, jitter=(0.03,))
MIXED = {STAR: 1, GALAXY: 1, QUASAR: 1}


def observed(rows, kinds, seed, noise=0.04):
    """Objects of the population, whose magnitudes all have this error."""
    true, z_spec, labels = population.draw([KNOWN[band] for band in BANDS], rows, kinds=kinds, seed=seed)
    magnitudes = np.array(true + noise * np.random.default_rng(seed).normal(size=true.shape), float)
    inputs = Inputs(magnitudes, np.arange(len(BANDS)), np.full(true.shape, noise), kinds=labels)
    return Sample(inputs, z_spec.astype(float), Objects.simulated(rows, seed))


def estimates(model, sample, kind=None, *, with_density=True, **changes):
    kinds = None if kind is None else np.full(len(sample), kind, np.int8)
    return Estimates(model, replace(sample.inputs, kinds=kinds, **changes), "m", with_density=with_density)


def coverage(answers, sample):
    return np.mean(np.abs(answers.cdf(sample.z_spec[None]) - 0.5) < 0.34)


def delta(answers, sample):
    return np.mean(np.abs(answers.z_phot() - sample.z_spec) < 0.1 * (1 + sample.z_spec))


def warnings_of(answers):
    messages = []
    counter = FlagCounter(messages.append)
    for _ in range(2):
        counter(answers)
    return messages


@pytest.fixture(scope="module")
def sky():
    return observed(3000, MIXED, seed=2)


@pytest.fixture(scope="module")
def mixed():
    return Model.from_bytes(fit(INFO, QUICK, observed(6000, MIXED, seed=1)).to_bytes(), "m")


@pytest.fixture(scope="module")
def galaxies():
    training = observed(6000, {GALAXY: 1}, seed=1)
    return fit(INFO, QUICK, training[training.magnitudes[3] < 21])


def test_it_names_the_kinds_with_probabilities_that_add_up(mixed, sky):
    probabilities = estimates(mixed, sky).kind_probabilities()
    assert mixed.signature.kinds == KINDS and mixed.signature.takes_errors
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-6)
    is_right = probabilities.argmax(axis=0) == sky.inputs.kinds
    assert is_right.mean() > 0.9
    assert probabilities.max(axis=0).mean() == pytest.approx(is_right.mean(), abs=0.03)


def test_with_no_kind_p_z_is_that_of_each_kind_weighted_by_its_probability(mixed, sky):
    ends = np.tile([[0.3], [1.2]], len(sky))
    either, galaxy, quasar = (estimates(mixed, sky, kind) for kind in (None, GALAXY, QUASAR))
    _, p_galaxy, p_quasar = either.kind_probabilities()
    expected = (p_galaxy * galaxy.probability(ends) + p_quasar * quasar.probability(ends)) / (p_galaxy + p_quasar)
    np.testing.assert_allclose(either.probability(ends), expected, atol=1e-5)
    for answers, p_target in ((either, p_galaxy + p_quasar), (galaxy, p_galaxy), (quasar, p_quasar)):
        fields = answers.full()
        np.testing.assert_allclose(fields["p_target"], p_target, atol=1e-6)
        np.testing.assert_array_equal(fields["flag"] & Flag.CONTAMINANT > 0, fields["p_target"] < 0.5)


def test_the_right_kind_gives_good_redshifts_and_the_wrong_one_does_not(mixed, sky):
    for kind, wrong in ((GALAXY, QUASAR), (QUASAR, GALAXY)):
        rows = sky[sky.inputs.kinds == kind]
        right, unknown, misled = (delta(estimates(mixed, rows, given), rows) for given in (kind, None, wrong))
        assert right > 0.75 and unknown > right - 0.05 and misled < right - 0.15


@pytest.mark.parametrize("with_density", [True, False])
def test_each_row_gets_the_answer_for_its_own_kind(mixed, sky, with_density):
    kinds = np.random.default_rng(0).integers(UNKNOWN, len(KINDS), len(sky), np.int8)
    z_phot = Estimates(mixed, replace(sky.inputs, kinds=kinds), "m", with_density=with_density).z_phot()
    for kind in (UNKNOWN, GALAXY, QUASAR):
        np.testing.assert_array_equal(z_phot[kinds == kind], estimates(mixed, sky[kinds == kind], kind).z_phot())
    np.testing.assert_array_equal(np.isnan(z_phot), kinds == STAR)


def test_a_star_keeps_its_probabilities_and_gets_no_redshift(mixed, sky):
    answers = estimates(mixed, sky[:40], STAR)
    fields = answers.full()
    assert (fields["flag"] & Flag.NO_ESTIMATE).all() and np.isfinite(fields["p_star"]).all()
    for values in (fields["z_lo"], fields["p_target"], answers.pdf(), answers.mean(), answers.draw(np.zeros(40, int))):
        assert np.isnan(values).all()


def test_a_model_of_one_kind_answers_for_no_other(galaxies, sky):
    galaxies.check_kind("GALAXY", "m")
    with pytest.raises(PhotozError, match="cannot answer for a quasar"):
        galaxies.check_kind("QSO", "m")
    assert np.isnan(estimates(galaxies, sky, QUASAR).z_phot()).all()
    assert np.isfinite(estimates(galaxies, sky, GALAXY).z_phot()).mean() > 0.9
    assert "p_star" not in estimates(galaxies, sky).full()


def test_rows_of_unknown_kind_teach_the_p_z_of_the_kind_that_they_resemble(sky):
    training = observed(2500, {GALAXY: 1, QUASAR: 1}, seed=1)
    kinds = np.where(np.arange(len(training)) < 120, training.inputs.kinds, UNKNOWN).astype(np.int8)
    partly = replace(training, inputs=replace(training.inputs, kinds=kinds))
    rows, settings = sky[sky.inputs.kinds == QUASAR], replace(QUICK, steps=400, width=24)
    # Under other names, W1 and W2 need no network to tell Vega from AB.
    info = replace(INFO, bands=[*BANDS[:5], "ch1", "ch2"], optional=[])
    few, many = (delta(estimates(fit(info, settings, part), rows, QUASAR), rows) for part in (partly[:120], partly))
    assert many > few + 0.1


def test_vega_magnitudes_are_caught_in_every_kind_and_cost_only_wise(mixed, sky):
    mistaken = sky.magnitudes - [[KNOWN[band].offset * (band in INFO.optional)] for band in BANDS]
    answers, right = estimates(mixed, sky, magnitudes=mistaken), estimates(mixed, sky)
    is_caught = answers.flags & Flag.VEGA > 0
    for kind in MIXED:
        assert is_caught[sky.inputs.kinds == kind].mean() > 0.9
        assert (right.flags & Flag.VEGA > 0)[sky.inputs.kinds == kind].mean() < 0.015
    optical = Estimates(mixed, Inputs(sky.magnitudes[:5], np.arange(5), sky.inputs.errors[:5]), "m")
    np.testing.assert_array_equal(answers.z_phot()[is_caught], optical.z_phot()[is_caught])
    assert ["Vega" in message for message in warnings_of(answers)] == [True] and not warnings_of(right)


def test_errors_keep_the_intervals_right_in_a_shallower_survey(galaxies):
    deep, shallow = (observed(3000, {GALAXY: 1}, seed=2, noise=noise) for noise in (0.04, 0.14))
    deep, shallow = (rows[deep.magnitudes[3] < 20.8] for rows in (deep, shallow))
    assert 0.62 < coverage(estimates(galaxies, shallow), shallow) < 0.76
    assert coverage(estimates(galaxies, shallow, errors=None), shallow) < 0.58
    assert 0.62 < coverage(estimates(galaxies, deep, errors=None), deep) < 0.78


def test_beside_a_99_the_error_is_the_limit_and_a_sentinel_is_no_error(galaxies, sky):
    rows = sky[sky.inputs.kinds == GALAXY][:50]
    rows.magnitudes[0] = 99

    def z_phot(error):
        rows.inputs.errors[0] = error
        return estimates(galaxies, rows).z_phot()

    assert np.mean(z_phot(21.0) != z_phot(24.0)) > 0.9
    for sentinel in (99, 0, -9999, np.inf, 0.3):
        np.testing.assert_array_equal(z_phot(sentinel), z_phot(np.nan))


def test_rows_fainter_than_the_training_set_get_flag_32_and_one_warning(galaxies):
    rows = observed(3000, {GALAXY: 1}, seed=2)
    bright, faint = (
        estimates(galaxies, rows[part]) for part in (rows.magnitudes[3] < 20.9, rows.magnitudes[3] > 21.02)
    )
    assert np.mean(bright.full()["flag"] & Flag.UNFAMILIAR > 0) < 0.03 and not warnings_of(bright)
    assert np.mean(faint.full()["flag"] & Flag.UNFAMILIAR > 0) > 0.98
    assert ["flag 32" in message for message in warnings_of(faint)] == [True]


def test_mostly_stars_give_one_warning(mixed, sky):
    stars = estimates(mixed, sky[sky.inputs.kinds == STAR], with_density=False)
    assert ["flag 64" in message for message in warnings_of(stars)] == [True]


def test_copies_of_the_training_rows_leave_the_intervals_as_they_are(sky):
    distinct, rows = observed(400, {QUASAR: 1}, seed=1), sky[sky.inputs.kinds == QUASAR]
    copies, settings = distinct[np.arange(400).repeat(4)], mdn.Settings(steps=300, nets=1, width=16)
    once, repeated = (fit(INFO, settings, training) for training in (distinct, copies))
    assert repeated.info.parameters[0]["jitter"] == pytest.approx(once.info.parameters[0]["jitter"], rel=0.35)
    assert coverage(estimates(repeated, rows), rows) == pytest.approx(coverage(estimates(once, rows), rows), abs=0.04)
