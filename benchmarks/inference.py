"""Estimates through SQL, against the same fitted model's `predict` in scikit-learn on every core.

python -m benchmarks.inference [METHOD | built-in]...
"""

import subprocess
import sys

import numpy as np

import photozdb
from benchmarks import reference
from benchmarks.timing import best, command, real_data, report, seconds

ROWS = 1_000_000
BANDS = "u,g,r,i,z"


def timed(con, call, table="sky"):
    return lambda: con.sql(f"SELECT sum({call}) FROM {table}").fetchall()


def rate(time, rows=ROWS):
    return f"{rows / time:,.0f} rows/s"


def on_one_thread(con, query):
    def run():
        con.execute("SET threads = 1")
        query()
        con.execute("SET threads = 2")

    return run


def scikit_learn(con, method):
    """Its `predict` on the million rows, and their features."""
    known = con.sql(f"SELECT {BANDS}, z_spec FROM train WHERE u + g + r + i + z NOTNULL").df()
    predict = reference.METHODS[method](reference.features(known.iloc[:, :5]), known["z_spec"].to_numpy())
    return predict, reference.features(con.sql(f"SELECT {BANDS} FROM sky").df())


def paper_method(con, method):
    photozdb.train(con, "train", "m", method=method, bands=BANDS, holdout=0)
    call = f"photoz({BANDS}, model := 'm')"
    (predict, features), expected = scikit_learn(con, method), []
    ours = con.sql(f"SELECT {call} AS z FROM sky").df()["z"]
    # scikit-learn runs once, between two rounds of ours, since it takes up to minutes.
    query = timed(con, call)
    first = best(query, on_one_thread(con, query), repeats=1)
    theirs = seconds(lambda: expected.append(predict(features)))
    two, one = np.minimum(first, best(query, on_one_thread(con, query), repeats=1))
    detail = f"{rate(two)} against {rate(theirs)}; {np.sum(abs(ours - expected[0]) > 1e-5)} rows differ"
    report(f"{method}: SQL / scikit-learn", theirs / two, at_least=7, detail=detail)
    report(f"{method}: two threads / one", one / two, at_least=1.7)
    photozdb.models(con, "drop", "m")
    return theirs


def built_in(con, routed_seconds):
    if routed_seconds is None:
        predict, features = scikit_learn(con, "rf-rf")
        routed_seconds = seconds(lambda: predict(features))
    con.create_function(
        "nothing", lambda *bands: bands[0], None, con.sqltype("DOUBLE"), type="arrow", null_handling="special"
    )
    photozdb.load(con, photozdb.simulate(5 * ROWS, seed=8, filters="sdss"), name="mixed")
    con.execute(f"CREATE TABLE many AS SELECT {BANDS}, w1, w2 FROM mixed")
    seven = f"{BANDS},w1,w2"
    calls = [f"photoz({seven})", f"nothing({seven})", f"photoz_full({seven}).odds", f"photoz_prob({seven}, z_min := 3)"]
    queries = [timed(con, call, "many") for call in calls]
    point, nothing, full, prob, alone = np.array(best(*queries, on_one_thread(con, queries[0]), repeats=5)) / 5
    report("sdss-sky: photoz / rf-rf in scikit-learn", routed_seconds / point, at_least=150, detail=rate(point))
    report("sdss-sky: photoz / a UDF that does nothing", nothing / point, at_least=0.2, detail=rate(nothing))
    report("sdss-sky: time of photoz_full / photoz", full / point, at_most=3, detail=rate(full))
    report("sdss-sky: time of photoz_prob / photoz", prob / point, at_most=3, detail=rate(prob))
    report("sdss-sky: two threads / one", alone / point)


def start_up():
    lines = (
        command("sql", "SELECT photoz(19.62, 19.41, 19.27, 19.05, 18.98)"),
        [sys.executable, "-c", "import duckdb, pyarrow, numba"],
    )
    ours, imports = best(
        *(lambda line=line: subprocess.run(line, check=True, capture_output=True) for line in lines), repeats=7
    )
    report(
        "one-line query: (time − 0.5 s) / the imports",
        (ours - 0.5) / imports,
        at_most=1.5,
        detail=f"{ours:.2f} s, {imports:.2f} s",
    )


def main(names):
    con = photozdb.connect(":memory:")
    photozdb.load(con, real_data() / "quasars_dr5q_train.parquet", name="train")
    photozdb.load(con, photozdb.simulate(ROWS, seed=7), name="simulated")
    con.execute(f"CREATE TABLE sky AS SELECT {BANDS}, w1, w2 FROM simulated; SET threads = 2")
    times = {method: paper_method(con, method) for method in reference.METHODS if method in names}
    if "built-in" in names:
        built_in(con, times.get("rf-rf"))
        start_up()


if __name__ == "__main__":
    main(sys.argv[1:] or [*reference.METHODS, "built-in"])
