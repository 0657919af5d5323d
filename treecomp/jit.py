"""The settings that every numba kernel shares. Importing this module imports numba."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from treecomp.jit_compilers import KernelCache, KernelCompiler, LargeCompiler, SubroutineCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing: callers hand them their arrays. Without numba's reference counting
# they compile faster, and passing arrays between them is free.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
_SUBROUTINE = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": SubroutineCompiler}


def kernel(function: Function, pipeline: type = KernelCompiler) -> Function:
    """Compiles a function that Python calls. It releases the GIL, and is cached on disk."""
    # numba notices changes in the kernel's own file only; the name makes it see those in callees.
    function.__qualname__ += "_" + _folder_stamp(Path(function.__code__.co_filename).parent)
    compiled = numba.njit(pipeline_class=pipeline, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder is writable
        compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def large_kernel(function: Function) -> Function:
    """A kernel of many loops, which would be slow to compile in full."""
    return kernel(function, LargeCompiler)


def subroutine(function: Function) -> Function:
    """Compiles a function that only kernels in the same folder call."""
    return cast(Function, numba.njit(**_SUBROUTINE)(function))


def inlined(function: Function) -> Function:
    """A subroutine for the inside of a hot loop."""
    return cast(Function, numba.njit(forceinline=True, **_SUBROUTINE)(function))


@cache
def _folder_stamp(folder: Path) -> str:
    sources = (path.read_bytes() for path in [Path(__file__), *sorted(folder.glob("*.py"))])
    return f"{zlib.crc32(b''.join(text for text in sources if b'treecomp.jit' in text)):08x}"


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause when a kernel is not yet in the cache."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("treecomp."):
            self.said = True
            print("treecomp: compiling kernels for this machine; later runs reuse them",
                  file=sys.stderr)  # fmt: skip

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
