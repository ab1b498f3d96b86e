"""Which columns hold a table's ids, positions, redshifts and kinds. What a file declares outranks a name."""

import re
from collections.abc import Iterable

from photozdb.catalog.detection.expressions import expression
from photozdb.catalog.detection.probe import Column, Probe
from photozdb.catalog.options import Options
from photozdb.photometry.formulas import double, formula
from photozdb.photometry.kinds import SPELLINGS
from photozdb.photometry.surveys import KIND_CODES, NAMES, Layout, key

# Above any measured redshift, and below the sentinels but for 9.9, 9.99 and their like.
HIGHEST_REDSHIFT = 20
_UCDS = {"id": "meta.id", "ra": "pos.eq.ra", "dec": "pos.eq.dec", "z_spec": "src.redshift"}
_DEGREES_IN = dict.fromkeys(["rad", "radian", "radians"], "degrees(1)")
_DEGREES_IN |= dict.fromkeys(["h", "hr", "hour", "hours", "hourangle"], "15")
_SMALL_ANGLES = ("arcsec", "arcmin", "mas", "pix", "pixel")
_SEXAGESIMAL = r"\s*([-+]?\d{1,3}[ :hd]+\d{1,2}([ :m]+\d{1,2})?(\.\d*)?[ms]?\s*)?"
# The parts of a position in a CDS table.
_PARTS = {"ra": ("rah", "ram", "ras"), "dec": ("ded", "dem", "des")}


def find(probe: Probe, options: Options, layout: Layout, bands: list[Column], *, is_ours: bool) -> dict[str, Column]:
    """Each role that the table has. `bands` are the columns that are taken already.

    In a view's rows or a query's result, `is_ours`, a column with a role's very name has that role.
    """
    guesses = {
        "id": lambda: _id(probe, layout),
        "ra": lambda: _position(probe, "ra"),
        "dec": lambda: _position(probe, "dec"),
        "z_spec": lambda: _redshift(probe, bands),
        "kind_spec": lambda: _kind(probe),
    }
    named = {column.label: column for column in probe.columns if is_ours and column.label in guesses}
    given = {
        role: expression(probe, sql, f"--column {role}") for role, sql in options.columns.items() if role in guesses
    }
    unset = options.unset | ({"kind_spec"} - given.keys() if "z_spec" in options.unset else set())
    roles = {role: (named | given).get(role) or guess() for role, guess in guesses.items() if role not in unset}
    columns = {role: column for role, column in roles.items() if column}
    columns |= {role: _in_degrees(probe, columns[role], role) for role in _PARTS if role in columns}
    # A view's own labels have passed the tests.
    is_tested = "z_spec" in named.keys() - given.keys() and probe.find("ebv_applied")
    return columns | _labels(probe, columns, {} if is_tested else _tests(probe, layout))


def _candidates(probe: Probe, role: str, names: Iterable[str]) -> list[Column]:
    """The columns that the file declares its main ones, then those that are so named, then those that it declares."""
    ucd = _UCDS[role]

    def could_be(column: Column) -> bool:
        meaning = column.ucd.replace("meta.main;", "").partition(";")[0]
        # UCDs of the first standard have no dots.
        return meaning == ucd or "." not in meaning or (role == "id" and meaning.startswith("meta."))

    named = [column for name in names for column in probe.all(name) if could_be(column)]
    main = [column for column in (*named, *probe.columns) if column.ucd == f"{ucd};meta.main"]
    declared = [column for column in probe.columns if column.ucd == ucd and role != "id"]
    return [column for column in dict.fromkeys((*main, *named, *declared)) if not probe.is_array(column)]


def _id(probe: Probe, layout: Layout) -> Column | None:
    if column := probe.find(*layout.id):
        return column
    parts = [column for name in layout.id_bits if (column := probe.find(name)) and "INT" in probe.type(column)]
    if parts and len(parts) == len(layout.id_bits):
        shifts = zip(parts, layout.id_bits.values(), strict=True)
        sql = " + ".join(f"CAST({column.sql} AS BIGINT) * {2**bits}" for column, bits in shifts)
        return Column(sql, f"{', '.join(column.label for column in parts)} together")
    rivals = _candidates(probe, "id", NAMES["id"])
    if len(rivals) < 2 or rivals[0].ucd.endswith("meta.main"):
        return next(iter(rivals), None)
    # SDSS's ID, for one, counts only within a field.
    counts = list(map(probe.count_distinct, rivals))
    return next(column for column, count in zip(rivals, counts, strict=True) if count >= 0.8 * max(counts))


