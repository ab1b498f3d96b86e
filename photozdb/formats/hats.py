"""The files that make a folder of Parquet a HATS catalog: reading them, and writing them for an annotated copy."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from photozdb.formats import stores
from photozdb.threads import in_order

_PROPERTIES = ("hats.properties", "properties")
# Written last, so that a result that is not finished does not open as a catalog.
SUMMARIES = ("dataset/_common_metadata", "dataset/_metadata", *_PROPERTIES)
_REQUESTS_AT_ONCE = 8


def _entries(fs: Any, root: str, *names: str) -> dict[str, str]:
    """Those of the first of these Java properties files that exists, with their escapes left in."""
    for name in names:
        if fs.isfile(f"{root}/{name}"):
            text = fs.read_bytes(f"{root}/{name}").decode("latin-1")
            return dict(re.findall(r"^[ \t]*(\w+)[ \t]*[=:][ \t]*(.*?)\s*?$", text, re.MULTILINE))
    return {}


def _unescaped(value: str) -> str:
    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|(.))", lambda escape: escape[2] or chr(int(escape[1], 16)), value)


def _items(value: str) -> list[str]:
    return re.findall(r"[^\s,;]+", value)


def properties(fs: Any, root: str) -> dict[str, str]:
    """A catalog's properties, or none for any other folder."""
    entries = _entries(fs, root, *_PROPERTIES)
    return entries if any(key.startswith("hats_") for key in entries) else {}


def primary(fs: Any, root: str) -> str | None:
    """Where a collection's catalog is. Its margins and indexes repeat that one's rows."""
    return _unescaped(_entries(fs, root, "collection.properties").get("hats_primary_table_url", "")) or None


def partitions(fs: Any, root: str, entries: dict[str, str]) -> dict[str, str]:
    """As `stores.listing`, of a catalog's data. A web server may list no folders, so its own list is read."""
    if not stores.is_web(fs):
        return {file: state for file, state in stores.listing(fs, root).items() if file.startswith("dataset/Norder=")}
    suffix, names = _unescaped(entries.get("hats_npix_suffix", ".parquet")), []
    for row in csv.DictReader(fs.read_bytes(f"{root}/partition_info.csv").decode().splitlines()):
        order, pixel = int(row["Norder"]), int(row["Npix"])
        name = f"dataset/Norder={order}/Dir={pixel // 10_000 * 10_000}/Npix={pixel}{suffix}"
        names += [name + file for file in stores.listing(fs, f"{root}/{name}")] if suffix == "/" else [name]

    def state(name: str) -> str:
        # One that is missing is kept, to be reported as a file that cannot be read.
        with suppress(FileNotFoundError):
            return stores.state(fs.info(f"{root}/{name}"))
        return ""

    return dict(sorted(zip(names, in_order(state, names, _REQUESTS_AT_ONCE), strict=True)))


def spatial_columns(entries: dict[str, str]) -> list[str]:
    """Those that HATS readers need, and so that `--keep` keeps."""
    names = [entries.get("hats_col_healpix", "_healpix_29"), entries.get("hats_col_ra"), entries.get("hats_col_dec")]
    return [_unescaped(name) for name in names if name]


def copy_maps(source_fs: Any, source: str, entries: dict[str, str], fs: Any, root: str) -> None:
    """Copy what says where a catalog's rows lie."""
    sky_maps = [f"skymap.{order}.fits" for order in _items(entries.get("hats_skymap_alt_orders", ""))]
    for name in ("partition_info.csv", "point_map.fits", "skymap.fits", *sky_maps):
        if source_fs.exists(f"{source}/{name}"):
            with stores.writing(fs, f"{root}/{name}") as sink:
                sink.write(source_fs.read_bytes(f"{source}/{name}"))


def summarise(fs: Any, root: str, files: Iterable[str], entries: dict[str, str], added: list[str]) -> None:
    """Write the SUMMARIES of a copy of the catalog with the properties `entries`. `added` names its new columns."""
    import pyarrow.parquet as pq

    footers = []
    for file in files:
        with fs.open(f"{root}/{file}") as stream:
            footers.append(pq.read_metadata(stream))
        footers[-1].set_file_path(file.removeprefix("dataset/"))
    combined, *others = footers
    schema = combined.schema.to_arrow_schema()
    with stores.writing(fs, f"{root}/dataset/_common_metadata") as sink:
        pq.write_metadata(schema, sink)
    # Readers do without this summary of row groups, which files whose types differ cannot share.
    if all(footer.schema.equals(combined.schema) for footer in others):
        for footer in others:
            combined.append_row_groups(footer)
        with stores.writing(fs, f"{root}/dataset/_metadata") as sink:
            combined.write_metadata_file(sink)

    entries = {key: value for key, value in entries.items() if key != "hats_estsize"}
    if shown := _items(entries.get("hats_cols_default", "")):
        kept = [name for name in shown if _unescaped(name).split(".")[0] in schema.names]
        entries["hats_cols_default"] = " ".join(dict.fromkeys(kept + added))
    text = "".join(["#HATS catalog\n", *(f"{key}={value}\n" for key, value in entries.items())])
    for name in _PROPERTIES:
        with stores.writing(fs, f"{root}/{name}") as sink:
            sink.write(text.encode("latin-1", "backslashreplace"))
