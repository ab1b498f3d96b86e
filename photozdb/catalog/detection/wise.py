"""Whether WISE magnitudes are Vega or AB, as far as colours can tell for stars, galaxies and quasars alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from photozdb.catalog.detection.bands import Bands
from photozdb.catalog.detection.layouts import OWN
from photozdb.catalog.detection.probe import Probe
from photozdb.errors import PhotozError
from photozdb.photometry.bands import WISE, short_name
from photozdb.photometry.formulas import Measurement

# The verdicts that name no system.
UNDECIDED = ("both", "either", None)


@dataclass(frozen=True)
class System:
    # "vega" or "ab".
    name: str
    why: str = ""
    # What `verdict` was given, if the colours were asked.
    evidence: list[str] = field(default_factory=list)


def systems(
    probe: Probe, bands: Bands, measurements: dict[str, Measurement], option: str | None, usual: str | None
) -> dict[str, System]:
    """That of each WISE band that is not AB for sure. `usual` settles what these rows cannot."""
    by_band = {}
    for each in bands.sets:
        may_be_view = each.layout.state == "corrected" and each.layout is not OWN
        for band in (band for band in WISE if band in each.columns):
            column, label = each.columns[band], each.columns[band].label.lower()
            is_flux = measurements[band].zero_point is not None
            if column.is_ab or is_flux or each.layout.wise or (may_be_view and bands.is_view):
                continue
            if option:
                by_band[band] = System(option, "--wise")
            elif label.endswith("mpro") or (bands.main.layout.vetted and label.endswith("mag")):
                by_band[band] = System("vega")
            else:
                by_band[band] = _by_colours(probe, bands, measurements, usual, may_be_view=may_be_view)
    return by_band


def _by_colours(
    probe: Probe, bands: Bands, measurements: dict[str, Measurement], usual: str | None, *, may_be_view: bool
) -> System:
    optical = [name for each in bands.sets if each.is_optical for name in each.names if name not in WISE]
    reddest = [name for short in "zyi" for name in optical if short_name(name) == short] or optical[-1:]
    measured = [measurements.get(name, Measurement("NULL")) for name in (*WISE, *reddest)]
    evidence = [each.value if each.zero_point is None else each.magnitude_sql() for each in measured]
    said = verdict(probe, evidence)
    if said == "ab" or (said == "vega" and not may_be_view):
        return System(said, "by the colours; --wise overrides", evidence)
    if usual and said in (usual, *UNDECIDED):
        return System(usual, "as in the other rows", evidence)
    # WISE's own catalogs are in Vega.
    if said is None or not (optical or may_be_view):
        return System("ab" if may_be_view else "vega", "assumed, with no colour to tell by; --wise overrides", evidence)
    if said == "both":
        raise PhotozError(
            "cannot tell whether WISE is Vega or AB: some rows look Vega, and others AB. If they come from files that "
            "differ in that, take those apart. If all are alike, say which with --wise vega|ab."
        )
    cause = "look Vega, but the table is like a saved view, which is AB" if said == "vega" else "would suit either"
    raise PhotozError(f"cannot tell whether WISE is Vega or AB: its colours {cause}. Say which with --wise vega|ab.")


def verdict(probe: Probe, evidence: Sequence[str]) -> str | None:
    """`vega` or `ab` if the rows agree on it, `both` if they disagree, else `either`; None if no row has a colour.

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
    if max(n_ab, n_vega) < 4 * min(n_ab, n_vega):
        return "both"
    if max(n_ab, n_vega) < 0.4 * n_rows:
        return "either"
    return "ab" if n_ab > n_vega else "vega"
