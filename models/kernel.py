"""How recurrences are compiled, and the array types that they take."""

import gc
import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Float32s = NDArray[np.float32]
Ints = NDArray[np.int64]
Records = NDArray[Any]
"""A structured array. Inside a kernel its fields are attributes: `state[row].mean`."""
Record = Any

LARGEST, SMALLEST = 1e30, 1e-30
"""Magnitudes are held within these, so that an error or a spread fits a float32, and its square a float64."""
TINY = 1e-27
"""Added to what a running mean follows, so that it never decays to the slow subnormal numbers."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


@cache
def _digest(name: str) -> str:
    """A digest of a module's source, this module's, and the constants and kernels that it has imported."""
    module = sys.modules[name]
    files = getattr(module, "__file__", None), __file__  # a notebook has no file
    parts = [Path(file).read_text(encoding="utf-8") for file in files if file]
    for value in vars(module).values():
        if isinstance(value, int | float):
            parts.append(repr(value))
        elif isinstance(value, CPUDispatcher | _Intrinsic) and value.__module__ != name:
            parts.append(_digest(value.__module__))
        elif isinstance(value, ModuleType) and value.__name__.startswith("offkilter."):
            parts.append(_digest(value.__name__))
    return hashlib.blake2b("".join(parts).encode(), digest_size=4).hexdigest()


class _Kernel(CPUDispatcher):
    """What `numba.njit(cache=True)` gives, but quicker to compile.

    Most kernels are called only by other kernels. Those get a copy without the code that takes arguments from
    Python, which is often longer than the kernel itself.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._callee = numba.njit(no_cpython_wrapper=True, **options)(function)  # type: ignore[call-overload]
        super().__init__(function, targetoptions={"nopython": True, **options})
        self.enable_caching()

    @property
    def _numba_type_(self) -> Any:
        """What another kernel sees under this one's name."""
        return numba.typeof(self._callee)

    def compile(self, signature: Any) -> Any:
        """The compiler makes millions of objects, which the garbage collector would go through many times."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_enabled:
                gc.enable()


def kernel(function: _Function, **options: Any) -> _Function:
    """Compile with Numba, cached on disk. Division by zero gives inf or NaN, as in NumPy.

    A kernel that another calls is inlined, which saves counting references to the arrays that it is given.
    """
    # Numba notices a change to the function's own file, but not to the kernels and constants that it
    # imports and compiles in. It names the cache after the function, so their digest goes in the name.
    function.__qualname__ += f"_{_digest(function.__module__)}"
    options |= {"error_model": "numpy", "forceinline": True, "no_cfunc_wrapper": True}
    return cast(_Function, _Kernel(function, options))


def bare_kernel(function: _Function) -> _Function:
    """A kernel without reference counting. Neither it nor any kernel that it calls may create an array.

    Numba otherwise counts references on every iteration of a loop that passes arrays to a kernel with many
    branches.
    """
    return kernel(function, _nrt=False)


def checked_kernel(function: _Function) -> _Function:
    """A bare kernel for bytes from outside, in which an index out of bounds raises `IndexError`.

    Such a kernel still checks every length itself. This is a second guard, against a mistake in those checks.
    """
    return kernel(function, _nrt=False, boundscheck=True)


def record(**fields: Any) -> np.dtype[Any]:
    """A structured type with these named fields, such as `record(count="i8", lags=("f8", 4))`."""
    return _one_of(np.dtype(list(fields.items()), align=True))


@cache
def _one_of(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """One shared object for equal types. At every call, Numba compares other types field by field."""
    return dtype


def all_nan(dtype: np.dtype[Any], lines: int, length: int) -> Records:
    """A two-dimensional array of a record type that holds only float64 fields, with every field NaN."""
    return np.full((lines, length * len(dtype.names or ())), np.nan).view(dtype)
