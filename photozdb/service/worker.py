"""One cursor, and the work that is done with it: a query, the reading of an upload, or one object's estimates."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

import duckdb
import numpy as np
import pyarrow as pa

from photozdb.adql import advice
from photozdb.adql.calls import QueryError
from photozdb.database.functions import ready
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, one_line
from photozdb.model.estimates import Estimates, grid
from photozdb.photometry.kinds import KINDS
from photozdb.service import guard, results
from photozdb.service.holdings import LOADED, Table
from photozdb.service.limits import Limits, Refusal
from photozdb.service.parameters import Query
from photozdb.service.uploads import Upload, UploadReader
from photozdb.sqltext import quote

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


class Worker:
    """`private` holds the paths that no error may show."""

    def __init__(
        self, con: Connection, published: list[Table], limits: Limits, reader: UploadReader, private: list[str]
    ) -> None:
        self.cursor, self._published, self._limits, self._private = con.cursor(), published, limits, private
        self._session, self._reader = ready(self.cursor), reader
        for table in published:
            if table.content is not None:
                self.cursor.register(table.relation, table.content)
            elif table.catalog and table.loaded:
                fields = ", ".join(f"{quote(name)} := {table.catalog.view_sql(name)}" for name in table.loaded)
                self.cursor.execute(
                    f"CREATE TEMP VIEW {quote(table.loaded_relation)} AS "
                    f"SELECT *, struct_pack({fields}) AS {LOADED} FROM {table.catalog.view}"
                )

    def read(self, query: Query, stop: Stop) -> list[Upload]:
        with self._explaining(stop):
            return self._reader.read(query.uploads, query.layout, stop.check)

    def answer(self, query: Query, sink: IO[bytes], stop: Stop) -> results.Outcome:
        uploads = self.read(query, stop)
        outcome = results.Outcome(warnings=[notice for upload in uploads for notice in upload.contents.notices])
        self._session.warn_with(lambda message: outcome.warnings.append(advice.reworded(message)))
        relations = {name: content for upload in uploads for name, content in upload.relations.items()}
        with self._explaining(stop):
            published = self._published + [upload.table for upload in uploads]
            admitted = guard.admit(query.adql, published, with_objects=query.with_objects)
        stop.check()
        columns = [name for table in admitted.tables for name in table.columns.names]
        with self._explaining(stop, query.adql, columns), self._holding(relations), self._session.recording() as used:
            relation = self.cursor.sql(admitted.sql)
            if query.maxrec is not None and query.maxrec <= _FEW_ROWS:
                relation = relation.limit(query.maxrec + 1)
            with closing(relation.to_arrow_reader(results.batch_rows(relation.types))) as reader:
                rows = results.Rows(reader, query.maxrec, self._limits, stop.check, outcome)
                models = [self._session.entry(reference).provenance for reference in sorted(used)]
                rows.write(results.described(self.cursor, rows.schema, admitted, models), query.format, sink)
        return outcome

    def estimate(self, reference: str, kind: str, values: Mapping[str, float]) -> dict[str, Any]:
        """All that a model says of one object, whose `values` are by name. NaN is None."""
        entry = self._session.entry(reference)
        signature, model = entry.signature, self._session.model(entry, self.cursor)
        required = [signature.bands[index] for index in signature.required]
        binding = signature.bind({*required, *values}, entry.name, "the object")
        table = np.array([[values.get(name or "", np.nan)] for name in binding.columns], float)
        kinds = np.array([KINDS.index(kind)], np.int8) if kind else None
        estimates = Estimates(model, binding.inputs(table, kinds), entry.name)
        answer: dict[str, Any] = {
            field: None if np.isnan(column[0]) else column[0].item() for field, column in estimates.full().items()
        }
        answer["passed"] = binding.bands
        answer["out_of_range"] = [
            band for band, (is_out,) in zip(binding.bands, estimates.out_of_range(), strict=True) if is_out
        ]
        if signature.has_density and answer["z"] is not None:
            answer |= {"grid": grid(model, entry.name).tolist(), "pdf": estimates.pdf()[0].tolist()}
        return answer

    @contextmanager
    def _holding(self, relations: dict[str, pa.Table]) -> Iterator[None]:
        try:
            for name, content in relations.items():
                self.cursor.register(name, content)
            yield
        finally:
            names = list(relations)
            while names:
                # A query that is being stopped is interrupted again and again, and so may this be.
                with suppress(duckdb.InterruptException):
                    self.cursor.unregister(names[-1])
                    names.pop()

    @contextmanager
    def _explaining(self, stop: Stop, adql: str = "", columns: Sequence[str] = ()) -> Iterator[None]:
        """Turn any failure into an error that is fit for a client."""
        try:
            yield
        except QueryError:
            raise
        except Exception as error:
            stop.check()
            text = one_line(error)
            if text.startswith("Out of Memory Error"):
                raise PhotozError(
                    f"the query needs more than the service's {self._limits.memory_mb:,} MB of memory. "
                    "Sort, group or join fewer rows."
                ) from error
            if not any(path in text for path in self._private):
                # ValueError is how a format says that it cannot hold something.
                if isinstance(error, PhotozError | ValueError):
                    raise PhotozError(text[:1000]) from error
                if PhotozError.__name__ in str(error) or _MISTAKE.match(str(error)):
                    raise advice.explained(error, adql, columns) from error
            _log.error("A query failed: %s: %s", type(error).__name__, error)
            raise Refusal("the service failed to answer. Its log has the cause: tell its operator.", 500) from error

    def close(self) -> None:
        self._reader.close()
        self.cursor.close()
