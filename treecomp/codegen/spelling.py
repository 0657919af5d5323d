"""How one file names its inputs, and spells its categories, classes and numbers."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treecomp.codegen.code_options import Options
from treecomp.codegen.literals import floor_float32, mentioned, nearest_float32
from treecomp.codegen.names import Namespace, identifier, words
from treecomp.codegen.targets import Target
from treecomp.features import Category, Feature
from treecomp.tree import Forest

# A prefix and a class can add up to one of the C library's names, as in "exit" and "success".
_C_CONSTANTS = ("SIZE_MAX", "INT_MAX", "INT_MIN", "RAND_MAX", "EXIT_SUCCESS", "EXIT_FAILURE")
_OWN_CONSTANTS = ("H", "API", "FLASH", "LANES", "MISSING", "INFINITY", "REFUSED", "N_CLASSES")


@dataclass(frozen=True, eq=False)
class Input:
    """A column that the file reads."""

    feature: Feature
    id: str
    place: int  # among the file's inputs
    mention: str  # its name, for comments
    literals: Sequence[Any]  # by code: each category, then a missing value

    @property
    def stem(self) -> str:
        """For longer names, which need no underscore to keep clear of a keyword."""
        return self.id.rstrip("_")


@dataclass(frozen=True, eq=False)
class Spelling:
    inputs: dict[int, Input]  # by feature index
    classes: Sequence[Any]
    cut: Callable[[float], Any]
    number: Callable[[float], Any]  # a lone tree's answer or probability
    amount: Callable[[float], Any]  # a part of a forest's score


def spelling_for(forest: Forest, used: Sequence[int], target: Target) -> Spelling:
    names, inputs = Namespace(target.reserved), {}
    for place, index in enumerate(used):
        feature = forest.features[index]
        wish = target.style(identifier(feature.name, f"column_{index + 1}", target.any_script))
        values = (*feature.categories, None) if feature.is_categorical else ()
        literals = [target.category(value) for value in values]
        inputs[index] = Input(feature, names.claim(wish), place, mentioned(feature.name), literals)

    def number(value: float) -> Any:
        return target.literal(value + 0.0)  # the model file holds no -0.0

    return Spelling(inputs, [*map(target.literal, forest.classes or ())], number, number, number)


def in_c(spelling: Spelling, options: Options) -> Spelling:
    """Puts constants in place of categories and classes. An input's last one is UNSEEN."""
    prefix = options.prefix.upper()
    names = Namespace([*_C_CONSTANTS, *(f"{prefix}_{name}" for name in _OWN_CONSTANTS)])

    def constants(start: str, values: Sequence[Category]) -> list[str]:
        wishes = (words(str(value)) or f"value_{code}" for code, value in enumerate(values))
        return [names.claim(f"{start}_{wish.upper()}") for wish in wishes]

    def with_constants(column: Input) -> Input:
        if not column.feature.is_categorical:
            return column
        start = f"{prefix}_{column.stem.upper()}"
        others = constants(start, ("missing", "unseen"))
        return replace(column, literals=constants(start, column.feature.categories) + others)

    def double(number: float) -> str:
        return (
            f"{'-' * (number < 0)}{prefix}_INFINITY" if math.isinf(number) else repr(number + 0.0)
        )

    def single(number: float) -> str:
        number = nearest_float32(number)
        return double(number) if math.isinf(number) else f"{np.float32(number + 0.0)!s}f"

    return Spelling(
        classes=constants(prefix, spelling.classes),
        inputs={index: with_constants(column) for index, column in spelling.inputs.items()},
        cut=(lambda cut: single(floor_float32(cut))) if options.float32 else double,
        number=single if options.float32 else double,
        amount=double,
    )
