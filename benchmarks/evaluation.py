"""The command `evaluate` against `photoz_full` over the same rows.

python -m benchmarks.evaluation [ROWS]
"""

import contextlib
import subprocess
import sys
import tempfile

import photozdb
from benchmarks.timing import best, command, report, run

QUERY = "SELECT sum(photoz_full(sky).odds) FROM sky"


def main(rows=5_000_000):
    with photozdb.connect("photoz.duckdb") as con:
        photozdb.load(con, photozdb.simulate(rows, filters="sdss"), name="sky")

    def as_command(*words):
        return lambda: subprocess.run(command(*words), check=True, capture_output=True)

    with photozdb.connect("photoz.duckdb", read_only=True) as con:
        in_sql, as_sql, evaluate = best(
            lambda: con.sql(QUERY).fetchall(), as_command("sql", QUERY), as_command("evaluate", "sky")
        )
    detail = f"{evaluate:.1f} s, {run(command('evaluate', 'sky'))[1]:.1f} GB"
    report(f"the command evaluate / photoz_full, on {rows:,} rows", evaluate / in_sql, at_most=3, detail=detail)
    report("the same, with photoz_full as a command too", evaluate / as_sql)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(*map(int, sys.argv[1:]))
