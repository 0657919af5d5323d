"""Shows that a user's function takes each number alone and keeps or reverses their order.

Trying values could not show that, so the function is given a stand-in that allows nothing else.
"""

from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_UNARY = {
    np.log, np.log2, np.log10, np.log1p, np.exp, np.exp2, np.expm1, np.sqrt, np.cbrt, np.arcsinh,
    np.sinh, np.tanh, np.arctan, np.floor, np.ceil, np.rint, np.trunc, np.negative, np.positive,
}  # fmt: skip
_WITH_A_NUMBER = {np.add, np.subtract, np.multiply, np.maximum, np.minimum}


class _Monotone(NDArrayOperatorsMixin):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Self:
        numbers = [float(each) for each in operands if isinstance(each, Real)]
        if method != "__call__" or len(numbers) != len(operands) - 1:
            raise TypeError
        comes_first = operands[0] is self
        is_allowed = ufunc in _UNARY or ufunc in _WITH_A_NUMBER
        is_allowed |= ufunc is np.divide and comes_first
        if ufunc is np.power:  # a fractional power has no value below zero; an even one turns there
            is_allowed = numbers[0] > 0 and (numbers[0] % 2 != 0 or not comes_first)
        if not is_allowed:
            raise TypeError
        return self

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Self:
        if function not in (np.clip, np.round) or arguments[0] is not self:
            raise TypeError
        self.clip(*arguments[1:], **keywords)
        return self

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError

    def clip(self, *limits: Any, **named: Any) -> Self:
        if not all(each is None or isinstance(each, Real) for each in (*limits, *named.values())):
            raise TypeError
        return self

    def astype(self, dtype: Any, **_: Any) -> Self:
        if np.dtype(dtype).kind != "f":
            raise TypeError
        return self

    def copy(self) -> Self:
        return self

    round = clip
    toarray = to_numpy = copy
    values = property(copy)


def is_monotone(function: Callable[..., Any], keywords: dict[str, Any]) -> bool:
    stand_in = _Monotone()
    try:
        return function(stand_in, **keywords) is stand_in
    except Exception:  # it did something that the stand-in does not allow
        return False
