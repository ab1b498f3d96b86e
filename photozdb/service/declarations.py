"""The functions that the service has beyond ADQL's own, as TAP declares them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from photozdb.adql.estimators import ESTIMATORS
from photozdb.model.signature import Signature

_TYPES = {"model": "VARCHAR", "band": "VARCHAR", "filters": "VARCHAR", "flag": "BIGINT", "mask": "BIGINT"}


@dataclass(frozen=True)
class Function:
    name: str
    # Those after the first `required` may be left out, from the last one back.
    parameters: Sequence[str]
    description: str
    required: int | None = None
    returns: str = "DOUBLE"

    @property
    def call(self) -> str:
        return f"{self.name}({', '.join(self.parameters)})"

    @property
    def forms(self) -> list[str]:
        # TOPCAT ignores a form that has an underscore in a parameter's name.
        typed = [f"{name.replace('_', '')} {_TYPES.get(name, 'DOUBLE')}" for name in self.parameters]
        counts = range(len(typed) if self.required is None else self.required, len(typed) + 1)
        return [f"{self.name}({', '.join(typed[:count])}) -> {self.returns}" for count in counts]


OTHERS = (
    Function(
        "photoz_grid", ["model"], "The redshifts at which photoz_pdf is sampled; model is optional", 0, "REAL ARRAY"
    ),
    Function(
        "ab",
        ["band", "magnitude", "ebv", "filters"],
        "A published magnitude as AB, and with ebv, corrected for extinction; filters is optional",
        2,
    ),
    Function(
        "nanomaggies",
        ["flux", "transmission", "ivar"],
        "A flux as an AB magnitude; transmission removes extinction, and an ivar of 0 gives NULL; both are optional",
        1,
    ),
    Function("bit_and", ["flag", "mask"], "The bits that are set in both", returns="BIGINT"),
    Function("bit_or", ["flag", "mask"], "The bits that are set in either", returns="BIGINT"),
    # Not as ADQL 2.1's feature adql-conditional, which validators of STILTS 3.4.7's age report as an error.
    Function("COALESCE", ["x", "otherwise"], "The first of its arguments that is not NULL"),
    Function("median", ["x"], "Aggregate: the median"),
    Function("stddev", ["x"], "Aggregate: the sample standard deviation"),
)


def functions(signatures: Iterable[Signature]) -> dict[str, str]:
    """Each form and its meaning. Clients check a call's arguments, so each number of bands has a form."""
    by_count: dict[int, list[str]] = {}
    for signature in signatures:
        for count in range(len(signature.optional) + 1):
            bands = [band for band in signature.bands if band not in signature.optional[count:]]
            by_count.setdefault(len(bands), bands)
    inputs = {"It takes the bands and their errors from the row of a table's alias.": [["alias"]]}
    inputs["Magnitudes are AB, with extinction removed."] = [by_count[count] for count in sorted(by_count)]
    estimators = [
        Function(name, [*model, *each.leading, *last], f"{each.description}. {meaning}", returns=each.returns)
        for name, each in ESTIMATORS.items()
        for model in ([], ["model"])
        for meaning, choices in inputs.items()
        for last in choices
    ]
    return {form: function.description for function in (*estimators, *OTHERS) for form in function.forms}
