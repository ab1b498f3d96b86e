"""The command line: results on stdout, notices on stderr, and a mistake as one line that changes nothing."""

import contextlib
import ctypes
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import click
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import photozdb
from photozdb import PhotozError
from photozdb.commands import common, main

ONE_LINE = "SELECT photoz(19.62, 19.41, 19.27, 19.05, 18.98) AS z_phot"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Three catalogs and a default model, with their files and two damaged copies of the model's."""
    folder = tmp_path_factory.mktemp("prepared")
    with contextlib.chdir(folder), photozdb.connect("photoz.duckdb") as con:
        for seed, name in enumerate(["train", "sky"]):
            pq.write_table(photozdb.simulate(600, seed=seed), f"{name}.parquet")
            photozdb.load(con, f"{name}.parquet")
        photozdb.load(con, query="SELECT u, g, r, i, z FROM sky", name="unlabelled")
        photozdb.train(con, "train", "near", method="knn", params={"k": 5}, use=True)
        photozdb.models(con, "export", "near", "near.safetensors")
        content = Path("near.safetensors").read_bytes()
        Path("cut.safetensors").write_bytes(content[:-9])
        Path("flipped.safetensors").write_bytes(content[:-999] + bytes([content[-999] ^ 1]) + content[-998:])
    return folder


@pytest.fixture
def loaded(cli, prepared):
    shutil.copytree(prepared, ".", dirs_exist_ok=True)
    return cli


def test_a_fresh_install_answers_and_leaves_no_file(cli, tmp_path):
    [answer] = json.loads(cli("sql", "-", "--format", "json", input=ONE_LINE).stdout)
    assert 0.3 < answer["z_phot"] < 2.5
    assert f"{answer['z_phot']:.7g}" in cli("sql", ONE_LINE).stdout
    assert "sdss-wise-quasars" in cli("models").stdout
    assert "no database at" in cli.fails("sql", ONE_LINE, "--db", "mistyped.duckdb")
    assert "no file nope.fits" in cli.fails("load", "nope.fits", "--db", "new.duckdb")
    assert "nope" in cli.fails("sql", "UPDATE nope SET a = 1")
    assert list(tmp_path.iterdir()) == []


def test_the_main_job(loaded):
    assert "near@1" in loaded("annotate", "sky").stderr
    as_json = json.loads(loaded("evaluate", "sky", "--by", "z_spec", "--format", "json").stdout)
    as_csv = pd.read_csv(io.StringIO(loaded("evaluate", "sky", "--by", "z_spec", "--format", "csv").stdout))
    pd.testing.assert_frame_equal(pd.DataFrame(as_json), as_csv, check_dtype=False)
    macro = loaded("sql", "FROM photoz_metrics('sky', z_spec, z_phot)", "--format", "json").stdout
    expected = {"model": "near@1", "z_spec": "all"} | json.loads(macro)[0]
    assert {key: as_json[0][key] for key in expected} == pytest.approx(expected)


