"""One warning for each cause that spoils most of the rows a model is given."""

import itertools
import threading
from collections.abc import Callable

from photozdb import errors
from photozdb.kernels.prediction import count_flags
from photozdb.model.estimates import Estimates
from photozdb.photometry.features import Flag

# Older rows fade from the count, so that a long run of good ones does not hide a new mistake.
_REMEMBERED_ROWS = 256
# Flags 32 and 64 take time that `photoz` need not spend. Of the chunks that are this long, one in so many is judged.
_LONG_CHUNK, _JUDGED_EVERY = 2_048, 8


def _out_of_range(estimates: Estimates) -> str:
    lost, bands = estimates.out_of_range().sum(axis=1), estimates.model.info.bands
    names = ", ".join(bands[index] for index in estimates.inputs.passed[2 * lost >= lost.max()])
    return (
        f"in most rows, {names} lies far outside what model {estimates.name!r} was trained on, and was "
        "left out. Pass corrected AB magnitudes, not fluxes (see nanomaggies) or a redshift."
    )


def _vega(estimates: Estimates) -> str:
    return (
        "W1 and W2 look like Vega magnitudes in most rows, and were left out. "
        "Pass AB magnitudes: ab('w1', w1mpro), ab('w2', w2mpro). Or read the file with --wise vega."
    )


def _unfamiliar(estimates: Estimates) -> str:
    return (
        f"most rows are fainter than those that model {estimates.name!r} was trained on, or have other colours "
        "(flag 32), so their estimates may be poor. Check that they are corrected AB magnitudes in its filters, or "
        "train a model on rows like them: photozdb train CATALOG --name NAME, with --templates if they have no spectra."
    )


def _contaminant(estimates: Estimates) -> str:
    if estimates.kind_probabilities() is None:
        return (
            f"most rows look like contaminants, and not like the objects that model {estimates.name!r} is for "
            "(flag 64). Keep those with p_target above 0.5, or name a model of their kind."
        )
    return (
        f"to model {estimates.name!r}, most rows look like stars, or like another kind than was given (flag 64), "
        "and their redshifts assume otherwise. Check the kind, or keep those with p_target above 0.5."
    )


_MESSAGES = {
    Flag.OUT_OF_RANGE: _out_of_range,
    Flag.VEGA: _vega,
    Flag.UNFAMILIAR: _unfamiliar,
    Flag.CONTAMINANT: _contaminant,
}


class FlagCounter:
    def __init__(self, warn: Callable[[str], None] = errors.warn) -> None:
        self._warn, self._chunks, self._lock = warn, itertools.count(), threading.Lock()
        self._counts = dict.fromkeys(_MESSAGES, (0.0, 0.0))

    def __call__(self, estimates: Estimates) -> None:
        n_rows, (w1, w2) = len(estimates.flags), estimates.model.photometry.wise
        is_judged = n_rows < _LONG_CHUNK or next(self._chunks) % _JUDGED_EVERY == 0
        if is_judged:
            estimates.judge()
        out_of_range, vega, unfamiliar, contaminant, believed = count_flags(
            estimates.flags, estimates.clean, w1 if w1 >= 0 else w2
        )
        tallies = [(Flag.OUT_OF_RANGE, out_of_range, n_rows), (Flag.VEGA, vega, vega + believed)]
        # Rows that have lost a band look odd for that reason, which has its own warning.
        if is_judged and 2 * out_of_range <= n_rows:
            tallies += [(Flag.UNFAMILIAR, unfamiliar, n_rows), (Flag.CONTAMINANT, contaminant, n_rows)]
        with self._lock:
            causes = [cause for cause, hits, rows in tallies if self._tips(cause, hits, rows)]
        for cause in causes:
            self._warn(_MESSAGES[cause](estimates))

    def _tips(self, cause: Flag, hits: int, rows: int) -> bool:
        """Whether these rows make the cause the majority's, for the first time."""
        if cause not in self._counts:
            return False
        old_hits, old_rows = self._counts.pop(cause)
        kept = min(1.0, _REMEMBERED_ROWS / max(old_rows, 1))
        all_hits, all_rows = old_hits * kept + hits, old_rows * kept + rows
        if 2 * all_hits > all_rows:
            return True
        self._counts[cause] = all_hits, all_rows
        return False
