"""`evaluate --select`: the completeness and purity of a selection."""

import numpy as np
import pandas as pd

from photozdb.catalog import samples
from photozdb.catalog.samples import Reader
from photozdb.database.registry import Entry
from photozdb.database.session import session
from photozdb.evaluation import leakage, scoring
from photozdb.evaluation.grouping import Grouping
from photozdb.evaluation.statistics import Measured, percentage
from photozdb.evaluation.weighting import Weighting


def table(
    reader: Reader,
    entries: list[Entry],
    *,
    select: str,
    truth: str,
    where: str | None,
    grouping: Grouping | None,
    weighting: Weighting,
) -> pd.DataFrame:
    """`entries` holds the model that answers calls which name none, if one was given."""
    registry = session(reader.con)
    conditions = [f"coalesce(({sql}\n)::BOOLEAN, false)" for sql in (select, truth)]
    for option, condition in zip(("--select", "--truth"), conditions, strict=True):
        reader.type_of(condition, option)
    group_sql = grouping.sql or "NULL" if grouping else "NULL"
    # Which models the conditions call is known only afterwards, so all that any could know a row by is read.
    identity = ["NULL", *reader.role_sql("ra", "dec"), *reader.column_sql(reader.catalog.bands)]
    with registry.recording(entries[0].reference if entries else None) as called:
        rows = reader.fetch([*conditions, group_sql, *identity, *weighting.expressions], where)
    if not len(rows[group_sql]):
        raise reader.no_rows(where, labelled=False)
    models = [*entries, *map(registry.entry, sorted(called)), *leakage.authors(reader, _names(select))]
    if not models:
        leakage.warn_of_unknown_author("--select")
    unseen = leakage.Unseen(reader, models)
    rows = unseen(rows)
    unseen.report()

    weights, extra = weighting(rows)
    if weights is not None:
        rows, weights = samples.subset(rows, weights > 0), weights[weights > 0]
    is_selected, is_true = (rows[condition] == 1 for condition in conditions)

    def scores(members: slice | np.ndarray) -> dict[str, int | Measured]:
        return _scores(is_selected[members], is_true[members], None if weights is None else weights[members])

    return scoring.by_group(scores, grouping.groups(rows[group_sql]) if grouping else None).assign(**extra)


def _scores(is_selected: np.ndarray, is_true: np.ndarray, weights: np.ndarray | None) -> dict[str, int | Measured]:
    return {
        "n": len(is_true),
        "n_true": int(is_true.sum()),
        "n_selected": int(is_selected.sum()),
        "n_true_selected": int((is_true & is_selected).sum()),
        "completeness": percentage(is_selected[is_true], None if weights is None else weights[is_true]),
        "purity": percentage(is_true[is_selected], None if weights is None else weights[is_selected]),
    }


def _names(sql: str) -> list[str]:
    """Every whole word and quoted name, among which are the columns that the SQL reads."""
    import sqlglot

    tokens = sqlglot.tokenize(sql, read="duckdb")
    return [token.text for token in tokens if token.token_type != sqlglot.TokenType.STRING]
