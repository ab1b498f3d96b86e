"""`mdn` beside RAIL's FlexZBoost and GPz, on the same rows. RAIL runs with its defaults, in its own environment:

python -m venv rail && rail/bin/pip install pz-rail-flexzboost pz-rail-gpz-v1
python -m benchmarks.rail rail/bin/python [dr5q] [dc2]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import photozdb
from benchmarks.timing import best, real_data, report

# Sample: its file, its bands, and the column of each band's errors, which GPz needs.
SAMPLES = {
    "dr5q": ("quasars_dr5q_{}.parquet", "ugriz", "{}_err"),
    "dc2": ("galaxies_dc2_{}.hdf5", "ugrizy", "mag_err_{}_lsst"),
}


def scores(grid, pdf, z_spec):
    """δ0.1 of the better of the median and the mode, and the CDE loss."""
    median = grid[(pdf.cumsum(axis=1) >= pdf.sum(axis=1, keepdims=True) / 2).argmax(axis=1)]
    delta = max(100 * np.mean(abs(z_phot - z_spec) < 0.1 * (1 + z_spec)) for z_phot in (median, grid[pdf.argmax(1)]))
    at_truth = [np.interp(z, grid, p) for z, p in zip(z_spec, pdf, strict=True)]
    return delta, np.mean(np.trapezoid(pdf**2, grid) - 2 * np.array(at_truth))


def compare(python, sample):
    (file, bands, errors), con, rows = SAMPLES[sample], photozdb.connect(":memory:"), {}
    for part in ("train", "test"):
        photozdb.load(con, real_data() / file.format(part), name=f"all_{part}")
        photozdb.load(con, query=f"FROM all_{part} WHERE z_spec + {' + '.join(bands)} NOTNULL", name=part)
        selected = ", ".join(f"{band}, {errors.format(band)} AS {band}_err" for band in bands)
        rows |= {
            f"{part}_{name}": column for name, column in con.sql(f"SELECT z_spec, {selected} FROM {part}").df().items()
        }
    photozdb.train(con, "train", "m", bands=list(bands), holdout=0, use=True)
    ours, grid = photozdb.evaluate(con, "test").iloc[0], np.array(con.sql("SELECT photoz_grid()").fetchall()[0][0])

    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), bands=list(bands), grid=grid, **rows)
        side = Path(__file__).with_name("rail_side.py").absolute()
        # -P, or this folder's rail.py would be imported in the place of RAIL.
        subprocess.run([Path(python).absolute(), "-P", side], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        results = dict(np.load(Path(folder, "results.npz")))

    con.execute(f"CREATE TABLE timed AS SELECT {', '.join(bands)} FROM test; SET threads = 1")
    calls = [f"photoz({', '.join(bands)})", f"photoz_full({', '.join(bands)}).odds"]
    point, full = best(
        *(lambda call=call: con.sql(f"SELECT sum({call}) FROM timed").fetchall() for call in calls), repeats=5
    )
    for name in ("FlexZBoost", "GPz"):
        (delta, loss), time = scores(grid, results[name], rows["test_z_spec"].to_numpy()), results[f"{name} seconds"]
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
