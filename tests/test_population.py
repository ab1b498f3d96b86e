"""The population, and the catalogs that are simulated from it."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal
from speclite.filters import load_filter

import photozdb
from photozdb.photometry import noise, population
from photozdb.photometry.bands import FILTER_SETS, KNOWN, Band
from photozdb.photometry.kinds import GALAXY, QUASAR, STAR
from photozdb.photometry.noise import Fluxes

SDSS, WISE = (list(FILTER_SETS[name].values()) for name in ("sdss", "wise"))


def nmad(values):
    return 1.4826 * np.median(np.abs(values - np.median(values)))


@pytest.fixture(scope="module")
def drawn():
    magnitudes, z, kinds = population.draw(list(KNOWN.values()), 9_000, seed=1)
    return pd.DataFrame(dict(zip(KNOWN, magnitudes, strict=True)) | {"redshift": z, "kind": kinds})


def test_the_weights_are_small():
    assert population.PATH.stat().st_size < 2_000_000


@pytest.mark.parametrize("name", ["g", "gaia_g", "euclid_h", "w2"])
def test_magnitudes_are_those_of_speclite(name):
    def f_nu(rest):
        return 1 + 0.8 * np.sin(6 * np.log(rest))

    step, wavelengths = 30, np.geomspace(1_000, 70_000, 20_000)
    ours = -2.5 * np.log10(population.throughput([KNOWN[name]])[step, 0] @ f_nu(np.exp(population.GRID)))
    f_lambda = f_nu(wavelengths / (1 + population.REDSHIFTS[step])) * 3631e-23 * 2.998e18 / wavelengths**2
    assert ours == pytest.approx(load_filter(KNOWN[name].curve).get_ab_magnitude(f_lambda, wavelengths), abs=0.003)


def test_the_likelihood_of_bright_rows_is_a_gaussian_in_their_magnitudes():
    cells = population.seen_through(SDSS, [GALAXY])
    candidates = np.argsort(cells.weights)[-40:]
    magnitudes = cells.means[:, candidates[-1:]] + np.array([[np.nan], [0.02], [0], [-0.01], [0.03]])
    ours = cells.log_likelihood(Fluxes.of(magnitudes, np.full((5, 1), 0.002), 0), candidates[None])[0]
    variance = (0.002**2 + noise.SCATTER**2) * np.eye(4)
    theirs = np.array(
        [
            multivariate_normal(cells.means[1:, cell], cells.covariances[1:, 1:, cell] + variance).logpdf(
                magnitudes[1:, 0]
            )
            for cell in candidates
        ]
    )
    assert ours - ours[-1] == pytest.approx(theirs - theirs[-1], rel=0.02, abs=0.05)


def test_a_band_that_was_not_detected_favours_a_dropout():
    cells = population.seen_through(SDSS, [QUASAR])
    magnitudes = np.array([[99, 99, 20.6, 20.0, 19.9], [np.nan, np.nan, 20.6, 20.0, 19.9]]).T
    fluxes = Fluxes.of(magnitudes, np.array([[24, 24, 0.05, 0.05, 0.1]] * 2).T, 0)
    every = np.broadcast_to(np.arange(len(cells.weights)), (2, len(cells.weights)))
    posterior = np.exp(cells.log_likelihood(fluxes, every).astype(float)) * cells.weights
    undetected, unobserved = posterior @ (np.resize(population.REDSHIFTS, every.shape[1]) > 3.5) / posterior.sum(axis=1)
    assert undetected > 0.9
    assert unobserved < 0.7


def test_every_known_band_gets_finite_magnitudes_and_only_stars_lack_a_redshift(drawn):
    assert np.isfinite(drawn[list(KNOWN)]).all().all()
    assert (drawn.redshift.isna() == (drawn.kind == STAR)).all()
    assert drawn.kind.value_counts(normalize=True).to_numpy() == pytest.approx(1 / 3, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "where", "colour", "low", "high"),
    [
        (STAR, "0.55 < g - i < 0.75", "galex_nuv - g", 3.5, 5.5),  # like the Sun
        (STAR, "0.55 < g - i < 0.75", "twomass_j - twomass_ks", -0.65, -0.4),
        (GALAXY, "redshift < 0.2 and g - r > 0.8", "galex_nuv - r", 4, 6.5),  # the red sequence
        (GALAXY, "redshift < 0.2 and g - r < 0.6", "galex_nuv - r", 1.5, 3.5),
        (GALAXY, "redshift < 0.1", "twomass_h - w1", -1.2, -0.5),  # past the peak at 1.6 μm
        (GALAXY, "redshift > 1.8", "hsc_i", 24, 26),
        (QUASAR, "redshift < 0.2", "g - i", 0.6, 1.5),  # a Seyfert's host outshines it
        (QUASAR, "1 < redshift < 2", "w1 - w2", 0.35, 0.8),
        (QUASAR, "1 < redshift < 2", "u - g", -0.1, 0.35),
        (QUASAR, "redshift > 4", "g - r", 1.3, 3),  # the Lyman break
    ],
)
def test_objects_have_their_well_known_colours(drawn, kind, where, colour, low, high):
    rows = drawn[drawn.kind == kind].query(where)
    assert len(rows) > 15
    assert low < rows.eval(colour).median() < high


def test_a_curve_of_ones_own_gives_what_the_known_band_does():
    magnitudes, _, kinds = population.draw(
        [KNOWN["r"], Band.with_curve("mine", *KNOWN["r"].response()), KNOWN["i"]], 500, kinds={GALAXY: 1}, seed=2
    )
    assert (kinds == GALAXY).all()
    assert np.abs(magnitudes[0] - magnitudes[1]).max() < 0.04 < np.abs(magnitudes[0] - magnitudes[2]).mean()


def test_completed_bands_follow_the_row_and_scatter_as_true_ones_do(drawn):
    rows, wanted = drawn[:1500], [KNOWN["decam_z"], KNOWN["w1"]]
    given = rows[list("ugriz")].to_numpy().T.copy()
    given[0, ::3] = np.nan
    arguments = SDSS, given, rows.redshift.to_numpy(), rows.kind.to_numpy(), wanted
    first, second = (population.complete(*arguments, errors=np.full_like(given, 0.005), seed=seed) for seed in (1, 2))
    assert nmad(first[0] - rows.decam_z) < 0.04
    assert nmad(first[1] - rows.w1) < nmad(rows.z - rows.w1) / 3
    assert nmad(first[1] - rows.w1) == pytest.approx(nmad(first[1] - second[1]), rel=0.2)


def test_real_quasars_get_their_infrared_from_their_optical_bands(real_data, view):
    rows = view(real_data / "quasars_s82_wise_test.parquet")[:1000]
    given, z, kinds = rows[list("ugriz")].to_numpy().T, rows.z_spec.to_numpy(), np.full(len(rows), QUASAR)
    right, shuffled = (population.complete(SDSS, given, z, kinds, WISE, seed=0) for z in (z, np.roll(z, 500)))
    assert abs(np.median(right[0] - rows.w1)) < 0.1
    assert nmad(right[0] - right[1] - rows.w1_w2) < 0.2 < nmad(shuffled[0] - shuffled[1] - rows.w1_w2)


def test_noise_survives_the_trip_through_ordinary_and_asinh_magnitudes():
    sigma, softening = np.full((2, 20_000), 0.2), noise.softening([KNOWN["lsst_u"], KNOWN["u"]])
    magnitudes, errors = noise.observe(noise.to_magnitude(2 * sigma), sigma, softening, np.random.default_rng(0))
    fluxes = Fluxes.of(magnitudes, errors, softening)
    assert (magnitudes == 99).mean(axis=1) == pytest.approx([0.159, 0], abs=0.01)
    assert ((fluxes.flux == 0) == (magnitudes == 99)).all()
    assert (fluxes.flux[1].mean(), fluxes.flux[1].std()) == pytest.approx((0.4, 0.2), abs=0.01)
    assert fluxes.sigma == pytest.approx(sigma)


def test_simulate_gives_sdss_and_wise_quasars_by_default():
    table = photozdb.simulate(260_000, seed=3)
    assert table.column_names == ["id", "ra", "dec", "z_spec", *"ugriz", "w1", "w2", "ebv"]
    assert np.array_equal(table["id"], 3 * 10**10 + np.arange(260_000))
    assert table["w1"].null_count == table["w2"].null_count == pytest.approx(0.27 * 260_000, rel=0.02)
    assert not any(table[name].null_count for name in ("z_spec", *"ugriz"))
    assert photozdb.simulate(0).schema == table.schema
    assert photozdb.simulate(9) == photozdb.simulate(9) != photozdb.simulate(9, seed=1)


def test_simulated_quasars_are_like_those_of_the_model_that_real_ones_trained():
    rows = photozdb.estimate(photozdb.simulate(4000).to_pandas(), model="sdss-wise-quasars")
    assert 0.86 < (abs(rows.z_phot - rows.z_spec) < 0.1 * (1 + rows.z_spec)).mean() < 0.93


@pytest.mark.parametrize("filters", ["ps1", "gaia,euclid", ["decam_z", "DECam_g", "decam_r"]])
def test_a_mixed_catalog_loads_as_the_population_drew_it(filters, view, drawn):
    table = photozdb.simulate(3000, filters=filters, kinds={"QSO": 3, "star": 1})
    rows, bands = view(table), [name for name in table.column_names if name in KNOWN] + ["w1", "w2"]
    assert rows.kind_spec.value_counts(normalize=True).to_dict() == pytest.approx(
        {"quasar": 0.75, "star": 0.25}, abs=0.03
    )
    assert (rows[[f"{band}_err" for band in bands]].median() > 0).all()
    # Had an offset from Vega been lost or added twice, colours would be out by 0.34 or more.
    quasars, true = (
        rows.query("kind_spec == 'quasar' and 1 < z_spec < 2"),
        drawn[drawn.kind == QUASAR].query("1 < redshift < 2"),
    )
    for band in bands[1:]:
        assert (quasars[band] - quasars[bands[0]]).median() == pytest.approx(
            (true[band] - true[bands[0]]).median(), abs=0.15
        )


def test_stars_alone_load_with_no_options(view):
    rows = view(photozdb.simulate(20, kinds="star", wise=1))
    assert (rows.w1 - rows.w1mpro)[rows.w1 < 99].median() == pytest.approx(2.69, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filters": "jwst"}, "knows no filters 'jwst'"),
        ({"filters": "wise"}, "besides WISE"),
        ({"kinds": "comet"}, "star, galaxy, quasar"),
        ({"kinds": []}, "star, galaxy, quasar"),
        ({"kinds": {"star": -1, "galaxy": 2}}, "share of 0 or more"),
        ({"wise": 73}, "from 0 to 1"),
    ],
)
def test_simulate_refuses_what_it_does_not_know(options, message):
    with pytest.raises(photozdb.PhotozError, match=message):
        photozdb.simulate(5, **options)


def test_the_demo_tells_the_kinds_apart_without_training(cli):
    result = cli("demo")
    assert "train" not in "".join(line for line in result.stderr.splitlines() if line.startswith("$"))
    [total] = [line.split() for line in result.stdout.split("Kinds:")[1].splitlines() if " all " in line]
    assert float(total[3]) > 85
