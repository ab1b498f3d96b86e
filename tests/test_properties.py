"""What must hold for any input. Seeded, so that a failure repeats."""

import functools
import json

import numpy as np
import pytest
from constants import QUICK
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import photozdb
from photozdb import PhotozError
from photozdb.model import modelfile
from photozdb.model.estimates import Estimates
from photozdb.model.model import Model
from photozdb.model.signature import Inputs
from photozdb.sqltext import quote

pytestmark = pytest.mark.filterwarnings("ignore::photozdb.PhotozWarning", "ignore::RuntimeWarning")
seeded = functools.partial(
    settings, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
magnitude = st.one_of(st.none(), st.floats(), st.floats(10, 31), st.floats(17, 23), st.just(99.0))
rows = st.lists(magnitude, min_size=7, max_size=7)
names = st.one_of(
    st.text(max_size=12),
    st.text("ab_.@'\"; -{}[]*%\\\n", max_size=8),
    st.sampled_from(["select", "u", "Z", "id", "rowid"]),
)
ROW = "$1, $2, $3, $4, $5, $6, $7"


@pytest.fixture(scope="module")
def models():
    con = photozdb.connect(":memory:")
    photozdb.load(con, photozdb.simulate(400, seed=1), name="train")
    photozdb.load(con, query="SELECT u + 2 AS u, g + 1 AS g, r, i, z FROM train", name="others")
    for method, params in QUICK.items():
        small = {key: 3 for key in params if "trees" in key} | ({"cutoff": 0.3} if method == "rf-rf" else {})
        photozdb.train(con, "train", method, method=method, params=params | small, contaminants="others", holdout=0)
    return con


@seeded(max_examples=200)
@given(rows, st.sampled_from(["sdss-wise-quasars", "sdss-sky", *QUICK]))
def test_any_floats_give_a_redshift_in_range_or_null(models, row, model):
    [(full,)] = models.execute(f"SELECT photoz_full({ROW}, model := $8)", [*row, model]).fetchall()
    assert (full["z"] is None) == bool(full["flag"] & 16)
    assert full["z"] is None or 0 <= full["z"] <= 7
    assert all(full[share] is None or 0 <= full[share] <= 1 for share in ("odds", "p_target"))
    if full["z_median"] is not None:
        assert 0 <= full["z_lo"] <= full["z_median"] <= full["z_hi"] <= 7


@seeded(max_examples=80)
@given(rows, st.floats(allow_nan=False), st.floats(0, 8))
def test_probabilities_add_up(models, row, first, second):
    ranges = ("z_max := $8", "z_min := $8, z_max := $9", "z_min := $9")
    query = f"SELECT {', '.join(f'photoz_prob({ROW}, {ends})' for ends in ranges)}"
    [parts] = models.execute(query, [*row, *sorted([first, second])]).fetchall()
    assert parts == (None,) * 3 or (min(parts) >= 0 and sum(parts) == pytest.approx(1, abs=1e-5))


def is_fit(name, taken=()):
    """Whether a name must be accepted."""
    return bool(name.strip()) and name.isprintable() and name.lower() not in taken


@seeded(max_examples=25)
@given(names, names, names, names)
@example("a'; --", '"{0}"', "m.1", "z [x]")
def test_any_name_works_or_is_refused_cleanly(con, catalog, column, model, prefix):
    table = photozdb.simulate(60).append_column(column, [range(60)])
    con.execute("USE memory; DETACH DATABASE IF EXISTS trial; ATTACH ':memory:' AS trial; USE trial")

    def done(must_work, action):
        try:
            action()
        except PhotozError as error:
            assert not must_work and "\n" not in str(error)
            return False
        return True

    if not done(
        is_fit(catalog) and column.lower() not in table.column_names[:-1],
        lambda: photozdb.load(con, table, name=catalog),
    ):
        assert con.sql("SHOW TABLES").fetchall() == []
        return
    assert con.sql(f"SELECT count(g) FROM {quote(catalog)}").fetchall() == [(60,)]
    taken = [name.lower() for name in con.sql(f"FROM {quote(catalog)}").columns] + ["rowid"]
    if done(is_fit(prefix, taken), lambda: photozdb.annotate(con, catalog, prefix=prefix, model="sdss-wise-quasars")):
        assert con.sql(f"SELECT count({quote(prefix)}) FROM {quote(catalog)}").fetchall() == [(60,)]
        assert photozdb.evaluate(con, catalog, estimate=prefix)["n"][0] == 60
    if done(model.isalnum(), lambda: photozdb.train(con, catalog, model, method="knn", use=True)):
        assert photozdb.evaluate(con, catalog, model=model)["n"][0] > 0
    photozdb.catalogs(con, "drop", catalog)
    assert con.sql("SHOW TABLES").fetchall() == []


@pytest.fixture(scope="module")
def files(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for method in QUICK:
        photozdb.models(models, "export", method, folder / method)
    return {method: (folder / method).read_bytes() for method in QUICK}


def use(content):
    """A model's estimates, or None if its file is refused. Once it has loaded, nothing may go wrong."""
    try:
        model = Model.from_bytes(content, "the file")
    except PhotozError:
        return None
    bands = np.arange(len(model.signature.bands))
    magnitudes = 20 + np.random.default_rng(0).normal(0, 0.2, (len(bands), 70))
    z_phot = Estimates(model, Inputs(magnitudes, bands), "m").full()["z"]
    assert len(z_phot) == 70
    return z_phot.tolist()


@pytest.mark.parametrize("method", QUICK)
def test_a_sound_file_is_used_and_so_is_one_that_is_packed_again(files, method):
    info, arrays, _ = modelfile.unpack(files[method], "the file")
    assert np.isfinite(use(files[method])).all()
    assert use(modelfile.pack(info, arrays)) == use(files[method])


@seeded(max_examples=200)
@given(st.sampled_from(list(QUICK)), st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(files, method, where, bits):
    content = bytearray(files[method])
    content[int(where**3 * len(content))] ^= bits
    assert use(bytes(content)) in (None, use(files[method]))


def leaves(arrays):
    for name, value in arrays.items():
        yield from leaves(value) if isinstance(value, dict) else [(arrays, name)]


@seeded(max_examples=800)
@given(st.sampled_from(list(QUICK)), st.randoms(use_true_random=True))
def test_wrong_arrays_under_a_right_checksum_never_crash_the_process(files, method, random):
    info, arrays, _ = modelfile.unpack(files[method], "the file")
    parent, name = random.choice(list(leaves(arrays)))
    array, change = parent[name].copy(), random.randrange(7)
    if change == 0:
        del parent[name]
    elif change == 1:
        parent[name] = random.choice([array[:-1], array[..., :-1], array[None], array.T, array.astype("f2")])
    elif change == 2:
        info[random.choice(list(info))] = json.loads(random.choice(["null", "1", "[]", '"x"', '["u"]', "{}"]))
    else:
        array.reshape(-1).view(np.uint8)[random.randrange(array.nbytes)] = random.choice([0, 1, 127, 255])
        parent[name] = array
    use(modelfile.pack(info, arrays))
