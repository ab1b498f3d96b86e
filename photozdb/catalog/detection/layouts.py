"""Which survey's layout a table has, and so which columns hold its bands and their errors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection.probe import Column, Probe
from photozdb.catalog.options import Options, zero_point_of
from photozdb.photometry.bands import FILTER_SETS, PLAIN, WISE, band_name
from photozdb.photometry.surveys import COMPANIONS, LAYOUTS, Layout, key

# How far a band's median may lie from its neighbour's.
_NEAR = 6
_BRIGHTEST, _FAINTEST = 4, 40
# SDSS calls an object extended if its PSF magnitude is this much fainter than its model's. Of quasars, few are.
_EXTENDED, _MANY_EXTENDED = 0.145, 0.2
BESIDE = {layout.filters for layout in COMPANIONS}
BARE = Layout("plain", plain=True, patterns=["{band}"])
OWN = Layout("bands of your own", state="corrected", ambiguous=True, errors=["e_{band}"])


@dataclass(frozen=True)
class BandSet:
    """Bands of one filter set that a table holds in one way, by their short names."""

    layout: Layout
    filters: str | None
    columns: dict[str, Column]

    def name(self, short: str) -> str:
        known = {} if self.layout is OWN else FILTER_SETS.get(self.filters or "", {})
        return known[short].name if short in known else band_name(short, self.filters)

    @property
    def is_optical(self) -> bool:
        """Whether it has bands, and not just those that go beside any layout."""
        return bool(self.columns) and self.filters not in BESIDE

    def corrected(self) -> "BandSet":
        return replace(self, layout=replace(self.layout, state="corrected"))

    @property
    def names(self) -> list[str]:
        return list(map(self.name, self.columns))

    def without(self, names: Iterable[str]) -> "BandSet":
        dropped = set(names)
        return replace(self, columns={s: column for s, column in self.columns.items() if self.name(s) not in dropped})


def main_bands(probe: Probe, options: Options, like: ColumnMap | None) -> BandSet:
    """Those of the layout that finds the most, up to three. It may find none."""
    candidates = [bands_of(probe, layout, options) for layout in LAYOUTS if _fits(probe, layout)]
    candidates = [bands for bands in candidates if bands.layout.unit != "declared" or _has_unit(bands, options)]
    if options.flux_unit is not None and not options.bands:
        candidates = [*(bands for bands in candidates if bands.layout.unit), bands_of(probe, BARE, options)]
    best = max(candidates, key=lambda bands: min(len(bands.columns), 3))
    # A lone `r` or `i` is likelier a radius or an index.
    is_lone = best.layout.filters is None and len(best.columns) == 1 and not options.columns.keys() & PLAIN
    return _for_galaxies(probe, options, best, like) if best.columns and not is_lone else BandSet(BARE, None, {})


def _for_galaxies(probe: Probe, options: Options, bands: BandSet, like: ColumnMap | None) -> BandSet:
    """Those that hold a galaxy's light, where the table has them and needs them. For point sources the two agree."""
    layout = next((layout for layout in LAYOUTS if layout.name == bands.layout.for_galaxies), None)
    if layout is None or (other := bands_of(probe, layout, options)).columns.keys() != bands.columns.keys():
        return bands
    short = "r" if "r" in bands.columns else next(iter(bands.columns))
    if like:
        read = {key(like.names[place]) for place in like.inputs(like.bands)}
        return bands if key(bands.columns[short].label) in read else other
    missed = np.subtract(*probe.values(*(probe.number(each.columns[short], short) for each in (bands, other))))
    return other if np.sum(missed > _EXTENDED) > _MANY_EXTENDED * len(missed) else bands


def dereddened_instead(probe: Probe, options: Options, published: BandSet) -> BandSet | None:
    """The same bands with extinction removed, if the table has them and the published ones yield."""
    for layout in LAYOUTS if published.layout.yields else ():
        if layout.state == "dereddened" and layout.filters == published.layout.filters:
            bands = replace(bands_of(probe, layout, options), filters=published.filters)
            if len(bands.columns) >= min(len(published.columns), 3):
                return bands
    return None


