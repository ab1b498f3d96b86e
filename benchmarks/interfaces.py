"""What users run, against the SQL function behind it: `sdss-sky` on five million simulated rows of every kind.

python -m benchmarks.interfaces [queries] [wide] [commands] [cold] [--rows=N]
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile

import photozdb
from benchmarks.timing import best, command, report, seconds

BANDS = "u,g,r,i,z,w1,w2"
FULL = "SELECT sum(f.z), sum(f.z_lo), sum(f.z_hi), sum(f.z_alt) FROM (SELECT photoz_full(sky) AS f FROM sky)"


def query(con, sql, threads=2):
    return lambda: con.execute(f"SET threads = {threads}; {sql}").fetchall()


def quietly(*words, **options):
    return lambda: subprocess.run(command(*words), check=True, capture_output=True, **options)


def queries(rows):
    point = "SELECT sum(x) FROM (SELECT photoz(sky) AS x FROM sky)"
    prob = "SELECT sum(x) FROM (SELECT photoz_prob(sky, z_min := 0.5) AS x FROM sky)"
    pairs = {
        "photoz": (point, f"{point} WHERE x > 0.5", 1.2),
        "photoz_prob": (prob, f"{prob} WHERE x > 0.5", 1.2),
        "fields of photoz_full": (FULL, f"{FULL} WHERE f.flag = 0 AND f.odds > 0.9", 1.3),
    }
    with photozdb.connect(read_only=True) as con:
        for name, (selected, filtered, target) in pairs.items():
            plain, twice = best(query(con, selected), query(con, filtered))
            report(f"filtering on {name} / selecting it", twice / plain, at_most=target, detail=f"{plain:.2f} s")
        two, one, full, positional = best(
            query(con, point),
            query(con, point, threads=1),
            query(con, FULL),
            query(con, f"SELECT sum(photoz({BANDS})) FROM sky"),
        )
    report("two threads / one", one / two, at_least=1.7, detail=f"{rows / two:,.0f} rows/s")
    report("time of photoz_full / photoz", full / two, at_most=3, detail=f"{rows / full:,.0f} rows/s")
    report("time of photoz(row) / photoz(magnitudes)", two / positional)


def wide(rows):
    others = ", ".join(f"((id + {number}) % 251)::UTINYINT AS x{number}" for number in range(300))
    with photozdb.connect() as con:
        photozdb.load(con, query=f"SELECT *, {others} FROM sky_raw", name="wide")
        con.execute("CHECKPOINT")
        narrow, many = best(*(query(con, f"SELECT sum(photoz({name})) FROM {name}") for name in ("sky", "wide")))
        photozdb.catalogs(con, "drop", "wide")
    report("photoz(row) with 300 other columns / with none", many / narrow, at_most=1.2)


def commands(rows):
    def annotate():
        shutil.copy("photoz.duckdb", "copy.duckdb")
        os.sync()
        return seconds(quietly("annotate", "sky", "--db", "copy.duckdb"))

    def warm():
        with photozdb.connect(read_only=True) as con:
            return best(query(con, FULL), repeats=2)[0]

    rounds = [
        (warm(), seconds(quietly("sql", FULL)), annotate(), seconds(quietly("evaluate", "sky"))) for _ in range(3)
    ]
    in_process, as_command, annotating, evaluating = map(min, zip(*rounds, strict=True))
    for name, time, target in (("annotate", annotating, 1.7), ("evaluate", evaluating, 3)):
        for base, label in ((as_command, "as a command"), (in_process, "in a warm process")):
            detail = f"{time:.2f} s against {base:.2f} s"
            report(f"the command {name} / photoz_full {label}", time / base, at_most=target, detail=detail)


def cold(rows):
    first_query = quietly(
        "sql",
        "SELECT photoz(19.62, 19.41, 19.27, 19.05, 18.98)",
        env=os.environ | {"NUMBA_CACHE_DIR": os.path.realpath("kernels")},
    )
    first, [later] = seconds(first_query), best(first_query)
    report("a first query / a later one", first / later, at_most=7, detail=f"{first:.1f} s against {later:.2f} s")


def main(words):
    parts = {part.__name__: part for part in (queries, wide, commands, cold)}
    rows = next((int(word.partition("=")[2]) for word in words if word.startswith("--rows=")), 5_000_000)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        with photozdb.connect() as con:
            photozdb.load(con, photozdb.simulate(rows, seed=7, filters="sdss"), name="sky")
        for name in [word for word in words if word in parts] or parts:
            parts[name](rows)


if __name__ == "__main__":
    main(sys.argv[1:])
