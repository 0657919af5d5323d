"""Changes to how numba compiles and loads kernels, which halve the wait before the first result.

They reach into its private methods, and are kept together here for that reason.
"""

import gc
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba.core import caching, codegen, compiler


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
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
            return _undisturbed(super().compile_extra, function)

    return Compiler


def _undisturbed(compile_function: Callable[[Any], Any], function: Any) -> Any:
    """Spares the compiler two costs of the interpreter, together a fifth of its time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return compile_function(function)
    finally:
        if was_collecting:
            gc.enable()


# CPython maps and unmaps a small chunk of its stack whenever a call crosses a chunk's end, which
# the compiler does all the time. One huge frame makes it map a chunk with room for them all.
_undisturbed.__code__ = _undisturbed.__code__.replace(co_stacksize=70_000)

KernelCompiler = _compiler_into(codegen.JITCodeLibrary)
LargeCompiler = _compiler_into(_LargeLibrary)
SubroutineCompiler = _compiler_into(_SubroutineLibrary)
