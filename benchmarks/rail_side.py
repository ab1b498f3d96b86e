"""Run by benchmarks/rail.py, in RAIL's environment: save the p(z) and the time of each named estimator on rows.npz."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from rail.estimation.algos.bpz_lite import BPZliteEstimator
from rail.estimation.algos.flexzboost import FlexZBoostEstimator, FlexZBoostInformer
from rail.estimation.algos.gpz import GPzEstimator, GPzInformer
from rail.utils.path_utils import RAILDIR
from threadpoolctl import threadpool_limits

# The names of BPZ's own filter curves.
CURVES = {"decam": "DECam", "lsst": "DC2LSST"}


def stage_of(name, bands, grid, train):
    shared = {
        "hdf5_groupname": "",
        "bands": bands,
        "err_bands": [f"{band}_err" for band in bands],
        "mag_limits": {band: float(np.percentile(train[band][train[band] < 99], 99.9)) for band in bands},
        "redshift_col": "z_spec",
    }
    span = {"zmin": 0.0, "zmax": float(grid[-1]), "nzbins": len(grid)}
    reference = {band[-1]: band for band in bands}
    if name == "BPZ":
        # Its default templates, with the prior that comes with them, which is in i.
        estimator, model = (
            BPZliteEstimator,
            str(Path(RAILDIR, "rail/examples_data/estimation_data/data/CWW_HDFN_prior.pkl")),
        )
        options = {
            "ref_band": reference["i"],
            "filter_list": [f"{CURVES[band[:-2]]}_{band[-1]}" for band in bands],
            "zp_errors": [0.01] * len(bands),
            "override_file_offsets": True,
            "zp_offsets": [0.0] * len(bands),
        }
    else:
        informer, estimator, options = {
            "FlexZBoost": (FlexZBoostInformer, FlexZBoostEstimator, {"ref_band": reference["r"]} | span),
            "GPz": (GPzInformer, GPzEstimator, {"replace_error_vals": [0.1] * len(bands)}),
        }[name]
        model = informer.make_stage(name=f"inform_{name}", model=f"{name}.pkl", **shared, **options).inform(dict(train))
    return estimator.make_stage(name=name, model=model, output_mode="return", **shared, **options | span)


def main(names):
    rows = np.load("rows.npz")
    bands, grid = [str(band) for band in rows["bands"]], rows["grid"]
    train, test = (
        {key[len(part) :]: rows[key] for key in rows if key.startswith(part)} for part in ("train_", "test_")
    )
    cores, results = os.sched_getaffinity(0), {}
    for name in names:
        if name == "BPZ":
            # Untimed, since its first run integrates its templates and saves the result.
            stage_of(name, bands, grid, test).estimate({key: test[key][:9].copy() for key in test})
        stage = stage_of(name, bands, grid, train or test)
        os.sched_setaffinity(0, {min(cores)})
        with threadpool_limits(1):
            start = time.perf_counter()
            ensemble = stage.estimate(dict(test)).data
            results[f"{name} seconds"] = time.perf_counter() - start
        os.sched_setaffinity(0, cores)
        results[name] = ensemble.pdf(grid)
    np.savez("results.npz", **results)


if __name__ == "__main__":
    main(sys.argv[1:])
