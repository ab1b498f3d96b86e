"""The process that reads uploads. It answers each pickled question on stdin with `Contents`, or an error's text."""

import logging
import os
import pickle
import queue
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from logging.handlers import QueueHandler
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from photozdb.adql import advice
from photozdb.adql.functions import MOST_TEXT
from photozdb.catalog.detection import detect_table
from photozdb.catalog.options import Options
from photozdb.database import connection
from photozdb.database.schema import Connection
from photozdb.errors import PhotozError, explained, one_line
from photozdb.formats import flat, metadata, sources
from photozdb.service.holdings import LOADED, loaded_names
from photozdb.sqltext import quote

# In the process's own folder. It is also what messages call the file.
FILE_NAME = "the file"
MOST_COLUMNS = 1_000
# What stands for each option of `load` that a message may name.
_PARAMETERS = {
    "--filters": "Name its filters with the option FILTERS.",
    "--wise": "Say what W1 and W2 are with the option WISE: vega or ab.",
    "--dereddened": "If extinction was removed, say so with the option DEREDDENED.",
    "--encoding": "Save it as UTF-8, or give the option ENCODING: latin-1 or utf-16.",
    "--column": "Give the columns standard names, such as ra, dec and ps1_g.",
    "file[": "For another, save that table by itself.",
    "--names": "Give it a line of column names.",
}


@dataclass
class Contents:
    sent: pa.Table
    # Each row as `load` reads it, and how it does; or why it cannot.
    loaded: pa.Table | None = None
    decisions: dict[str, str] = field(default_factory=dict)
    problem: str | None = None
    notices: list[str] = field(default_factory=list)


def _reworded(message: str) -> str:
    pathless = re.sub(rf"""{re.escape(str(Path.cwd()))}[^"']*""", FILE_NAME, message)
    kept, foreign = advice.without_foreign(pathless)
    fixes = [fix for option, fix in _PARAMETERS.items() if option in foreign.lower()]
    return " ".join([kept.rstrip(".") + ".", *fixes]) if fixes else kept


def _table(con: Connection, options: Options, most_bytes: int) -> pa.Table:
    sources.check_size(Path(FILE_NAME), FILE_NAME, most_bytes)
    with sources.opened(con, Path(FILE_NAME), encoding=options.encoding, thorough=True) as source:
        if len(source.fields) > MOST_COLUMNS:
            raise PhotozError(f"it has over {MOST_COLUMNS:,} columns. Leave some out.")
        content = con.sql(source.query).to_arrow_table()
    fields = zip(source.fields, content.schema.types, strict=True)
    schema = pa.schema(noted.with_type(kind).with_nullable(True) for noted, kind in fields)
    table = pa.table(content.columns, schema=metadata.attach(schema, source.metadata))
    if table.nbytes > most_bytes:
        raise PhotozError(f"it holds over {most_bytes // 10**6:,} MB. Send fewer rows or columns.")
    # Whatever else a cell holds, a result would give it as text or as a list of numbers.
    for batch in flat.plain(table.to_reader()):
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            length = pc.list_value_length if flat.is_list(column.type) else pc.utf8_length
            if not pa.types.is_primitive(column.type) and (pc.max(length(column)).as_py() or 0) > MOST_TEXT:
                raise PhotozError(
                    f"column {name!r} has over {MOST_TEXT:,} values or characters in a cell. Leave it out."
                )
    return table


def _adql_names(names: Sequence[str]) -> list[str]:
    """ADQL ignores letter case. Of Z and z neither keeps its name, or one would be taken for the other."""
    counts = Counter(name.lower() for name in names)
    taken = {*counts, LOADED}
    return metadata.distinct_names(
        metadata.free_name(name, taken) if counts[name.lower()] > 1 or name.lower() == LOADED else name
        for name in names
    )


def read(layout: Mapping[str, Any], features: Sequence[str], most_bytes: int) -> Contents:
    options = Options.of(**layout)
    with connection.scratch() as con:
        table = _table(con, options, most_bytes)
        con.execute("SET enable_external_access = false")
        names = _adql_names(table.column_names)
        contents = Contents(pa.table(table.columns, schema=pa.schema(map(pa.Field.with_name, table.schema, names))))
        try:
            with explained(FILE_NAME):
                column_map = detect_table(con, table, options)
                selected = [
                    f"{column_map.sql(name, names)} AS {quote(name)}" for name in loaded_names(column_map, features)
                ]
                if selected:
                    contents.loaded = con.from_arrow(contents.sent).select(", ".join(selected)).to_arrow_table()
                else:
                    contents.problem = f"no bands were found in it. {_PARAMETERS['--column']}"
            contents.decisions = {
                topic: advice.without_foreign(text)[0] for topic, text in column_map.decisions().items()
            }
        except PhotozError as error:
            # Its own columns can still be queried.
            contents.problem = _reworded(str(error))
    return contents


def main() -> None:
    # Nothing that a library prints may get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    notices: queue.Queue[logging.LogRecord] = queue.Queue()
    logging.getLogger("photozdb").handlers = [QueueHandler(notices)]
    with suppress(EOFError, BrokenPipeError):
        while question := pickle.load(sys.stdin.buffer):
            answer: Contents | str
            try:
                answer = read(*question)
                answer.notices = [*dict.fromkeys(_reworded(notice.getMessage()) for notice in notices.queue)]
            except Exception as error:  # a damaged file is met with errors of many kinds
                answer = _reworded(one_line(error)[:1000].removeprefix(f"cannot read {FILE_NAME}: "))
            notices.queue.clear()
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
            del answer
