"""Async queries. A job is known only by its id, which cannot be guessed, and lives no longer than the service."""

import asyncio
import io
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO, cast

from photozdb.errors import PhotozError
from photozdb.service.engine import Engine
from photozdb.service.limits import MEGABYTE, Limits, Refusal
from photozdb.service.parameters import Parameters, Query
from photozdb.service.results import Outcome
from photozdb.service.worker import Stop

ACTIVE = ("PENDING", "QUEUED", "EXECUTING")


def now() -> datetime:
    return datetime.now(UTC)


@dataclass
class Job:
    id: str
    client: str
    parameters: Parameters
    result: Path
    seconds: int
    created: datetime = field(default_factory=now)
    destruction: datetime = field(default_factory=now)
    phase: str = "PENDING"
    started: datetime | None = None
    ended: datetime | None = None
    error: str = ""
    query: Query | None = None
    outcome: Outcome | None = None
    bytes: int = 0
    is_fetched: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None
    timer: asyncio.TimerHandle | None = None

    @property
    def awaits_client(self) -> bool:
        return self.phase == "COMPLETED" and not self.is_fetched

    def enter(self, phase: str) -> None:
        self.phase = phase
        if phase == "EXECUTING":
            self.started = now()
        elif phase not in ACTIVE:
            self.ended = now()
            self.parameters.close()
            if phase != "COMPLETED":
                self.result.unlink(missing_ok=True)
        self.changed.set()
        self.changed = asyncio.Event()


def _finished(jobs: list[Job]) -> list[Job]:
    """In the order in which they make way: results that nobody has fetched last, and the busiest client's first."""
    held = Counter(job.client for job in jobs)
    finished = [job for job in jobs if job.phase not in ACTIVE]
    return sorted(finished, key=lambda job: (job.awaits_client, -held[job.client], job.created))


class _Counted(io.BufferedWriter):
    """A result's file, which asks for space before each write."""

    def __init__(self, path: Path, reserve: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path, "w"))
        self._reserve = reserve

    def write(self, content: bytes) -> int:  # type: ignore[override]
        self._reserve(len(content))
        return super().write(content)


class Jobs:
    def __init__(self, engine: Engine, limits: Limits, folder: Path) -> None:
        self._engine, self._limits, self._folder = engine, limits, folder
        self._jobs: dict[str, Job] = {}

    def create(self, client: str, parameters: Parameters) -> Job:
        limits = self._limits
        if not self._make_way([job for job in self._jobs.values() if job.client == client], limits.jobs_per_client):
            raise Refusal(f"a client may keep {limits.jobs_per_client} jobs, and none of yours has ended. Wait.", 429)
        if not self._make_way(list(self._jobs.values()), limits.jobs):
            raise Refusal(f"the service holds its limit of {limits.jobs} jobs, and none has ended. Try later.", 503)
        name = secrets.token_hex(16)
        job = self._jobs[name] = Job(name, client, parameters, self._folder / name, limits.job_seconds)
        self.keep_until(job, datetime.max.replace(tzinfo=UTC))
        return job

    def _make_way(self, jobs: list[Job], most: int) -> bool:
        """Whether there can be one more of these jobs, once a finished one is deleted if need be."""
        if len(jobs) < most:
            return True
        for job in _finished(jobs)[:1]:
            self.delete(job)
            return True
        return False

    def __getitem__(self, name: str) -> Job:
        if name not in self._jobs:
            raise Refusal("there is no such job. It may have expired or been deleted: submit it again.", 404)
        return self._jobs[name]

    def keep_until(self, job: Job, time: datetime) -> None:
        job.destruction = max(job.created, min(time, job.created + timedelta(seconds=self._limits.keep_seconds)))
        if job.timer:
            job.timer.cancel()
        job.timer = asyncio.get_running_loop().call_later((job.destruction - now()).total_seconds(), self.delete, job)

    def start(self, job: Job) -> None:
        if job.phase == "PENDING":
            job.enter("QUEUED")
            job.task = asyncio.create_task(self._run(job))

    async def _run(self, job: Job) -> None:
        stop, loop, most = Stop(), asyncio.get_running_loop(), self._limits.stored_mb * MEGABYTE

        def reserve(size: int) -> None:
            stop.check()
            job.bytes += size
            stored = [other for other in list(self._jobs.values()) if other.phase in (*ACTIVE, "COMPLETED")]
            if sum(other.bytes for other in stored) <= most:
                return
            # One large result must not cost other clients what they have yet to fetch.
            spare = [other for other in _finished(stored) if other.client == job.client or other.is_fetched]
            while sum(other.bytes for other in stored) > most:
                if not spare or job.bytes > most:
                    raise PhotozError(f"the jobs' results may total {self._limits.stored_mb:,} MB. Select less.")
                spare[0].bytes = 0
                loop.call_soon_threadsafe(self.delete, spare.pop(0))

        try:
            query = job.query = job.parameters.query()
            with _Counted(job.result, reserve) as sink:
                job.outcome = await self._engine.run(
                    lambda worker: worker.answer(query, cast(IO[bytes], sink), stop),
                    stop,
                    job_seconds=job.seconds,
                    started=lambda: job.enter("EXECUTING"),
                )
        except (PhotozError, OSError) as error:
            job.error = str(error) if isinstance(error, PhotozError) else "the result cannot be stored. Try later."
            job.enter("ERROR")
        else:
            job.enter("COMPLETED")

    def abort(self, job: Job) -> None:
        if job.phase in ACTIVE:
            if job.task:
                job.task.cancel()
            job.enter("ABORTED")

    def delete(self, job: Job) -> None:
        self.abort(job)
        if job.timer:
            job.timer.cancel()
        job.result.unlink(missing_ok=True)
        self._jobs.pop(job.id, None)

    async def close(self) -> None:
        tasks = [job.task for job in self._jobs.values() if job.task]
        for job in list(self._jobs.values()):
            self.delete(job)
        await asyncio.gather(*tasks, return_exceptions=True)
