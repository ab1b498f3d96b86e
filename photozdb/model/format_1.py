"""A model of format 1 as one of today's that gives the same numbers."""

from typing import Any

import numpy as np

from photozdb.kernels.compiled import Arrays
from photozdb.kernels.inputs import NOT_DETECTED
from photozdb.model.signature import Signature


def upgraded(info: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    signature, stored_names, scale = Signature.of(info), info["bands"], arrays["required"]["scale"]
    arrays["photometry"] |= {
        "r_band": np.array([stored_names.index("r") if "r" in stored_names else -1], np.int64),
        "has_errors": np.zeros(len(stored_names), bool),
    }
    # No row is flagged for being faint.
    arrays["novelty"] |= {"scale": scale, "faint": np.full(scale.shape[1], NOT_DETECTED, np.float32)}
    if signature.has_density:
        network = arrays["method"]
        arrays["method"] = {"densities": {"0": network}, "z_top": network["z_top"], "follows_width": np.array([False])}
    if network := arrays.get("contaminants"):
        # It had no input for the magnitude, and gets one whose weights are 0.
        n_inputs, n_units = network["widths"][:2]
        weights, rest = np.split(network["parameters"], [n_inputs * n_units])
        network["parameters"] = np.append(np.pad(weights.reshape(n_units, n_inputs), ((0, 0), (1, 0))), rest)
        network["widths"], network["scale"] = np.append(n_inputs + 1, network["widths"][1:]), scale
    return info | {key: list(getattr(signature, key)) for key in ("bands", "optional", "aliases")}, arrays
