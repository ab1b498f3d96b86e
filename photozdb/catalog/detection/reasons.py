"""A ColumnMap's decisions in words. Nothing reads them but people."""

from photozdb.catalog.column_map import ColumnMap
from photozdb.catalog.detection.bands import Bands
from photozdb.catalog.detection.corrections import Corrections
from photozdb.catalog.detection.probe import Column

_DEREDDENING = {
    "removed": "removed already",
    "assumed": "taken as removed already",
    "none": "not removed, since the file gives none",
}
_SYSTEMS = {"vega": "Vega, brought to AB", "ab": "AB already"}


def explained(column_map: ColumnMap, bands: Bands, roles: dict[str, Column], done: Corrections) -> dict[str, str]:
    reasons = {"layout": "a photozdb view" if bands.is_view else bands.main.layout.name}
    reasons |= {role: column.label for role, column in roles.items()}
    reasons.setdefault("z_spec", "none: name a column with --column z_spec=NAME")
    if not column_map.bands:
        return reasons | {"bands": "none found: name them with --column or --band, and fluxes' unit with --flux-unit"}
    labels = {name: bands.columns[name].label for name in column_map.bands}
    reasons["bands"] = ", ".join(name if name == label else f"{name} = {label}" for name, label in labels.items())
    if bands.main.is_optical:
        reasons["filters"] = column_map.filters or "unknown: name them with --filters"
        reasons["magnitudes"] = _magnitudes(column_map, bands)
    if column_map.curves:
        wavelengths = (f"{name} at {column_map.band(name).wavelength:,} Å" for name in column_map.curves)
        reasons["curves"] = ", ".join(wavelengths)
    reasons["extinction"] = _extinction(column_map, done)
    for system in list(done.systems.values())[:1]:
        reasons["WISE"] = _SYSTEMS[system.name] + f" ({system.why})" * bool(system.why)
    return reasons


def _magnitudes(column_map: ColumnMap, bands: Bands) -> str:
    if (zero_point := column_map.measurements[bands.main.names[0]].zero_point) is not None:
        return f"from fluxes, with an AB zero point of {zero_point:g}"
    if bands.main.layout.state == "corrected":
        return "corrected AB already" if bands.is_view else "taken as corrected AB"
    return "as published, brought to AB"


def _extinction(column_map: ColumnMap, done: Corrections) -> str:
    words = {band: _DEREDDENING[state] for band, state in column_map.dereddening.items()}
    if done.dust:
        here = (band for band, measured in column_map.measurements.items() if measured.has_extinction)
        words |= dict.fromkeys(here, f"removed, with {done.dust.label}")
    groups = {text: [band for band in words if words[band] == text] for text in words.values()}
    told = "; ".join(f"{', '.join(group)}: {text}" if len(groups) > 1 else text for text, group in groups.items())
    is_settled = (
        done.dust or done.is_view or done.options.dereddened or set(column_map.dereddening.values()) == {"removed"}
    )
    return told if is_settled else f"{told}. To remove it, add --ebv EXPR or --ebv sfd"
