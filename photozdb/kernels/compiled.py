"""How kernels are compiled, and how stored arrays are checked before a kernel sees them."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from photozdb.console import notice

# A tree of NumPy arrays: what a fit returns and a model file stores.
Arrays = dict[str, Any]

# numba notices a change to a kernel's own file only, and kernels hold code and constants from others. So all that
# they share must be defined in this folder, whose content is part of the key to their machine code.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()
_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _explain_wait() -> None:
    notice("Compiling photozdb's kernels for this processor. That takes some seconds, and later runs reuse them.")


class _Cache(FunctionCache):
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _SOURCES

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy. Machine code from disk needs only the runtime.
        rtsys.initialize(target_context)
        loaded = None
        with self._guard_against_spurious_io_errors():
            loaded = self._load_overload(sig, target_context)
        if loaded is None:
            _explain_wait()
        return loaded


def kernel(function: Callable[..., Any] | None = None, *, nogil: bool = True) -> Any:
    """Compile on first use, and keep the machine code on disk.

    Work of a few microseconds a chunk should keep the GIL. Taking it back from another thread costs more than that,
    which is also why such work is not left to NumPy, whose every step lets it go.
    """
    if function is None:
        return functools.partial(kernel, nogil=nogil)
    compiled: Any = numba.njit(function, nogil=nogil, **_OPTIONS)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def subroutine(function: Callable[..., Any]) -> Any:
    """A long piece of a kernel, which is called and not copied."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inline(function: Callable[..., Any]) -> Any:
    """A short piece of a kernel, compiled into its callers."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles anew for a writable array, so those of a model are never writable, fitted or loaded."""
    view = np.require(array, requirements="CA").view()
    view.flags.writeable = False
    return view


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
    require(array.dtype.kind != "f" or np.isfinite([array.min(), array.max()]).all(), f"'{name}' is not finite")
    return read_only(array)
