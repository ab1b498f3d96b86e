"""The query page, and what it asks of the service beyond TAP."""

import asyncio
import io
import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, JSONResponse

from photozdb.adql import functions
from photozdb.adql.estimators import ESTIMATORS
from photozdb.database.registry import Entry
from photozdb.database.session import Session
from photozdb.errors import PhotozError
from photozdb.formats import metadata
from photozdb.photometry.bands import FILTER_SETS, PLAIN, error_name
from photozdb.photometry.kinds import KINDS
from photozdb.service import declarations, parameters, results
from photozdb.service.engine import Engine
from photozdb.service.examples import Suggestion, queries
from photozdb.service.holdings import ON_THE_SKY
from photozdb.service.limits import Limits, Refusal
from photozdb.service.tapschema import adql_name, table_name
from photozdb.service.worker import Stop

PAGE = Path(__file__).parent / "page"
_CELL_DEGREES = 3
# One object of each cell, and their number. MIN cannot choose a row, but can a POINT.
_COVERAGE = (
    f"SELECT MIN(POINT(ra, dec)) AS position, COUNT(*) AS objects FROM {{}} WHERE {ON_THE_SKY} "
    f"GROUP BY FLOOR(ra / {_CELL_DEGREES}), FLOOR(dec / {_CELL_DEGREES})"
)


def _catalog(suggestion: Suggestion) -> dict[str, Any]:
    table = suggestion.table
    return {
        "name": table_name(table),
        "description": table.description,
        "rows": table.rows,
        "position": table.position,
        "columns": [{"name": adql_name(field.name), **metadata.notes(field)} for field in table.columns],
        "model": suggestion.entry and suggestion.entry.reference,
        "alias": suggestion.alias,
        "selected": suggestion.selected,
    }


def _model(session: Session, entry: Entry) -> dict[str, Any]:
    signature = entry.signature
    return asdict(signature) | {
        "reference": entry.reference,
        "is_default": bool(session.default) and entry == session.entry(session.default or ""),
        "method": entry.info["method"],
        "takes": str(signature),
        "errors": [error_name(band) for band in signature.bands if signature.takes_errors],
        "delta_0_1": entry.info["scores"].get("delta_0_1"),
    }


def _functions() -> dict[str, str]:
    ours = {f"{name}({', '.join([*each.leading, 's'])})": each.description for name, each in ESTIMATORS.items()}
    ours |= {each.call: each.description for each in declarations.OTHERS}
    standard = [
        name.upper() for name in functions.NAMES if not any(call.lower().startswith(f"{name}(") for call in ours)
    ]
    return ours | {
        "FROM xmatch('a', 'b', arcsec)": "Each row of a, with its nearest row of b",
        "FROM photoz_metrics('a', z_spec, z_phot)": "The scores of some estimates",
        "ADQL's own": ", ".join(standard),
    }


async def _coverage(engine: Engine, table: str) -> list[list[float]] | None:
    """None if it passes a query's limits, as it would every time."""
    query, sink, stop = (
        parameters.Query(_COVERAGE.format(table), *results.format_named("parquet")),
        io.BytesIO(),
        Stop(),
    )
    try:
        await engine.run(lambda worker: worker.answer(query, sink, stop), stop)
    except Refusal:
        raise
    except PhotozError:
        return None
    return [[*cell["position"], cell["objects"]] for cell in pq.read_table(sink).to_pylist()]


def _numbers(text: str) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in json.loads(text).items()}
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise PhotozError('inputs is not a JSON object of numbers. Write it as {"g": 19.2}.') from error


def routes(engine: Engine, session: Session, suggestions: Sequence[Suggestion], limits: Limits) -> APIRouter:
    router = APIRouter()
    catalogs = {table_name(suggestion.table): suggestion.table for suggestion in suggestions}
    coverages: dict[str, list[list[float]] | None] = {}
    mapping = asyncio.Lock()
    holdings = {
        "tables": [*map(_catalog, suggestions)],
        "models": [_model(session, entry) for entry in session.entries],
        "examples": queries(suggestions, by_row=True),
        "functions": _functions(),
        "flag_description": ESTIMATORS["photoz_flag"].description,
        "filters": [name for name, bands in FILTER_SETS.items() if bands.keys() & PLAIN],
        "limits": asdict(limits),
    }

    @router.get("/")
    @router.get("/tap")
    async def page() -> Response:
        return FileResponse(PAGE / "index.html")

    @router.get("/holdings")
    async def listed() -> Response:
        return JSONResponse(holdings)

    @router.get("/coverage")
    async def coverage(table: str = "") -> Response:
        """Worked out once, when it is first asked for, since it reads the whole catalog."""
        if table not in catalogs or catalogs[table].position is None:
            raise Refusal(f"there is no catalog {table[:100]!r} with positions. They are listed at /holdings.", 404)
        async with mapping:
            if table not in coverages:
                coverages[table] = await _coverage(engine, table)
        if coverages[table] is None:
            raise PhotozError("this catalog is too large to map. It can still be searched.")
        return JSONResponse({"degrees": _CELL_DEGREES, "cells": coverages[table]})

    @router.get("/object")
    async def estimate(model: str = "", kind: str = "", inputs: str = "") -> Response:
        if kind and kind not in KINDS:
            raise PhotozError(f"there is no kind {kind[:40]!r}. Choose one of: {', '.join(KINDS)}.")
        values = _numbers(inputs)
        return JSONResponse(await engine.run(lambda worker: worker.estimate(model, kind, values), Stop()))

    @router.post("/upload")
    async def upload(request: Request) -> Response:
        """How a file is read, and a query for it. The file is not kept."""
        with closing(await parameters.read(request, limits)) as given:
            query, stop = replace(given, values=given.values | {"QUERY": ""}).query(), Stop()
            if len(query.uploads) != 1:
                raise PhotozError("send one file, as UPLOAD=mine,param:PART.")
            (sent,) = await engine.run(lambda worker: worker.read(query, stop), stop)
        suggestion, contents = Suggestion.of(session, sent.table), sent.contents
        unfit = "none of this service's models takes its bands. If its filters are known, choose them here."
        return JSONResponse(
            {
                "rows": len(contents.sent),
                "decisions": contents.decisions,
                "problem": contents.problem or (None if suggestion.entry else unfit),
                "query": f"SELECT {suggestion.selected}\nFROM {suggestion.source}",
            }
        )

    return router
