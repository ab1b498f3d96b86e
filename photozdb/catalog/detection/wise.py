"""Whether WISE magnitudes are Vega or AB, as far as colours can tell for stars, galaxies and quasars alike."""

from photozdb.catalog.detection.probe import Probe

# In Vega, W1 − W2 is about 0 or more for everything, and z − W1 is above 1 for all but the hottest stars. Stars in Vega
# share their z − W1 with quasars in AB, whose W1 − W2 is redder. Few objects are as red in AB as quasars and galaxies
# are in Vega.
_VOTE = """CASE
    WHEN {w1_w2} < -0.3 OR {z_w1} < 0.3 OR ({z_w1} < 1.7 AND {w1_w2} > 0.2) THEN 'ab'
    WHEN {z_w1} > 2.5 THEN 'vega'
    WHEN coalesce({z_w1}, {w1_w2}) NOTNULL THEN 'either'
END"""


def verdict(probe: Probe, z: str, w1: str, w2: str) -> str | None:
    """`vega` or `ab` if most rows say so, else `either`; None if no row has a colour.

    The arguments are templates, of the reddest optical band and of WISE's, that are NULL for a sentinel.
    """
    vote = _VOTE.format(z_w1=f"({z} - coalesce({w1}, {w2} + 0.3))", w1_w2=f"({w1} - {w2})")
    shares = probe.summary("[avg((x = 'ab')::INT), avg((x = 'vega')::INT)]", vote)
    return None if shares[0] is None else "ab" if shares[0] > 0.5 else "vega" if shares[1] > 0.5 else "either"
