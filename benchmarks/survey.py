"""Every command and SQL function, on one row, a thousand and millions, and on awkward tables.

python -m benchmarks.survey [functions] [commands] [shapes]. The service has its own, in benchmarks/service.py.
"""

import contextlib
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import photozdb
from benchmarks.timing import best, command, seconds

SIZES = (1, 1_000, 2_000_000)
# Models are trained on at most 100,000 rows.
TRAINED = "id % 10000000000 < 100000"
UNNESTED = "SELECT unnest(photoz_grid()) AS x, unnest(photoz_pdf({0})) AS p FROM {0}"
QUERIES = {
    "the view alone": "SELECT sum(u + g + r + i + z + w1 + w2) FROM {0}",
    "photoz of magnitudes": "SELECT sum(photoz(u,g,r,i,z,w1,w2)) FROM {0}",
    "photoz": "SELECT sum(photoz({0})) FROM {0}",
    "photoz, with a column of kinds": "SELECT sum(photoz({0}, kind := kind_spec)) FROM {0}",
    "photoz_full": "SELECT sum(photoz_full({0}).odds) FROM {0}",
    "photoz_prob": "SELECT sum(photoz_prob({0}, z_min := 3)) FROM {0}",
    "photoz_draw": "SELECT sum(photoz_draw({0})) FROM {0}",
    "photoz_pdf": "SELECT sum(photoz_pdf({0})[100]) FROM {0}",
    "a stacked p(z)": f"SELECT x, sum(p) FROM ({UNNESTED}) GROUP BY x",
    "ab": "SELECT sum(ab('u', raw_u, ebv := raw_ebv)) FROM {0}",
    "nanomaggies": "SELECT sum(nanomaggies(raw_u)) FROM {0}",
    "photoz_metrics": "FROM photoz_metrics('{0}', z_spec, r / 10)",
    "xmatch": "SELECT count(separation_arcsec) FROM xmatch('{0}', '{0}')",
}


def mixed(rows, seed=0):
    return photozdb.simulate(rows, seed=seed, filters="sdss")


def row(label, times, base=None):
    cells = [f"{'-' if time is None else f'{1000 * time:,.0f} ms':>11}" for time in times]
    print(f"{label:<34}{''.join(cells)}" + (f"{times[-1] / base:9.1f}×" if base else ""), flush=True)


def heading(title, columns, last=""):
    print(f"\n{title:<34}{''.join(f'{column:>11}' for column in columns)}  {last}")


def functions():
    con, base = photozdb.connect(":memory:"), None
    for rows in SIZES:
        photozdb.load(con, mixed(rows), name=f"t{rows}")
    heading("SQL", [f"{rows:,}" for rows in SIZES], "/ the view")
    for label, query in QUERIES.items():
        times = best(
            *(lambda rows=rows, query=query: con.sql(query.format(f"t{rows}")).fetchall() for rows in SIZES), repeats=2
        )
        row(label, times, base := base or times[-1])


def commands():
    """Each as a Python call, in a process that is warm, and as a command."""
    steps = {
        "load": ("load {0}.parquet --replace", lambda con, name: photozdb.load(con, f"{name}.parquet", replace=True)),
        "annotate": ("annotate {0} --as b", lambda con, name: photozdb.annotate(con, name, prefix="a")),
        "evaluate": ("evaluate {0}", lambda con, name: photozdb.evaluate(con, name)),
        "evaluate --like": (None, lambda con, name: photozdb.evaluate(con, name, like="t1000")),
        "catalogs": ("catalogs", lambda con, name: photozdb.catalogs(con)),
        "models": ("models", lambda con, name: photozdb.models(con)),
        "estimate": (None, lambda con, name: photozdb.estimate(pq.read_table(f"{name}.parquet"))),
    }
    for suffix in ("parquet", "fits", "csv", "ecsv", "vot", "hdf5"):
        steps[f"annotate -o .{suffix}"] = (
            f"annotate {{0}}.parquet -o out.{suffix} --overwrite",
            lambda con, name, suffix=suffix: photozdb.annotate(
                con, f"{name}.parquet", output=f"out.{suffix}", overwrite=True
            ),
        )
    for method in ("mdn", "knn"):
        steps[f"train {method}"] = (
            None,
            lambda con, name, method=method: photozdb.train(con, name, "m", method=method, where=TRAINED),
        )
    steps["train --templates"] = (
        None,
        lambda con, name: photozdb.train(con, name, "m", templates=True, where=TRAINED),
    )
    for rows in SIZES:
        pq.write_table(mixed(rows, seed=1), f"t{rows}.parquet")
    heading("Python, and CLI", [f"{rows:,}" for rows in SIZES])
    for label, (words, function) in steps.items():
        names = [None if rows == 1 and label.startswith(("train", "evaluate")) else f"t{rows}" for rows in SIZES]
        with photozdb.connect() as con:
            function(con, "t1000") if label != "annotate" else photozdb.annotate(con, "t1000", prefix="warm")
            row(label, [name and seconds(lambda name=name, function=function: function(con, name)) for name in names])
        if words:
            row("  as a command", [name and run_quietly(words.format(name).split()) for name in names])
    for words in (["--help"], ["demo"]):
        row(words[0], [run_quietly(words)])


def run_quietly(words):
    return seconds(lambda: subprocess.run(command(*words), check=True, capture_output=True))


def shapes(rows=200_000):
    plain, rng = mixed(rows), np.random.default_rng(0)
    columns = dict(zip(plain.column_names, plain.columns, strict=True))
    gaps = {band: pa.array(plain[band].to_numpy(), mask=rng.random(rows) < 0.4) for band in "ugriz"}
    own = {f"b{n}": f"{'ugriz'[n * 5 // 24]} + {n / 100}" for n in range(24)}
    tables = {
        "plain": (plain, {}),
        "300 more columns": (pa.table(columns | {f"x{n}": rng.random(rows, "f4") for n in range(300)}), {}),
        "40 % of each band NULL": (pa.table(columns | gaps), {}),
        "24 bands of one's own": (plain, {"bands": own}),
    }
    heading(f"{rows:,} rows", ["load", "load CSV", "annotate", "-o", "evaluate"])
    for label, (table, options) in tables.items():
        con, model = photozdb.connect(":memory:"), "m" if options else "sdss-sky"
        pq.write_table(table, "t.parquet")
        photozdb.sql(con, "FROM 't.parquet'", output="t.csv", overwrite=True)
        times = [
            seconds(lambda con=con, file=file, options=options: photozdb.load(con, file, replace=True, **options))
            for file in ("t.parquet", "t.csv")
        ]
        if options:
            photozdb.train(con, "t", "m", where="id < 1000", params={"steps": 100})
        photozdb.evaluate(con, "t", model=model, where="id < 2000")
        for step in (
            lambda con, model: photozdb.annotate(con, "t", model=model),
            lambda con, model: photozdb.annotate(con, "t", model=model, output="out.parquet", overwrite=True),
            lambda con, model: photozdb.evaluate(con, "t", model=model),
        ):
            times.append(seconds(lambda step=step, con=con, model=model: step(con, model)))
        row(label, times)


if __name__ == "__main__":
    parts = {"functions": functions, "commands": commands, "shapes": shapes}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            parts[part]()
