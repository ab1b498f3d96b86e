"""The kinds of object, and the words that catalogs use for them."""

KINDS = ("star", "galaxy", "quasar")
# In arrays a kind is its index in KINDS, as int8.
UNKNOWN, STAR, GALAXY, QUASAR = range(-1, len(KINDS))
# In lower case.
SPELLINGS = {kind: kind for kind in KINDS} | {"qso": "quasar"}


def code_sql(text: str) -> str:
    """SQL that turns a kind in any spelling into its index, and anything else into UNKNOWN."""
    cases = " ".join(f"WHEN '{spelling}' THEN {KINDS.index(kind)}" for spelling, kind in SPELLINGS.items())
    return f"CAST(CASE lower(trim(CAST({text} AS VARCHAR))) {cases} ELSE {UNKNOWN} END AS TINYINT)"
