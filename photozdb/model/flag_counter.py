"""One warning for each cause that spoils most of the rows a model is given."""

import threading
import warnings
from collections.abc import Callable

import numpy as np

from photozdb.errors import PhotozWarning
from photozdb.kernels.compiled import brief
from photozdb.model.estimates import Estimates
from photozdb.photometry.features import NOT_DETECTED, Flag, is_detected

# Older rows fade from the count, so that a long run of good ones does not hide a new mistake.
_MEMORY = 256
_VEGA, _OUT_OF_RANGE = int(Flag.VEGA), int(Flag.OUT_OF_RANGE)


def _warn(message: str) -> None:
    # Not warnings.warn, whose memory of what it has shown would silence every later attach.
    warnings.warn_explicit(message, PhotozWarning, "photozdb", 0)


class FlagCounter:
    def __init__(self, warn: Callable[[str], None] = _warn) -> None:
        self._warn = warn
        self._counts = {Flag.VEGA: (0.0, 0.0), Flag.OUT_OF_RANGE: (0.0, 0.0)}
        self._lock = threading.Lock()

    def __call__(self, estimates: Estimates) -> None:
        flags, bands = estimates.band_flags, estimates.model.info.bands
        vega, with_wise, out_of_range = _count(flags, estimates.clean, *estimates.model.photometry.wise)
        if self._tips(Flag.VEGA, vega, with_wise):
            self._warn(
                "W1 and W2 look like Vega magnitudes in most rows, and were left out. "
                "Pass AB magnitudes: ab('w1', w1mpro), ab('w2', w2mpro). Or read the file with --wise vega."
            )
        if self._tips(Flag.OUT_OF_RANGE, out_of_range, len(flags)):
            given = is_detected(estimates.magnitudes) | (estimates.magnitudes > 100)
            lost = (given & np.isnan(estimates.clean[estimates.passed])).sum(axis=1)
            names = ", ".join(bands[index] for index in estimates.passed[2 * lost >= lost.max()])
            self._warn(
                f"in most rows, {names} lies far outside what model {estimates.name!r} was trained on, and was "
                "left out. Pass corrected AB magnitudes, not fluxes (see nanomaggies) or a redshift."
            )

    def _tips(self, cause: Flag, hits: int, rows: int) -> bool:
        """Whether these rows make the cause the majority's, for the first time."""
        with self._lock:
            if cause not in self._counts:
                return False
            old_hits, old_rows = self._counts.pop(cause)
            kept = min(1.0, _MEMORY / max(old_rows, 1))
            all_hits, all_rows = old_hits * kept + hits, old_rows * kept + rows
            if 2 * all_hits > all_rows:
                return True
            self._counts[cause] = all_hits, all_rows
            return False


@brief
def _count(flags: np.ndarray, clean: np.ndarray, w1: int, w2: int) -> tuple[int, int, int]:
    """The rows whose WISE looks Vega, those that have WISE at all, and those with a band out of range."""
    vega = believed = out_of_range = 0
    band = w1 if w1 >= 0 else w2
    for row in range(len(flags)):
        vega += flags[row] & _VEGA != 0
        believed += band >= 0 and clean[band, row] < NOT_DETECTED
        out_of_range += flags[row] & _OUT_OF_RANGE != 0
    return vega, vega + believed, out_of_range
