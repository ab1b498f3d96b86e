"""One suite over every method, through SQL."""

from pathlib import Path

import constants
import duckdb
import numpy as np
import pytest

import photozdb
from benchmarks import reference
from photozdb import PhotozError
from photozdb.model import modelfile
from photozdb.model.model import Model

pytestmark = pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")

# A set jitter skips the cross-validation, which test_mdn.py tries.
QUICK = constants.QUICK | {"mdn": {"steps": 300, "nets": 1, "jitter": 0.03}}
CALL = "photoz(u,g,r,i,z,w1,w2)"


def column(con, query):
    return con.sql(query).df().iloc[:, 0].to_numpy(float)


@pytest.fixture(scope="module", params=QUICK)
def trained(request):
    """A connection whose default model has this method, and the method's name."""
    con = photozdb.connect(":memory:")
    photozdb.load(con, photozdb.simulate(4000, seed=1), name="train")
    photozdb.load(con, photozdb.simulate(5000, seed=2), name="sky")
    photozdb.train(con, "train", "m", method=request.param, params=QUICK[request.param], holdout=0, use=True)
    return con, request.param


def test_it_learns_and_with_shuffled_labels_does_not(trained):
    con, method = trained
    table = photozdb.simulate(4000, seed=1).to_pandas()
    table["z_spec"] = np.random.default_rng(0).permutation(table["z_spec"])
    photozdb.load(con, table, name="shuffled")
    photozdb.train(con, "shuffled", "control", method=method, params=QUICK[method], holdout=0)
    real, control = photozdb.evaluate(con, "sky", model=["m", "control"])["delta_0_1"]
    assert real > 68
    assert control < 40


def test_a_row_does_not_depend_on_its_neighbours_or_the_threads(trained):
    con, _ = trained
    together = column(con, f"SELECT {CALL} FROM sky")
    con.execute("CREATE OR REPLACE TABLE few AS FROM sky WHERE id % 7 = 0 ORDER BY id DESC; SET threads = 1")
    apart = column(con, f"SELECT {CALL} FROM few")[::-1]
    con.execute("RESET threads")
    np.testing.assert_array_equal(apart, together[column(con, "SELECT id FROM sky") % 7 == 0])


def test_every_interface_gives_the_same_numbers(trained):
    con, _ = trained
    expected = column(con, f"SELECT {CALL} FROM sky")
    photozdb.annotate(con, "sky")
    photozdb.annotate(con, photozdb.simulate(5000, seed=2), output="out.parquet")
    photozdb.models(con, "export", "m", "m.safetensors")
    for answers in (
        column(con, "SELECT z_phot FROM sky"),
        column(con, "SELECT z_phot FROM 'out.parquet'"),
        column(con, "SELECT photoz_full(u,g,r,i,z,w1,w2).z FROM sky"),
        photozdb.estimate(photozdb.simulate(5000, seed=2), model="m.safetensors")["z_phot"],
    ):
        np.testing.assert_allclose(answers, expected, atol=1e-6)


def test_without_optional_bands_a_row_gets_the_estimate_of_the_required_ones(trained):
    con, _ = trained
    five = column(con, "SELECT photoz(u,g,r,i,z) FROM sky")
    assert np.isfinite(five).all()
    np.testing.assert_array_equal(column(con, "SELECT photoz(u,g,r,i,z,NULL,-9999) FROM sky"), five)
    assert np.mean(column(con, f"SELECT {CALL} FROM sky") != five) > 0.6


def test_too_few_bands_give_null_and_a_non_detection_does_not(trained):
    con, method = trained
    [(too_few, dark, dropout, gap)] = con.sql(
        "SELECT photoz_full(NULL,NULL,NULL,19,19), photoz_full(99,99,99,99,99), photoz_full(99,21.5,20,19.8,19.7), "
        "photoz_full(19.6,NULL,19.3,19.1,19)"
    ).fetchall()
    assert (too_few["z"], too_few["flag"], dark["z"], dark["flag"]) == (None, 17, None, 18)
    assert dropout["z"] > 0 and dropout["flag"] & 31 == 2
    assert (gap["z"] is None, gap["flag"] & 31) == ((False, 1) if method == "mdn" else (True, 17))


def test_infinity_is_a_non_detection(trained):
    con, _ = trained
    [(infinite, sentinel, negative)] = con.sql(
        "SELECT photoz_full('inf'::DOUBLE,21.5,20,19.8,19.7), photoz_full(99,21.5,20,19.8,19.7), "
        "photoz_full('-inf'::DOUBLE,21.5,20,19.8,19.7)"
    ).fetchall()
    assert infinite == sentinel and negative["flag"] & 3 == 1


