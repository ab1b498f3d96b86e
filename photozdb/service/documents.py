"""The service's XML documents, from the templates beside this file. Whatever is put into one stays text."""

from pathlib import Path
from typing import Any

import jinja2
from fastapi import Response
from markupsafe import Markup

from photozdb.formats import votable


def _escaped(value: object) -> Markup:
    # Jinja's own escaping would pass on control characters, which XML cannot hold.
    return value if isinstance(value, Markup) else Markup(votable.text(str(value)).replace('"', "&quot;"))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    finalize=_escaped,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def document(name: str, /, media_type: str = "text/xml", **values: Any) -> Response:
    text = _TEMPLATES.get_template(f"{name}.xml").render(values)
    return Response(f'<?xml version="1.0" encoding="UTF-8"?>\n{text.strip()}\n', media_type=media_type)
