"""`reproduce`: a paper's whole experiment on a catalog, with the published figures beside the measured ones."""

from pathlib import Path

import pandas as pd

from photozdb import files
from photozdb.catalog import record
from photozdb.catalog.samples import Reader
from photozdb.console import notice
from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.evaluation import plots
from photozdb.methods.settings import check_seed
from photozdb.papers import cuts, han, report, zhang
from photozdb.papers import published as papers


def reproduce(
    con: Connection,
    paper: str,
    catalog: str,
    *,
    rounds: int | None = None,
    tune: bool = False,
    where: str | None = None,
    seed: int = 0,
    output: files.PathLike | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Run `han2016` or `zhang2019`, and give all its tables as one. Nothing is written to the database.

    `rounds` is for han2016, and is 10 unless given. `output` is a folder for the table as CSV and Markdown,
    and for the figures.
    """
    chosen = papers.get(paper)
    is_han = paper == "han2016"
    if rounds is not None and not is_han:
        raise PhotozError(f"{paper} splits its sample once. Leave out --rounds, or try another --seed.")
    if rounds is not None and not 1 <= rounds <= 1000:
        raise PhotozError(f"--rounds must be from 1 to 1000, not {rounds}.")
    check_seed(seed)
    ready(con)
    reader = Reader(con, record.get(con, catalog))
    sample, notes = cuts.read(reader, where, quality=not is_han)
    # Checked now, and not after an hour's work.
    paths = [] if output is None else _paths(output, paper, overwrite)

    notes.append(chosen.comparison(reader.name, len(sample)))
    notes += [f"Only rows where {where} were read."] * bool(where)
    notes.append(f"The seed is {seed}, and the settings are {'tuned on the training rows' if tune else 'not tuned'}.")
    notice("\n".join(notes))
    if is_han:
        outcome = han.run(chosen, sample, rounds=rounds or han.ROUNDS, tune=tune, seed=seed)
    else:
        outcome = zhang.run(chosen, sample, tune=tune, seed=seed)
    for note in outcome.notes:
        notice(note)

    table = chosen.beside(outcome.table)
    if output is not None:
        texts = table.to_csv(index=False), report.markdown(chosen, notes + outcome.notes, table)
        for path, text in zip(paths, texts, strict=True):
            with files.atomic(path, overwrite=overwrite) as partial:
                partial.write_bytes(text.encode())
            notice(f"Wrote {path}")
        for name, (scored, magnitudes) in outcome.figures.items():
            plots.draw(scored, magnitudes, "r", output, prefix=f"{name}_")
    return table


def _paths(output: files.PathLike, paper: str, overwrite: bool) -> list[Path]:
    """Where the CSV and the Markdown go, once it is sure that no earlier result is in the way."""
    folder = plots.make_folder(output)
    paths = [folder / f"{paper}.csv", folder / f"{paper}.md"]
    for path in (*paths, *sorted(folder.glob(f"{paper}_*.png"))):
        files.check_writable(path, overwrite=overwrite)
    return paths
