"""The model file: safetensors, with one JSON entry in its metadata. See docs/formats.md."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy

from photozdb.errors import PhotozError, one_line

FORMAT = 2


def _flatten(arrays: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    for name, value in arrays.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}/")
        else:
            yield prefix + name, np.ascontiguousarray(value)


def _digest(info: dict[str, Any], flat: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(info, sort_keys=True).encode())
    for name, array in sorted(flat.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def pack(info: dict[str, Any], arrays: dict[str, Any]) -> bytes:
    flat = dict(_flatten(arrays))
    header = {"format": FORMAT, "sha256": _digest(info, flat), "info": info}
    return safetensors.numpy.save(flat, metadata={"photozdb": json.dumps(header)})


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Turn whatever goes wrong in making sense of a model into one error."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
        safetensors.SafetensorError,
    ) as error:
        raise PhotozError(
            f"{origin} is damaged, or is not a photozdb model ({one_line(error)}). Export or train it again."
        ) from error


def header(content: bytes, origin: str) -> dict[str, Any]:
    """`format`, `sha256` and `info`."""
    with reading(origin):
        # safetensors reads metadata from files only, so find its JSON here: a length, then the text.
        text = content[8 : 8 + int.from_bytes(content[:8], "little")]
        found: dict[str, Any] = json.loads(json.loads(text)["__metadata__"]["photozdb"])
        if found["format"] > FORMAT:
            raise PhotozError(
                f"{origin} has model format {found['format']}, and this photozdb reads up to {FORMAT}. "
                "Upgrade photozdb."
            )
        return found


def unpack(content: bytes, origin: str) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The info, the tree of arrays and the hash, which is checked."""
    found = header(content, origin)
    with reading(origin):
        flat = safetensors.numpy.load(content)
        if _digest(found["info"], flat) != found["sha256"]:
            raise ValueError("its checksum does not match")
        arrays: dict[str, Any] = {}
        for path, array in flat.items():
            *folders, name = path.split("/")
            parent = arrays
            for folder in folders:
                parent = parent.setdefault(folder, {})
            parent[name] = array
        return found["info"], arrays, found["sha256"]
