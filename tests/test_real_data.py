"""Real catalogs, where they are at hand. benchmarks/accuracy.py trains on them."""

import numpy as np
import pytest

import photozdb
from photozdb import PhotozError

pytestmark = pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning")


def one(con, query):
    return con.sql(query).fetchall()[0][0]


@pytest.fixture(scope="module")
def real(real_data):
    """The files that these tests need, each under its name, with sdss-wise-quasars as the default."""
    con = photozdb.connect(":memory:")
    samples = ["quasars_dr5q_*", "quasars_s82_wise_*", "quasars_boss_*", "stars_sdss_test.*", "galaxies_dc2_train.*"]
    archives = ["dr14q_*", "dr12q_*", "skyserver_*", "tpz_*", "hats_*"]
    for pattern in [*samples, "quasars_ps1_train.*", *(f"formats/{name}" for name in archives)]:
        for path in real_data.glob(pattern):
            photozdb.load(con, path)
    photozdb.models(con, "use", "sdss-wise-quasars")
    return con


def test_the_archives_own_files_read_as_published(real):
    dr14 = real.sql("SELECT z_spec, ebv_applied, u, r, z FROM dr14q_excerpt LIMIT 1").fetchall()[0]
    assert dr14 == pytest.approx((2.484, 0.0244, 21.7696, 20.5442, 20.2473), abs=1e-4)
    dr12 = real.sql("SELECT z_spec, ebv_applied, u FROM dr12q_superset_excerpt LIMIT 1 OFFSET 1").fetchall()[0]
    assert dr12 == pytest.approx((2.387, 0.00576, 22.3931), abs=1e-4)
    assert one(real, "SELECT id FROM skyserver_table1") == 1237653651835781245
    assert real.sql('SELECT z_spec, z, "u-g" FROM tpz_galaxies').fetchall()[0] == (0.122743, 16.754143, 1.766193)
    assert one(real, "SELECT count(*) FROM hats_small_sky") == 131


@pytest.mark.parametrize(("sample", "least"), [("dr5q", 86), ("s82_wise", 93), ("boss", 77)])
def test_the_quasar_model_is_accurate_and_has_seen_no_test_row(real, sample, least):
    scores = photozdb.evaluate(real, f"quasars_{sample}_test").iloc[0]
    assert scores["n"] == one(real, f"SELECT count(*) FROM quasars_{sample}_test")
    assert scores["delta_0_1"] >= least
    if sample != "boss":
        assert 65 <= scores["coverage_68"] <= 71 and 93 <= scores["coverage_95"] <= 97
    complete = f"FROM quasars_{sample}_test WHERE u + g + r + i + z NOTNULL"
    assert one(real, f"SELECT count(photoz(u,g,r,i,z)) / count(*) {complete}") >= 0.995
    with pytest.raises(PhotozError, match="every row"):
        photozdb.evaluate(real, f"quasars_{sample}_train", where="id % 10 = 0")


def test_vega_magnitudes_by_mistake_cost_only_wise(real):
    real.execute("""CREATE TEMP TABLE vega AS
        SELECT z_spec, u, g, r, i, z, raw_w1 AS w1, raw_w2 AS w2 FROM quasars_s82_wise_test""")
    mistaken, optical = (
        one(real, f"SELECT delta_0_1 FROM photoz_metrics('vega', z_spec, photoz({bands}))")
        for bands in ("u,g,r,i,z,w1,w2", "u,g,r,i,z")
    )
    assert mistaken == pytest.approx(optical, abs=0.3)


def test_flag_64_marks_stars_however_bright_and_spares_quasars(real):
    marked = "SELECT avg((photoz_full(u-{0}, g-{0}, r-{0}, i-{0}, z-{0}).flag & 64 > 0)::INT) FROM {1}"
    assert one(real, marked.format(0, "stars_sdss_test")) >= 0.9
    assert one(real, marked.format(4, "stars_sdss_test")) >= 0.9
    assert one(real, marked.format(0, "quasars_dr5q_test")) <= 0.03


def test_stacks_and_draws_are_as_wide_as_the_true_distribution(real):
    real.execute("""CREATE TEMP TABLE binned AS SELECT *, photoz(u,g,r,i,z,w1,w2) AS z_phot,
        len([edge FOR edge IN [0.8, 1.5, 2.2, 3.5] IF z_phot > edge]) AS bin
        FROM quasars_dr5q_test WHERE z_phot NOTNULL""")
    truth, draws = (
        real.sql("SELECT stddev(z_spec), stddev(photoz_draw(u,g,r,i,z,w1,w2)) FROM binned GROUP BY bin ORDER BY bin")
        .df()
        .to_numpy()
        .T
    )
    stacked = (
        real.sql("""SELECT sqrt(sum(p * x * x) / sum(p) - (sum(p * x) / sum(p)) ^ 2)
        FROM (SELECT bin, unnest(photoz_grid()) AS x, unnest(photoz_pdf(u,g,r,i,z,w1,w2)) AS p FROM binned)
        GROUP BY bin ORDER BY bin""")
        .df()
        .to_numpy()[:, 0]
    )
    np.testing.assert_allclose([stacked, draws], [truth, truth], rtol=0.15)


@pytest.mark.parametrize("catalog", ["quasars_ps1_train", "galaxies_dc2_train", "tpz_galaxies"])
def test_other_samples_are_refused_by_the_quasar_model_and_train_their_own(real, catalog):
    with pytest.raises(PhotozError, match=r"(?i)train a model"):
        photozdb.annotate(real, catalog)
    scores = photozdb.train(real, catalog, "other", params={"steps": 300, "nets": 1, "jitter": 0.05})
    assert scores["delta_0_1"][0] > 70


@pytest.mark.parametrize("sample", ["dr5q", "s82_wise"])
def test_a_model_trained_on_quasars_refuses_galaxies_and_takes_other_quasars(con, real_data, sample):
    photozdb.load(con, real_data / f"quasars_{sample}_train.parquet", name="train")
    photozdb.train(con, "train", "m", method="knn", use=True)
    with pytest.raises(photozdb.PhotozError, match="is unlike what model"):
        photozdb.annotate(con, real_data / "formats/tpz_galaxies.txt", output="out.parquet")
    assert photozdb.annotate(con, real_data / "quasars_boss_train.parquet", output="out.parquet")
