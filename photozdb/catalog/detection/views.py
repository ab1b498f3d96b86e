"""Bands under the names that a view gives them, in a table that is, or could be, a selection from one."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np

from photozdb.catalog.detection import layouts
from photozdb.catalog.detection.layouts import BARE, BandSet
from photozdb.catalog.detection.probe import Column, Probe, median
from photozdb.catalog.options import Options
from photozdb.photometry.bands import FILTER_SETS, KNOWN, PLAIN, UNKNOWN_FILTERS, band_name, colour_name, short_name
from photozdb.photometry.surveys import Layout, published_band

WHOLE = Layout("whole band names", whole=True, errors=["{column}_err"])
_UNKNOWN = {short: band_name(short, None) for short in PLAIN}
# Rounded or single-precision magnitudes agree this well.
_TOLERANCE = 0.005


def whole_names(probe: Probe, own_bands: list[str]) -> list[BandSet]:
    """The columns whose names say their filter, such as `ps1_g`, by filter set. `own_bands` are more such names."""
    sets = {
        filters: {short: band.name for short, band in bands.items() if band.name != short}
        for filters, bands in FILTER_SETS.items()
    }
    present = [_band_set(probe, filters, names) for filters, names in sets.items()]
    # `hsc_z`, by itself, may well be a redshift.
    present = [bands for bands in present if bands.columns.keys() - {"z"}]
    return [*present, *own_names(probe, own_bands)]


def _band_set(probe: Probe, filters: str | None, names: dict[str, str]) -> BandSet:
    return BandSet(WHOLE, filters, {short: column for short, name in names.items() if (column := probe.find(name))})


def own_names(probe: Probe, names: list[str]) -> list[BandSet]:
    """Bands of one's own, such as `mine_g` and `f814w`."""
    bands = _band_set(probe, None, {name: name for name in names if name not in (*KNOWN, *PLAIN, *_UNKNOWN.values())})
    return [bands] if bands.columns else []


def of_unknown_filters(probe: Probe) -> BandSet:
    return _band_set(probe, UNKNOWN_FILTERS, _UNKNOWN)


def with_colours(probe: Probe) -> list[str]:
    """The columns that the table has a colour of: `a` and `b` beside `a_b`, which is their difference.

    `mine_g` brings `mine_r` with it.
    """
    present, bands = set(probe.names), []
    for colour in probe.names:
        for cut in (match.start() for match in re.finditer("_", colour)):
            blue, rest = colour[:cut], colour[cut + 1 :]
            for red in {rest, blue.removesuffix(short_name(blue)) + rest}:
                is_own = {blue, red} <= present and not {blue, red} <= {*KNOWN, *PLAIN}
                if is_own and not _differs(probe, *map(probe.find, (colour, blue, red))):
                    bands += [blue, red]
    prefixes = {band.rpartition("_")[0] for band in bands if short_name(band) in PLAIN} - {""}
    if siblings := {f"{prefix}_{short}" for prefix in prefixes for short in PLAIN} & present - set(bands):
        return [name for name in probe.names if name in siblings or name in bands]
    return list(dict.fromkeys(bands))


def _differs(probe: Probe, colour: Column | None, blue: Column | None, red: Column | None) -> bool:
    if not (colour and blue and red and all(map(probe.is_numeric, (colour, blue, red)))):
        return True
    # Shifted, since a colour may be below 0.
    shifted, bluer, redder = probe.values(f"{colour.sql} + 40", blue.sql, red.sql)
    return (median(abs(bluer - redder + 40 - shifted)) or 0) > _TOLERANCE


def colours_agree(probe: Probe, bands: BandSet) -> list[bool]:
    """For each of these bands' colours that the table has, whether it is that of these columns."""
    return [
        not _differs(probe, colour, blue, red)
        for blue, red in pairwise(bands.columns.values())
        if (colour := probe.find(colour_name(blue.label, red.label)))
    ]


def with_one_prefix(probe: Probe) -> list[str]:
    """`mine_g`, `mine_r` and `mine_i`, if no other prefix is followed by three plain bands' names and magnitudes."""
    by_prefix: dict[str, list[Column]] = defaultdict(list)
    for column in probe.columns:
        if match := re.fullmatch(
            rf"((?!raw_|mag_|.*(?:flux|err|ivar|depth))[a-z][a-z\d_]*)_[{''.join(PLAIN)}]", column.label
        ):
            by_prefix[match[1]] += [] if published_band(column.label) else [column]
    runs = [run for run in by_prefix.values() if len(run) >= 3 and layouts.holds_magnitudes(probe, run)]
    return [column.label for column in runs[0]] if len(runs) == 1 else []


def bare_names(probe: Probe, survey: BandSet) -> BandSet:
    """`u`, `g` and so on, unless they are SkyServer's own, which are `survey`'s with at most the extinction added."""
    bare = layouts.bands_of(probe, BARE, Options())
    if survey.layout.filters == "sdss" and {"u", "g"} <= bare.columns.keys() & survey.columns.keys():
        values = probe.values(*(bands.columns[band].sql for bands in (bare, survey) for band in "ug"))
        u, g = values[:2] - values[2:]
        # A view's u has an offset to AB, and is never the fainter. Extinction in u is 1.28 or 1.36 times that in g.
        is_extinction = (g > -_TOLERANCE) & (abs(u - 1.32 * g) < _TOLERANCE + 0.05 * g)
        if 2 * is_extinction.sum() > np.sum(~np.isnan(u + g)):
            return bare.without(bare.names)
    return bare


def listed(probe: Probe, metadata: dict[str, Any]) -> list[BandSet]:
    """The bands that photozdb's own entry in a file lists."""
    names = metadata["bands"]
    bare = _band_set(probe, None, {name: name for name in names if name in PLAIN})
    named = (*whole_names(probe, names), of_unknown_filters(probe))
    whole = [bands.without(set(bands.names) - set(names)) for bands in named]
    return [BandSet(BARE, None, bare.columns), *whole]
