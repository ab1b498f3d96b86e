"""A lake's files shared out by dask.distributed, which also reruns those of a worker that dies."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from photozdb.annotation.annotator import Annotator
from photozdb.annotation.lake_task import Item, Outcome, Task
from photozdb.console import notice
from photozdb.errors import PhotozError, one_line
from photozdb.model import modelfile
from photozdb.model.model import Model

Run = Callable[[list[Item]], Iterable[Outcome]]
_CONNECT_SECONDS = 10


def _on_worker(item: Item, plugin: str) -> Outcome:
    from distributed import get_worker

    return get_worker().plugins[plugin].task(item)  # type: ignore[attr-defined]


def _plugin(task: Task) -> Any:
    """The task and its model, which the scheduler gives once to each worker, present or yet to come."""
    from distributed import WorkerPlugin

    model, plan, bare = task.annotator.model, task.annotator.plan, replace(task, annotator=None)  # type: ignore[arg-type]
    content = modelfile.pack(asdict(model.info), model.arrays)

    class Plugin(WorkerPlugin):
        def setup(self, worker: Any) -> None:
            self.task = replace(bare, annotator=Annotator(plan, Model.from_bytes(content, "the model")))

    return Plugin()


@contextmanager
def mapper(address: str, task: Task) -> Iterator[Run]:
    try:
        from distributed import Client, KilledWorker, as_completed
    except ImportError:
        raise PhotozError("--scheduler needs Dask. Install photozdb with its 'lake' extra.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PhotozError(
            f"no Dask scheduler answers at {address} ({one_line(error)}). Start one: dask scheduler"
        ) from error
    name = f"photozdb-{secrets.token_hex(8)}"

    def run(items: list[Item]) -> Iterator[Outcome]:
        futures = client.map(_on_worker, items, plugin=name, pure=False, batch_size=1_000)
        files = {future.key: file for future, (file, _, _) in zip(futures, items, strict=True)}
        for future, result in as_completed(futures, with_results=True, raise_errors=False, loop=client.loop):
            if isinstance(result, Outcome):
                yield result
            else:
                error = result[1] if isinstance(result, tuple) else result
                why = "it killed each worker that tried it" if isinstance(error, KilledWorker) else one_line(error)
                yield Outcome(files[future.key], fault=why)

    with client:
        if not client.nthreads():
            notice("The scheduler has no workers yet. Waiting for one: dask worker " + address)
        client.register_plugin(_plugin(task), name=name)
        try:
            yield run
        finally:
            client.unregister_worker_plugin(name)
