"""Reading and writing files, for speed and memory: python -m benchmarks.loading [speed] [output] [size]"""

import sys
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from astropy.table import Table

import photozdb
from benchmarks.timing import best, command, report, run
from photozdb.formats import writers


def write(path, rows):
    """Simulated quasars, with the sort of columns that a survey adds."""

    def table(seed):
        rng, part = np.random.default_rng(seed), photozdb.simulate(min(rows, 200_000), seed=seed)
        extra = {f"{band}_err": rng.gamma(2, 0.02, len(part)).astype("f4") for band in "ugriz"}
        extra |= {
            "run": rng.integers(8000, size=len(part), dtype="i4"),
            "class": rng.choice(["QSO", "GALAXY"], len(part)),
        }
        return pa.table(dict(zip(part.column_names, part.columns, strict=True)) | extra)

    batches = (batch for seed in range(max(1, rows // 200_000)) for batch in table(seed).to_batches())
    writers.write(pa.RecordBatchReader.from_batches(table(0).schema, batches), path, overwrite=True)
    return path


def into_new_database(folder, fill):
    def timed():
        (folder / "new.duckdb").unlink(missing_ok=True)
        # The storage format that photozdb creates.
        with duckdb.connect(folder / "new.duckdb", config={"storage_compatibility_version": "v1.4.0"}) as con:
            fill(con)

    return timed


def through_pandas(con, path):
    con.register("frame", Table.read(path).to_pandas())
    con.execute("CREATE TABLE t AS FROM frame")


def speed(folder, rows=3_000_000):
    for suffix in ("fits", "csv", "parquet"):
        path = write(folder / f"sky.{suffix}", rows)
        plain = (
            through_pandas if suffix == "fits" else lambda con, path: con.execute(f"CREATE TABLE t AS FROM '{path}'")
        )
        ours, theirs = best(
            *(
                into_new_database(folder, lambda con, way=way, path=path: way(con, path))
                for way in (photozdb.load, plain)
            )
        )
        detail = f"{ours:.2f} s against {theirs:.2f} s, {rows:,} rows"
        if suffix == "fits":
            report("FITS: astropy → pandas → DuckDB / load", theirs / ours, at_least=2, detail=detail)
        else:
            report(f"{suffix}: load / CREATE TABLE AS", ours / theirs, at_most=1.3, detail=detail)


def output(folder, rows=5_000_000):
    source, suffixes = write(folder / "sky.parquet", rows), ("parquet", "csv", "ecsv", "vot", "fits", "hdf5")
    commands = [command("annotate", source, "-o", folder / f"out.{suffix}", "--overwrite") for suffix in suffixes]
    parquet, *others = best(*(lambda words=words: run(words) for words in commands), repeats=2)
    for suffix, time in zip(suffixes[1:], others, strict=True):
        target, detail = (
            None if suffix in ("fits", "hdf5") else 2,
            f"{time:.1f} s against {parquet:.1f} s, {rows:,} rows",
        )
        report(f"annotate -o: {suffix} / Parquet", time / parquet, at_most=target, detail=detail)


def size(folder):
    for suffix, rows in (("fits", 16_000_000), ("csv", 8_000_000), ("parquet", 20_000_000)):
        measured = []
        for count in (rows // 10, rows):
            path, database = write(folder / f"sky.{suffix}", count), folder / f"{suffix}{count}.duckdb"
            measured.append(run(command("load", path, "--db", database)))
        (tenth, _), (whole, peak) = measured
        report(f"{suffix}, {path.stat().st_size / 1e9:.1f} GB: peak memory of load", peak, at_most=1, unit=" GB")
        report(
            f"{suffix}: time for ten times the rows", whole / tenth, at_most=12, detail=f"{whole:.0f} s, {rows:,} rows"
        )
        path.unlink()


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "output", "size"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"speed": speed, "output": output, "size": size}[part](Path(scratch))
