"""Simulated catalogs, drawn from the population: for the demo, the tests and the benchmarks, not for science."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from photozdb.errors import PhotozError
from photozdb.photometry import noise, population
from photozdb.photometry.bands import FILTER_SETS, KNOWN, WISE, error_name, filter_set
from photozdb.photometry.kinds import KINDS, QUASAR, SPELLINGS
from photozdb.photometry.population import Cells

_BATCH = 250_000
# The signal-to-noise ratio, in its best band short of WISE, that brings an object into the catalog.
_DETECTION = 10
# These names say Vega, which the colours of stars cannot.
_ALLWISE = {band: (f"{band}mpro", f"{band}sigmpro") for band in WISE}


def simulate(
    rows: int,
    *,
    seed: int = 0,
    wise: float = 0.73,
    filters: str | Iterable[str] | None = None,
    kinds: str | Iterable[str] | Mapping[str, float] | None = None,
) -> pa.Table:
    """A catalog of magnitudes as published, with Vega WISE, and `ebv`. By default it holds SDSS quasars.

    `filters` lists filter sets or known bands, and `kinds` lists kinds or gives each its share. With either, the table
    also has errors and a `class`, and the other defaults to SDSS, or to all kinds. `wise` is the share of rows that
    have W1 and W2. Ids differ from seed to seed.
    """
    if rows < 0 or seed < 0 or not 0 <= wise <= 1:
        raise PhotozError("simulate needs rows and a seed of 0 or more, and a share from 0 to 1 for wise.")
    is_plain = filters is None and kinds is None
    names = _band_names("sdss" if filters is None else filters)
    shares = {QUASAR: 1.0} if is_plain else _shares(KINDS if kinds is None else kinds)
    cells, bands = _detectable(names, tuple(shares.items())), [KNOWN[name] for name in names]
    rng, sigma, batches = np.random.default_rng(seed), noise.typical_sigma(bands), []
    for start in range(0, max(rows, 1), _BATCH):
        count = min(_BATCH, rows - start)
        true, z_spec, codes = cells.draw(count, rng)
        magnitudes, errors = noise.observe(true, sigma, noise.softening(bands), rng)
        ebv, lacks_wise = rng.gamma(3, 0.012, count), rng.random(count) >= wise
        columns = {
            "id": seed * 10**10 + start + np.arange(count),
            "ra": rng.uniform(0, 360, count),
            "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, count))),
            "z_spec": pa.array(z_spec, from_pandas=True),
        }
        if not is_plain:
            columns["class"] = pa.array(KINDS).take(codes)
        for band, corrected, error in zip(bands, magnitudes, errors, strict=True):
            mask, is_detected = lacks_wise if band.name in WISE else None, corrected != noise.NOT_DETECTED
            published = np.where(is_detected, corrected, error) - band.offset + (band.coefficient or 0) * ebv
            if is_plain:
                # With no column for its error, a limit stands as the magnitude, as it does in AllWISE.
                columns[band.name] = pa.array(published, mask=mask)
            else:
                name, name_of_error = _ALLWISE.get(band.name, (band.name, error_name(band.name)))
                error = np.where(is_detected, np.hypot(error, noise.SCATTER), published)
                columns[name] = pa.array(np.where(is_detected, published, corrected), mask=mask)
                columns[name_of_error] = pa.array(error, mask=mask)
        batches.append(pa.record_batch(columns | {"ebv": ebv}))
    return pa.Table.from_batches(batches)


def _words(listed: str | Iterable[str]) -> list[str]:
    return [word.strip().lower() for word in (listed.split(",") if isinstance(listed, str) else listed)]


def _band_names(filters: str | Iterable[str]) -> tuple[str, ...]:
    """From blue to red, with WISE's."""
    names = set(WISE)
    for word in _words(filters):
        if word not in KNOWN and filter_set(word) not in FILTER_SETS:
            raise PhotozError(
                f"simulate knows no filters {word!r}. Name bands such as ps1_g, or: {', '.join(FILTER_SETS)}."
            )
        names |= {word} if word in KNOWN else {band.name for band in FILTER_SETS[filter_set(word)].values()}
    if len(names) == len(WISE):
        raise PhotozError("simulate needs filters besides WISE's, such as filters='sdss'.")
    return tuple(sorted(names, key=lambda name: (KNOWN[name].wavelength, name)))


def _shares(kinds: str | Iterable[str] | Mapping[str, float]) -> dict[int, float]:
    words = _words(kinds)
    shares = list(kinds.values()) if isinstance(kinds, Mapping) else [1.0] * len(words)
    if not set(words) <= SPELLINGS.keys() or not 0 < sum(shares) < np.inf or min(shares) < 0:
        raise PhotozError(
            f"kinds must be some of {', '.join(KINDS)}, or give each a share of 0 or more, not {kinds!r}."
        )
    return {KINDS.index(SPELLINGS[word]): share for word, share in zip(words, shares, strict=True)}


@functools.lru_cache(maxsize=8)
def _detectable(names: tuple[str, ...], shares: tuple[tuple[int, float], ...]) -> Cells:
    bands = [KNOWN[name] for name in names]
    cells = population.seen_through(bands, dict(shares))
    is_bright = cells.means < noise.to_magnitude(_DETECTION * noise.typical_sigma(bands))
    # Should a survey see none of a kind, it gets them all.
    return replace(cells, weights=cells.weights * (is_bright[: -len(WISE)].any(axis=0) + 1e-9)).with_shares(
        dict(shares)
    )
