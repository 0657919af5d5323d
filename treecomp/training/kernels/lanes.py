"""Adds rows of 32-bit whole numbers as vectors. numba's own loops do that only for long rows."""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

from treecomp.support.jit import inlined
from treecomp.training.kernels.records import Array


def _adder(width: int) -> Any:
    """Gives `add(target, to, source, start)` over `width` entries of two flat arrays."""

    def plain(target: Array, to: int, source: Array, start: int) -> None:
        for lane in range(width):
            target[int(to) + lane] += source[int(start) + lane]

    def typed(context: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            def vector_at(place: int) -> Any:
                array = context.make_array(signature.args[place])
                first = array(context, builder, arguments[place]).data
                kind = ir.VectorType(ir.IntType(32), width).as_pointer()
                return builder.bitcast(builder.gep(first, [arguments[place + 1]]), kind)

            total, term = vector_at(0), vector_at(2)
            added = builder.add(builder.load(total, align=4), builder.load(term, align=4))
            builder.store(added, total, align=4)

        return numba.void(target, numba.int64, source, numba.int64), generate

    is_checked = numba.config.BOUNDSCHECK or numba.config.DISABLE_JIT
    return inlined(plain) if is_checked else intrinsic(typed)


add_4, add_8 = _adder(4), _adder(8)


def lanes_for(n_scores: int) -> int:
    """A row holds each score's slope, then each one's curvature, and last a count of 1."""
    return 4 if n_scores == 1 else (2 * n_scores + 8) // 8 * 8
