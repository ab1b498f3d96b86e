"""`mdn` beside RAIL's FlexZBoost and GPz, on the same rows. RAIL runs with its defaults, in its own environment:

python -m venv rail && rail/bin/pip install pz-rail-flexzboost pz-rail-gpz-v1 pz-rail-bpz
python -m benchmarks.rail rail/bin/python [dr5q] [dc2]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import photozdb
from benchmarks.timing import best, real_data, report

# Sample: its file and its bands.
SAMPLES = {
    "dr5q": ("quasars_dr5q_{}.parquet", list("ugriz")),
    "dc2": ("galaxies_dc2_{}.hdf5", [f"lsst_{band}" for band in "ugrizy"]),
}


def run_rail(python, estimators, con, catalogs, bands, grid):
    """Each estimator's p(z) on `grid` for the catalog `test`, and its seconds under "NAME seconds"."""
    selected = ", ".join(f"{band}, {band}_err" for band in bands)
    rows = {
        f"{catalog}_{name}": column
        for catalog in catalogs
        for name, column in con.sql(f"SELECT z_spec, {selected} FROM {catalog}").df().items()
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), bands=bands, grid=grid, **rows)
        # -P, or this folder's rail.py would be imported in the place of RAIL.
        words = [Path(python).absolute(), "-P", Path(__file__).with_name("rail_side.py").absolute(), *estimators]
        subprocess.run(words, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return dict(np.load(Path(folder, "results.npz")))


def load_complete(con, path, name, bands, **layout):
    """The rows that have a redshift, and every band with its error, as RAIL needs."""
    photozdb.load(con, path, name=f"all_{name}", **layout)
    columns = " + ".join(f"{band} + {band}_err" for band in bands)
    photozdb.load(con, query=f"FROM all_{name} WHERE z_spec + {columns} NOTNULL", name=name)


def point_estimates(grid, pdf):
    """The median and the mode."""
    return grid[(pdf.cumsum(axis=1) >= pdf.sum(axis=1, keepdims=True) / 2).argmax(axis=1)], grid[pdf.argmax(axis=1)]


def scores(grid, pdf, z_spec):
    """δ0.1 of the better of the median and the mode, and the CDE loss."""
    delta = max(100 * np.mean(abs(z_phot - z_spec) < 0.1 * (1 + z_spec)) for z_phot in point_estimates(grid, pdf))
    at_truth = [np.interp(z, grid, p) for z, p in zip(z_spec, pdf, strict=True)]
    return delta, np.mean(np.trapezoid(pdf**2, grid) - 2 * np.array(at_truth))


def compare(python, sample):
    (file, bands), con = SAMPLES[sample], photozdb.connect(":memory:")
    for part in ("train", "test"):
        load_complete(con, real_data() / file.format(part), part, bands)
    photozdb.train(con, "train", "m", bands=bands, holdout=0, use=True)
    ours, grid = photozdb.evaluate(con, "test").iloc[0], np.array(con.sql("SELECT photoz_grid()").fetchall()[0][0])
    results = run_rail(python, ["FlexZBoost", "GPz"], con, ["train", "test"], bands, grid)
    z_spec = con.sql("SELECT z_spec FROM test").df().z_spec.to_numpy()

    con.execute(f"CREATE TABLE timed AS SELECT {', '.join(bands)} FROM test; SET threads = 1")
    calls = [f"photoz({', '.join(bands)})", f"photoz_full({', '.join(bands)}).odds"]
    point, full = best(
        *(lambda call=call: con.sql(f"SELECT sum({call}) FROM timed").fetchall() for call in calls), repeats=5
    )
    for name in ("FlexZBoost", "GPz"):
        (delta, loss), time = scores(grid, results[name], z_spec), results[f"{name} seconds"]
        report(
            f"{sample}: δ0.1, mdn − {name}",
            ours.delta_0_1 - delta,
            at_least=0,
            unit="",
            detail=f"{ours.delta_0_1:.1f}, {delta:.1f}",
        )
        report(
            f"{sample}: CDE loss, mdn − {name}",
            ours.cde_loss - loss,
            at_most=0,
            unit="",
            detail=f"{ours.cde_loss:.2f}, {loss:.2f}",
        )
        detail = f"{ours.n / point:,.0f} against {ours.n / time:,.0f} rows/s; photoz_full {time / full:.0f}×"
        report(f"{sample}: rows a second on one core, photoz / {name}", time / point, at_least=50, detail=detail)


if __name__ == "__main__":
    for sample in sys.argv[2:] or SAMPLES:
        compare(sys.argv[1], sample)
