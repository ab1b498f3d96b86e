"""/tap/async: the jobs, as the Universal Worker Service pattern (UWS 1.1) presents them."""

import asyncio
from contextlib import closing, suppress
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse, RedirectResponse

from photozdb.errors import PhotozError
from photozdb.formats import votable
from photozdb.service import parameters, results
from photozdb.service.jobs import ACTIVE, Job, Jobs
from photozdb.service.limits import Limits, Refusal
from photozdb.service.markup import XSI, Markup, document, tag
from photozdb.service.streaming import attachment

_NAMESPACES = {"xmlns:uws": "http://www.ivoa.net/xml/UWS/v1.0", "xmlns:xlink": "http://www.w3.org/1999/xlink"} | XSI
_MOST_WAIT_SECONDS = 30


def _timestamp(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%M:%S}Z"


def _time(name: str, time: datetime | None) -> Markup:
    return tag(f"uws:{name}", _timestamp(time)) if time else tag(f"uws:{name}", attributes={"xsi:nil": "true"})


def _url(request: Request, job: Job) -> str:
    return f"{request.base_url}tap/async/{job.id}"


def _parameters(job: Job) -> Markup:
    listed = [tag("uws:parameter", value, id=name.lower()) for name, value in job.parameters.values.items()]
    return tag("uws:parameters", *listed, attributes=_NAMESPACES)


def _results(job: Job, url: str) -> Markup:
    found = None
    if job.query and job.phase == "COMPLETED":
        link = {"xlink:href": f"{url}/results/result", "mime-type": job.query.media_type}
        found = tag("uws:result", id="result", size=job.bytes, attributes=link)
    return tag("uws:results", found, attributes=_NAMESPACES)


def _summary(job: Job, url: str) -> Markup:
    run_id = job.parameters.values.get("RUNID")
    return tag(
        "uws:job",
        tag("uws:jobId", job.id),
        tag("uws:runId", run_id) if run_id else None,
        _time("ownerId", None),
        tag("uws:phase", job.phase),
        _time("quote", None),
        _time("creationTime", job.created),
        _time("startTime", job.started),
        _time("endTime", job.ended),
        tag("uws:executionDuration", job.seconds),
        _time("destruction", job.destruction),
        _parameters(job),
        _results(job, url),
        tag("uws:errorSummary", tag("uws:message", job.error), type="fatal", hasDetail="true") if job.error else None,
        attributes=_NAMESPACES,
        version="1.1",
    )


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
        job.seconds = min(parameters.whole_number("EXECUTIONDURATION", duration) or most, most)
    if destruction is not None:
        jobs.keep_until(job, _destruction(destruction))
    job.parameters = job.parameters.merged(given)
    if phase:
        (jobs.start if phase == "RUN" else jobs.abort)(job)


def routes(jobs: Jobs, limits: Limits) -> APIRouter:
    router = APIRouter(prefix="/tap/async")

    @router.get("")
    async def listing() -> Response:
        # Clients are anonymous, so no job can be shown to be the asker's own.
        return document(tag("uws:jobs", attributes=_NAMESPACES, version="1.1"))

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
        return document(_summary(jobs[name], _url(request, job)))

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
        return FileResponse(job.result, headers=attachment(job.query))

    @router.get("/{name}/{part}")
    async def detail(request: Request, name: str, part: str) -> Response:
        job = jobs[name]
        texts = {"phase": job.phase, "executionduration": str(job.seconds), "destruction": _timestamp(job.destruction)}
        if part in (*texts, "quote", "owner"):
            return PlainTextResponse(texts.get(part, ""))
        if part in ("parameters", "results"):
            return document(_parameters(job) if part == "parameters" else _results(job, _url(request, job)))
        if part == "error" and job.error:
            return Response(votable.error(job.error), media_type=results.VOTABLE.media_types[0])
        raise Refusal(f"the job has no {part[:40]!r}. Its own page lists what it has.", 404)

    return router
