"""ADQL as a sqlglot dialect. `parse` gives one SELECT made of ADQL's own constructs, and refuses all else."""

import itertools
import re
from typing import ClassVar

from sqlglot import Dialect, ParseError, TokenError, exp, parser, tokens
from sqlglot.tokens import Token, TokenType

from photozdb.adql.calls import QueryError
from photozdb.errors import PhotozError

# sqlglot backtracks, so its time can double with each level of nesting and each join.
MOST_NESTING = 16
MOST_JOINS = 10
MOST_DEPTH = 250

_WORDS = re.compile(
    "ALL|AND|AS|ASC|BETWEEN|CASE|CROSS|DESC|DISTINCT|ELSE|END|EXCEPT|EXISTS|FALSE|FROM|FULL|GROUP BY|HAVING|ILIKE|IN|"
    "INNER|INTERSECT|IS|JOIN|LEFT|LIKE|LIMIT|NATURAL|NOT|NULL|OFFSET|ON|OR|ORDER BY|OUTER|RIGHT|SELECT|THEN|TRUE|"
    r"UNION|USING|WHEN|WHERE|WITH|<=|>=|<>|!=|\|\|"
)
_SIGNS = set("(),.*+-/=<>;")
# For signs that other dialects have.
_ADVICE = {
    ":": "Give arguments by position, as in photoz('model', s) or photoz_prob(3, NULL, s), and convert with CAST.",
    "&": "Test bits with BIT_AND(flag, 32).",
    "%": "Write a remainder as MOD(a, b).",
    "^": "Write a power as POWER(a, b).",
}
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)