def test_training_never_moves_the_default_and_versions_are_not_reused(loaded):
    def listed():
        rows = json.loads(loaded("models", "list", "--format", "json").stdout)
        shown = (row for row in rows if row["name"] in ("sdss-sky", "near"))
        return [f"{row['name'][:4]}{row['version']}{'*' * row['default']}" for row in shown]

    loaded("train", "train", "--name", "near", "--method", "knn")
    assert listed() == ["sdss1", "near1*", "near2"]
    loaded("models", "use", "near")
    loaded("models", "export", "near@1", "first.safetensors")
    loaded("models", "drop", "near@2")
    loaded("models", "import", "first.safetensors")
    assert listed() == ["sdss1*", "near1", "near3"]
    loaded("models", "drop", "near@1")
    assert "k=5" in loaded("models", "show", "near").stdout
    loaded("annotate", "sky", "--model", "near")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "annotate sky --model nope",
            "no model 'nope'. Choose one of: sdss-sky, ps1-sky, decam-sky, sdss-wise-quasars, near.",
        ),
        ("annotate nope", "no catalog 'nope'. Choose one of: sky, train, unlabelled."),
        ("annotate sky.parquet", "-o"),
        ("annotate ./nope -o out", "no file or lake ./nope"),
        ("annotate sky --model near.safetensors", "models import"),
        ("annotate sky -o s3://bucket/out.csv", "only a lake's result"),
        ("models export near", "near.safetensors exists"),
        ("annotate sky -o out.xlsx", "End it in .parquet"),
        ("annotate sky --pdf out.hdf5", "--method mdn"),
        ("evaluate sky --by nope", "no column 'nope'"),
        ("evaluate unlabelled", "no redshift column in 'unlabelled'"),
        ("train unlabelled --name m", "--column z_spec=NAME"),
        ("train train --name m --bands u,g,q", "no band 'q'"),
        ("train train --name sdss-wise-quasars", "built-in"),
        ("train train", "Missing option '--name'"),
        ("models import cut.safetensors", "cut.safetensors is damaged"),
        ("models import flipped.safetensors", "checksum"),
        ("models import sky.parquet", "not a photozdb model"),
        ("models drop sdss-wise-quasars", "cannot be dropped"),
        ("load sky.parquet", "--replace or --append"),
        ("load sky.parquet --db train.parquet", "not a DuckDB database"),
        ("sql SELEC", "syntax error"),
        ("sql CREATE/**/TABLE/**/t(a/**/INT);FROM/**/nope", "nope"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_the_database_as_it_was(loaded, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in loaded.fails(*words.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_locked_database_is_one_line(loaded):
    with photozdb.connect():
        done = subprocess.run([sys.executable, "-m", "photozdb", "catalogs"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1 and "is locked by another process" in done.stderr


def test_vega_magnitudes_give_one_warning_line(loaded):
    told = loaded("sql", "SELECT avg(photoz(u,g,r,i,z,w1 - 2.699,w2 - 3.339)) FROM sky").stderr
    assert told.startswith("Warning: W1 and W2 look like Vega") and told.count("\n") == 1


def test_a_files_text_cannot_drive_the_terminal(cli):
    Path("t.csv").write_text("\x1b[2JQSO,class\n1,\x1b[2JQSO\n")
    loaded = cli("load", "t.csv", "--column", "id=\x1b[2JQSO", color=True)
    for shown in (loaded.stderr, cli("sql", "FROM t", color=True).stdout):
        assert "\\x1b[2JQSO" in shown and "\x1b" not in shown


def test_a_lone_null_is_a_row_of_csv_and_nan_is_null_in_json(cli):
    assert pd.read_csv(io.StringIO(cli("sql", "SELECT NULL::DOUBLE AS a", "--format", "csv").stdout)).shape == (1, 1)
    assert cli("sql", "SELECT 'nan'::DOUBLE AS a, 1.5 AS b", "--format", "json").stdout == '[{"a": null, "b": 1.5}]\n'


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy", "duckdb", "pyarrow"}),
        (["sql", ONE_LINE], {"sklearn", "pandas", "astropy", "matplotlib", "sqlglot"}),
    ],
)
def test_heavy_libraries_are_imported_on_use(words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "photozdb", *words]
    _, done = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))  # the first may compile
    assert done.returncode == 0
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in imported and not imported & unwanted


def test_bars_are_drawn_on_a_terminal(loaded):
    import pty

    for words, label in (("load sky.parquet --name t", "Reading"), ("train t --name m --param steps=50", "Training")):
        master, terminal = pty.openpty()
        command = [sys.executable, "-m", "photozdb", *words.split()]
        with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
            os.close(terminal)
            shown = b""
            with pytest.raises((OSError, EOFError)):
                while chunk := os.read(master, 65536):
                    shown += chunk
                raise EOFError
        os.close(master)
        assert process.returncode == 0
        assert any(label in line and "━" in line for line in shown.decode().splitlines())


def _swallowed():
    ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()
    for _ in range(500):
        time.sleep(0.01)


def _disguised():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise RuntimeError("a library's own word for it") from None


@pytest.mark.parametrize("work", [_swallowed, _disguised])
def test_ctrl_c_ends_a_command_whatever_a_library_makes_of_it(work, monkeypatch):
    monkeypatch.setitem(main.commands, "work", click.Command("work", callback=work))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = CliRunner().invoke(main, ["work"], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert (result.exit_code, result.stderr.strip()) == (1, "Aborted!")


def _run(*words, **options):
    return subprocess.Popen([sys.executable, "-m", "photozdb", *words], **options)


def test_a_new_database_never_replaces_one_that_another_process_made_meanwhile():
    with pytest.raises(PhotozError, match="by another process"), common.database("new.duckdb", create=True) as slow:
        slow.execute("CREATE TABLE late AS SELECT 1")
        with common.database("new.duckdb", create=True) as quick:
            quick.execute("CREATE TABLE early AS SELECT 1")
    with common.database("new.duckdb") as con:
        assert con.sql("SHOW TABLES").fetchall() == [("early",)]
    assert [path.name for path in Path().iterdir()] == ["new.duckdb"]


@pytest.mark.parametrize(
    "words", [["load", "t.parquet"], ["sql", "CREATE TABLE t AS FROM range(300000); FROM t", "--format", "csv"]]
)
def test_writes_are_kept_when_nothing_reads_the_output(words):
    pq.write_table(photozdb.simulate(10), "t.parquet")
    reading, writing = os.pipe()
    os.close(reading)
    assert _run(*words, stdout=writing, stderr=writing).wait() == 0
    os.close(writing)
    with photozdb.connect(read_only=True) as con:
        assert con.sql("SELECT count(*) > 9 FROM t").fetchall() == [(True,)]


def test_a_transaction_that_is_left_open_is_an_error(loaded):
    assert "Add COMMIT" in loaded.fails("sql", "BEGIN; CREATE TABLE t (a INT)")
    loaded("sql", "BEGIN; CREATE TABLE t (a INT); COMMIT")
    assert loaded("sql", "SELECT count(*) AS n FROM t", "--format", "csv").stdout.split() == ["n", "0"]


def test_a_model_whose_estimates_a_catalog_holds_is_dropped_only_by_force(loaded):
    loaded("annotate", "sky")
    assert "catalog sky" in (refusal := loaded.fails("models", "drop", "near")) and "--force" in refusal
    loaded("models", "drop", "near", "--force")
    assert "near" not in loaded("models").stdout
