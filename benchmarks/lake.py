"""Annotating catalogs and lakes, and `xmatch`.

python -m benchmarks.lake [memory] [interrupts] [large] [small] [cluster] [xmatch]
"""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq

import photozdb
from benchmarks.timing import best, command, report, run, seconds


def make_lake(root, files, rows, **options):
    """Ten different files, repeated."""
    root.mkdir()
    for number in range(files):
        if number < 10:
            pq.write_table(
                photozdb.simulate(rows, seed=number, **options), root / f"{number}.parquet", row_group_size=122_880
            )
        else:
            (root / f"{number}.parquet").hardlink_to(root / f"{number % 10}.parquet")
    return root


def annotating(lake, out, **options):
    def timed():
        shutil.rmtree(out, ignore_errors=True)
        photozdb.annotate(photozdb.connect(":memory:"), lake, output=out, **options)

    return timed


def make_catalog(folder, rows):
    """A database with the catalog `sky`: stars, galaxies and quasars in SDSS and WISE, with errors."""
    lake = make_lake(folder / "lake", 20, rows // 20, filters="sdss")
    run(command("load", lake, "--name", "sky", "--db", folder / "sky.duckdb"))
    shutil.rmtree(lake)
    return folder / "sky.duckdb"


def memory(folder, rows=20_000_000, training_rows=450_000):
    database = make_catalog(folder, rows)
    with photozdb.connect(database) as con:
        photozdb.load(con, photozdb.simulate(training_rows, seed=99), name="train")
        photozdb.train(con, "train", "forest", method="rf-rf", holdout=0)
        [(size,)] = con.sql("SELECT bytes / 1e9 FROM _photozdb.models").fetchall()
    for model, own in (("sdss-sky", 0), ("forest", size)):
        elapsed, peak = run(command("annotate", "sky", "--model", model, "--db", database))
        detail = f"{elapsed:.0f} s, and {own:.2f} GB for the model"
        report(f"annotate of {rows:,} rows with {model}: peak memory", peak - own, at_most=1, unit=" GB", detail=detail)


def interrupts(folder, count=200, rows=200_000):
    """Each must leave all the estimates or none, and no other file.

    Half the runs have a kernel cache of their own. It is emptied whenever one of them gets to its end, so that short
    runs meet every stage of compiling.
    """
    original, rng, delays = make_catalog(folder, rows), random.Random(0), []
    work, cache = folder / "work", folder / "cache"

    def start(is_cold, output):
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        shutil.copy(original, work / "photoz.duckdb")
        return subprocess.Popen(
            command("annotate", "sky", *output),
            cwd=work,
            env=os.environ | {"TMPDIR": str(work)} | ({"NUMBA_CACHE_DIR": str(cache)} if is_cold else {}),
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    duration = min(seconds(start(False, []).wait) for _ in range(2))
    while len(delays) < count:
        is_cold, output = len(delays) % 2 == 1, rng.choice([[], [], ["-o", "out.parquet"]])
        process = start(is_cold, output)
        time.sleep(rng.uniform(0, duration * (1 + is_cold)))
        if process.poll() is None:
            process.send_signal(signal.SIGINT)
            delays.append(seconds(process.wait))
        with duckdb.connect(work / "photoz.duckdb") as con:
            result = con.read_parquet(str(work / "out.parquet")) if (work / "out.parquet").exists() else con.view("sky")
            done = result.count("z_phot_flag").fetchall()[0][0] if "z_phot" in result.columns else 0
        assert done == rows or (done == 0 and process.returncode), (done, process.returncode)
        assert not (left := {path.name for path in work.iterdir()} - {"photoz.duckdb", "out.parquet"}), left
        if is_cold and done:
            shutil.rmtree(cache)
    detail = f"the median is {np.median(delays):.2f} s, and {np.sum(np.array(delays) > 3)} took over 3 s"
    report(f"the slowest end of {count} Ctrl-Cs", max(delays), at_most=5, unit=" s", detail=detail)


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
    estimating = 10 * best(lambda: con.sql("SELECT sum(photoz_full(tenth).odds) FROM tenth").fetchall())[0]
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
    con.execute("CREATE TABLE dense AS SELECT 10 + random() AS ra, random() AS dec FROM range(40_000)")
    [dense] = best(lambda: con.sql("FROM xmatch('dense', 'dense', arcsec := 60)").to_arrow_table())
    report("xmatch, 40,000 rows in a square degree at 60″ / the million", dense / ours, detail=f"{dense:.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, interrupts, large, small, cluster, xmatch)}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
