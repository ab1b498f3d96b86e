"""How kernels are compiled, and how stored arrays are checked before a kernel sees them."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from photozdb.console import notice

# A tree of NumPy arrays: what a fit returns and a model file stores.
Arrays = dict[str, Any]

# numba notices a change to a kernel's own file only, and kernels hold code and constants from others. So all that
# they share must be defined in this folder, whose content is part of the name that their machine code is kept under.
_SOURCES = hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))).hexdigest()[:16]
_OPTIONS: Any = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _FirstCompilation(event.Listener):
    is_explained = False

    def on_start(self, started: Any) -> None:
        if not self.is_explained and started.data["dispatcher"].__qualname__.endswith(_SOURCES):
            self.is_explained = True
            notice(
                "Compiling photozdb's kernels for this processor. That takes some seconds, and later runs reuse them."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _FirstCompilation())


def kernel(function: Callable[..., Any] | None = None, *, nogil: bool = True) -> Any:
    """Compile on first use, and keep the machine code on disk.

    Work of a few microseconds a chunk should keep the GIL. Taking it back from another thread costs more than that,
    which is also why such work is not left to NumPy, whose every step lets it go.
    """
    if function is None:
        return functools.partial(kernel, nogil=nogil)
    function.__qualname__ += f"_{_SOURCES}"
    compiled: Any = numba.njit(function, nogil=nogil, **_OPTIONS)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled.enable_caching()
    return compiled


def subroutine(function: Callable[..., Any], **options: Any) -> Any:
    """A piece of a kernel. It can neither make nor return an array, and so need not count references to them."""
    options |= {"no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(function, **_OPTIONS, **options)


def inline(function: Callable[..., Any]) -> Any:
    """A short subroutine, which is copied into its callers."""
    return subroutine(function, forceinline=True)


def read_only(array: np.ndarray) -> np.ndarray:
    """numba compiles anew for a writable array, so those of a model are never writable, fitted or loaded."""
    view = np.require(array, requirements=["C", "A"]).view()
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
