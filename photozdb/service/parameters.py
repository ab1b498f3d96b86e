"""From an HTTP request to its parameters, and from those to a query."""

import asyncio
import re
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import IO, Any

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import FormParser, MultiPartException, MultiPartParser

from photozdb.errors import PhotozError
from photozdb.service import results
from photozdb.service.limits import MEGABYTE, Limits, Refusal

MOST_PARAMETERS = 32
LANGUAGES = ("ADQL", "ADQL-2.0", "ADQL-2.1")


@dataclass(frozen=True)
class Query:
    adql: str
    format: results.Format
    media_type: str
    # None if the client left it to the service.
    maxrec: int | None = None
    uploads: dict[str, IO[bytes]] = field(default_factory=dict)
    # Options of `load`, for the uploads.
    layout: dict[str, Any] = field(default_factory=dict)
    # For the page: whether to add the inputs of each row's object.
    with_objects: bool = False


@dataclass
class Parameters:
    """`values` is by upper-case name, and `files` by the name of the request's part."""

    limits: Limits
    values: dict[str, str] = field(default_factory=dict)
    files: dict[str, UploadFile] = field(default_factory=dict)

    def add(self, name: str, value: str | UploadFile) -> None:
        if isinstance(value, UploadFile):
            if name in self.files:
                self.files[name].file.close()
            self.files[name] = value
        elif name.upper() == "UPLOAD" and "UPLOAD" in self.values:
            self.values["UPLOAD"] += f";{value}"
        else:
            self.values[name.upper()] = value

    def merged(self, later: "Parameters") -> "Parameters":
        both = Parameters(self.limits, dict(self.values), self.files | later.files)
        for name, value in later.values.items():
            both.add(name, value)
        both.check()
        return both

    def check(self) -> None:
        most = self.limits.query_characters
        if any(len(name) > 100 or len(value) > most for name, value in self.values.items()):
            raise _too_long(self.limits)
        if len(self.values) + len(self.files) > MOST_PARAMETERS:
            raise Refusal(f"the request has more than {MOST_PARAMETERS} parameters. Send fewer.", 413)
        if sum(file.size or 0 for file in self.files.values()) > self.limits.upload_mb * MEGABYTE:
            raise _too_large(self.limits)

    def close(self) -> None:
        for upload in self.files.values():
            upload.file.close()

    def query(self) -> Query:
        given = self.values
        if given.get("REQUEST", "doQuery") != "doQuery":
            raise PhotozError(f"there is no REQUEST {given['REQUEST']!r}. Leave it out, or give doQuery.")
        if given.get("LANG", "").upper() not in LANGUAGES:
            raise PhotozError("this service speaks only ADQL. Give LANG=ADQL.")
        if "QUERY" not in given:
            raise PhotozError("the request has no query. Give it as QUERY.")
        maxrec = min(whole_number("MAXREC", given["MAXREC"]), self.limits.rows + 1) if "MAXREC" in given else None
        chosen, media_type = results.format_named(given.get("RESPONSEFORMAT") or given.get("FORMAT") or "votable")
        # Only those that are a choice among words: the others take SQL, or name files.
        layout: dict[str, Any] = {
            name.lower(): given[name] for name in ("FILTERS", "WISE", "ENCODING") if name in given
        }
        layout["dereddened"] = self._is_true("DEREDDENED")
        return Query(given["QUERY"], chosen, media_type, maxrec, self._uploads(), layout, self._is_true("OBJECTS"))

    def _is_true(self, name: str) -> bool:
        if (text := self.values.get(name, "false").lower()) not in ("true", "false"):
            raise PhotozError(f"{name} cannot be {text[:40]!r}. Give true or false.")
        return text == "true"

    def _uploads(self) -> dict[str, IO[bytes]]:
        uploads: dict[str, IO[bytes]] = {}
        for item in filter(None, self.values.get("UPLOAD", "").split(";")):
            name, _, place = (part.strip() for part in item.partition(","))
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,99}", name) or name.lower() in map(str.lower, uploads):
                raise PhotozError(f"{name!r} cannot name an upload. Give each its own, of letters, digits and _.")
            if not place.startswith("param:"):
                raise PhotozError(f"this service fetches no URL. Send the table inline, as UPLOAD={name},param:PART.")
            part = self.files.get(place.removeprefix("param:"))
            if part is None or part.file in uploads.values():
                raise PhotozError(f"upload {name!r} has no file of its own. Attach one, as multipart/form-data.")
            uploads[name] = part.file
        return uploads


def whole_number(name: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text.strip()):
        raise PhotozError(f"{name} cannot be {text[:40]!r}. Give a whole number, 0 or more.")
    return int(text)


def _too_long(limits: Limits) -> Refusal:
    return Refusal(
        f"a query or parameter may have {limits.query_characters:,} characters. Upload long lists as a table.", 413
    )


def _too_large(limits: Limits) -> Refusal:
    return Refusal(f"a query's uploads may total {limits.upload_mb} MB. Send the table in pieces.", 413)


async def _body(request: Request, most: int, refusal: Refusal) -> AsyncGenerator[bytes, None]:
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    async for chunk in request.stream():
        most -= len(chunk)
        if most < 0:
            raise refusal
        yield chunk


async def read(request: Request, limits: Limits) -> Parameters:
    """The caller closes what this gives."""
    items: list[tuple[str, str | UploadFile]] = [*request.query_params.multi_items()]
    if request.method == "POST":
        # A character takes up to 12 bytes once it is encoded.
        text_bytes = 12 * limits.query_characters + 10_000
        parser: FormParser | MultiPartParser
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            body = _body(request, limits.upload_mb * MEGABYTE + text_bytes, _too_large(limits))
            parser = MultiPartParser(request.headers, body, max_files=MOST_PARAMETERS)
        else:
            parser = FormParser(request.headers, _body(request, text_bytes, _too_long(limits)))
        try:
            items += (await asyncio.wait_for(parser.parse(), limits.seconds)).multi_items()
        except TimeoutError as error:
            raise Refusal(f"the request took over {limits.seconds} s to arrive. Send less at once.", 408) from error
        except (MultiPartException, ValueError) as error:
            raise PhotozError(f"cannot read the request's form ({error}). Check how it is encoded.") from error
    given = Parameters(limits)
    for name, value in items:
        given.add(name, value)
    try:
        given.check()
    except Refusal:
        given.close()
        raise
    return given
