"""The answer to a sync query, sent while it is being written."""

import asyncio
import io
import tempfile
from concurrent.futures import wait
from contextlib import closing, suppress
from typing import IO, cast

from fastapi import Response
from starlette.types import Message, Receive, Scope, Send

from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import results
from photozdb.service.engine import PATIENCE_SECONDS, Engine
from photozdb.service.parameters import Parameters, Query
from photozdb.service.worker import Stop, Stopped

# Nothing is sent until there is this much, so that most failures still get an HTTP status of their own.
_PIECE = 2**20


def attachment(query: Query) -> dict[str, str]:
    return {"content-type": query.media_type, "content-disposition": f'inline; filename="result.{query.format.suffix}"'}


def _start(query: Query, length: int | None) -> Message:
    headers = attachment(query) | ({} if length is None else {"content-length": str(length)})
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    return {"type": "http.response.start", "status": 200, "headers": encoded}


class _Body(io.RawIOBase):
    """A file for the query's thread to write to, which goes no faster than the client reads."""

    def __init__(self, send: Send, query: Query, stop: Stop) -> None:
        self._send, self._query, self._stop = send, query, stop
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
            await self._send(_start(self._query, None if more else len(content)))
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
            query = self._parameters.query()
            # In HTTP/1.0, which some proxies speak, a body that breaks off looks whole unless its length was stated.
            is_streamed = scope["http_version"] != "1.0" or query.format is results.VOTABLE
            answering = asyncio.create_task((self._stream if is_streamed else self._send_whole)(query, send))
            leaving = asyncio.create_task(client_leaves())
            try:
                await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            finally:
                answering.cancel()
                leaving.cancel()
            if answering.done():
                answering.result()

    async def _send_whole(self, query: Query, send: Send) -> None:
        stop = Stop()
        with tempfile.TemporaryFile() as file, suppress(TimeoutError):
            await self._engine.run(lambda worker: worker.answer(query, file, stop), stop)
            await send(_start(query, file.seek(0, io.SEEK_END)))
            file.seek(0)
            async with asyncio.timeout(self._parameters.limits.seconds):
                while piece := file.read(_PIECE):
                    await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})

    async def _stream(self, query: Query, send: Send) -> None:
        stop = Stop()
        body = _Body(send, query, stop)
        try:
            await self._engine.run(lambda worker: worker.answer(query, cast(IO[bytes], body), stop), stop)
        except PhotozError as error:
            if not body.has_started:
                raise
            if query.format is not results.VOTABLE or body.is_torn:
                # The connection is dropped with the body unfinished, which no client takes for a whole result.
                return
            body.pending += votable.ending(votable.query_status("ERROR", str(error)))
        with suppress(TimeoutError):
            await asyncio.wait_for(body.send_pending(more=False), PATIENCE_SECONDS)
