"""A client's own table, in any format that `load` reads.

Another process reads it, which is ended if it takes too long or too much memory, and whose crash on a damaged file
costs the service nothing. That process is kept for the next upload.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil
import pyarrow as pa

from photozdb import files
from photozdb.errors import PhotozError
from photozdb.service import upload_process
from photozdb.service.holdings import LOADED, TAP_UPLOAD, Table
from photozdb.service.limits import MEGABYTE, Limits
from photozdb.service.upload_process import Contents

MOST_MEMORY_MB = 2_000
# How many times `upload_mb` a query's files may total once they are unpacked.
MOST_GROWTH = 20


@dataclass(frozen=True)
class Upload:
    name: str
    contents: Contents

    @property
    def table(self) -> Table:
        sent, loaded, relation = self.contents.sent, self.contents.loaded, f"_tap_upload_{self.name.lower()}"
        names = tuple(loaded.column_names) if loaded is not None else ()
        return Table(TAP_UPLOAD, self.name, relation, sent.schema, loaded=names, problem=self.contents.problem)

    @property
    def relations(self) -> dict[str, pa.Table]:
        table, sent, loaded = self.table, self.contents.sent, self.contents.loaded
        if loaded is None:
            return {table.relation: sent}
        return {table.relation: sent, table.loaded_relation: sent.append_column(LOADED, loaded.to_struct_array())}


class UploadReader:
    """For one thread at a time. `folder` is its own, and `features` are those that any model takes."""

    def __init__(self, folder: Path, limits: Limits, features: Sequence[str]) -> None:
        self._folder, self._features = folder, features
        self._most_bytes = MOST_GROWTH * limits.upload_mb * MEGABYTE
        self._process: psutil.Popen | None = None

    def read(self, sent: Mapping[str, IO[bytes]], layout: Mapping[str, Any], check: Callable[[], None]) -> list[Upload]:
        """`layout` has options of `load`. `check` is called while this waits, and may raise to end it."""
        uploads: list[Upload] = []
        for name, file in sent.items():
            bytes_left = self._most_bytes - sum(upload.contents.sent.nbytes for upload in uploads)
            # Alone in its folder, so that no reader finds a ReadMe beside it.
            self._folder.mkdir(exist_ok=True)
            with files.disposable(self._folder / upload_process.FILE_NAME) as path:
                file.seek(0)
                path.write_bytes(file.read())
                answer = self._ask((layout, self._features, bytes_left), check)
            if isinstance(answer, str):
                raise PhotozError(f"cannot read upload {name!r}: {answer}")
            uploads.append(Upload(name, answer))
        return uploads

    def _ask(self, question: tuple[Any, ...], check: Callable[[], None]) -> Contents | str:
        if self._process is None or self._process.poll() is not None:
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
            self._process = psutil.Popen(
                [sys.executable, "-c", f"from {upload_process.__name__} import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=self._folder,
                env=environment | {"TMPDIR": str(self._folder)},
                start_new_session=True,  # Ctrl-C is the service's to handle
            )
        process = self._process
        with ThreadPoolExecutor(1) as thread:
            try:
                process.stdin.write(pickle.dumps(question))
                process.stdin.flush()
                answer = thread.submit(pickle.load, process.stdout)
                while not wait([answer], timeout=0.05).done:
                    check()
                    if process.memory_info().rss > MOST_MEMORY_MB * MEGABYTE:
                        self.close()
                        return f"it needs over {MOST_MEMORY_MB:,} MB of memory. Send fewer rows or columns."
                return answer.result()
            except (EOFError, OSError, pickle.UnpicklingError, psutil.NoSuchProcess):
                self.close()
                return "its reader failed on it. If the file is damaged, save it again."
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()
            with suppress(OSError), self._process:
                self._process = None
        files.remove(self._folder)
