"""XML in which text is always text: only what `tag` has made is passed on unescaped."""

from collections.abc import Mapping

from fastapi import Response

from photozdb.formats import votable

XSI = {"xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance"}


class Markup(str):
    __slots__ = ()


def tag(name: str, /, *children: object, attributes: Mapping[str, object] | None = None, **more: object) -> Markup:
    """Children that are None are left out."""
    every = {**(attributes or {}), **more}
    opening = "".join(f" {key}={votable.attribute(str(value))}" for key, value in every.items())
    inner = "".join(
        child if isinstance(child, Markup) else votable.text(str(child)) for child in children if child is not None
    )
    return Markup(f"<{name}{opening}>{inner}</{name}>")


def tags(source: Mapping[str, object], *names: str) -> list[Markup]:
    """An element for each name whose value is not None."""
    return [tag(name, source[name]) for name in names if source[name] is not None]


def document(root: Markup, media_type: str = "text/xml") -> Response:
    return Response(f'<?xml version="1.0" encoding="UTF-8"?>\n{root}\n', media_type=media_type)
