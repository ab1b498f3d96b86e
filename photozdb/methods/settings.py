"""From `--param KEY=VALUE` to a method's Settings."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from photozdb.errors import PhotozError

T = TypeVar("T")


def parse(kind: Any, params: Mapping[str, Any]) -> Any:
    """Values are text, as typed (`1.5,2.2`), or numbers and sequences of them."""
    fields = {field.name: field.type for field in dataclasses.fields(kind)}
    values = {}
    for key, value in params.items():
        if key.lower() not in fields:
            raise PhotozError(f"this method has no parameter {key!r}. It takes: {', '.join(fields)}.")
        values[key.lower()] = _convert(key, value, fields[key.lower()])
    return kind(**values)


def _convert(key: str, value: Any, kind: Any) -> Any:
    if typing.get_origin(kind) is tuple:
        items = value.split(",") if isinstance(value, str) else value if hasattr(value, "__len__") else [value]
        return tuple(_convert(key, item, typing.get_args(kind)[0]) for item in items)
    try:
        return kind(str(value).strip())
    except ValueError:
        wanted = "a whole number" if kind is int else "a number"
        raise PhotozError(f"parameter {key} must be {wanted}, not {value!r}.") from None


def check_range(settings: Any, **ranges: tuple[float, float]) -> None:
    for name, (low, high) in ranges.items():
        value = getattr(settings, name)
        if not all(low <= item <= high and math.isfinite(item) for item in _items(value)):
            raise PhotozError(f"parameter {name} must be from {low:g} to {high:g}, not {show(value)}.")


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise PhotozError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")


def one_each(name: str, values: tuple[T, ...], count: int, of: str) -> tuple[T, ...]:
    """A setting that is given once, or once for each bin or group."""
    if len(values) not in (1, count):
        raise PhotozError(f"parameter {name} takes one value, or one for each of the {count} {of}.")
    return values * (count // len(values))


def show(value: Any) -> str:
    """A value as it would be typed."""
    return ",".join(f"{item:g}" if isinstance(item, float) else str(item) for item in _items(value))


def in_words(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={show(value)}" for key, value in settings.items())


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list) else [value]
