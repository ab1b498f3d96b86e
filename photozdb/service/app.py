"""The web application: which path gives what."""

import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from photozdb import files
from photozdb.adql.calls import QueryError
from photozdb.database.schema import Connection
from photozdb.database.session import session
from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import declarations, examples, holdings, lockdown, parameters, portal, results, tapschema, uws
from photozdb.service.documents import document
from photozdb.service.engine import Engine
from photozdb.service.holdings import Table
from photozdb.service.jobs import Jobs
from photozdb.service.limits import Limits, Refusal
from photozdb.service.streaming import Answer
from photozdb.service.uploads import UploadReader
from photozdb.service.worker import Worker


@contextmanager
def application(con: Connection, names: Sequence[str], limits: Limits) -> Iterator[FastAPI]:
    """Lock the database down, and give the application that serves the catalogs of these names, or all."""
    lockdown.check(con)
    chosen, models = holdings.chosen(con, names), session(con)
    signatures = [entry.signature for entry in models.entries]
    features = [feature for signature in signatures for feature in signature.features]
    with files.temporary_folder() as folder:
        private = [str(folder), *lockdown.lock(con, chosen, limits, folder / "spill")]
        catalogs = [holdings.table(con, catalog, features) for catalog in chosen]
        tap_schema = tapschema.describing(catalogs)
        suggestions = [examples.Suggestion.of(models, table) for table in catalogs]
        queries = examples.queries(suggestions, by_row=False)

        def engine(size: int) -> closing[Engine]:
            readers = [UploadReader(Path(tempfile.mkdtemp(dir=folder)), limits, features) for _ in range(size)]
            published = [*catalogs, *tap_schema.values()]
            return closing(Engine([Worker(con, published, limits, reader, private) for reader in readers], limits))

        # Jobs have workers of their own, so that long ones cannot hold up the sync queries.
        with engine(limits.queries) as for_queries, engine(limits.running_jobs) as for_jobs:
            jobs = Jobs(for_jobs, limits, folder)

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
            app.include_router(_descriptions(tap_schema, declarations.functions(signatures), queries, limits))
            app.include_router(portal.routes(for_queries, models, suggestions, limits))
            app.mount("/page", StaticFiles(directory=portal.PAGE))
            yield app


async def _refuse(request: Request, error: Exception) -> Response:
    status = error.status if isinstance(error, Refusal) else 400
    headers = {"retry-after": "5"} if status in (429, 503) else {}
    if isinstance(error, QueryError) and error.span:
        headers["query-span"] = " ".join(map(str, error.span))
    return Response(votable.error(str(error)), status, headers, results.VOTABLE.media_types[0])


def _descriptions(
    tap_schema: Mapping[str, Table], functions: dict[str, str], queries: dict[str, str], limits: Limits
) -> APIRouter:
    """What the service says of itself, as VOSI and DALI prescribe."""
    router = APIRouter(prefix="/tap")
    rows: dict[str, Any] = {name: table.content and table.content.to_pylist() for name, table in tap_schema.items()}

    @router.get("/availability")
    async def availability() -> Response:
        return document("availability")

    @router.get("/capabilities")
    async def capabilities(request: Request) -> Response:
        url = f"{request.base_url}tap"
        return document("capabilities", url=url, functions=functions, formats=results.FORMATS, limits=limits)

    @router.get("/tables")
    async def tables(detail: str = "max") -> Response:
        return document("tables", only=None, detailed=detail != "min", **rows)

    @router.get("/tables/{name:path}")
    async def table(name: str) -> Response:
        for row in rows["tables"]:
            if row["table_name"] == name:
                return document("tables", only=row, detailed=True, **rows)
        raise Refusal(f"there is no table {name[:100]!r}. They are listed at /tap/tables.", 404)

    @router.get("/examples")
    async def listed_examples() -> Response:
        return document("examples", "application/xhtml+xml", examples=queries)

    return router
