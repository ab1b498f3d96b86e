"""Running queries: a few cursors, a thread for each, and the stopping of a query that nobody waits for."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

import duckdb

from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, one_line
from photozdb.model.watch import Watch
from photozdb.service import guard, results, uploads
from photozdb.service.holdings import Table
from photozdb.service.limits import Limits, Refusal
from photozdb.service.parameters import Query

_log = logging.getLogger("photozdb")
# DuckDB's errors that a query or its values cause. Met while streaming, they keep their text and lose their class.
_MISTAKE = re.compile("(Binder|Conversion|Invalid Input|Mismatch Type|Not implemented|Out of Range|Parser) Error")
# Up to this many rows, a LIMIT saves DuckDB work. Beyond it, it would hold them all in memory.
_FEW_ROWS = 100_000


class Stopped(Exception):
    """Nobody waits for this query any more."""


class Stop(threading.Event):
    def check(self) -> None:
        if self.is_set():
            raise Stopped


class _Worker:
    def __init__(self, con: Connection, published: list[Table], limits: Limits) -> None:
        self.cursor, self._published, self._limits = con.cursor(), published, limits
        self._session = ready(self.cursor)
        for table in published:
            if table.content is not None:
                self.cursor.register(table.relation, table.content)

    @contextmanager
    def _holding(self, tables: list[Table]) -> Iterator[None]:
        try:
            for table in tables:
                self.cursor.register(table.relation, table.content)
            yield
        finally:
            while tables:
                # A query that is being stopped is interrupted again and again, and so may this be.
                with suppress(duckdb.InterruptException):
                    self.cursor.unregister(tables[-1].relation)
                    tables = tables[:-1]

    def answer(self, query: Query, sink: IO[bytes], stop: Stop) -> None:
        own = [uploads.read(name, file) for name, file in query.uploads.items()]
        admitted = guard.admit(query.adql, self._published + own)
        stop.check()
        warnings: list[str] = []
        self._session.watch = Watch(warnings.append)
        with self._holding(own), self._session.recording() as used:
            relation = self.cursor.sql(admitted.sql)
            if query.maxrec is not None and query.maxrec <= _FEW_ROWS:
                relation = relation.limit(query.maxrec + 1)
            with closing(relation.to_arrow_reader(results.batch_rows(relation.types))) as reader:
                rows = results.Rows(iter(reader), query.maxrec, self._limits, stop.check)
                models = [self._session.entry(reference).provenance for reference in sorted(used)]
                rows.write(results.described(reader.schema, admitted, models), query.format, sink, warnings)


class Engine:
    """Up to `size` queries at once. `private` holds the paths that no error may show."""

    def __init__(self, con: Connection, size: int, published: list[Table], limits: Limits, private: list[str]) -> None:
        self._limits, self._private, self.waiting = limits, private, 0
        self._threads = ThreadPoolExecutor(size, "photozdb-query")
        self._workers = [_Worker(con, published, limits) for _ in range(size)]
        self._idle = list(self._workers)
        self._turns = asyncio.Semaphore(size)

    async def run(
        self,
        query: Query,
        sink: IO[bytes],
        stop: Stop,
        *,
        seconds: float,
        patience: float | None = None,
        started: Callable[[], None] = lambda: None,
    ) -> None:
        """Write the answer to `sink`, from another thread. Cancelling this stops the query."""
        await self._turn(patience)
        worker = self._idle.pop()
        work = asyncio.get_running_loop().run_in_executor(self._threads, worker.answer, query, sink, stop)
        work.add_done_callback(lambda _: self._release(worker, work))
        started()
        try:
            await asyncio.wait([work], timeout=seconds)
        finally:
            is_late = not work.done()
            self._halt(worker, work, stop)
        if is_late:
            # Until it has stopped, the thread may be writing to the sink.
            await asyncio.wait([work])
            raise PhotozError(f"the query was stopped after {seconds:g} s. Narrow it, or run it as a longer async job.")
        if error := work.exception():
            raise self._explained(error) from error

    async def _turn(self, patience: float | None) -> None:
        busy = Refusal("the service is busy. Try again in a moment, or run the query as an async job.", 503)
        if patience is not None and self.waiting >= self._limits.waiting:
            raise busy
        self.waiting += 1
        try:
            async with asyncio.timeout(patience):
                await self._turns.acquire()
        except TimeoutError as error:
            raise busy from error
        finally:
            self.waiting -= 1

    def _release(self, worker: _Worker, work: asyncio.Future[None]) -> None:
        work.exception()  # or asyncio would log that of a query whose client has left
        self._idle.append(worker)
        self._turns.release()

    def _halt(self, worker: _Worker, work: asyncio.Future[Any], stop: Stop) -> None:
        # DuckDB forgets an interrupt that comes before the query starts. These run on the loop's thread, as
        # `_release` does, so none can reach the worker's next query.
        if not work.done():
            stop.set()
            worker.cursor.interrupt()
            asyncio.get_running_loop().call_later(0.05, self._halt, worker, work, stop)

    def _explained(self, error: BaseException) -> PhotozError:
        text = one_line(error)
        if text.startswith("Out of Memory Error"):
            return PhotozError(
                f"the query needs more than the service's {self._limits.memory_mb:,} MB of memory. "
                "Sort, group or join fewer rows."
            )
        # ValueError is how a format says that it cannot hold something.
        is_mistake = isinstance(error, PhotozError | ValueError) or PhotozError.__name__ in str(error)
        if (is_mistake or _MISTAKE.match(text)) and not any(path in text for path in self._private):
            return PhotozError(text[:1000])
        _log.error("A query failed: %s: %s", type(error).__name__, error)
        return Refusal("the service failed to answer. Its log has the cause: tell its operator.", 500)

    def close(self) -> None:
        self._threads.shutdown()
        for worker in self._workers:
            worker.cursor.close()
