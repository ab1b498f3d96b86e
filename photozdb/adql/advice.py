"""Errors and warnings that were worded for DuckDB's SQL or the command line, in ADQL's terms."""

import difflib
import re
from collections.abc import Iterable
from itertools import filterfalse

from sqlglot.tokens import Token, TokenType

from photozdb.adql import estimators
from photozdb.adql.calls import QueryError
from photozdb.adql.dialect import ADQL
from photozdb.errors import one_line

# What only SQL's named arguments or the command line can do.
_FOREIGN = re.compile(r":=|(?<![\w'-])--[a-z]|\bphotozdb[ .][a-z]|\b(FILE|file)\[|\b[Tt]rain a model")
# What to say in place of such advice, by what it mentions. The first that matches is used.
_ADVICE = {
    "--wise": "For an upload, pass its alias, and say which they are with WISE=vega or WISE=ab.",
    "model :=|--model": "A model's name goes first, as in photoz('name', s).",
    "kind :=|--kind": "A kind follows the model's name, as in photoz(':quasar', s).",
    "filters :=": "Give the filters last, as in ab('g', magnitude, ebv, 'ps1').",
    "--method": "Name a model whose method is mdn.",
    "--filters|pass a row": "Pass the alias of a catalog or an upload that has a model's bands.",
}
_NOT_FOUND = 'column "{word}" not found'
# DuckDB's commonest complaints, and ours for each. The group `word` is the place to mark.
_COMPLAINTS = {
    r'Referenced column "(?P<word>.+?)" (?:was )?not found': f"{_NOT_FOUND}.",
    r'"(?P<table>[^"]+)" does not have a column named "(?P<word>.+?)"': _NOT_FOUND + " in {table}.",
    r'Referenced table "(?P<word>.+?)" not found': 'no table after FROM is called "{word}". Use its alias.',
    r'Ambiguous reference to column name "(?P<word>.+?)"': 'two tables have a column "{word}". Put an alias before it.',
    r'column "(?P<word>.+?)" must appear in the GROUP BY': 'column "{word}" must be in GROUP BY, or in an aggregate.',
    r"argument types '\"?(?P<word>[^(\"]+)\"?\((?P<types>.*?)\)'": "{word} cannot take {types}. Convert with CAST.",
    r"cast \((?P<word>STRUCT)\(.* -> DOUBLE": "a table's alias is no number. Give it last, in place of magnitudes.",
    r"Macro \"?(?P<word>photoz\w*)\"?\(\) does not support": "{word} takes numbers, or a table's alias.",
}


def without_foreign(text: str) -> tuple[str, str]:
    """The text without the advice that ADQL's users cannot follow, and that advice."""
    first, *sentences = re.split(r"(?<=[.?])\s+", text)
    # The first sentence gives the cause, though advice may follow it after a colon.
    cause, *clauses = re.split(r"(?=[:;] )", first)
    kept, foreign = [cause + "".join(filterfalse(_FOREIGN.search, clauses))], [*filter(_FOREIGN.search, clauses)]
    for sentence in sentences:
        choices = sentence.split(", or ")
        foreign += filter(_FOREIGN.search, choices)
        if usable := ", or ".join(filterfalse(_FOREIGN.search, choices)):
            kept.append(sentence if usable == sentence else f"{usable[0].upper()}{usable[1:].rstrip('.')}.")
    return " ".join(kept), " ".join(foreign)


def reworded(text: str) -> str:
    """One of photozdb's own messages."""
    kept, foreign = without_foreign(text)
    advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, foreign)), "")
    return f"{kept} {advice}".strip()


def explained(error: Exception, query: str, columns: Iterable[str] = ()) -> QueryError:
    """What DuckDB, or a function that it called, said of a query's translation. `columns` are its tables'."""
    text, words = one_line(error)[:1000], ADQL().tokenize(query)
    for pattern, complaint in _COMPLAINTS.items():
        if match := re.search(pattern, text):
            close = difflib.get_close_matches(match["word"].lower(), set(map(str.lower, columns)), cutoff=0.7)
            hint = f" Did you mean {' or '.join(close)}?" if close and complaint.startswith(_NOT_FOUND) else ""
            return QueryError(complaint.format(**match.groupdict()) + hint, _first(words, match["word"]))
    ours, is_duckdbs = re.subn(r"^\w[\w ]* Error: ", "", text)
    calls = [word for word in words if word.text.lower() in estimators.ESTIMATORS]
    names = {call.text.lower() for call in calls}
    if is_duckdbs or len(names) != 1:
        return QueryError(reworded(ours), None)
    # A function's own arguments may have been left out, or put last.
    name = names.pop()
    has_leading = estimators.ESTIMATORS[name].leading
    message = f"{without_foreign(ours)[0]} {estimators.usage(name)}" if has_leading else reworded(ours)
    return QueryError(message, None if calls[1:] else calls[0])


def _first(words: list[Token], text: str) -> Token | None:
    return next((w for w in words if w.text.lower() == text.lower() and w.token_type != TokenType.STRING), None)