def test_a_fit_follows_its_weights(trained):
    con, method = trained
    # Two populations that look alike.
    rows = "SELECT u, g, r, i, z, 0.5 + 2.5 * (id % 2) + r / 200 AS z_spec FROM train LIMIT 1200"
    photozdb.load(con, query=rows, name="alike", replace=True)
    for heavy, expected in (("z_spec < 2", 0.6), ("z_spec > 2", 3.1)):
        weights = f"if({heavy}, 50, 1)"
        photozdb.train(con, "alike", "weighted", method=method, params=QUICK[method], holdout=0, weights=weights)
        z_phot = column(con, "SELECT photoz(u,g,r,i,z, model := 'weighted') FROM sky")
        assert np.mean(np.abs(z_phot - expected) < 0.3) > 0.75


def test_a_feature_that_carries_the_answer_is_used_and_may_be_null(trained):
    con, method = trained
    rows = "SELECT u, g, r, i, z, z_spec, if(id % 10 > 0, 1e6 + 1e-3 * z_spec, NULL) AS hint FROM {} LIMIT 1500"
    for name in ("train", "sky"):
        photozdb.load(con, query=rows.format(name), name=f"hinted_{name}", replace=True)
    photozdb.train(con, "hinted_train", "hinted", method=method, params=QUICK[method], holdout=0, features="hint")
    hinted, blind = (
        photozdb.evaluate(con, "hinted_sky", model="hinted", where=f"hint {test}").iloc[0]
        for test in ("NOTNULL", "ISNULL")
    )
    assert hinted["delta_0_1"] > max(80, blind["delta_0_1"] + 15)
    assert blind["n_null"] == 0


def test_a_loaded_model_holds_no_copy_of_its_file(trained):
    con, _ = trained
    photozdb.models(con, "export", "m", "m.safetensors")
    content = Path("m.safetensors").read_bytes()
    for _, array in modelfile._flatten(Model.from_bytes(content, "m").arrays):
        assert np.shares_memory(array, np.frombuffer(content, np.uint8))


def test_the_same_seed_gives_the_same_model(trained):
    con, method = trained
    for seed in (0, 1):
        photozdb.train(con, "train", "m", method=method, params=QUICK[method], holdout=0, seed=seed)
    first, again, other = photozdb.models(con).query("name == 'm'")["hash"]
    assert first == again != other


@pytest.mark.parametrize(
    ("method", "params"),
    [
        *((method, params) for method, params in QUICK.items() if method != "mdn"),
        ("knn-svm", {"correction": "mean"}),
        ("rf-knn", {"router_trees": 20, "cuts": (2.2,)}),
        ("rf-rf", {"router_trees": 20, "trees": 20, "cutoff": 0.3}),
        ("rf-knn", {"router_trees": 20, "cuts": (0.001, 1.5, 4.2, 15)}),  # two empty bins, and a tiny one
    ],
)
def test_a_paper_method_is_scikit_learns(sky, method, params):
    photozdb.train(sky, "train", "m", method=method, params=params, bands="u,g,r,i,z", holdout=0, use=True)
    known, queries = (reference.features(sky.sql(f"SELECT u,g,r,i,z FROM {name}").df()) for name in ("train", "sky"))
    expected = reference.METHODS[method](known, column(sky, "SELECT z_spec FROM train"), **params)(queries)
    differing = np.abs(column(sky, "SELECT photoz(u,g,r,i,z) FROM sky") - expected) > 1e-5
    assert differing.sum() <= 1  # a tie


