"""Running queries: a few workers, a thread for each, and the stopping of a query that nobody waits for."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from photozdb.errors import PhotozError
from photozdb.service.limits import Limits, Refusal
from photozdb.service.worker import Stop, Worker

T = TypeVar("T")
# How long a sync query waits for its turn, and a client that has stopped reading is waited for.
PATIENCE_SECONDS = 15


class Engine:
    def __init__(self, workers: list[Worker], limits: Limits) -> None:
        self._workers, self._idle, self._limits, self._waiting = workers, list(workers), limits, 0
        self._threads = ThreadPoolExecutor(len(workers), "photozdb-query")
        self._turns = asyncio.Semaphore(len(workers))

    async def run(
        self,
        task: Callable[[Worker], T],
        stop: Stop,
        *,
        job_seconds: float | None = None,
        started: Callable[[], None] = lambda: None,
    ) -> T:
        """Do the task on another thread, as a sync query unless it has `job_seconds`. Cancelling this stops it."""
        seconds = job_seconds or self._limits.seconds
        await self._turn(None if job_seconds else PATIENCE_SECONDS)
        worker = self._idle.pop()
        work = asyncio.get_running_loop().run_in_executor(self._threads, task, worker)
        work.add_done_callback(lambda _: self._release(worker, work))
        started()
        try:
            await asyncio.wait([work], timeout=seconds)
        finally:
            is_late = not work.done()
            self._halt(worker, work, stop)
        if is_late:
            # Until it has stopped, the thread may be writing its answer.
            await asyncio.wait([work])
            advice = "Narrow it." if job_seconds else "Narrow it, or run it as a job, which may take longer."
            raise PhotozError(f"the query was stopped after {seconds:g} s. {advice}")
        return work.result()

    async def _turn(self, patience: float | None) -> None:
        busy = Refusal("the service is busy. Try again in a moment, or run the query as an async job.", 503)
        if patience is not None and self._waiting >= self._limits.waiting:
            raise busy
        self._waiting += 1
        try:
            async with asyncio.timeout(patience):
                await self._turns.acquire()
        except TimeoutError as error:
            raise busy from error
        finally:
            self._waiting -= 1

    def _release(self, worker: Worker, work: asyncio.Future[Any]) -> None:
        work.exception()  # or asyncio would log that of a query whose client has left
        self._idle.append(worker)
        self._turns.release()

    def _halt(self, worker: Worker, work: asyncio.Future[Any], stop: Stop) -> None:
        # DuckDB forgets an interrupt that comes before the query starts. These run on the loop's thread, as
        # `_release` does, so none can reach the worker's next query.
        if not work.done():
            stop.set()
            worker.cursor.interrupt()
            asyncio.get_running_loop().call_later(0.05, self._halt, worker, work, stop)

    def close(self) -> None:
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()
