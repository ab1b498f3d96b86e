"""Simulated quasars, for the demo, the tests and the benchmarks. They are not fit for science.

They are drawn from a Gaussian mixture in ln(1+z), r and six colours, which scripts/fit_simulation.py fits to
real quasars.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa

from photozdb.catalog.surveys import FILTERS, WISE

MIXTURE_PATH = Path(__file__).parents[1] / "data" / "simulated_quasars.json"


def simulate(rows: int, *, seed: int = 0, wise: float = 0.73) -> pa.Table:
    """A catalog in the plain layout: SDSS and Vega WISE magnitudes as published, and `ebv`.

    `wise` is the share of rows that have W1 and W2. Ids differ from seed to seed.
    """
    mixture = {name: np.array(part) for name, part in json.loads(MIXTURE_PATH.read_text()).items()}
    rng = np.random.default_rng(seed)
    components = rng.choice(len(mixture["weights"]), rows, p=mixture["weights"] / mixture["weights"].sum())
    values = rng.standard_normal((rows, mixture["means"].shape[1]))
    for component, (mean, root) in enumerate(zip(mixture["means"], mixture["roots"], strict=True)):
        members = np.flatnonzero(components == component)
        values[members] = mean + values[members] @ root.T

    y, r, *colours = values.T
    magnitudes = -np.cumsum([np.zeros(rows), *colours], axis=0)
    magnitudes += r - magnitudes[2]
    ebv, lacks_wise = rng.gamma(3, 0.012, rows), rng.random(rows) >= wise
    columns = {
        "id": pa.array(seed * 10**10 + np.arange(rows)),
        "ra": rng.uniform(0, 360, rows),
        "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, rows))),
        "z_spec": np.maximum(np.expm1(y), 0.02),
    }
    for (name, band), corrected in zip((FILTERS["sdss"] | WISE).items(), magnitudes, strict=True):
        published = corrected - band.offset + band.coefficient * ebv
        columns[name] = pa.array(published, mask=lacks_wise if name in WISE else None)
    return pa.table(columns | {"ebv": ebv})