@pytest.mark.parametrize("method", QUICK)
def test_forty_rows_of_one_redshift_bin_are_enough(sky, method):
    photozdb.load(sky, query="FROM train WHERE z_spec < 1 LIMIT 40", name="few")
    photozdb.train(sky, "few", "m", method=method, params=QUICK[method], holdout=0, use=True)
    z_phot = column(sky, f"SELECT {CALL} FROM sky WHERE w1 IS NULL")
    assert ((z_phot >= 0) & (z_phot < 1.6)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "svm"}, "no method 'svm'. Choose one of: mdn, knn"),
        ({"method": "knn", "params": ["trees=3"]}, "no parameter 'trees'. It takes: k"),
        ({"method": "knn", "params": ["k=2.5"]}, "must be a whole number"),
        ({"method": "knn", "params": ["k=0"]}, "must be from 1 to 1000"),
        ({"method": "knn", "params": ["k"]}, "NAME=VALUE"),
        ({"method": "rf-rf", "params": ["cuts=2,1"]}, "rising"),
        ({"method": "rf-rf", "params": ["trees=1,2"]}, "one for each of the 4 bins"),
        ({"bands": "u,g,y"}, "has no band 'y'. It has: u, g, r"),
        ({"bands": "u,g"}, "needs 3 to 32 required bands"),
        ({"holdout": 1}, "--holdout"),
        ({"where": "nonsense > 1"}, "--where: .*nonsense"),
        ({"where": "false"}, "Loosen --where"),
        ({"where": "id % 1000 = 0"}, "only . labelled rows"),
    ],
)
def test_a_mistake_in_training_is_named_and_stores_nothing(sky, options, message):
    with pytest.raises(PhotozError, match=message):
        photozdb.train(sky, "train", "m", **options)
    assert "m" not in list(photozdb.models(sky)["name"])


def test_a_paper_method_learns_from_the_rows_of_a_mixed_catalog_that_have_redshifts(con):
    photozdb.load(con, photozdb.simulate(900, filters="sdss", kinds="star,galaxy"), name="sky")
    photozdb.train(con, "sky", "m", method="knn", holdout=0, use=True)
    answers = con.sql("SELECT kind_spec, unnest(photoz_full(sky, kind := kind_spec)) FROM sky").df()
    assert answers["p_star"].isna().all()
    assert answers.groupby("kind_spec")["z"].count().gt(0).to_dict() == {"galaxy": True, "star": False}
    with pytest.raises(duckdb.Error, match="cannot answer for a quasar"):
        con.sql("SELECT photoz(sky, kind := 'quasar') FROM sky").fetchall()


def test_twelve_bands_and_no_r_train_export_import_and_answer(con):
    table = photozdb.simulate(1500, seed=1, wise=1)
    sources = ["u + 1", "u + 0.4", "u", "g", "(g + r) / 2", "(r + i) / 2", "i", "z", "z - 0.2", "z - 0.5", "w1", "w2"]
    names = ["fuv", "nuv", "b3", "b4", "b5", "b6", "b7", "b8", "J", "K", "ch1", "ch2"]
    photozdb.load(con, table, name="own", bands=dict(zip(names, sources, strict=True)), filters="mine")
    scores = photozdb.train(con, "own", "twelve", params=QUICK["mdn"])
    assert scores["delta_0_1"][0] > 75
    photozdb.models(con, "export", "twelve", "twelve.safetensors")
    other = photozdb.connect(":memory:")
    photozdb.models(other, "import", "twelve.safetensors", use=True)
    other.register("own", con.sql("FROM own").to_arrow_table())
    query = f"SELECT photoz({', '.join(names)}, model := 'twelve') FROM own"
    assert np.isfinite(column(other, query)).all()
    np.testing.assert_array_equal(column(other, query), column(con, query))


def test_any_method_learns_contaminants_from_colours_alone(sky):
    red = "SELECT u + 2.1 AS u, g + 0.9 AS g, r + 0.3 AS r, i, z FROM {}"
    photozdb.load(sky, query=red.format("train"), name="others")
    photozdb.train(sky, "train", "m", method="knn", contaminants="others", use=True)

    def marked(rows, brighter=0):
        bands = ", ".join(f"{band} - {brighter}" for band in "ugriz")
        return column(sky, f"SELECT avg((photoz_full({bands}).flag & 64 > 0)::INT) FROM ({rows})")[0]

    assert marked("FROM sky") < 0.1
    assert marked(red.format("sky")) > 0.9
    assert marked(red.format("sky"), brighter=2) == pytest.approx(marked(red.format("sky")), abs=0.005)
    photozdb.annotate(sky, "sky")
    assert column(sky, "SELECT count(*) FROM sky WHERE (z_phot_p_target < 0.5) <> (z_phot_flag & 64 > 0)") == 0


def test_targets_among_the_contaminants_are_not_learned_as_such(sky):
    stars = "SELECT u + 2 AS u, g + 1 AS g, r, i, z FROM sky"
    photozdb.load(sky, query=f"SELECT u, g, r, i, z FROM train UNION ALL {stars}", name="mixed")
    assert len(photozdb.train(sky, "train", "m", method="knn", contaminants="mixed")) == 1
    assert sky.sql("SELECT median(photoz_full(u,g,r,i,z, model := 'm').p_target) FROM sky").fetchall()[0][0] > 0.9
