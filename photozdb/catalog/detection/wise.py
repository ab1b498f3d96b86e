"""Whether WISE magnitudes are Vega or AB, as far as colours can tell for stars, galaxies and quasars alike."""

from collections.abc import Sequence

import numpy as np

from photozdb.catalog.detection.probe import Probe


def verdict(probe: Probe, evidence: Sequence[str]) -> str | None:
    """`vega` or `ab` if the rows agree on it, else `either`; None if no row has a colour.

    `evidence` are the templates of W1, W2 and the reddest other bands, the nearest to z first.

    In Vega, W1 − W2 is about 0 or more for everything, and z − W1 is above 0.3 even for hot stars. Stars in Vega share
    their z − W1 with quasars in AB, whose W1 − W2 is redder. Few objects are as red in AB as quasars and galaxies are
    in Vega.
    """
    w1, w2, *others = probe.values(*evidence, having=2)
    z = np.full_like(w1, np.nan)
    for band in others:
        z = np.where(np.isnan(z), band, z)
    z_w1, w1_w2 = z - np.where(np.isnan(w1), w2 + 0.3, w1), w1 - w2
    is_red, is_too_blue = z_w1 > 2.5, w1_w2 < -0.25
    n_ab = np.sum((is_too_blue & ~is_red) | (z_w1 < 0.3) | ((z_w1 < 1.7) & (w1_w2 > 0.2)))
    n_vega, n_rows = np.sum(is_red & ~is_too_blue), np.sum(~np.isnan(z_w1) | ~np.isnan(w1_w2))
    if not n_rows:
        return None
    if max(n_ab, n_vega) < 0.4 * n_rows or max(n_ab, n_vega) < 4 * min(n_ab, n_vega):
        return "either"
    return "ab" if n_ab > n_vega else "vega"
