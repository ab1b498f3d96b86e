"""How kernels are compiled, and how stored arrays are checked before a kernel sees them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

# A tree of NumPy arrays: what a fit returns and a model file stores.
Arrays = dict[str, Any]


class _QuickCache(FunctionCache):
    """numba imports its whole compiler, and SciPy, before it looks in its cache: a third of a one-line query's time.
    Machine code from disk needs only the runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)
        return None


def kernel(function: Callable[..., Any], *, nogil: bool = True) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    compiled: Any = numba.njit(function, nogil=nogil, error_model="numpy")
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = _QuickCache(function)
    return compiled


def brief(function: Callable[..., Any]) -> Any:
    """A kernel that keeps the GIL, for work of a few microseconds a chunk. Taking it back from another thread costs
    more than that, which is also why such work is not left to NumPy, whose every step lets it go."""
    return kernel(function, nogil=False)


def inline(function: Callable[..., Any]) -> Any:
    """A piece of a kernel, compiled into its callers."""
    options: Any = {"error_model": "numpy", "forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def checked(arrays: Arrays, name: str, dtype: type, *shape: int | None) -> np.ndarray:
    """A stored array, if it is finite and has this type and shape. None stands for any length but 0."""
    array = arrays[name]
    require(isinstance(array, np.ndarray) and array.dtype == dtype, f"'{name}' has the wrong type")
    fits = array.ndim == len(shape) and all(
        length > 0 if wanted is None else length == wanted for length, wanted in zip(array.shape, shape, strict=True)
    )
    require(fits, f"'{name}' has the wrong shape")
    require(array.dtype.kind != "f" or np.isfinite(array).all(), f"'{name}' is not finite")
    return array
