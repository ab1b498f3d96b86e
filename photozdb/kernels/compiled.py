"""How kernels are compiled, and how stored arrays are checked before a kernel sees them."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

# A tree of NumPy arrays: what a fit returns and a model file stores.
Arrays = dict[str, Any]


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    try:
        return numba.njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:
        # Neither the install nor the user's cache folder is writable.
        return numba.njit(function, nogil=True, error_model="numpy")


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
