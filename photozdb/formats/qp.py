"""p(z) in the HDF5 format of Rubin's `qp`: densities on a grid, each row with its object's id."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np


def write(path: Path, grid: np.ndarray, rows: Iterable[dict[str, np.ndarray]], attributes: dict[str, str]) -> int:
    """`rows` come in chunks: "yvals" is (rows, grid), and the other entries are ancillary. Gives their number."""
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        file["meta/pdf_name"], file["meta/pdf_version"] = np.array([b"interp"]), np.array([0])
        file["meta/xvals"] = grid[None]
        for chunk in rows:
            for name, values in chunk.items():
                key = f"{'data' if name == 'yvals' else 'ancil'}/{name}"
                if key not in file:
                    dtype = h5py.string_dtype() if values.dtype.kind == "O" else values.dtype
                    rest = values.shape[1:]
                    file.create_dataset(key, (0, *rest), dtype, maxshape=(None, *rest), chunks=(512, *rest))
                dataset = file[key]
                dataset.resize(len(dataset) + len(values), axis=0)
                dataset[len(dataset) - len(values) :] = values
        return len(file.get("data/yvals", ()))
