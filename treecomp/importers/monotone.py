"""Shows that a user's function takes each number alone and keeps or reverses their order.

Trying values could not show that, so the function is given a stand-in that allows nothing else.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

Operation = Literal["computes", "rounds", "casts to whole"]
_ROUNDING = {np.floor, np.ceil, np.rint, np.trunc, np.round, np.floor_divide}
_ALWAYS = {
    np.log, np.log2, np.log10, np.log1p, np.exp, np.exp2, np.expm1, np.sqrt, np.cbrt, np.arcsinh,
    np.sinh, np.tanh, np.arctan, np.negative, np.positive, np.add, np.subtract, np.multiply,
    np.maximum, np.minimum,
}  # fmt: skip
_IF_FIRST = {np.divide, np.clip, np.nan_to_num, *_ROUNDING}


class _StandIn(NDArrayOperatorsMixin):
    def __init__(self) -> None:
        self.operations: set[Operation] = set()

    def _apply(self, function: Any, *operands: Any) -> Self:
        others = [each for each in operands if each is not self and each is not None]
        comes_first = operands[0] is self
        is_allowed = function in _ALWAYS or (function in _IF_FIRST and comes_first)
        if function is np.power:  # a fractional power has no value below zero; an even one turns
            is_allowed = others[0] > 0 and (others[0] % 2 != 0 or not comes_first)
        is_alone = sum(each is self for each in operands) == 1
        if not (is_allowed and is_alone and all(isinstance(each, Real) for each in others)):
            raise TypeError
        self.operations.add("rounds" if function in _ROUNDING else "computes")
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Self:
        return self._apply(ufunc if method == "__call__" else None, *operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, named: Any) -> Self:
        return self._apply(function, *operands, *named.values())

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError

    def clip(self, *numbers: Any, **named: Any) -> Self:
        return self._apply(np.clip, self, *numbers, *named.values())

    def round(self, decimals: int = 0) -> Self:
        return self._apply(np.round, self, decimals)

    def fillna(self, value: Any) -> Self:
        return self._apply(np.nan_to_num, self, value)

    def astype(self, dtype: Any, **_: Any) -> Self:
        if set(dtype.values() if isinstance(dtype, dict) else [dtype]) == {"category"}:
            return self
        if np.dtype(dtype).kind != "f" and np.dtype(dtype) != np.int64:  # a shorter one wraps
            raise TypeError
        self.operations.add("casts to whole" if np.dtype(dtype) == np.int64 else "computes")
        return self

    def copy(self) -> Self:
        return self

    toarray = to_numpy = copy
    values = property(copy)


def operations_of(function: Callable[..., Any], keywords: dict[str, Any]) -> set[Operation] | None:
    """What it does to a value, or None if it does something that the stand-in does not allow."""
    stand_in = _StandIn()
    try:
        return stand_in.operations if function(stand_in, **keywords) is stand_in else None
    except Exception:  # a user's function may raise anything
        return None
