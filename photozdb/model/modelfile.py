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
_TYPES = {"BOOL": "?", "I64": "<i8", "U64": "<u8", "F32": "<f4", "F64": "<f8"}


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
        RecursionError,
    ) as error:
        raise PhotozError(
            f"{origin} is damaged, or is not a photozdb model ({one_line(error)}). Export or train it again."
        ) from error


def _tensors(content: bytes) -> tuple[dict[str, Any], memoryview]:
    """A safetensors file is a length, that much JSON, and the arrays' bytes. Its library reads metadata from files
    only, and copies every array, of which a forest's may be half a gigabyte."""
    end = 8 + int.from_bytes(content[:8], "little")
    return json.loads(bytes(content[8:end])), memoryview(content)[end:]


def header(content: bytes, origin: str) -> dict[str, Any]:
    """`format`, `sha256` and `info`."""
    with reading(origin):
        entry: dict[str, Any] = json.loads(_tensors(content)[0]["__metadata__"]["photozdb"])
        if entry["format"] > FORMAT:
            raise PhotozError(
                f"{origin} has model format {entry['format']}, and this photozdb reads up to {FORMAT}. "
                "Upgrade photozdb."
            )
        return entry


def unpack(content: bytes, origin: str) -> tuple[dict[str, Any], dict[str, Any], str]:
    """The info, the tree of arrays, which are views of `content`, and the hash, which is checked."""
    entry = header(content, origin)
    with reading(origin):
        tensors, buffer = _tensors(content)
        flat = {
            name: np.frombuffer(buffer[slice(*tensor["data_offsets"])], _TYPES[tensor["dtype"]]).reshape(
                tensor["shape"]
            )
            for name, tensor in tensors.items()
            if name != "__metadata__"
        }
        if _digest(entry["info"], flat) != entry["sha256"]:
            raise ValueError("its checksum does not match")
        arrays: dict[str, Any] = {}
        for path, array in flat.items():
            *folders, name = path.split("/")
            parent = arrays
            for folder in folders:
                parent = parent.setdefault(folder, {})
            parent[name] = array
        return entry["info"], arrays, entry["sha256"]
