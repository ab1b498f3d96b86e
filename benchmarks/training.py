"""Training at DR14Q's size, as a user runs it: the memory of `rf-rf`, and `knn-svm`'s time against it.

python -m benchmarks.training [ROWS]
"""

import sys
import tempfile
from pathlib import Path

import photozdb
from benchmarks.timing import command, report, run


def main(rows=450_000):
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "sky.duckdb"
        with photozdb.connect(database) as con:
            photozdb.load(con, photozdb.simulate(rows, seed=1), name="qso")

        def train(method):
            return run(command("train", "qso", "--name", "m", "--method", method, "--holdout", 0, "--db", database))

        svm_seconds, svm_memory = train("knn-svm")
        report(f"knn-svm on {rows:,} rows: peak memory", svm_memory, unit=" GB", detail=f"{svm_seconds:.0f} s")
        forest_seconds, forest_memory = train("rf-rf")
        detail = f"{forest_seconds:.0f} s"
        report(f"rf-rf on {rows:,} rows: peak memory", forest_memory, at_most=4, unit=" GB", detail=detail)
        report("knn-svm's training time over rf-rf's", svm_seconds / forest_seconds, at_most=1)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
