"""Which columns hold a table's ids, positions and redshifts."""

from photozdb.catalog import surveys
from photozdb.catalog.layouts import holds_redshifts
from photozdb.catalog.options import ROLES, Options
from photozdb.catalog.probe import Probe, Value

# Above any measured redshift, and below the sentinels.
HIGHEST_REDSHIFT = 20
_DEGREES_IN = dict.fromkeys(["rad", "radian", "radians"], "degrees(1)") | dict.fromkeys(["hourangle", "hours"], "15")
_SEXAGESIMAL = r"\s*([-+]?\d{1,3}[ :hd]+\d{1,2}([ :m]+\d{1,2})?(\.\d*)?[ms]?\s*)?"


def find(probe: Probe, options: Options, bands: list[Value], *, is_vetted: bool) -> dict[str, Value]:
    """Each role that the table has. `bands` are the columns taken already; a vetted table's labels all stand."""
    found = {}
    for role in ROLES:
        if role in options.columns:
            column: Value | None = probe.expression(options.columns[role], f"--column {role}")
        elif role == "z_spec":
            column = _redshift(probe, bands)
        else:
            column = probe.find(*surveys.NAMES[role])
        if column and role in ("ra", "dec"):
            column = _degrees(probe, column, role)
        if column:
            found[role] = _label(probe, column, is_vetted=is_vetted) if role == "z_spec" else column
    return found


def _redshift(probe: Probe, bands: list[Value]) -> Value | None:
    for name in surveys.NAMES["z_spec"]:
        for column in probe.all(name):
            if (
                not any(column.sql in band.sql for band in bands if band.label == column.label)
                and not probe.is_array(column)
                and (name != "z" or holds_redshifts(probe, column))
            ):
                return column
    return None


def _degrees(probe: Probe, column: Value, role: str) -> Value:
    is_text = probe.type(column) == "VARCHAR" and probe.not_a_number(column) is not None
    if is_text and not probe.first(column.sql, f"NOT regexp_full_match(x, '{_SEXAGESIMAL}')"):
        angle = f"{15 if role == 'ra' else 1} * {surveys.formula('sexagesimal', text=column.sql)}"
        return Value(f"CASE WHEN trim({column.sql}) <> '' THEN {angle} END", f"{column.label} (sexagesimal)")
    number = probe.number(column, role)
    if degrees := _DEGREES_IN.get(column.unit.lower()):
        return Value(f"{degrees} * {surveys.double(number)}", f"{column.label} ({column.unit})")
    return Value(number, column.label)


def _label(probe: Probe, column: Value, *, is_vetted: bool) -> Value:
    redshift = surveys.double(probe.number(column, "the redshift"))
    conditions, notes = [f"{redshift} > 0", f"{redshift} < {HIGHEST_REDSHIFT}"], []
    if not is_vetted and not any(map(probe.all, surveys.NAMES["vetted"])):
        warning, kind = (probe.find(*surveys.NAMES[name]) for name in ("warning", "class"))
        if warning and probe.is_numeric(warning):
            conditions.append(f"coalesce({warning.sql}, 0) = 0")
            notes.append(f"{warning.label} is 0")
        if kind and probe.type(kind) == "VARCHAR":
            conditions.append(f"upper(trim({kind.sql})) IS DISTINCT FROM 'STAR'")
            notes.append(f"{kind.label} is not STAR")
        elif kind and kind.label.lower() == "specclass":
            # As SDSS numbered its stars and late-type stars until DR7.
            conditions.append(f"coalesce({kind.sql}, 0) NOT IN (1, 6)")
            notes.append(f"{kind.label} is not a star's")
    label = column.label + (f", where {' and '.join(notes)}" if notes else "")
    return Value(f"CASE WHEN {' AND '.join(conditions)} THEN {redshift} END", label)