def companions(probe: Probe) -> list[BandSet]:
    """Columns that are named as GALEX's or 2MASS's, and hold no magnitudes, are left alone."""

    def is_sound(bands: BandSet) -> bool:
        columns = bands.columns.values()
        return bands.filters == "wise" or (
            not any(map(probe.not_a_number, columns)) and holds_magnitudes(probe, columns)
        )

    candidates = (bands_of(probe, layout, Options()) for layout in COMPANIONS if _fits(probe, layout))
    return [bands for bands in candidates if bands.columns and is_sound(bands)]


def _fits(probe: Probe, layout: Layout) -> bool:
    is_marked = not layout.marks or any(map(probe.has, layout.marks))
    return is_marked and all(map(probe.has, layout.needs)) and not any(map(probe.has, layout.unless))


def _has_unit(bands: BandSet, options: Options) -> bool:
    return options.flux_unit is not None or all(zero_point_of(column.unit) for column in bands.columns.values())


def bands_of(probe: Probe, layout: Layout, options: Options) -> BandSet:
    shorts = list(FILTER_SETS.get(layout.filters or options.filters or "", PLAIN))
    if layout.array:
        elements = {short: probe.element(layout.array, place) for place, short in enumerate(shorts, 1)}
        return BandSet(layout, layout.filters, {short: column for short, column in elements.items() if column})
    choices = [layout.patterns] if layout.mixes else [[pattern] for pattern in layout.patterns]
    by_choice = [_named(probe, layout, shorts + list(WISE) * layout.wise, patterns) for patterns in choices]
    return BandSet(layout, layout.filters, max(by_choice, key=lambda columns: min(len(columns), 3)))


def _named(probe: Probe, layout: Layout, shorts: Sequence[str], patterns: Sequence[str]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for short in shorts:
        names = (pattern.format(band=layout.spellings.get(short, short)) for pattern in patterns)
        candidates = (column for name in names for column in probe.all(name) if not probe.is_array(column))
        if column := next((column for column in candidates if _is_band(probe, column, columns)), None):
            columns[short] = column
    # Beside B and V and no g, the names U, R and I are Johnson's and Cousins's.
    is_johnson = any(all(probe.all(pattern.format(band=band)) for band in "bv") for pattern in patterns)
    if (is_johnson and "g" not in columns and not layout.filters) or (layout.wise and columns.keys() <= set(WISE)):
        return {}
    return columns


def _is_band(probe: Probe, column: Column, bluer: dict[str, Column]) -> bool:
    """`z` may be a redshift and `y` a place on a detector: they are bands only beside other bands, and like them."""
    name = key(column.label).removeprefix("raw_").removesuffix("_2")
    if column.ucd.startswith(("src.redshift", "pos.")):
        return False
    if name not in ("z", "y"):
        return True
    if not bluer:
        return False
    typical, neighbour = probe.typical(column), probe.typical(list(bluer.values())[-1])
    if typical is None or neighbour is None:
        return typical is None or (not probe.holds_redshifts(column) and typical < _FAINTEST)
    if not _BRIGHTEST < neighbour < _FAINTEST:
        # Fluxes.
        return 1 / 30 < typical / neighbour < 30
    return abs(typical - neighbour) < _NEAR and not probe.holds_redshifts(column)


def holds_magnitudes(probe: Probe, columns: Iterable[Column]) -> bool:
    """Whether most of these columns' values, sentinels aside, could be magnitudes."""
    templates = [column.sql for column in columns]
    values = probe.values(*templates, having=len(templates))
    return bool(2 * np.sum((values > _BRIGHTEST) & (values < _FAINTEST)) >= np.sum(~np.isnan(values)))


def error_columns(probe: Probe, bands: BandSet, patterns: Iterable[str]) -> dict[str, Column]:
    """Those of the pattern that finds the most. By itself, z_err is the error of a redshift."""

    def find(pattern: str, short: str) -> Column | None:
        if bands.layout.array:
            return probe.element(pattern, PLAIN.index(short) + 1)
        column = bands.columns[short].label.removeprefix("raw_")
        error = probe.find(pattern.format(band=bands.layout.spellings.get(short, short), column=column))
        return error if error and probe.not_a_number(error) is None else None

    by_pattern = (
        {short: column for short in bands.columns if (column := find(pattern, short))} for pattern in patterns
    )
    return max((columns for columns in by_pattern if columns.keys() != {"z"}), key=len, default={})
