"""What the arguments of a SQL call say they are, from the text and types that DuckDB gives a macro."""

import re
from collections import Counter
from typing import NamedTuple

from photozdb.errors import PhotozError
from photozdb.photometry import surveys
from photozdb.photometry.bands import FILTER_SETS, KNOWN, PLAIN, filter_set, short_name

# ab() carries this through its expansion.
_AB = re.compile(r"concat\('ab:', '([^']*)', '([^']*)'\)")
_STRING = r"'(?:[^']|'')*'"
_QUOTED = r'"(?:[^"]|"")*"'
_KEYWORD = r"\bAS \w+|\b(?:CASE|WHEN|THEN|ELSE|END|NULL|AND|OR|NOT|IS|IN|BETWEEN|DISTINCT|FROM)\b"
# A name that is neither a function's nor a qualifier.
_COLUMN = re.compile(rf"{_STRING}|{_KEYWORD}|(?<!\w)({_QUOTED}|[^\W\d]\w*+)(?![(.])")
_ELEMENT = re.compile(r"array_extract\((?:\w+\.)?(\w+), CAST\((\d) AS BIGINT\)\)")
_WRAPPED = re.compile(r"(?:CAST\()*(.*?)(?: AS \w+(?:\([\d, ]+\))?\))*", re.DOTALL)
_PLAIN_MAGNITUDE = re.compile(rf"(?:sdss_)?([{''.join(PLAIN)}])(?:_?mag)?")
# Bands that photozdb has no constants for, and that are yet not to be taken for one of a model's.
_OTHER_BANDS = ("fuv", "nuv", "j", "h", "k", "ks", "w3", "w4")


class Argument(NamedTuple):
    # The bands that its text names, in lower case. It is a band only if there is just one.
    bands: tuple[str, ...] = ()
    # Whether it is a column and no more.
    is_column: bool = False
    # The survey's column, if that is passed as it was published.
    uncorrected: str | None = None
    number: float | None = None


def number(text: str) -> float | None:
    """The value of an argument that is a constant."""
    bare = _bare(text)
    return float(bare) if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", bare) else None


def string(text: str) -> str | None:
    """The value of an argument that is a quoted constant."""
    return _bare(text)[1:-1].replace("''", "'") if re.fullmatch(_STRING, _bare(text)) else None


def _bare(text: str) -> str:
    match = _WRAPPED.fullmatch(text)
    return match[1] if match else text


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"') if name.startswith('"') else name


def _band_of(column: str, in_use: frozenset[str]) -> str | None:
    name = column.lower()
    if name in KNOWN or name in in_use or name in _OTHER_BANDS:
        return name
    plain = _PLAIN_MAGNITUDE.fullmatch(name)
    return plain[1] if plain else surveys.published_band(name)


def _through_ab(short: str, filters: str, columns: list[str]) -> str:
    known = FILTER_SETS.get(filter_set(filters), {}).get(short.lower())
    band = known.name if known else short.lower()
    for column in columns:
        published = KNOWN.get(surveys.published_band(column) or column.lower())
        if published and published.name not in (band, *PLAIN):
            raise PhotozError(
                f"{column} is the band {published.name}, and ab() was told that it is {band}. "
                f"Write ab('{published.short}', {column}, filters := '{published.filters}')."
            )
    return band


def _argument(text: str, in_use: frozenset[str]) -> Argument:
    if re.match(r"(CAST\()?struct_pack\(", text):
        raise PhotozError("a table's alias is no number. Give it in place of all the magnitudes.")
    names = _COLUMN.findall(_ELEMENT.sub(r'"\1[\2]"', text))
    columns = list(dict.fromkeys(_unquoted(name) for name in names if name))
    if calls := dict.fromkeys(_AB.findall(text)):
        return Argument(tuple(_through_ab(short, filters, columns * (len(calls) == 1)) for short, filters in calls))
    if "log10(" in text:
        # From a flux, whose name says its band only if it is a survey's own.
        return Argument(tuple(dict.fromkeys(filter(None, map(surveys.published_band, columns)))))
    for column in columns:
        if column.lower().startswith("raw_") and (_band_of(column[4:], in_use) or short_name(column) in PLAIN):
            raise PhotozError(
                f"{column} is a magnitude as it was published. Pass the corrected one from the catalog's view, "
                "or correct it with ab()."
            )
    bands = [band for column in columns if (band := _band_of(column, in_use))]
    if not bands and len(columns) == 1 and _is_of_other_filters(columns[0].lower(), in_use):
        bands = [columns[0].lower()]
    is_published = len(columns) == 1 and surveys.published_band(columns[0]) and columns[0].lower() not in in_use
    uncorrected = columns[0] if is_published and not surveys.is_corrected(columns[0]) else None
    is_column = re.fullmatch(rf"(?:(?:{_QUOTED}|\w++)\.?)+", _bare(text)) is not None
    return Argument(tuple(dict.fromkeys(bands)), is_column, uncorrected, number(text))


def _is_of_other_filters(name: str, in_use: frozenset[str]) -> bool:
    """As mine_g and mag_g are, and the colour u_g is not."""
    return short_name(name) in PLAIN and not _band_of(name.rpartition("_")[0], in_use)


def magnitudes(texts: list[str], in_use: frozenset[str]) -> list[Argument]:
    """`in_use` are the bands of every model, in lower case."""
    arguments = [_argument(text, in_use) for text in texts]
    counts = Counter(argument.bands for argument in arguments)
    # In photoz(r + 0.4, r + 0.1, r, ...) only one of them is r.
    return [
        argument._replace(bands=argument.bands * 2)
        if counts[argument.bands] > 1 and not argument.is_column
        else argument
        for argument in arguments
    ]


def fields(row_type: str) -> list[str]:
    """The names in the text of a STRUCT's type."""
    names, depth, is_name = [], 0, False
    for token in re.findall(rf"{_STRING}|{_QUOTED}|[(),]|[^\s(),]+", row_type):
        if is_name:
            names.append(_unquoted(token))
        depth += (token == "(") - (token == ")")
        is_name = depth == 1 and token in "(,"
    return names
