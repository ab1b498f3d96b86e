"""Run by benchmarks/rail.py, in RAIL's environment: train on rows.npz, and save each estimator's p(z) and time."""

import os
import time

import numpy as np
from rail.estimation.algos.flexzboost import FlexZBoostEstimator, FlexZBoostInformer
from rail.estimation.algos.gpz import GPzEstimator, GPzInformer
from threadpoolctl import threadpool_limits


def main():
    rows = np.load("rows.npz")
    bands, grid = [str(band) for band in rows["bands"]], rows["grid"]
    train, test = (
        {key[len(part) :]: rows[key] for key in rows if key.startswith(part)} for part in ("train_", "test_")
    )
    shared = {
        "hdf5_groupname": "",
        "bands": bands,
        "err_bands": [f"{band}_err" for band in bands],
        "mag_limits": {band: float(np.percentile(train[band][train[band] < 99], 99.9)) for band in bands},
        "redshift_col": "z_spec",
    }
    span = {"zmin": 0.0, "zmax": float(grid[-1]), "nzbins": len(grid)}
    cores, results = os.sched_getaffinity(0), {}
    for name, informer, estimator, own in (
        ("FlexZBoost", FlexZBoostInformer, FlexZBoostEstimator, {"ref_band": "r"} | span),
        ("GPz", GPzInformer, GPzEstimator, {"replace_error_vals": [0.1] * len(bands)}),
    ):
        model = informer.make_stage(name=f"inform_{name}", model=f"{name}.pkl", **shared, **own).inform(dict(train))
        stage = estimator.make_stage(name=name, model=model, output_mode="return", **shared, **own | span)
        os.sched_setaffinity(0, {min(cores)})
        with threadpool_limits(1):
            start = time.perf_counter()
            ensemble = stage.estimate(dict(test)).data
            results[f"{name} seconds"] = time.perf_counter() - start
        os.sched_setaffinity(0, cores)
        results[name] = ensemble.pdf(grid)
    np.savez("results.npz", **results)


if __name__ == "__main__":
    main()
