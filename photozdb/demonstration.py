"""`demo`: the whole job, on simulated quasars."""

from collections.abc import Callable

import pandas as pd

from photozdb.annotation.annotate import annotate
from photozdb.catalog.load import load
from photozdb.console import notice
from photozdb.database.schema import Connection
from photozdb.evaluation.evaluate import evaluate
from photozdb.photometry.simulation import simulate
from photozdb.query import sql
from photozdb.training.train import train

_QUERY = "SELECT id, z_spec, photoz(u,g,r,i,z,w1,w2) AS z_phot FROM simulated_sky LIMIT 5"


def demo(con: Connection, *, show: Callable[[pd.DataFrame], None] = lambda frame: None) -> pd.DataFrame:
    """Load, train, query, annotate and evaluate in `con`, and give the δ table. `show` sees the query's rows."""
    notice("These quasars are SIMULATED, and the scores are not those of real ones.")
    for seed, (name, rows) in enumerate({"simulated_train": 6_000, "simulated_sky": 50_000}.items(), 1):
        notice(f"\n$ photozdb load {name}.parquet")
        load(con, simulate(rows, seed=seed), name=name)

    notice("\n$ photozdb train simulated_train --name simulated --holdout 0 --use")
    train(con, "simulated_train", "simulated", holdout=0, use=True)

    notice(f'\n$ photozdb sql "{_QUERY}"')
    show(sql(con, _QUERY))

    notice("\n$ photozdb annotate simulated_sky")
    annotate(con, "simulated_sky")

    notice("\n$ photozdb evaluate simulated_sky --by z_spec")
    return evaluate(con, "simulated_sky", by="z_spec")
