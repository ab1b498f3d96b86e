"""The built-in models. benchmarks/sky.py has their exact figures; the bars here are a little lower."""

import hashlib
import importlib
from dataclasses import replace

import numpy as np
import pytest
from constants import ROOT

import photozdb
from benchmarks import sky as benchmark
from benchmarks.sky import DECAM, PS1, SDSS, flagged, named_rightly, of_kind, one, scores
from photozdb import PhotozError
from photozdb.model import built_in
from photozdb.photometry.kinds import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")


@pytest.mark.parametrize(
    ("bands", "model"),
    [
        (SDSS, "sdss-sky"),
        ("g, r, i, w1", "sdss-sky"),
        (f"{PS1}, w1, w2", "ps1-sky"),
        (DECAM, "decam-sky"),
        ("g, r, i, decam_g, decam_r, decam_z", "decam-sky"),
    ],
)
def test_the_bands_choose_the_model(bands, model):
    assert built_in.for_bands(bands.split(", "), "sky") == model


@pytest.mark.parametrize(("bands", "fix"), [("hsc_g, hsc_r, hsc_i", "--templates"), (f"{SDSS}, {PS1}", "--model")])
def test_bands_that_no_model_or_two_models_take_are_refused(bands, fix):
    with pytest.raises(PhotozError, match=fix):
        built_in.for_bands(bands.split(", "), "sky")


def test_the_model_that_stored_estimates_cite_is_unchanged():
    digest = hashlib.sha256(built_in.BuiltIn("sdss-wise-quasars").path.read_bytes()).hexdigest()
    assert digest == "b304712d4c5bb67ad78c95c0dc46f3176c3215594dd27f0a528275d8aa9dc1c1"


def test_the_packages_data_is_small():
    assert sum(path.stat().st_size for path in built_in.FOLDER.iterdir()) < 12e6


def test_the_default_models_share_one_grid(con):
    names = [model.name for model in built_in.BUILT_IN if model.is_default]
    assert len({tuple(one(con, f"SELECT photoz_grid(model := '{name}')")) for name in names}) == 1


@pytest.fixture(scope="module")
def real(real_data):
    with benchmark.loaded(real_data) as con:
        for name in ("legacy_sweep", "desi_zall"):
            photozdb.load(con, real_data / "formats" / f"{name}.fits")
        yield con


@pytest.mark.parametrize(
    ("sample", "least_given", "least_unknown"),
    [
        ("sky_sdss", 94, 92.5),
        ("quasars_dr5q", 87, 86),
        ("quasars_s82_wise", 92.5, 92),
        ("quasars_boss", 77, 75),
        ("quasars_distant", 95, 82),
        ("quasars_ps1", 87, 86),
        ("galaxies_des", 95, 94),
    ],
)
def test_redshifts_are_right_with_the_kind_and_without_but_not_with_the_wrong_one(
    real, sample, least_given, least_unknown
):
    kind = benchmark.SAMPLES[sample][0]
    given, unknown, wrong = (
        scores(real, of_kind(real, sample, kind), f"photoz_full(sky, kind := {word})")
        for word in (f"'{kind}'", "NULL", "'quasar'" if kind == "galaxy" else "'galaxy'")
    )
    assert given.delta_0_1 >= least_given and unknown.delta_0_1 >= least_unknown > wrong.delta_0_1
    assert 60 <= given.coverage <= 76


@pytest.mark.parametrize(("sample", "least"), [("sky_sdss", 87), ("sky_wise", 90)])
def test_kinds_are_named_from_the_colours(real, sample, least):
    colourless = "same, same, same, same, same"
    rows = f"(SELECT *, r AS same FROM {sample}) sky"
    assert named_rightly(real, rows, "sky", "kind_spec") >= least > named_rightly(real, rows, colourless, "kind_spec")


def known_miss(kind, measured):
    return pytest.param(kind, marks=pytest.mark.xfail(strict=True, reason=measured))


@pytest.mark.parametrize("kind", ["star", known_miss("galaxy", "WISE costs these 183 galaxies 3.3 points"), "quasar"])
def test_having_wise_or_errors_costs_no_kind_its_name(real, kind):
    rows, truth = of_kind(real, "sky_wise", kind), f"'{kind}'"
    errors = ", ".join(f"{band}_err := 0.02 + 0.2 * 10 ** (0.4 * (least({band}, 23) - 22.5))" for band in "ugriz")
    of_another_kind = "w1 := z + 1, w2 := z + 1.6" if kind == "quasar" else "w1 := z - 0.8, w2 := z - 1.3"
    bare, with_wise, with_errors, with_wrong_wise = (
        named_rightly(real, rows, inputs, truth)
        for inputs in (SDSS, "sky", f"struct_pack({SDSS}, {errors})", f"struct_pack({SDSS}, {of_another_kind})")
    )
    assert min(with_wise, with_errors) >= bare - 3 > with_wrong_wise


@pytest.mark.parametrize("kind", KINDS)
def test_flag_8_marks_vega_magnitudes_of_every_kind(real, kind):
    assert flagged(real, of_kind(real, "sky_wise", kind), f"{SDSS}, {benchmark.VEGA}", 8) >= 90


@pytest.mark.parametrize("kind", ["star", "galaxy", known_miss("quasar", "3 of 188 are marked")])
def test_flag_8_spares_right_magnitudes(real, kind):
    assert flagged(real, of_kind(real, "sky_wise", kind), "sky", 8) <= 1.5


def test_rows_of_the_legacy_surveys_get_estimates_and_look_familiar(real):
    assert scores(real, of_kind(real, "desi_zall", "galaxy"), "photoz_full(sky, kind := 'galaxy')").delta_0_1 > 80
    assert named_rightly(real, "desi_zall sky WHERE kind_spec NOTNULL", "sky", "kind_spec") > 80
    for rows in ("legacy_sweep sky", "desi_zall sky"):
        assert flagged(real, rows, "sky", 4 | 8 | 16 | 32) < 20
        assert flagged(real, rows, "decam_g, decam_r + 3, decam_z", 32) > 80


@pytest.mark.parametrize("sample", ["quasars_boss", "galaxies_wise", "quasars_ps1", "galaxies_des"])
def test_a_model_knows_its_training_objects_and_no_test_object(con, real_data, sample):
    for split in ("train", "test"):
        filters = {"galaxies_wise": "sdss", **benchmark.FILTERS}.get(sample)
        photozdb.load(con, real_data / f"{sample}_{split}.parquet", name=split, filters=filters)
    some = "id % 10 = 0"
    assert photozdb.evaluate(con, "test", where=some)["n"][0] == one(con, f"SELECT count(*) FROM test WHERE {some}")
    with pytest.raises(PhotozError, match="every row"):
        photozdb.evaluate(con, "train", where=some)


def test_the_script_gives_every_kind_wise_and_errors_and_counts_an_object_once(real_data, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = importlib.import_module("make_built_in")
    parts = [script.Part(sample, 1) for sample in ("sky_sdss", "quasars_boss", "quasars_dr5q")]
    recipe, table = replace(script.RECIPES["sdss-sky"], parts=parts), script.read(real_data).query("id % 20 == 0")
    table = script.pooled(recipe, table)
    sample = script.training_sample(recipe, table, np.random.default_rng(0))
    assert len(table) > table.id.nunique() == pytest.approx(sample.weights.sum())
    for kind in range(len(KINDS)):
        inputs = sample.inputs[sample.inputs.kinds == kind]
        assert 0.25 < np.isfinite(inputs.magnitudes[-1]).mean() < 0.45
        assert np.isfinite(inputs.errors).all()
