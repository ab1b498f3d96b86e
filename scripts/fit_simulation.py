"""Fit the mixture that simulated quasars are drawn from: python scripts/fit_simulation.py DATA"""

import json
import sys
from pathlib import Path

import duckdb
import numpy as np
from make_built_in import load_quasars
from sklearn.mixture import GaussianMixture

from photozdb.photometry.simulation import MIXTURE_PATH


def main(folder: Path) -> None:
    con = duckdb.connect()
    load_quasars(con, folder)
    rows = con.sql("SELECT ln(1 + z_spec), r, u_g, g_r, r_i, i_z, z_w1, w1_w2 FROM quasars").df().dropna()
    mixture = GaussianMixture(32, max_iter=300, random_state=0).fit(rows.to_numpy())
    parts = {
        "weights": mixture.weights_,
        "means": mixture.means_,
        "roots": np.linalg.cholesky(mixture.covariances_),
    }
    MIXTURE_PATH.write_text(json.dumps({name: part.round(4).tolist() for name, part in parts.items()}) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
