"""Which columns are a table's bands, in which filters, and whether photozdb has corrected them before."""

from dataclasses import dataclass
from typing import Any

from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection import layouts, views
from photozdb.catalog.detection.expressions import expression
from photozdb.catalog.detection.layouts import BARE, OWN, BandSet
from photozdb.catalog.detection.probe import Column, Probe
from photozdb.catalog.options import Options
from photozdb.errors import PhotozError
from photozdb.photometry import surveys
from photozdb.photometry.bands import FILTER_SETS, KNOWN, PLAIN, UNKNOWN_FILTERS, WISE, band_name
from photozdb.photometry.surveys import COMPANIONS, Layout

_FEWEST_BANDS, _MOST_BANDS = 3, 32
# W1 and W2 as WISE's catalogs name them, and under those very names.
_MPRO, _BARE_WISE = COMPANIONS[:2]


@dataclass(frozen=True)
class Bands:
    # The main ones first. No two have a band in common.
    sets: list[BandSet]
    # Whether the table is known to be a view's rows, and so the sets whose state is "corrected" are so for sure.
    is_view: bool

    @property
    def main(self) -> BandSet:
        return self.sets[0]

    @property
    def columns(self) -> dict[str, Column]:
        """By band name."""
        return {bands.name(short): column for bands in self.sets for short, column in bands.columns.items()}


def find_bands(probe: Probe, metadata: dict[str, Any], options: Options, like: ColumnMap | None) -> Bands:
    """`like` is the map of other rows of the same table."""
    if options.bands and not _adds_bands(options):
        return Bands(_own_bands(probe, options, options.filters), is_view=False)
    survey = layouts.main_bands(probe, options, like)
    shown = _shown(probe, metadata, survey)
    is_view = _is_view(probe, metadata, options, shown)
    is_published = surveys.extinction_columns(probe.names) or options.ebv is not None or options.dereddened
    corrected = [bands.corrected() for bands in shown if bands.columns and (is_view or not is_published)]
    if any(bands.is_optical for bands in corrected):
        sets = _of_selection(probe, corrected)
    else:
        sets = _as_published(probe, options, like, survey, corrected, is_listed="bands" in metadata)
        is_view = is_view and not sets[0].is_optical
    filters = _filters(probe, metadata, options, sets, survey if is_view else None) or (like.filters if like else None)
    return Bands(_distinct(_with_options(probe, options, sets, filters), options), is_view)


def _has_raw_names(probe: Probe) -> bool:
    return any(name.startswith("raw_") for name in probe.names)


def _of_selection(probe: Probe, corrected: list[BandSet]) -> list[BandSet]:
    """The bands of a table that has optical ones under a view's names. Others may have been joined to them."""
    beside = layouts.companions(probe)
    if probe.find("ebv_applied") or _has_raw_names(probe):
        # A view may have a band of its own called nuv.
        beside = [bands.without(bands.name(short) for short in bands.columns if probe.find(short)) for bands in beside]
    return [*sorted(corrected, key=lambda bands: not bands.is_optical), *beside]


def _as_published(
    probe: Probe,
    options: Options,
    like: ColumnMap | None,
    survey: BandSet,
    corrected: list[BandSet],
    *,
    is_listed: bool,
) -> list[BandSet]:
    """The bands of any other table. `corrected` are its w1 and the like, if they could be a view's."""
    if _has_raw_names(probe):
        probe.know_raw_names()
        survey = survey if len(survey.columns) >= _FEWEST_BANDS else layouts.main_bands(probe, options, like)
    elif not is_listed and any(not column.label.lower().startswith("mag_") for column in survey.columns.values()):
        # No selection from a view has these bands, so its w1 is not a view's either.
        corrected = []
    whole = views.whole_names(probe, []) if survey.layout.filters is None else []
    main = [survey] if survey.columns else [*(bands for bands in whole if bands.is_optical), survey]
    return [*main, *corrected, *whole, *layouts.companions(probe)]


