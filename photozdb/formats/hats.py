"""The files that make a folder of Parquet a HATS catalog, written for an annotated copy of one."""

from typing import Any

import pyarrow.parquet as pq

from photozdb.formats import lakes
from photozdb.formats.lakes import HATS_PROPERTIES, Lake

_UNCHANGED = ("partition_info.csv", "point_map.fits", "skymap.fits")
# Written last, so that a result that is not finished does not open as a catalog.
SUMMARIES = ("dataset/_common_metadata", "dataset/_metadata", *HATS_PROPERTIES)


def _properties(lake: Lake) -> dict[str, str]:
    name = next(name for name in HATS_PROPERTIES if lake.fs.exists(lake.path(name)))
    return lakes.properties(lake.fs.read_text(lake.path(name)))


def spatial_columns(lake: Lake) -> list[str]:
    """Those that HATS readers need, and so that `--keep` keeps."""
    found = _properties(lake)
    with lake.fs.open(lake.path(next(iter(lake.files)))) as stream:
        present = pq.read_schema(stream).names
    wanted = [
        found.get("hats_col_healpix", "_healpix_29"),
        found.get("hats_col_ra"),
        found.get("hats_col_dec"),
    ]
    return [name for name in wanted if name and name in present]


def finish(lake: Lake, fs: Any, root: str, added: list[str]) -> None:
    """Give the annotated files under `root` their summaries. `added` names the new columns."""
    maps = [path.rpartition("/")[2] for path in lake.fs.glob(lake.path("skymap.*.fits"))]
    for name in (*_UNCHANGED, *maps):
        if lake.fs.exists(lake.path(name)):
            with lakes.writing(fs, f"{root}/{name}") as sink:
                sink.write(lake.fs.read_bytes(lake.path(name)))

    combined = None
    for file in lake.files:
        with fs.open(f"{root}/{file}") as stream:
            footer = pq.read_metadata(stream)
        footer.set_file_path(file.removeprefix("dataset/"))
        if combined is None:
            combined = footer
        else:
            combined.append_row_groups(footer)
    assert combined is not None
    schema = combined.schema.to_arrow_schema()
    with lakes.writing(fs, f"{root}/dataset/_common_metadata") as sink:
        pq.write_metadata(schema, sink)
    with lakes.writing(fs, f"{root}/dataset/_metadata") as sink:
        combined.write_metadata_file(sink)

    found = _properties(lake)
    if "hats_cols_default" in found:
        shown = [name for name in found["hats_cols_default"].split() if name.split(".")[0] in schema.names]
        found["hats_cols_default"] = " ".join(dict.fromkeys(shown + added))
    found.pop("hats_estsize", None)
    for name in HATS_PROPERTIES:
        with lakes.writing(fs, f"{root}/{name}") as sink:
            sink.write("".join(["#HATS catalog\n", *(f"{key}={text}\n" for key, text in found.items())]).encode())