_BINARY = (exp.Add, exp.Sub, exp.Mul, exp.And, exp.Or, exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_ENDINGS = "with_ order limit offset"
# Each kind of node that ADQL has, and the parts that it may have. Whatever else sqlglot can read is refused.
_GRAMMAR: dict[type[exp.Expr], str] = {
    exp.Select: f"expressions distinct from_ joins where group having {_ENDINGS}",
    **dict.fromkeys([exp.Union, exp.Intersect, exp.Except], f"this expression distinct {_ENDINGS}"),
    exp.Subquery: "this alias order limit offset",
    exp.Table: "this db catalog alias joins",
    exp.Column: "this table db catalog",
    exp.Join: "this on using side kind method",
    exp.Ordered: "this desc nulls_first",
    exp.Identifier: "this quoted",
    exp.Literal: "this is_string",
    exp.Anonymous: "this expressions",
    exp.Between: "this low high",
    exp.In: "this expressions query",
    exp.Case: "this ifs default",
    exp.If: "this true",
    exp.Div: "this expression",
    exp.DPipe: "this expression safe",
    **dict.fromkeys([exp.Alias, exp.CTE], "this alias"),
    **dict.fromkeys(_BINARY, "this expression"),
    **dict.fromkeys([exp.Like, exp.ILike, exp.Is], "this expression negate"),
    **dict.fromkeys([exp.With, exp.Group, exp.Order, exp.Distinct], "expressions"),
    **dict.fromkeys([exp.Limit, exp.Offset], "expression"),
    **dict.fromkeys([exp.From, exp.Where, exp.Having, exp.TableAlias, exp.Exists], "this"),
    **dict.fromkeys([exp.Paren, exp.Not, exp.Neg, exp.Boolean], "this"),
    **dict.fromkeys([exp.Star, exp.Null], ""),
}


class ADQL(Dialect):
    NULL_ORDERING = "nulls_are_last"

    class Tokenizer(tokens.Tokenizer):
        # Other dialects' words, such as dec, date and filter, are ordinary column names in astronomy.
        KEYWORDS: ClassVar = {
            word: kind for word, kind in tokens.Tokenizer.KEYWORDS.items() if _WORDS.fullmatch(word)
        } | {"TOP": TokenType.TOP}

    class Parser(parser.Parser):
        # Every call is read as a name and its arguments, so that `functions` alone says what it means.
        FUNCTIONS: ClassVar = {}
        FUNCTION_PARSERS: ClassVar = {"CAST": lambda self: self._parse_adql_cast()}
        NO_PAREN_FUNCTION_PARSERS: ClassVar = {"CASE": parser.Parser.NO_PAREN_FUNCTION_PARSERS["CASE"]}
        ADD_JOIN_ON_TRUE = False

        def _parse_adql_cast(self) -> exp.Anonymous:
            value, words = self._parse_disjunction(), []
            if value is None or not self._match(TokenType.ALIAS):
                self.raise_error("Expected CAST(value AS type)")
            while self._match(TokenType.VAR):
                words.append(self._prev.text.upper())
            length = self._parse_wrapped_csv(self._parse_number) if self._curr.text == "(" else []
            if self._curr.token_type != TokenType.R_PAREN:
                self.raise_error("Expecting )")
            return exp.Anonymous(this="cast", expressions=[value, exp.Literal.string(" ".join(words)), *length])


def parse(query: str) -> exp.Query:
    if re.search("[\x00-\x08\x0e-\x1f\ud800-\udfff]", query):
        raise PhotozError("the query holds a control character. Remove it.")
    dialect = ADQL()
    try:
        words = dialect.tokenize(query)
        _check_tokens(words)
        (tree,) = [tree for tree in dialect.parser().parse(words, query) if not isinstance(tree, exp.Semicolon | None)]
    except TokenError as error:
        raise PhotozError("the query has a quotation mark or a comment that is not closed. Close it.") from error
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise PhotozError("the query is nested too deeply. Make it simpler.") from error
        place = next(((detail["line"], detail["col"]) for detail in error.errors), None)
        raise _syntax_error(next((word for word in words if (word.line, word.col) == place), words[-1])) from error
    if not isinstance(tree, exp.Query):
        raise PhotozError("ADQL has only SELECT. Start the query with SELECT or WITH.")
    _check_nodes(tree)
    return tree


def _syntax_error(token: Token) -> QueryError:
    advice = _ADVICE.get(token.text, "Check the query there, and put names that are keywords in double quotes.")
    return QueryError(f"ADQL syntax error near {token.text[:40]!r}. {advice}", token)


def _check_tokens(words: list[Token]) -> None:
    kinds = [token.token_type for token in words]
    while kinds[-1:] == [TokenType.SEMICOLON]:
        kinds.pop()
    if not kinds:
        raise PhotozError("the query is empty. Give one SELECT.")
    if TokenType.SEMICOLON in kinds:
        raise PhotozError("ADQL takes one statement at a time. Give one SELECT.")
    first = next((word for word in words if word.token_type != TokenType.L_PAREN), words[0])
    if first.token_type not in (TokenType.SELECT, TokenType.WITH):
        raise QueryError("ADQL has only SELECT. Start the query with SELECT or WITH.", first)
    for token in words:
        is_text = token.token_type in (TokenType.STRING, TokenType.IDENTIFIER, TokenType.VAR, TokenType.TOP)
        is_number = token.token_type == TokenType.NUMBER and _NUMBER.fullmatch(token.text)
        if not (is_text or is_number or token.text in _SIGNS or _WORDS.fullmatch(token.text.upper())):
            raise _syntax_error(token)
    steps = {TokenType.L_PAREN: 1, TokenType.CASE: 1, TokenType.R_PAREN: -1, TokenType.END: -1}
    levels = itertools.accumulate((steps.get(kind, 0) for kind in kinds), lambda level, step: max(0, level + step))
    if max(levels) > MOST_NESTING:
        raise PhotozError(f"the query is nested more than {MOST_NESTING} deep. Use fewer brackets or subqueries.")
    if kinds.count(TokenType.JOIN) > MOST_JOINS:
        raise PhotozError(f"the query has more than {MOST_JOINS} joins. Split it into several.")


def _check_nodes(tree: exp.Expr) -> None:
    pending = [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MOST_DEPTH:
            raise PhotozError(f"the query chains more than {MOST_DEPTH} operations. For a list of values, use IN.")
        parts = _GRAMMAR.get(type(node))
        extra = [node.key] if parts is None else [k for k, part in node.args.items() if part and k not in parts.split()]
        if extra:
            raise QueryError(f"the query uses a construct that ADQL does not have ({extra[0]}). Rewrite it.", node)
        pending += [(child, depth + 1) for child in node.iter_expressions()]
