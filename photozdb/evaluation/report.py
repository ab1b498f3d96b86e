"""A table of scores as people read it: in sections that fit a terminal, each score beside its sampling error."""

from collections.abc import Iterator

import pandas as pd

from photozdb.evaluation.scoring import ERROR

# Each section's title, the column that is NaN or 0 in a row that it leaves out, and its columns.
_SECTIONS = (
    ("Redshifts, ± their sampling errors", "n", ["n", "delta_0_1", "outliers", "bias", "nmad"]),
    ("Larger misses", "n", ["n_null", "delta_0_2", "delta_0_3", "mae", "rms"]),
    ("p(z)", "pit_ks", ["coverage_68", "coverage_95", "pit_ks", "cde_loss"]),
    ("Mean redshifts", "mean_z_spec", ["mean_z_spec", "mean_z_bias"]),
    ("Kinds: the % named as each", "n_kind", ["n_kind", "kinds_right", "as_star", "as_galaxy", "as_quasar"]),
    ("Selection", "n", ["n", "n_true", "n_selected", "n_true_selected", "completeness", "purity"]),
)
_PERCENTAGES = ("delta_", "outliers", "coverage_", "kinds_right", "as_", "completeness", "purity")


def sections(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    keys = list(table.columns[: table.columns.get_loc("n")])
    for title, needed, names in _SECTIONS:
        if set(names) <= set(table) and len(rows := table[table[needed] > 0]):
            yield title, rows[keys].assign(**{name: _cells(rows, name) for name in names})


def _cells(rows: pd.DataFrame, name: str) -> pd.Series:
    """Text that lines up on the right."""
    if name.partition("_")[0] == "n":
        return rows[name].astype(int)

    def aligned(column: str) -> pd.Series:
        texts = rows[column].map(f"{{:.{2 if name.startswith(_PERCENTAGES) else 4}f}}".format).replace("nan", "-")
        return texts.str.rjust(texts.str.len().max())

    errors = (" ± " + aligned(name + ERROR)).where(rows[name].notna(), "") if name + ERROR in rows else ""
    return (aligned(name) + errors).str.rjust(len(name))
