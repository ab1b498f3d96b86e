"""/tap/async: the jobs, as the Universal Worker Service pattern (UWS 1.1) presents them."""

import asyncio
import math
import re
from contextlib import closing, suppress
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse, RedirectResponse

from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import parameters, results
from photozdb.service.documents import document
from photozdb.service.jobs import ACTIVE, Job, Jobs
from photozdb.service.limits import Limits, Refusal
from photozdb.service.streaming import attachment

_MOST_WAIT_SECONDS = 30
_TIMESTAMP = "%Y-%m-%dT%H:%M:%SZ"


def _url(request: Request, job: Job) -> str:
    return f"{request.base_url}tap/async/{job.id}"


def _document(request: Request, job: Job, part: str) -> Response:
    return document("uws", part=part, job=job, url=_url(request, job), timestamp=_TIMESTAMP)


def _duration(text: str) -> int:
    """In whole seconds. pyvo sends whatever it is given as text: 60, 60.0 or, for a Quantity, 60.0 s."""
    if not (match := re.fullmatch(r"\s*([0-9]{1,20}(\.[0-9]*)?) ?s?\s*", text)):
        raise PhotozError(f"EXECUTIONDURATION cannot be {text[:40]!r}. Give a number of seconds.")
    return math.ceil(float(match[1]))


def _destruction(text: str) -> datetime:
    try:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise PhotozError("DESTRUCTION is not a time. Write it as 2030-01-31T12:00:00Z.") from error


def _change(jobs: Jobs, job: Job, given: parameters.Parameters) -> None:
    """Apply what a POST asks for. The job keeps the request's files."""
    phase, duration, destruction = (given.values.pop(k, None) for k in ("PHASE", "EXECUTIONDURATION", "DESTRUCTION"))
    if phase not in (None, "RUN", "ABORT"):
        raise PhotozError("PHASE can be set to RUN or ABORT. Give one of them.")
    if (given.values or given.files or duration) and job.phase != "PENDING":
        raise PhotozError(f"the job is {job.phase}, so it cannot be changed. Submit a new one.")
    if duration is not None:
        most = given.limits.job_seconds
        job.seconds = min(_duration(duration) or most, most)
    if destruction is not None:
        jobs.keep_until(job, _destruction(destruction))
    job.parameters = job.parameters.merged(given)
    if phase:
        (jobs.start if phase == "RUN" else jobs.abort)(job)


def routes(jobs: Jobs, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/tap/async")

    @router.get("")
    async def listing() -> Response:
        return document("uws", part="jobs")

    @router.post("")
    async def create(request: Request) -> Response:
        given, job = await parameters.read(request, limits), None
        try:
            job = jobs.create(request.client.host if request.client else "", parameters.Parameters(limits))
            _change(jobs, job, given)
        except PhotozError:
            given.close()
            if job:
                jobs.delete(job)
            raise
        return RedirectResponse(_url(request, job), 303)

    @router.get("/{name}")
    async def summary(request: Request, name: str) -> Response:
        job = jobs[name]
        with closing(await parameters.read(request, limits)) as given:
            wait = given.values.get("WAIT", "0")
            seconds = _MOST_WAIT_SECONDS if wait == "-1" else parameters.whole_number("WAIT", wait)
            if seconds and job.phase in ACTIVE and given.values.get("PHASE", job.phase) == job.phase:
                with suppress(TimeoutError):
                    await asyncio.wait_for(job.changed.wait(), min(seconds, _MOST_WAIT_SECONDS))
        return _document(request, jobs[name], "job")

    @router.delete("/{name}")
    async def delete(request: Request, name: str) -> Response:
        jobs.delete(jobs[name])
        return RedirectResponse(f"{request.base_url}tap/async", 303)

    async def change(request: Request, name: str) -> Response:
        given = await parameters.read(request, limits)
        try:
            if given.values.get("ACTION") == "DELETE":
                given.close()
                return await delete(request, name)
            _change(jobs, jobs[name], given)
        except PhotozError:
            given.close()
            raise
        return RedirectResponse(_url(request, jobs[name]), 303)

    for part in ("", "/phase", "/executionduration", "/destruction", "/parameters"):
        router.post("/{name}" + part)(change)

    @router.get("/{name}/results/result")
    async def result(name: str) -> Response:
        job = jobs[name]
        if job.query is None or job.phase != "COMPLETED":
            raise Refusal(f"the job is {job.phase}, and has no result. Look at its phase and its error.", 404)
        job.is_fetched = True
        return FileResponse(job.result, headers=attachment(job.query))

    @router.get("/{name}/{part}")
    async def detail(request: Request, name: str, part: str) -> Response:
        job = jobs[name]
        destruction = job.destruction.strftime(_TIMESTAMP)
        texts = {"phase": job.phase, "executionduration": str(job.seconds), "destruction": destruction}
        if part in (*texts, "quote", "owner"):
            return PlainTextResponse(texts.get(part, ""))
        if part in ("parameters", "results"):
            return _document(request, job, part)
        if part == "error" and job.error:
            return Response(votable.error(job.error), media_type=results.VOTABLE.media_types[0])
        raise Refusal(f"the job has no {part[:40]!r}. Its own page lists what it has.", 404)

    return router
