"""Work shared out by dask.distributed, which also reruns that of a worker that dies."""

import pickle
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from photozdb.console import notice
from photozdb.errors import PhotozError, one_line

_CONNECT_SECONDS = 10


def _on_worker(item: Any, plugin: str) -> Any:
    from distributed import get_worker

    return get_worker().plugins[plugin].function(item)  # type: ignore[attr-defined]


@contextmanager
def mapper(
    address: str, function: Callable[[Any], Any], failure: Callable[[Any, str], Any]
) -> Iterator[Callable[[Sequence[Any]], Iterator[Any]]]:
    """A map of `function`, in any order. It goes to each worker once. An item that fails gives `failure(item, why)`."""
    try:
        from distributed import Client, KilledWorker, WorkerPlugin, as_completed
    except ImportError:
        raise PhotozError("--scheduler needs Dask. Install photozdb with its 'lake' extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PhotozError(
            f"no Dask scheduler answers at {address} ({one_line(error)}). Start one: dask scheduler"
        ) from error
    # As bytes, so that the scheduler passes the model on without loading it.
    name, pickled = f"photozdb-{secrets.token_hex(8)}", pickle.dumps(function)

    class Plugin(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            self.function = pickle.loads(pickled)

    def run(items: Sequence[Any]) -> Iterator[Any]:
        futures = client.map(_on_worker, items, plugin=name, pure=False, batch_size=1_000)
        by_key = {future.key: item for future, item in zip(futures, items, strict=True)}
        for future, result in as_completed(futures, with_results=True, raise_errors=False, loop=client.loop):
            if future.status == "finished":
                yield result
            else:
                error = result[1] if isinstance(result, tuple) else result
                why = "it killed each worker that tried it" if isinstance(error, KilledWorker) else one_line(error)
                yield failure(by_key[future.key], why)

    with client:
        if not client.nthreads():
            notice("The scheduler has no workers yet. Waiting for one: dask worker " + address)
        client.register_plugin(Plugin(), name=name)
        try:
            yield run
        finally:
            client.unregister_worker_plugin(name)
