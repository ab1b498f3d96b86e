"""`demo`: the whole job, on a simulated catalog of stars, galaxies and quasars."""

from collections.abc import Callable

import pandas as pd

from photozdb.annotation.annotate import annotate
from photozdb.catalog.load import load
from photozdb.console import notice
from photozdb.database.schema import Connection
from photozdb.evaluation.evaluate import evaluate
from photozdb.photometry.simulation import simulate
from photozdb.query import sql

_NAME = "simulated_sky"
_QUERY = (
    "SELECT id, kind_spec, z_spec, estimate.z AS z_phot, estimate.p_star, estimate.p_galaxy, estimate.p_quasar "
    f"FROM (SELECT *, photoz_full({_NAME}) AS estimate FROM {_NAME} LIMIT 8)"
)


def demo(con: Connection, *, show: Callable[[pd.DataFrame], None] = lambda frame: None) -> pd.DataFrame:
    """Load, query, annotate and evaluate in `con`, and give the scores. `show` sees the query's rows."""
    notice("These objects are SIMULATED, and the scores are not those of real ones.")
    notice(f"\n$ photozdb load {_NAME}.parquet")
    load(con, simulate(20_000, seed=1, kinds={"star": 1, "galaxy": 2, "quasar": 1}), name=_NAME)

    notice(f'\n$ photozdb sql "{_QUERY}"')
    show(sql(con, _QUERY))

    notice(f"\n$ photozdb annotate {_NAME}")
    annotate(con, _NAME)

    notice(f"\n$ photozdb evaluate {_NAME}")
    return evaluate(con, _NAME)
