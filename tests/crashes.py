"""Stop a command at a random moment, and check that it leaves the old state or the new one.

The tests run a few of these. For fifty of each kind: python tests/crashes.py
"""

import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
from constants import ROOT

import photozdb
from photozdb import sqltext
from photozdb.commands import main

JOBS = {
    "load": "load more.parquet --name sky --replace",
    "append": "load more.parquet --name sky --append",
    "train": "train sky --name near --method knn --param k=3 --holdout 0 --use",
    "annotate": "annotate sky --model sdss-wise-quasars",
    "migration": "sql CHECKPOINT",
}
# A later release's step, for want of a real one.
NEXT_STEP = """
ALTER TABLE _photozdb.models ADD COLUMN note VARCHAR DEFAULT 'migrated';
CREATE TABLE _photozdb.filler AS SELECT hash(range) AS x FROM range(1500000);
UPDATE _photozdb.catalogs SET name = name;
"""
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        "crashes",
        *(f"photozdb.{name}" for name in ("catalog.load", "training.train", "annotation.annotate")),
        "sklearn.mixture",
    ]
)


def prepare(folder, rows):
    """A database with a catalog that a first model has annotated."""
    pq.write_table(photozdb.simulate(rows, seed=2), folder / "more.parquet")
    with photozdb.connect(folder / "old.duckdb") as con:
        photozdb.load(con, photozdb.simulate(rows, seed=1), name="sky")
        photozdb.train(con, "sky", "near", method="knn", where="id % 100 = 0", holdout=0, use=True)
        photozdb.annotate(con, "sky")
    shutil.copytree(ROOT / "migrations", folder / "migrations")
    (folder / "migrations" / "999_next.sql").write_text(NEXT_STEP)


def state(path):
    """A checksum of every table and view, read as the next process would."""
    with duckdb.connect(path) as con:
        found = {}
        for schema, name in con.sql("SELECT table_schema, table_name FROM information_schema.tables").fetchall():
            columns = "* EXCLUDE (created)" if name == "models" else "*"
            found[name] = con.sql(
                f"SELECT count(*), sum(hash(t)) FROM (SELECT {columns} FROM {schema}.{name}) t"
            ).fetchall()
        return found


def _child(folder, job, most_bytes, started):
    os.chdir(folder)
    sys.stderr = Path("stderr").open("w", buffering=1)  # noqa: SIM115
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if job == "migration":
        usual = sqltext.folder
        sqltext.folder = lambda name: folder / name if name == "migrations" else usual(name)
    if most_bytes:
        # Writes past this size fail, as they do on a full disk.
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    started.set()
    main([*JOBS[job].split(), "--db", "new.duckdb"])


def run(folder, job, *, stop=None, after=None, most_bytes=None):
    """The state that the job leaves, its exit code, and how long it ran."""
    for leftover in folder.glob("new.duckdb*"):
        shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    shutil.copy(folder / "old.duckdb", folder / "new.duckdb")
    started = _processes.Event()
    process = _processes.Process(target=_child, args=(folder, job, most_bytes, started))
    process.start()
    assert started.wait(60)
    start = time.perf_counter()
    process.join(after)
    if process.is_alive():
        os.kill(process.pid, stop)
        process.join()
    elapsed = time.perf_counter() - start
    return state(folder / "new.duckdb"), process.exitcode, elapsed


def trials(folder, job, count, seed):
    """How often each way of stopping left the old state, and how often the new. Anything else fails."""
    rng, old, outcomes = random.Random(seed), state(folder / "old.duckdb"), Counter()
    new, code, duration = run(folder, job)
    assert code == 0 and new != old, (folder / "stderr").read_text()
    size = (folder / "new.duckdb").stat().st_size
    for _ in range(count):
        for way, options in {
            "kill -9": {"stop": signal.SIGKILL, "after": rng.uniform(0, duration)},
            "Ctrl-C": {"stop": signal.SIGINT, "after": rng.uniform(0.02, duration)},
            "full disk": {"most_bytes": rng.randrange(10_000, size)},
        }.items():
            found, code, _ = run(folder, job, **options)
            told = (folder / "stderr").read_text()
            assert found in (old, new), f"{job} left a mix after {way} with {options}"
            assert found == new or code != 0, f"{job} reported success after {way} with {options}"
            assert "Traceback" not in told, told
            outcomes[way, "old" if found == old else "new"] += 1
    return outcomes


if __name__ == "__main__":
    from crashes import trials  # children find functions by their module's name

    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch), 400_000)
        for name in JOBS:
            print(name, dict(sorted(trials(Path(scratch), name, 10, seed=1).items())), flush=True)
