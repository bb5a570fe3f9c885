"""How recurrences are compiled, and the array types that they take."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]
"""A structured array. Inside a kernel its fields are attributes: `state[row].mean`."""
Record = Any

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Compile with Numba, cached on disk. Division by zero gives inf or NaN, as in NumPy."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def record(**fields: Any) -> np.dtype[Any]:
    """A structured type with these named fields, such as `record(count="i8", lags=("f8", 4))`."""
    return np.dtype(list(fields.items()), align=True)
