"""The answer to a sync query, sent while it is being written."""

import asyncio
import io
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import IO, cast

from fastapi import Response
from starlette.types import Receive, Scope, Send

from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import results
from photozdb.service.engine import Engine, Stop, Stopped
from photozdb.service.parameters import Parameters, Query

# Nothing is sent until there is this much, so that most failures still get an HTTP status of their own.
_PIECE = 2**20
# How long a query waits for its turn, and a client that has stopped reading is waited for.
PATIENCE_SECONDS = 15


def attachment(query: Query) -> dict[str, str]:
    return {"content-type": query.media_type, "content-disposition": f'inline; filename="result.{query.format.suffix}"'}


class _Body(io.RawIOBase):
    """A file for the query's thread to write to, which goes no faster than the client reads."""

    def __init__(self, send: Send, headers: list[tuple[bytes, bytes]], stop: Stop) -> None:
        self._send, self._headers, self._stop = send, headers, stop
        self._loop = asyncio.get_running_loop()
        self.pending = bytearray()
        self.has_started = self.is_torn = False

    def writable(self) -> bool:
        return True

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._stop.check()
        self.pending += memoryview(content)
        if len(self.pending) >= _PIECE:
            sending = asyncio.run_coroutine_threadsafe(self.send_pending(more=True), self._loop)
            while not wait([sending], timeout=0.5).done:
                if self._stop.is_set():
                    self.is_torn = sending.cancel()
                    raise Stopped
            sending.result()
        return len(content)

    async def send_pending(self, *, more: bool) -> None:
        content, self.pending = memoryview(self.pending), bytearray()
        if not self.has_started:
            self.has_started = True
            length = [] if more else [(b"content-length", b"%d" % len(content))]
            await self._send({"type": "http.response.start", "status": 200, "headers": self._headers + length})
        for start in range(0, max(len(content), 1), _PIECE):
            piece, is_followed = bytes(content[start : start + _PIECE]), more or start + _PIECE < len(content)
            await self._send({"type": "http.response.body", "body": piece, "more_body": is_followed})


class Answer(Response):
    def __init__(self, engine: Engine, parameters: Parameters) -> None:
        super().__init__()
        self._engine, self._parameters = engine, parameters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def client_leaves() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        with closing(self._parameters):
            answering, leaving = asyncio.create_task(self._answer(send)), asyncio.create_task(client_leaves())
            try:
                await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            finally:
                answering.cancel()
                leaving.cancel()
            if answering.done():
                answering.result()

    async def _answer(self, send: Send) -> None:
        query, stop, seconds = self._parameters.query(), Stop(), self._parameters.limits.seconds
        body = _Body(send, [(name.encode(), value.encode()) for name, value in attachment(query).items()], stop)
        try:
            await self._engine.run(query, cast(IO[bytes], body), stop, seconds=seconds, patience=PATIENCE_SECONDS)
        except PhotozError as error:
            if not body.has_started:
                raise
            if query.format is not results.VOTABLE or body.is_torn:
                # The connection is dropped with the body unfinished, which no client takes for a whole result.
                return
            body.pending += votable.ending(votable.query_status("ERROR", str(error)))
        with suppress(TimeoutError):
            await asyncio.wait_for(body.send_pending(more=False), PATIENCE_SECONDS)
