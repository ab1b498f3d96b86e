"""The web application: which path gives what."""

import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import examples, holdings, lockdown, parameters, results, tapschema, uws, vosi
from photozdb.service.engine import Engine
from photozdb.service.holdings import CATALOGS, Table
from photozdb.service.jobs import Jobs
from photozdb.service.limits import Limits, Refusal
from photozdb.service.markup import document
from photozdb.service.streaming import Answer

_PAGE = Path(__file__).parent / "page"


@contextmanager
def application(con: Connection, names: Sequence[str], limits: Limits) -> Iterator[FastAPI]:
    """Lock the database down, and give the application that serves the catalogs of these names, or all."""
    lockdown.check(con)
    chosen, models = holdings.chosen(con, names), holdings.models(con)
    with tempfile.TemporaryDirectory(prefix="photozdb-service-") as folder:
        private = [folder, *lockdown.lock(con, chosen, limits, Path(folder, "spill"))]
        catalogs = [holdings.table(con, catalog) for catalog in chosen]
        tap_schema = tapschema.describing(catalogs)
        published = [*catalogs, *tap_schema.values()]
        # Jobs have cursors of their own, so that long ones cannot hold up the sync queries.
        with (
            closing(Engine(con, limits.queries, published, limits, private)) as for_queries,
            closing(Engine(con, limits.running_jobs, published, limits, private)) as for_jobs,
        ):
            jobs = Jobs(for_jobs, limits, Path(folder))

            @asynccontextmanager
            async def lifespan(app: FastAPI) -> AsyncIterator[None]:
                yield
                await jobs.close()

            handlers: dict[Any, Any] = {PhotozError: _refuse, ClientDisconnect: _refuse}
            app = FastAPI(openapi_url=None, lifespan=lifespan, exception_handlers=handlers)

            @app.api_route("/tap/sync", methods=["GET", "POST"])
            async def sync(request: Request) -> Response:
                return Answer(for_queries, await parameters.read(request, limits))

            app.include_router(uws.routes(jobs, limits))
            app.include_router(_descriptions(catalogs, vosi.TableSet(tap_schema), models, limits))
            app.mount("/page", StaticFiles(directory=_PAGE))
            yield app


async def _refuse(request: Request, error: Exception) -> Response:
    status = error.status if isinstance(error, Refusal) else 400
    headers = {"retry-after": "5"} if status in (429, 503) else {}
    return Response(votable.error(str(error)), status, headers, results.VOTABLE.media_types[0])


def _descriptions(
    catalogs: list[Table], table_set: vosi.TableSet, models: list[dict[str, Any]], limits: Limits
) -> APIRouter:
    router, queries = APIRouter(), examples.queries(catalogs, models)

    @router.get("/")
    @router.get("/tap")
    async def page() -> Response:
        return FileResponse(_PAGE / "index.html")

    @router.get("/holdings")
    async def for_page() -> Response:
        tables = [
            table | {"columns": table_set.where("columns", table_name=table["table_name"])}
            for table in table_set.where("tables", schema_name=CATALOGS)
        ]
        return JSONResponse({"tables": tables, "models": models, "examples": queries, "limits": asdict(limits)})

    @router.get("/tap/availability")
    async def availability() -> Response:
        return document(vosi.availability())

    @router.get("/tap/capabilities")
    async def capabilities(request: Request) -> Response:
        return document(vosi.capabilities(f"{request.base_url}tap", models, limits))

    @router.get("/tap/tables")
    async def tables(detail: str = "max") -> Response:
        return document(table_set.whole(detailed=detail != "min"))

    @router.get("/tap/tables/{name:path}")
    async def table(name: str) -> Response:
        if found := table_set.one(name):
            return document(found)
        raise Refusal(f"there is no table {name[:100]!r}. They are listed at /tap/tables.", 404)

    @router.get("/tap/examples")
    async def listed_examples() -> Response:
        return document(examples.page(queries), "application/xhtml+xml")

    return router
