"""Changes to how numba compiles and loads kernels, which halve the wait before the first result.

They reach into its private methods, so jit.py uses them only with versions that have been tested.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching, codegen, compiler


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """Loads a kernel without first importing all that numba needs in order to compile one."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


class _SubroutineLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Is optimized and assembled only as part of a kernel, rather than at every level of calls."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link in
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _LargeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Is optimized in one round, and not unrolled: dozens of loops would each grow eightfold."""

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(2)
        tuning.loop_unrolling = tuning.loop_interleaving = False
        builder = llvm.create_pass_builder(self.codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


def _compiler_into(library: type) -> type:
    class Compiler(compiler.Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return Compiler


_ROLES: dict[str, dict[str, Any]] = {
    "kernel": {"pipeline_class": _compiler_into(codegen.JITCodeLibrary)},
    "large": {"pipeline_class": _compiler_into(_LargeLibrary)},
    "subroutine": {
        "pipeline_class": _compiler_into(_SubroutineLibrary),
        "no_cpython_wrapper": True,
    },
}


def njit(function: Callable[..., Any], role: str, options: dict[str, Any]) -> Any:
    # Kernels allocate nothing: callers hand them their arrays. Without numba's reference counting
    # they compile faster, and passing arrays between them is free.
    settings = {**options, **_ROLES[role], "_nrt": False, "no_cfunc_wrapper": True, "cache": False}
    compiled = numba.njit(**settings)(function)
    if options.get("cache"):
        compiled._cache = _KernelCache(function)
    return compiled
