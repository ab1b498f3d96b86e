"""Train the built-in model from the training files in DATA: python scripts/make_built_in.py DATA

Raise `BUILT_IN_VERSION` in photozdb/database/registry.py whenever a released model is replaced.
"""

import sys
from pathlib import Path

import duckdb
import numpy as np

import photozdb
from photozdb.database import registry
from photozdb.database.schema import Connection
from photozdb.kernels import network
from photozdb.model import modelfile

# The mix that p_target holds for. The samples' own is 2.2, at which flag 64 marked 2.9 % of DR5 quasars that
# were held out of the training files.
_QUASARS_PER_STAR = 3
# An object that is in several samples is taken from the first that has WISE for it.
_POOLED = """
SELECT id, ra, "dec", z_spec, u, g, r, i, z, w1, w2, ebv
FROM read_parquet(?, union_by_name = true, filename = true)
QUALIFY row_number() OVER (PARTITION BY id ORDER BY w1 IS NULL, filename) = 1
ORDER BY id
"""


def load_quasars(con: Connection, folder: Path) -> None:
    """The catalog `quasars`: the three training samples, each object once."""
    paths = [str(folder / f"quasars_{sample}_train.parquet") for sample in ("dr5q", "s82_wise", "boss")]
    photozdb.load(con, con.sql(_POOLED, params=[paths]).to_arrow_table(), name="quasars")


def main(folder: Path) -> None:
    con = duckdb.connect()
    load_quasars(con, folder)
    photozdb.load(con, folder / "stars_sdss_train.parquet", name="stars")
    photozdb.train(con, "quasars", "new", contaminants="stars", holdout=0, params={"nets": 12, "steps": 36_000})
    [entry], _ = registry.stored(con)
    info, arrays, _ = modelfile.unpack(entry.read(con), entry.name)
    _, log_odds = network.layers(arrays["contaminants"]["parameters"], arrays["contaminants"]["widths"])[-1]
    log_odds += np.log(_QUASARS_PER_STAR * info["source"]["contaminant rows"] / info["source"]["rows"])
    info["source"]["targets per contaminant"] = _QUASARS_PER_STAR
    registry.BUILT_IN_PATH.write_bytes(modelfile.pack(info | {"name": registry.BUILT_IN}, arrays))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
