"""IPAC and CDS tables, which astropy reads whole."""

import re
from collections import deque
from fnmatch import fnmatch
from pathlib import Path

import pyarrow as pa

from photozdb.formats import lines, tables


def readme_of(path: Path, name: str) -> Path | None:
    """The ReadMe beside `path`, if it describes the columns of a file of this name."""
    readme = path.with_name("ReadMe")
    if not readme.is_file():
        return None
    lists = re.findall(r"(?i)Byte-by-byte Description of file:(.*)", readme.read_text(encoding="latin-1"))
    patterns = re.split(r"[\s,]+", " ".join(lists))
    return readme if any(fnmatch(name, pattern) for pattern in patterns) else None


def read(path: Path, kind: str, encoding: str, readme: Path | None = None) -> pa.Table:
    """A CDS table's description is at its top, or in `readme`."""
    from astropy.io import ascii

    with path.open(encoding=encoding) as file:
        *_, before, last = "", "", *deque(lines.bounded(file), maxlen=2)
    # astropy would take what is left of a number for the whole.
    if not last.endswith("\n") and len(last) < len(before.rstrip()):
        raise EOFError("its last row is incomplete")
    options = {"readme": str(readme)} if readme else {}
    return tables.from_astropy(
        ascii.read(str(path), format="cds" if readme else kind, guess=False, encoding=encoding, **options)
    )