def _position(probe: Probe, role: str) -> Column | None:
    place = list(_PARTS).index(role)
    whole = [pair[place] for pair in NAMES["positions"] if all(map(probe.all, pair))]
    # Without its declination, `rad` is a radius and `alpha` a slope.
    lone = [pair[place] for pair in NAMES["positions"] if pair[place] not in ("rad", "de", "alpha", "delta")]
    for candidate in _candidates(probe, role, whole + lone):
        if candidate.unit.lower() not in _SMALL_ANGLES and key(candidate.label) not in _PARTS[role]:
            return candidate
    parts = [column for name in _PARTS[role] if (column := probe.find(name))]
    if len(parts) < 2 or not probe.all("rah"):
        return None
    sql = " + ".join(f"abs({double(probe.number(part, role))}) / {60**power}" for power, part in enumerate(parts))
    sign = probe.find("de-", "de_", "de_sign")
    signed = f"concat({sign.sql}, {parts[0].sql})" if sign else f"CAST({parts[0].sql} AS VARCHAR)"
    scale = "15" if role == "ra" else f"(CASE WHEN contains({signed}, '-') THEN -1 ELSE 1 END)"
    return Column(f"{scale} * ({sql})", ", ".join(part.label for part in parts))


def _in_degrees(probe: Probe, column: Column, role: str) -> Column:
    is_text = probe.type(column) == "VARCHAR" and probe.not_a_number(column) is not None
    if is_text and not probe.first(column.sql, f"NOT regexp_full_match(x, '{_SEXAGESIMAL}')"):
        angle = f"{15 if role == 'ra' else 1} * {formula('sexagesimal', text=column.sql)}"
        return Column(f"CASE WHEN trim({column.sql}) <> '' THEN {angle} END", f"{column.label} (sexagesimal)")
    in_heading = re.search(r" [(\[](\w+)[)\]]$", column.label)
    number, unit = probe.number(column, role), column.unit or (in_heading[1] if in_heading else "")
    if degrees := _DEGREES_IN.get(unit.lower()):
        return Column(f"{degrees} * {double(number)}", f"{column.label} (in {unit})")
    return Column(number, column.label)


def _redshift(probe: Probe, bands: list[Column]) -> Column | None:
    taken = {band.sql for band in bands}
    for column in _candidates(probe, "z_spec", NAMES["z_spec"]):
        name = key(column.label).removeprefix("raw_")
        # Some archives declare every redshift alike.
        is_estimate = "ph" in name or column.unit == "mag"
        if column.sql not in taken and not is_estimate and (name not in ("z", "z_2") or probe.holds_redshifts(column)):
            return column
    return None


def _kind_sql(probe: Probe, column: Column) -> str:
    words = KIND_CODES.get(key(column.label), {}) if probe.is_numeric(column) else SPELLINGS
    text = f"TRY_CAST({column.sql} AS INTEGER)" if probe.is_numeric(column) else column.sql
    cases = "".join(f"WHEN '{word}' THEN '{kind}' " for word, kind in words.items())
    return f"CASE lower(trim(CAST({text} AS VARCHAR))) {cases}END" if cases else "CAST(NULL AS VARCHAR)"


def _kind(probe: Probe) -> Column | None:
    """The first that names a kind, or is still empty."""
    columns = [column for name in NAMES["kind_spec"] if (column := probe.find(name))]
    # Few of DR16Q's spectra were looked at.
    columns = [column for column in columns if key(column.label) != "class_person" or not probe.all("is_qso_final")]
    named = (column for column in columns if probe.first(_kind_sql(probe, column)))
    empty = (column for column in columns if probe.first(column.sql) is None)
    return next(named, None) or next(empty, None)


def _tests(probe: Probe, layout: Layout) -> dict[str, str]:
    """What a spectrum must pass to give a label, in words and in SQL."""
    warning, source, final = probe.find(*NAMES["warning"]), probe.find("source_z"), probe.find("is_qso_final")
    tests = {}
    if warning and probe.is_numeric(warning):
        if not (layout.vetted or any(map(probe.all, NAMES["vetted"]))):
            tests[f"{warning.label} is 0"] = f"coalesce({warning.sql}, 0) = 0"
        elif source:
            from_pipeline = f"upper(trim(CAST({source.sql} AS VARCHAR))) = 'PIPE'"
            tests[f"{source.label} is not PIPE with a {warning.label}"] = (
                f"({from_pipeline} AND {warning.sql} > 0) IS NOT TRUE"
            )
    if final and probe.is_numeric(final):
        tests[f"{final.label} is above 0"] = f"coalesce({final.sql}, 1) > 0"
    return tests


def _labels(probe: Probe, roles: dict[str, Column], tests: dict[str, str]) -> dict[str, Column]:
    def tested(column: Column, value: str, tests: dict[str, str], *more: str) -> Column:
        conditions = " AND ".join([*more, *tests.values()])
        label = column.label + (f", where {' and '.join(tests)}" if tests else "")
        return Column(f"CASE WHEN {conditions} THEN {value} END" if conditions else value, label)

    labels = {}
    if column := roles.get("kind_spec"):
        kind = _kind_sql(probe, column)
        labels["kind_spec"] = tested(column, kind, tests)
        tests = tests | {f"{column.label} is not a star's": f"({kind}) IS DISTINCT FROM 'star'"}
    if column := roles.get("z_spec"):
        z_spec = double(probe.number(column, "the redshift"))
        in_range = f"{z_spec} > 0 AND {z_spec} < {HIGHEST_REDSHIFT} AND {z_spec} NOT BETWEEN 9.8999 AND 10"
        labels["z_spec"] = tested(column, z_spec, tests, in_range)
    return labels