def _shown(probe: Probe, metadata: dict[str, Any], survey: BandSet) -> list[BandSet]:
    """The columns that are named as a view would name its bands."""
    wise = layouts.bands_of(probe, _BARE_WISE, Options())
    if "bands" in metadata:
        return [*views.listed(probe, metadata), wise.without(set(wise.names) - set(metadata["bands"]))]
    mark = probe.find("ebv_applied")
    own_bands = [*metadata.get("own_bands", ()), *(views.with_colours(probe) if mark else ())]
    sets = views.whole_names(probe, own_bands)
    bare = views.bare_names(probe, survey)
    # No view has u, g, r and i beside a zmag.
    is_whole = len(bare.columns) >= _FEWEST_BANDS and not (
        survey.layout.plain and "z" in survey.columns.keys() - bare.columns
    )
    if is_whole or bare.columns.keys() & own_bands:
        sets.insert(0, bare)
    if (mark or len(survey.columns) < _FEWEST_BANDS) and not any(bands.is_optical for bands in sets):
        sets += views.own_names(probe, views.with_one_prefix(probe))
    unknown = views.of_unknown_filters(probe)
    if set(unknown.names) & set(own_bands) or (mark and not any(bands.is_optical for bands in sets)):
        sets.append(unknown)
    return [*sets, wise]


def _is_view(probe: Probe, metadata: dict[str, Any], options: Options, shown: list[BandSet]) -> bool:
    """Whether those columns are surely a view's. Where they could be either, that is a question."""
    mark, live = probe.find("ebv_applied"), surveys.extinction_columns(probe.names)
    optical = [bands for bands in shown if bands.is_optical]
    is_marked = mark is not None
    if mark and live:
        # A join may have set one table's mark beside another's bands.
        agreements = [agrees for bands in optical for agrees in views.colours_agree(probe, bands)]
        is_unused = probe.first(mark.sql, "isfinite(TRY_CAST(x AS DOUBLE))") is None and probe.first("1")
        is_marked = all(agreements) if agreements else not is_unused
    if "bands" in metadata or is_marked:
        if options.ebv is not None and optical:
            raise PhotozError("these magnitudes come from a photozdb view, and are corrected already. Leave out --ebv.")
        return True
    reads_view = metadata.get("reads_view", mark is not None)
    if reads_view and optical and live and options.ebv is None and not options.dereddened:
        raise corrected_or_not(optical[0], live[0])
    return bool(reads_view and options.dereddened)


def corrected_or_not(bands: BandSet, extinction: str) -> PhotozError:
    return PhotozError(
        f"cannot tell whether {', '.join(column.label for column in bands.columns.values())} are a view's corrected "
        f"magnitudes, or published ones from which {extinction} is still to be removed. Add --dereddened for the "
        "first, or --ebv and a column of E(B−V) for the second."
    )


def _filters(
    probe: Probe, metadata: dict[str, Any], options: Options, sets: list[BandSet], passed_on: BandSet | None
) -> str | None:
    """Those of the main bands. `passed_on` are the survey's own columns, which a view shows beside its bands."""
    main, named = sets[0], {short: sql for short, sql in options.columns.items() if short in PLAIN}
    if options.filters or main.filters:
        is_whole = main.layout.whole and main.filters != UNKNOWN_FILTERS
        return main.filters if is_whole else options.filters or main.filters
    bare = {surveys.key(column.label).removeprefix("raw_") for column in main.columns.values()} | named.keys()
    shorts = (main.columns.keys() | named.keys()) - options.unset
    is_shown = main.layout.state == "corrected" and main.layout.plain and "y" not in shorts
    # Only views that call SDSS's bands alone by their plain names have whole names or raw_ebv.
    has_whole_names = any(bands.is_optical and bands.filters in FILTER_SETS for bands in sets[1:])
    if is_shown and (has_whole_names or probe.find("raw_ebv")):
        return "sdss"
    if "filters" in metadata:
        return metadata["filters"]
    if passed_on and passed_on.filters and passed_on.columns.keys() == shorts:
        return passed_on.filters
    if layout := next(filter(None, map(surveys.layout_of, named.values())), None):
        return layout.filters
    # The z band may have made way for the redshift.
    return "sdss" if shorts == set(FILTER_SETS["sdss"]) and bare >= set("ugri") else None


