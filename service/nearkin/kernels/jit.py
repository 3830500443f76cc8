"""The decorators that compile Python with Numba, and the cache of what they compile.

Compiled code allocates nothing and counts no references, which makes it quick to compile and keeps
threads from contending. Its Python caller hands it outputs and scratch space. So there is no
`np.empty`, array arithmetic or slice copy in it: only loops, views and scalars.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from platformdirs import user_cache_path

from nearkin.kernels.prebuilt import use_prebuilt

P = ParamSpec("P")
R = TypeVar("R")

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_compiling = threading.RLock()

KERNELS: list["Kernel[..., Any]"] = []


class Kernel(Generic[P, R]):
    """Wraps a function that Python calls, compiled for its annotations and for nothing else.

    An argument of another type is a `TypeError`, so no request ever waits for a second compilation.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._compiled: Callable[P, R] | None = None
        KERNELS.append(self)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the compiled function, which the first call loads or compiles."""
        return (self._compiled or self.compile())(*args, **kwargs)

    def compile(self) -> Callable[P, R]:
        """Returns the compiled function, which it loads from the cache or else compiles."""
        with _compiling:
            if self._compiled is None:
                hints = get_type_hints(self.function, include_extras=True)
                signature = tuple(_type_of(hints[name]) for name in hints if name != "return")
                numba.config.CACHE_DIR = str(cache_folder())
                self._compiled = numba.njit([signature], cache=True, **_OPTIONS)(self.function)
            return self._compiled


def kernel(function: Callable[P, R]) -> Kernel[P, R]:
    """Compiles an entry point. It takes scalars, `nearkin.arrays` and named tuples of these."""
    return Kernel(function)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a small helper into each kernel that calls it."""
    return _helper(function, forceinline=True)


def subroutine(function: Callable[P, R]) -> Callable[P, R]:
    """Compiles a helper that is too large to copy to every place that calls it."""
    return _helper(function)


def reordered(helper: Callable[P, R]) -> Callable[P, R]:
    """Copies an `inline` helper, and lets the copy add in any order, and so in vectors."""
    return _helper(cast(Any, helper).py_func, forceinline=True, fastmath={"reassoc", "contract"})


def _helper(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    return cast(
        Callable[P, R], numba.njit(function, no_cpython_wrapper=True, **_OPTIONS, **options)
    )


def cache_folder() -> Path:
    """Returns the folder of the compiled kernels, which is named after all their sources."""
    root = os.environ.get("NEARKIN_KERNEL_CACHE") or user_cache_path("nearkin") / "kernels"
    return _PREBUILT or Path(root) / _VERSION


def _hash_sources() -> str:
    """Hashes all compiled sources: Numba alone would miss an edit to a helper in another file."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name == "kernels" or b"@kernel" in source or b"@inline" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


_VERSION = _hash_sources()
_PREBUILT = use_prebuilt(_VERSION)


def _type_of(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        fields = get_type_hints(hint, include_extras=True).values()
        return numba.types.BaseTuple.from_types([_type_of(field) for field in fields], hint)
    array, dimensions = get_args(hint)
    (scalar,) = get_args(get_args(array)[1])
    return numba.types.Array(numba.from_dtype(np.dtype(scalar)), dimensions, "C")
