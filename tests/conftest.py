import logging
import os
import warnings
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner
from constants import ROOT

import photozdb
from photozdb.commands import main


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PHOTOZDB_DB", raising=False)
    # Importing a benchmark silences the notices.
    logging.getLogger("photozdb").setLevel(logging.INFO)


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("PHOTOZDB_DATA", ROOT.parent / "shared" / "data"))
    if not (folder / "quasars_dr5q_test.parquet").exists():
        pytest.skip("the real catalogs are absent: set PHOTOZDB_DATA to their folder")
    return folder


@pytest.fixture
def con():
    with photozdb.connect(":memory:") as connection:
        yield connection


@pytest.fixture
def bare():
    """A connection without the SQL functions, which take longer to make than most tests take to run."""
    with duckdb.connect() as connection:
        yield connection


@pytest.fixture
def sky(con):
    """A connection with two simulated catalogs, `train` and `sky`."""
    photozdb.load(con, photozdb.simulate(3000, seed=1), name="train")
    photozdb.load(con, photozdb.simulate(1000, seed=2), name="sky")
    return con


@pytest.fixture
def cli():
    """Run a command, which must succeed. `cli.fails` gives the one line of a command that must not."""

    def invoke(*words, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False, **options)

    def run(*words, **options):
        result = invoke(*words, **options)
        assert result.exit_code == 0, result.output
        return result

    def fails(*words):
        result = invoke(*words)
        assert result.exit_code != 0, result.output
        last = result.stderr.splitlines()[-1]
        assert last.startswith("Error: "), result.stderr
        return last

    run.fails = fails
    return run


@pytest.fixture
def view(con):
    """Load a source as the catalog `t`, and give its view as pandas."""

    def load(source, **options):
        photozdb.load(con, source, name="t", replace=True, **options)
        return con.sql("FROM t").df()

    return load
