"""Annotating lakes, and `xmatch`: python -m benchmarks.lake [large] [small] [cluster] [xmatch]"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import photozdb
from benchmarks.timing import best, command, report, run, seconds

CALL = "photoz_full(u,g,r,i,z,w1,w2)"


def make_lake(root, files, rows):
    """Ten different files, repeated."""
    root.mkdir()
    for number in range(files):
        if number < 10:
            pq.write_table(photozdb.simulate(rows, seed=number), root / f"{number}.parquet", row_group_size=122_880)
        else:
            (root / f"{number}.parquet").hardlink_to(root / f"{number % 10}.parquet")
    return root


def annotating(lake, out, **options):
    def timed():
        shutil.rmtree(out, ignore_errors=True)
        photozdb.annotate(photozdb.connect(":memory:"), lake, output=out, **options)

    return timed


def large(folder):
    peaks, out = [], folder / "out"
    for files in (10, 100):
        lake = make_lake(folder / f"lake{files}", files, 1_000_000)
        ours, peak = run(command("annotate", lake, "-o", out))
        peaks.append(peak)
        shutil.rmtree(out)
    report("100 million rows: peak memory", peaks[1], at_most=1, unit=" GB", detail=f"{ours:.0f} s")
    report("100 million rows: memory / that of 10 million", peaks[1] / peaks[0], at_most=1.3)
    con = photozdb.connect(":memory:")
    photozdb.load(con, lake, name="sky", link=True)
    copying = seconds(
        lambda: con.execute(f"COPY (FROM '{lake}/*.parquet') TO '{out}' (FORMAT parquet, PER_THREAD_OUTPUT)")
    )
    # On rows in memory, so that reading them is not counted twice.
    con.execute("CREATE TABLE tenth AS SELECT u,g,r,i,z,w1,w2 FROM sky LIMIT 10_000_000")
    estimating = 10 * best(lambda: con.sql(f"SELECT sum({CALL}.odds) FROM tenth").fetchall())[0]
    detail = f"{ours:.0f} s against {copying:.0f} + {estimating:.0f} s"
    report("100 million rows: time / (COPY + photoz_full)", ours / (copying + estimating), at_most=1.3, detail=detail)


def small(folder):
    many, few = make_lake(folder / "many", 5_000, 200), make_lake(folder / "few", 2, 500_000)
    slow, quick = best(annotating(many, folder / "a"), annotating(few, folder / "b"), repeats=2)
    again = seconds(lambda: photozdb.annotate(photozdb.connect(":memory:"), many, output=folder / "a"))
    detail = f"{again:.1f} s to find that all are up to date"
    report("5,000 small files: extra time for each", (slow - quick) / 5, at_most=15, unit=" ms", detail=detail)


def cluster(folder):
    from distributed import LocalCluster

    lake, warm_up, times = make_lake(folder / "lake", 40, 500_000), make_lake(folder / "few", 8, 1_000), []
    for workers in (1, 2):
        with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local:
            annotating(warm_up, folder / "out", scheduler=local.scheduler_address)()
            times += best(annotating(lake, folder / "out", scheduler=local.scheduler_address), repeats=2)
    report(
        "two one-thread workers / one", times[0] / times[1], at_least=1.7, detail=f"{2e7 / times[0]:,.0f} rows/s on one"
    )


def xmatch(folder):
    from astropy.coordinates import SkyCoord

    con, rng = photozdb.connect(":memory:"), np.random.default_rng(0)
    a = photozdb.simulate(1_000_000, seed=1).select(["id", "ra", "dec"]).to_pandas()
    b = a.assign(dec=(a["dec"] + rng.normal(0, 2 / 3600, len(a))).clip(-90, 90)).sample(frac=1, random_state=0)
    for name, frame in (("a", a), ("b", b)):
        photozdb.load(con, frame, name=name)

    def with_astropy():
        first, second = (SkyCoord(frame["ra"].to_numpy(), frame["dec"].to_numpy(), unit="deg") for frame in (a, b))
        first.match_to_catalog_sky(second)

    ours, theirs = best(lambda: con.sql("FROM xmatch('a', 'b')").to_arrow_table(), with_astropy)
    report("xmatch, a million by a million: astropy / ours", theirs / ours, at_least=1, detail=f"{ours:.2f} s")


if __name__ == "__main__":
    parts = {"large": large, "small": small, "cluster": cluster, "xmatch": xmatch}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
