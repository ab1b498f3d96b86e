"""What a model can say of a row. The STRUCT, `annotate`'s columns, ADQL's functions and TAP's metadata follow it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    # Its field of `photoz_full`.
    field: str
    # What follows the prefix in `annotate`'s column for it, if it has one.
    suffix: str | None
    description: str
    ucd: str
    # What a model must have to give it: "density", "p_target" or "kinds".
    needs: str | None = None
    type: str = "DOUBLE"


FLAG_WORDS = {
    1: "missing",
    2: "not detected",
    4: "out of range",
    8: "Vega",
    16: "no estimate",
    32: "unfamiliar",
    64: "contaminant",
}
_BITS = ", ".join(f"{bit} {words}" for bit, words in FLAG_WORDS.items())

OUTPUTS = (
    Output("z", "", "Photometric redshift", "src.redshift.phot"),
    Output("z_lo", "_lo", "Lower end of the central 68% of p(z)", "src.redshift.phot;stat.min", "density"),
    Output("z_hi", "_hi", "Upper end of the central 68% of p(z)", "src.redshift.phot;stat.max", "density"),
    Output("z_median", "_median", "Median of p(z)", "src.redshift.phot;stat.median", "density"),
    Output("odds", "_odds", "Probability within 0.1(1+z) of the estimate", "stat.probability", "density"),
    Output("z_alt", None, "Second peak of p(z), if it has one", "src.redshift.phot", "density"),
    Output("p_target", "_p_target", "Probability of being the model's kind of object", "stat.probability", "p_target"),
    Output("flag", "_flag", f"Bits: {_BITS}", "meta.code.qual", type="INTEGER"),
    Output("p_star", "_p_star", "Probability of being a star", "stat.probability", "kinds"),
    Output("p_galaxy", "_p_galaxy", "Probability of being a galaxy", "stat.probability", "kinds"),
    Output("p_quasar", "_p_quasar", "Probability of being a quasar", "stat.probability", "kinds"),
)