def _adds_bands(options: Options) -> bool:
    """Whether --band adds to the layout's bands, or else lists them all."""
    names = {name: band_name(name, options.filters) for name in options.bands}
    if len(names) < _FEWEST_BANDS:
        return all(name in options.curves or whole in KNOWN for name, whole in names.items())
    return all(name in KNOWN and name not in PLAIN for name in names)


def _own_bands(probe: Probe, options: Options, filters: str | None) -> list[BandSet]:
    if not _adds_bands(options):
        if not _FEWEST_BANDS <= len(options.bands) <= _MOST_BANDS:
            raise PhotozError(
                f"--band names all of a catalog's bands, from blue to red: give {_FEWEST_BANDS} to {_MOST_BANDS}, not "
                f"{len(options.bands)}. Only a known band, such as galex_nuv, or one with a --curve adds to the rest."
            )
        if options.columns.keys() & {*PLAIN, *KNOWN}:
            raise PhotozError("--band names all of these bands, so leave out --column for bands.")
    columns = {name: expression(probe, sql, f"--band {name}") for name, sql in options.bands.items()}
    # WISE's own columns keep their errors and upper limits.
    wise = {name: each for name, each in columns.items() if name in WISE and surveys.layout_of(each.label) is _MPRO}
    sets = [BandSet(OWN, filters, columns).without(wise), BandSet(_MPRO, "wise", wise).corrected()]
    return [bands for bands in sets if bands.columns]


def _with_options(probe: Probe, options: Options, sets: list[BandSet], filters: str | None) -> list[BandSet]:
    """With the main bands in their filters, and those of --column and --band in place of any that were found."""
    main, *others = sets
    given: list[BandSet] = []
    for name in (name for name in options.columns if name in (*PLAIN, *KNOWN) and name not in options.unset):
        column = expression(probe, options.columns[name], f"--column {name}")
        band_filters, short = (filters, name) if name in PLAIN else (KNOWN[name].filters, str(KNOWN[name].short))
        if band_filters in FILTER_SETS and short not in FILTER_SETS[band_filters]:
            raise PhotozError(f"the filters {filters!r} have no band {name}. Give all the bands with --band.")
        layout = surveys.layout_of(column.label) or _layout_for(name, column.label, main)
        same = next((bands for bands in given if (bands.layout, bands.filters) == (layout, band_filters)), None)
        if same or (name in PLAIN and layout is main.layout):
            (same or main).columns[short] = column
        else:
            given.append(BandSet(layout, band_filters, {short: column}))
    if options.bands:
        given += _own_bands(probe, options, filters if main.columns else options.filters)
    kept = {*FILTER_SETS.get(filters or "", main.columns), *(main.columns.keys() - PLAIN)}
    main = BandSet(main.layout, filters, {short: column for short, column in main.columns.items() if short in kept})
    taken = {column.sql for bands in given for column in bands.columns.values()}
    replaced = {name for bands in given for name in bands.names}
    replaced |= {main.name(short) for short, column in main.columns.items() if column.sql in taken}
    main = main.without(replaced)
    return [main, *given, *others] if main.columns or not given else [*given, *others]


def _layout_for(name: str, label: str, main: BandSet) -> Layout:
    """That of a column which --column names, and which is no survey's own."""
    if name in WISE:
        spelt = (layout for layout in COMPANIONS if label.lower() in (p.format(band=name) for p in layout.patterns))
        return next(spelt, _BARE_WISE)
    return main.layout if name in PLAIN and not main.layout.unit else BARE


def _distinct(sets: list[BandSet], options: Options) -> list[BandSet]:
    """Each band in the first set that has it, unless --column leaves it out."""
    taken = options.unset | {sets[0].name(short) for short in options.unset}
    distinct = []
    for bands in sets:
        distinct.append(bands.without(taken))
        taken |= set(bands.names)
    return distinct[:1] + [bands for bands in distinct[1:] if bands.columns]
