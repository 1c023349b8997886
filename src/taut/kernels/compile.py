"""How every kernel is compiled and cached."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Reassociation vectorizes sums. Full fast-math would assume that no bound is infinite.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_ORDERED: dict[str, Any] = _INTERNAL | {"fastmath": {"contract"}}

ZERO = cast(int, np.int64(0))  # for a literal 0, Numba would compile each callee a second time


@cache
def source_digest(file: Path) -> str:
    """A digest of a kernel file and of every kernel file that it imports."""
    source = file.read_bytes()
    imported = re.findall(rb"^from taut\.kernels\.(\w+) import", source, flags=re.MULTILINE)
    digests = "".join(source_digest(file.with_name(f"{name.decode()}.py")) for name in imported)
    return hashlib.sha256(source + digests.encode()).hexdigest()[:10]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk where possible."""
    # Numba names its cache files after the function and misses edits to callees in other files.
    function.__qualname__ += "_" + source_digest(Path(function.__code__.co_filename))
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def formula(function: Function) -> Function:
    """Compile a function to inline in inner loops. Give it no arrays: each would be reference-counted."""
    return cast(Function, numba.njit(forceinline=True, **_INTERNAL)(function))


def ordered_formula(function: Function) -> Function:
    """A `formula` whose sums must not be rearranged, since their order is what keeps their digits."""
    return cast(Function, numba.njit(forceinline=True, **_ORDERED)(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. Without a Python wrapper it compiles faster."""
    return cast(Function, numba.njit(**_INTERNAL)(function))
