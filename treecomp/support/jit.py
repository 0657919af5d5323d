"""Declares numba kernels, and keeps their cache sound. Importing this module imports numba."""

import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# The versions of numba with which jit_overrides.py has been tested. Any other compiles plainly.
_TESTED = ("0.62", "0.68")
IS_PLAIN = bool(
    ".".join(numba.__version__.split(".")[:2]) not in _TESTED
    or os.environ.get("TREECOMP_PLAIN_NUMBA")
    or numba.config.DISABLE_JIT
)
if not IS_PLAIN:
    from treecomp.support import jit_overrides

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(rb"^ *from treecomp([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def kernel(function: Function, role: str = "kernel") -> Function:
    """Compiles a function that Python calls. It releases the GIL, and is cached on disk."""
    # numba notices changes in the kernel's own file only. Through the name it sees all others.
    function.__qualname__ += "_" + _stamp(Path(function.__code__.co_filename))
    try:
        compiled = _declared(function, role, cache=True)
    except RuntimeError:  # no folder is writable
        return cast(Function, _declared(function, role))
    if not numba.config.DISABLE_JIT:
        compiled.compile = _guarded(compiled)
    return cast(Function, compiled)


def large_kernel(function: Function) -> Function:
    """A kernel of many loops, which would be slow to compile in full."""
    return kernel(function, "large")


def subroutine(function: Function) -> Function:
    """Compiles a function that only kernels call."""
    return cast(Function, _declared(function, "subroutine"))


def inlined(function: Function) -> Function:
    """A subroutine for the inside of a hot loop."""
    return cast(Function, _declared(function, "subroutine", forceinline=True))


def _declared(function: Function, role: str, **options: bool) -> Any:
    shared = {"nogil": True, "error_model": "numpy", **options}
    return (
        numba.njit(**shared)(function) if IS_PLAIN else jit_overrides.njit(function, role, shared)
    )


@cache
def _stamp(path: Path) -> str:
    """Changes with the module, with any of ours that it imports in turn, and with the settings."""
    found, waiting = {path}, [path]
    while waiting:
        new = _source(waiting.pop())[1] - found
        found |= new
        waiting.extend(new)
    content = sorted(_source(each)[0] for each in found), IS_PLAIN, numba.config.BOUNDSCHECK
    return f"{zlib.crc32(repr(content).encode()):08x}"


@cache
def _source(path: Path) -> tuple[int, frozenset[Path]]:
    """A file's checksum, and the files of ours that it imports from."""
    try:
        text = path.read_bytes()
    except OSError:  # a frozen program has no sources, and they cannot change
        return 0, frozenset()
    imported = set()
    for module, names in _IMPORT.findall(text):
        home = _PACKAGE.joinpath(*module.decode().split("."))
        if home.is_dir():
            modules = ["__init__", *re.findall(r"\w+", names.decode())]
            imported |= {home / f"{name}.py" for name in modules}
        else:
            imported.add(home.with_suffix(".py"))
    return zlib.crc32(text), frozenset(imported)


def _guarded(compiled: Any) -> Callable[[Any], Any]:
    """Lets numba load only files that are as it wrote them: damaged machine code would crash."""
    load, folder = compiled.compile, compiled.stats.cache_path
    mark = f".{compiled.py_func.__qualname__}-"

    def seals() -> dict[Path, Path]:
        """Beside each file lies an empty one, whose name ends with its checksum."""
        names = (name for name in os.listdir(folder) if name.endswith((".nbi", ".nbc")))
        files = [Path(folder, name) for name in names if mark in name]
        return {file: Path(f"{file}.{zlib.crc32(file.read_bytes()):08x}") for file in files}

    def guarded(signature: Any) -> Any:
        with suppress(OSError):
            for file, seal in seals().items():
                if not seal.exists():
                    file.unlink()
        misses = len(compiled.stats.cache_misses)
        entry = load(signature)
        if len(compiled.stats.cache_misses) > misses:
            with suppress(OSError):
                for seal in seals().values():
                    seal.touch()
        return entry

    return guarded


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
