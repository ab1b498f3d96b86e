"""`serve`: the archive service, until it is interrupted."""

import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress

from photozdb import __version__
from photozdb.console import notice
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError
from photozdb.service.limits import Limits

MOST_CONNECTIONS = 512
_HEADERS = {
    "server": f"photozdb/{__version__}",
    "content-security-policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}


def serve(
    con: Connection,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    catalogs: Sequence[str] = (),
    limits: Mapping[str, int | str] | None = None,
) -> None:
    """Serve the catalogs, or those that are named, over TAP and with a query page. Port 0 takes any free one.

    `con` must be read-only. Every connection to its database in this process then stays locked down, with no
    access to files, until all are closed. `limits` changes some of `photozdb.service.limits.Limits`.
    """
    try:
        import python_multipart  # noqa: F401
        import uvicorn

        from photozdb.service.app import application
    except ModuleNotFoundError as error:
        raise PhotozError(f"the service needs {error.name}. Install photozdb with its extra, [serve].") from error

    bounds = Limits.of(limits or {})
    with _listen(host, port) as listener, application(con, catalogs, bounds) as app:
        config = uvicorn.Config(
            app,
            log_level="warning",  # an access log would hold the job ids
            server_header=False,
            headers=list(_HEADERS.items()),
            limit_concurrency=MOST_CONNECTIONS,
            timeout_graceful_shutdown=2,
            h11_max_incomplete_event_size=13 * bounds.query_characters + 20_000,
        )
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        notice(f"Serving the query page at {address}/ and TAP at {address}/tap")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise PhotozError(f"cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error
    # Or a response's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
